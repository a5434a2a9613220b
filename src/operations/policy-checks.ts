// The checks of `berth doctor` that ask whether each policy, grant and NodeReservation is in force, and what escapes them, going by their status.
import { z } from 'zod';
import {
  DEVICE_PROFILES,
  MODELS_LISTED,
  profileStatus,
  SHARES_FIT,
  type SharesFitReason,
} from '../api/device-profile.ts';
import type { BerthKind } from '../api/kind.ts';
import { exemptNamespaces } from '../api/names.ts';
import { NODE_RESERVATIONS } from '../api/node-reservation.ts';
import { jsonObject, messageOf, metadata, metadataOf, ownValue } from '../api/object.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { baseStatus, conditionOf } from '../api/status.ts';
import { pluralize } from '../api/text.ts';
import type { KubeClient } from '../kube/client.ts';
import { listIfServed } from '../kube/list.ts';
import { whyNotInForceByStatus } from '../quota/not-in-force.ts';
import { humanAmount } from '../reports/amounts.ts';
import { PolicyCache } from '../state/policy-cache.ts';
import { fail, MAX_FINDINGS, ok, orOk, type Check, type Finding } from './finding.ts';

const withStatus = z.object({ metadata, status: baseStatus.optional() });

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

const SHARE_FAULTS: Record<SharesFitReason, string> = {
  SharesNotATree: 'has shares that are not a tree',
  SharesExceedPool: 'has a pool or department that is too small for its shares',
  SharesWillExceedPool: 'has a pool or department that will be too small for its shares',
  NoPreemptibleGrant: 'has a department that can run nothing preemptible',
  NothingToLend: 'has a pool with nothing to lend',
};

export const checkPolicies = async (client: KubeClient): Promise<Finding[]> => {
  const findings: Finding[] = [];
  for (const { kind } of new PolicyCache().stores)
    findings.push(...(await notInForce(client, kind, 'Ready')));
  for (const { metadata: meta, status } of await listIfServed(client, DEVICE_PROFILES, withStatus)) {
    const ofShares = ownValue(SHARE_FAULTS, conditionOf(status, SHARES_FIT)?.reason ?? '');
    for (const [type, fault] of [
      [MODELS_LISTED, 'does not list every model'],
      [SHARES_FIT, ofShares ?? 'has shares that do not fit'],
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

const withProfileStatus = z.object({ metadata, status: profileStatus.optional() });
const NAMESPACES_SHOWN = 10;

export const checkUngoverned: Check = async (client, installation) => {
  const exempt = exemptNamespaces(installation);
  const profiles = await listIfServed(client, DEVICE_PROFILES, withProfileStatus);
  const findings = profiles.flatMap(({ metadata: { name: profile }, status }): Finding[] => {
    if (!status?.ungoverned) return [];
    const { amount, namespaceCount, namespaces } = status.ungoverned;
    const shown = namespaces.slice(0, NAMESPACES_SHOWN);
    const names = shown.map((one) => `${one.name} (${humanAmount(one.amount, 'Count')})`).join(', ');
    const rest = namespaceCount - shown.length;
    return [
      {
        status: 'warn',
        message: `nobody pays for ${humanAmount(amount, 'Count')} ${profile} in ${pluralize(namespaceCount, 'namespace')} that ${DEVICE_PROFILES.kind} ${profile} does not govern: ${names}${rest > 0 ? ` and ${rest} more` : ''}`,
        remedy: namespaces.every(({ name }) => exempt.includes(name))
          ? `no profile can govern ${exempt.join(' or ')}; move those workloads to another namespace`
          : 'nothing limits them; label each to match spec.namespaceSelector, or widen that',
      },
    ];
  });
  return orOk(findings, 'no profile reports devices in a namespace that it does not govern');
};

export const checkNodePools: Check = async (client) => {
  const profiles = await listIfServed(client, DEVICE_PROFILES, withProfileStatus);
  const findings = profiles.flatMap(({ metadata: { name }, status }): Finding[] => {
    if (!status?.nodePool) return [];
    const { inEffect, reason, message } = status.nodePool;
    const taken = `${DEVICE_PROFILES.kind} ${name} takes its node pool as ${inEffect}`;
    return [
      reason === 'CannotLook'
        ? { status: 'warn', message: taken, remedy: message }
        : ok(`${taken}: ${message}`),
    ];
  });
  return orOk(findings, 'no profile reports a node pool');
};

export const checkNodeReservations = async (client: KubeClient): Promise<Finding[]> => {
  const blocked = (await listIfServed(client, NODE_RESERVATIONS, withStatus)).flatMap(
    ({ metadata: { name }, status }): Finding[] => {
      const clear = conditionOf(status, 'Clear');
      if (clear?.status !== 'False') return [];
      return [
        {
          status: 'warn',
          message: `${NODE_RESERVATIONS.kind} ${name} has ${clear.message}`,
          remedy:
            'Berth evicts no firm pod for a reservation; have their owners end them, or book other nodes',
        },
      ];
    },
  );
  return orOk(
    [...(await notInForce(client, NODE_RESERVATIONS, 'Booked')), ...blocked.slice(0, MAX_FINDINGS)],
    'every NodeReservation that has yet to end is booked and clear',
  );
};

export const checkGrants = async (client: KubeClient): Promise<Finding[]> =>
  orOk(await notInForce(client, GRANTS, 'Active'), 'every one that is due counts in full');
