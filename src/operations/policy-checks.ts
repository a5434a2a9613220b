// The checks of `berth doctor` that ask whether each policy and grant is in force, going by its status.
import { z } from 'zod';
import {
  DEVICE_PROFILES,
  MODELS_LISTED,
  SHARES_FIT,
  SHARES_WILL_EXCEED_POOL,
} from '../api/device-profile.ts';
import type { BerthKind } from '../api/kind.ts';
import { jsonObject, messageOf, metadata, metadataOf } from '../api/object.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { baseStatus, conditionOf } from '../api/status.ts';
import type { KubeClient } from '../kube/client.ts';
import { listIfServed } from '../kube/list.ts';
import { whyNotInForceByStatus } from '../quota/not-in-force.ts';
import { PolicyCache } from '../state/policy-cache.ts';
import { fail, orOk, type Finding } from './finding.ts';

const withStatus = z.object({ metadata, status: baseStatus.optional() });

/** A cluster can have thousands of grants with one fault. */
const MAX_FINDINGS = 20;

async function notInForce(client: KubeClient, kind: BerthKind, condition: string): Promise<Finding[]> {
  const findings = (await listIfServed(client, kind, jsonObject)).flatMap((object): Finding[] => {
    const what = `${kind.kind} ${metadataOf(object).name}`;
    const { error } = kind.schema.safeParse(object);
    if (error) return [fail(`${what} cannot be read, and is left out`, messageOf(error))];
    const found = whyNotInForceByStatus(withStatus.parse(object));
    if (!found) return [];
    if (found.isTotal) return [fail(`${what} is not ${condition} (${found.reason})`, found.message)];
    return [
      { status: 'warn', message: `${what} is not wholly in force (${found.reason})`, remedy: found.message },
    ];
  });
  if (findings.length <= MAX_FINDINGS) return findings;
  const rest = findings.slice(MAX_FINDINGS);
  const status = rest.some((one) => one.status === 'fail') ? 'fail' : 'warn';
  return [
    ...findings.slice(0, MAX_FINDINGS),
    { status, message: `and ${rest.length} more`, remedy: `kubectl get ${kind.plural} -o wide` },
  ];
}

export const checkPolicies = async (client: KubeClient): Promise<Finding[]> => {
  const findings: Finding[] = [];
  for (const { kind } of new PolicyCache().stores)
    findings.push(...(await notInForce(client, kind, 'Ready')));
  for (const { metadata: meta, status } of await listIfServed(client, DEVICE_PROFILES, withStatus)) {
    const isLater = conditionOf(status, SHARES_FIT)?.reason === SHARES_WILL_EXCEED_POOL;
    for (const [type, fault] of [
      [MODELS_LISTED, 'does not list every model'],
      [SHARES_FIT, `has a pool that ${isLater ? 'will be' : 'is'} too small for its shares`],
    ] as const) {
      const condition = conditionOf(status, type);
      if (condition?.status === 'False')
        findings.push({
          status: 'warn',
          message: `${DEVICE_PROFILES.kind} ${meta.name} ${fault}`,
          remedy: condition.message,
        });
    }
  }
  return orOk(findings, 'every one that is enabled is in force');
};

export const checkGrants = async (client: KubeClient): Promise<Finding[]> =>
  orOk(await notInForce(client, GRANTS, 'Active'), 'every one that is due counts in full');
