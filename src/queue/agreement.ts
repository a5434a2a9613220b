// What the pods of one group must have in common.
import { groupBy } from '../api/collections.ts';
import { groupStateOf, isGranted } from '../api/quota-claim.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { ownClaimOf, type Group } from './groups.ts';
import { devicesOf } from './member.ts';
import type { Reason } from './reason.ts';
import { describeRequest } from '../api/topology.ts';
import { POD_GROUP } from '../api/pod-group.ts';

/** What the members of a group must agree on. Once it has started, a replacement may follow a policy that has changed. */
function agreedTerms(pod: PodEntry, hasStarted: boolean): string {
  const {
    group,
    user,
    priority,
    maxRunTime = 'none',
    maxPendingTime = 'none',
    maxIncompleteTime,
  } = pod.demand.withTerms?.terms ?? {};
  return [
    // A PodGroup's `minCount` may change between two of its pods.
    ...(group?.size === undefined || group.kind === POD_GROUP ? [] : [`size ${group.size}`]),
    ...(group?.minSize === undefined ? [] : [`minimum size ${group.minSize}`]),
    ...(hasStarted || user === undefined ? [] : [`user ${user}`]),
    ...(hasStarted || priority === undefined ? [] : [`priority ${priority}`]),
    ...(hasStarted ? [] : [`maxRunTime ${maxRunTime}`, `maxPendingTime ${maxPendingTime}`]),
    ...(hasStarted || maxIncompleteTime === undefined ? [] : [`maxIncompleteTime ${maxIncompleteTime}`]),
  ].join(', ');
}

/** A group is evicted whole, so a firm pod cannot run in a preemptible one. Nor can a claim that is priced as one prepay the other. */
export function mixedPreemptibility(group: Group, pods: readonly PodEntry[]): Reason | undefined {
  const claim = ownClaimOf(group);
  const isPreemptible =
    claim && isGranted(claim)
      ? groupStateOf(claim).preemptible
      : (group.released[0] ?? pods[0])?.demand.preemptible;
  const other = pods.find(({ demand }) => demand.preemptible !== isPreemptible);
  if (!other) return undefined;
  return { code: 'MembersMixed', pod: other.name, isPreemptible: !isPreemptible };
}

function firstDifference(
  first: PodEntry,
  pods: readonly PodEntry[],
  termsOf: (pod: PodEntry) => string,
): Reason | undefined {
  const terms = termsOf(first);
  const other = pods.find((pod) => termsOf(pod) !== terms);
  return (
    other && {
      code: 'MembersDisagree',
      pod: first.name,
      terms,
      other: other.name,
      otherTerms: termsOf(other),
    }
  );
}

/** Says so if queued pods differ in their terms from each other, or from the first of the group's released pods. */
export function disagreement([running]: readonly PodEntry[], pods: readonly PodEntry[]): Reason | undefined {
  const first = running ?? pods[0];
  return (
    (first && firstDifference(first, pods, (pod) => agreedTerms(pod, running !== undefined))) ??
    (running ? undefined : disagreementOnTopology(pods))
  );
}

/** The members of one pod set must ask the same of the topology. */
function disagreementOnTopology(pods: readonly PodEntry[]): Reason | undefined {
  const requestOf = ({ demand }: PodEntry) => demand.withTerms?.terms.topology;
  if (!pods.some(requestOf)) return undefined;
  const podSetOf = ({ demand }: PodEntry) => `${demand.withTerms?.rank?.role ?? ''} ${devicesOf(demand)}`;
  for (const alike of groupBy(pods, podSetOf).values()) {
    const reason = firstDifference(alike[0], alike, (pod) => describeRequest(requestOf(pod)));
    if (reason) return reason;
  }
  return undefined;
}
