// The start of a plan: the time limits that have run out, and the groups that have started.
import { getOrCreate } from '../api/collections.ts';
import { parseDuration } from '../api/duration.ts';
import { isGranted, isClosed, closingCauseOf, groupStateOf, reclaimMannerOf } from '../api/quota-claim.ts';
import { conditionOf } from '../api/status.ts';
import { nodePoolOf } from '../devices/node-pool.ts';
import { isEnforced, sharingProfilesIn } from '../quota/fitting.ts';
import { combinedSharing } from '../quota/sharing.ts';
import { isQueued, type PodEntry } from '../quota/usage-entry.ts';
import { keepUpGroups } from './started/upkeep.ts';
import { type StartedGroup } from './started/started-group.ts';
import { pausesLeft, type GroupPause } from './started/take-back.ts';
import { describeGroup, groupFinder, isActive, ownClaimOf, podsOfRun, type GroupFinder } from './groups.ts';
import { withDraClaims, type QueueSnapshot } from './snapshot.ts';
import type { Evict, QueueAction } from './steps.ts';
import { BINDING_TIME } from './time/ends.ts';
import { holdToEnds } from './time/late-pods.ts';

export interface UpkeepMemory {
  /** When each pod without a node was first seen with no gate, or waiting for one in a started group, by uid. */
  unboundSince: ReadonlyMap<string, number>;
  /** By `runKeyOf`. */
  groups: ReadonlyMap<string, StartedGroup>;
  /** The groups that have been taken back, by `pauseKeyOf`. */
  pauses: ReadonlyMap<string, GroupPause>;
}

export interface Upkeep {
  memory: UpkeepMemory & { pauses: Map<string, GroupPause> };
  groupOf: GroupFinder;
  /** The groups that have started, and are not being evicted, by `runKeyOf`. */
  started: ReadonlyMap<string, StartedGroup>;
  /** The evictions that are due or under way, by the key of the pod or group. */
  evictions: ReadonlyMap<string, Evict>;
  /** The keys of the groups whose claim is being granted, deleted or closed. */
  changing: ReadonlySet<string>;
}

/** When each pod without a node was first seen holding quota. A new leader starts the count again. */
function timeUnbound(
  unbound: readonly PodEntry[],
  snapshot: QueueSnapshot,
  old: ReadonlyMap<string, number>,
): Map<string, number> {
  // A cluster can have thousands of Pending pods, and only a time limit, a check of the nodes or a reclaim needs to know.
  const needsAll = snapshot.quota.policies.chargingProfiles.some(
    ({ profile, sharing }) => sharing ?? (snapshot.nodes && nodePoolOf(profile, snapshot.nodes.inventory)),
  );
  const since = new Map<string, number>();
  for (const { uid, demand } of unbound)
    if (needsAll || demand.withTerms?.terms.maxPendingTime) since.set(uid, old.get(uid) ?? snapshot.now);
  return since;
}

export const isStuck = (
  { uid }: PodEntry,
  { unboundSince }: UpkeepMemory,
  snapshot: QueueSnapshot,
): boolean => snapshot.hasPassed((unboundSince.get(uid) ?? Infinity) + BINDING_TIME);

/** When a pod's time to be bound began, in milliseconds since the epoch. One that is stuck could be bound at any moment. */
export const releasedAt = (
  { uid }: PodEntry,
  { unboundSince }: UpkeepMemory,
  { time, now }: QueueSnapshot,
): number => time - Math.min(BINDING_TIME, now - (unboundSince.get(uid) ?? now));

function isOverdue(pod: PodEntry, since: number, snapshot: QueueSnapshot): boolean {
  const limit = parseDuration(pod.demand.withTerms?.terms.maxPendingTime ?? '');
  if (limit === undefined || !isActive(pod) || !snapshot.hasPassed(since + limit)) return false;
  return (
    isQueued(pod) || withDraClaims(pod, snapshot.pods).some(({ price }) => price.lineItems.some(isEnforced))
  );
}

/** The evictions that are due, by the key of the pod or group. They include the rest of any group whose claim is closed. */
function evictionsOf(
  unbound: readonly PodEntry[],
  snapshot: QueueSnapshot,
  groupOf: GroupFinder,
  since: ReadonlyMap<string, number>,
): Map<string, Evict> {
  const evictions = new Map<string, Evict>();
  if (!snapshot.mayEvict) return evictions;
  for (const overdue of since.size > 0 ? unbound : []) {
    if (!isOverdue(overdue, since.get(overdue.uid) ?? snapshot.now, snapshot)) continue;
    const { maxPendingTime = '', policy = '' } = overdue.demand.withTerms?.terms ?? {};
    const group = groupOf(overdue);
    const claim = group && ownClaimOf(group);
    const key = group?.key ?? overdue.uid;
    getOrCreate(evictions, key, (): Evict => ({
      type: 'evict',
      cause: 'PendingTooLong',
      key,
      namespace: overdue.namespace,
      overdue,
      others: group?.released.filter(({ uid }) => uid !== overdue.uid) ?? [],
      openClaim: claim && isGranted(claim) ? claim : undefined,
      message: `Pod ${overdue.name} held quota for ${maxPendingTime} without a node, which is the maxPendingTime of WorkloadPolicy ${policy}${group ? `; all of ${describeGroup(group.ref)} goes with it` : ''}`,
    }));
  }
  for (const [key, claim] of snapshot.groups.claims) {
    if (!isClosed(claim)) continue;
    const manner = reclaimMannerOf(claim);
    const overridesBudgets = snapshot.mayDelete ? manner.overridesBudgets : undefined;
    // The budgets that were overridden would stop an eviction for `maxPendingTime`.
    if (evictions.has(key) && !overridesBudgets) continue;
    const { namespace } = claim.metadata;
    const context = snapshot.context(namespace);
    const reclaim =
      closingCauseOf(claim) === 'Reclaim'
        ? { ...combinedSharing(context ? sharingProfilesIn(context) : []), ...manner, overridesBudgets }
        : undefined;
    const others = podsOfRun(snapshot.groups, key, groupStateOf(claim).instance).filter(
      (pod) => isActive(pod) && !pod.demand.queued && (!reclaim || pod.demand.preemptible),
    );
    const message = conditionOf(claim.status, 'Granted')?.message ?? '';
    if (others.length > 0)
      evictions.set(key, {
        type: 'evict',
        cause: closingCauseOf(claim),
        key,
        namespace,
        others,
        closedClaim: claim,
        reclaim,
        message,
      });
  }
  return evictions;
}

export function* keepUp(
  snapshot: QueueSnapshot,
  old: UpkeepMemory,
  /** The uids of the gated pods of started groups for which the last plan found quota, and no node. */
  homeless: ReadonlySet<string>,
): Generator<QueueAction | undefined, Upkeep> {
  const { inFlight } = snapshot.progress;
  const groupOf = groupFinder(snapshot.groups);
  const gated = homeless.size > 0 ? [...snapshot.pods.queued].filter(({ uid }) => homeless.has(uid)) : [];
  const unbound = [...snapshot.pods.unbound, ...gated];
  const since = timeUnbound(unbound, snapshot, old.unboundSince);
  const evictions = evictionsOf(unbound, snapshot, groupOf, since);
  for (const eviction of evictions.values()) if (!inFlight.has(eviction.key)) yield eviction;
  yield* holdToEnds(snapshot, evictions);

  const sent = [...inFlight.values()];
  for (const step of sent)
    for (const one of step.type === 'reclaim'
      ? step.victims
      : step.type === 'evict' && (step.cause === 'Incomplete' || step.reclaim?.cause === 'Reserved')
        ? [step]
        : [])
      evictions.set(one.key, one);
  const changing = new Set(sent.filter(({ type }) => type !== 'updateGroupClaim').map(({ key }) => key));
  const { groups: remembered, deleting } = yield* keepUpGroups(
    { snapshot, groupOf, homeless, isBusy: (key) => inFlight.has(key) || evictions.has(key) },
    old.groups,
  );
  // A claim that is due to go must prepay no new pod, even while its deletion waits for another write.
  for (const key of deleting) changing.add(key);
  const started = new Map([...remembered].filter(([, { roster }]) => !evictions.has(roster.group.key)));
  const pauses = pausesLeft(old.pauses, started.values(), snapshot);
  return {
    memory: { unboundSince: since, groups: remembered, pauses },
    groupOf,
    started,
    evictions,
    changing,
  };
}
