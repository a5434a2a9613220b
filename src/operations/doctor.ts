import type { Installation } from '../api/names.ts';
import { messageOf } from '../api/object.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Check, Finding } from './finding.ts';
import { checkGroups } from './group-check.ts';
import {
  checkCertificates,
  checkConfigurations,
  checkCrds,
  checkLeader,
  checkPermissions,
  checkVersion,
  checkWebhookOrder,
} from './installation-checks.ts';
import {
  checkGrants,
  checkNodePools,
  checkNodeReservations,
  checkPolicies,
  checkUngoverned,
} from './policy-checks.ts';
import { checkTopology } from './topology-check.ts';
import { checkWebhook } from './webhook-check.ts';

const CHECKS: Record<string, Check> = {
  version: checkVersion,
  CRDs: checkCrds,
  permissions: checkPermissions,
  certificates: checkCertificates,
  webhook: checkWebhook,
  configurations: checkConfigurations,
  order: checkWebhookOrder,
  leader: checkLeader,
  policies: checkPolicies,
  grants: checkGrants,
  namespaces: checkUngoverned,
  nodes: checkNodePools,
  topology: checkTopology,
  bookings: checkNodeReservations,
  groups: (client) => checkGroups(client),
};

/** Runs every check. It throws only if the cluster cannot be reached at all. */
export async function diagnose(client: KubeClient, installation: Installation) {
  await client.getPath('/version');
  const all: (Finding & { check: string })[] = [];
  for (const [check, run] of Object.entries(CHECKS)) {
    const found = await run(client, installation).catch((error: unknown): Finding[] => [
      {
        status: 'fail',
        message: messageOf(error),
        remedy: 'this check could not run; run berth doctor as a cluster admin',
      },
    ]);
    all.push(...found.map((finding) => ({ check, ...finding })));
  }
  return all;
}

/** The policies and grants that are not wholly in force. */
export async function findNotInForce(client: KubeClient): Promise<Finding[]> {
  return [...(await checkPolicies(client)), ...(await checkGrants(client))].filter(
    ({ status }) => status !== 'ok',
  );
}
