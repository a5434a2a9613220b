// The check of `berth doctor` for started groups that lack pods. A tenant can cause one, so it never fails.
import { QUOTA_SUMMARIES } from '../api/quota-summary.ts';
import type { KubeClient } from '../kube/client.ts';
import { systemClock } from '../kube/clock.ts';
import { listIfServed } from '../kube/list.ts';
import type { IncompleteCause } from '../queue/incomplete-group.ts';
import { ownValue } from '../api/object.ts';
import { incompleteGroupsIn, noteOfUnlistedGroups, type IncompleteUnit } from '../reports/published-group.ts';
import { MAX_FINDINGS, ok, orOk, type Finding } from './finding.ts';

/** Pulling a large image, or running an init container, for this long is nothing to warn of. In milliseconds. */
const USUAL_START = 15 * 60_000;

const REMEDIES: Record<string, string> = {
  PodsMissing:
    'its controller may be backing off, as a Job does for up to 10 minutes; if they were refused, its Events say why',
  PodGated: 'the pod is released once it has quota and a node; free some, or delete the workload',
  PodUnscheduled: "the pod's FailedScheduling Event says why no node takes it",
  PodTerminating: 'see whether a finalizer holds the pod, or its node does not answer',
  PodStarting: 'see whether an image pull or an init container is stuck',
  PodFailing:
    "the pod's Events and logs say why; a wrong pod template is mended by deleting the workload and creating it again",
  PodFailed:
    "see the pod's logs, and whether its controller will replace it; if not, delete the group's other pods",
  NodeNotReady: 'repair the node, or delete it so that the pod is replaced',
} satisfies Record<IncompleteCause['code'], string>;

function findingOf(group: IncompleteUnit, now: number): Finding {
  const { kind, namespace, name, code, pod, reason, since, takenBackFrom } = group;
  const message = `${kind} ${namespace}/${name} has been incomplete since ${since}: ${reason}`;
  if (code === 'PodStarting' && now - Date.parse(since) < USUAL_START) return ok(message);
  const remedy = [
    // A leader of a later release may have other codes.
    ownValue(REMEDIES, code),
    pod === undefined
      ? `run kubectl get events -n ${namespace}`
      : `run kubectl describe pod -n ${namespace} ${pod}`,
    takenBackFrom && `Berth can take the group back from ${takenBackFrom}`,
  ];
  return { status: 'warn', message, remedy: remedy.filter(Boolean).join('; ') };
}

export async function checkGroups(client: KubeClient, now = systemClock.now()): Promise<Finding[]> {
  const summaries = await listIfServed(client, QUOTA_SUMMARIES, QUOTA_SUMMARIES.schema);
  const findings = incompleteGroupsIn(summaries)
    .map((group) => findingOf(group, now))
    .sort((a, b) => Number(a.status === 'ok') - Number(b.status === 'ok'));
  const rest = findings.splice(MAX_FINDINGS);
  if (rest[0])
    findings.push({
      status: rest[0].status,
      message: `and ${rest.length} more`,
      remedy: 'berth usage lists them',
    });
  const note = noteOfUnlistedGroups(summaries);
  if (note !== undefined) findings.push({ status: 'warn', message: note });
  return orOk(findings, 'no summary reports a started group that lacks pods');
}
