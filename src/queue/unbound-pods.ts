// How long released pods have been without a node. Past `maxPendingTime` one is evicted, with the rest of its group.
import { getOrCreate } from '../api/collections.ts';
import { parseDuration } from '../api/duration.ts';
import { groupStateOf, isClosed, isGranted, isReclaimed } from '../api/quota-claim.ts';
import { conditionOf } from '../api/status.ts';
import { isEnforced, sharingProfilesIn } from '../quota/fitting.ts';
import { combinedSharing } from '../quota/sharing.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { describeGroup, isActive, ownClaimOf, podsOfRun, type Groups } from './groups.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Evict } from './steps.ts';

/** A released pod that has no node yet counts against the nodes for this long. After that it is taken to be stuck. */
export const BINDING_TIME = 60_000;

/** When each pod without a node was first seen holding quota. A new leader starts the count again. */
export function unboundSince(snapshot: QueueSnapshot, old: ReadonlyMap<string, number>): Map<string, number> {
  // A cluster can have thousands of Pending pods, and only a time limit, a check of the nodes or a reclaim needs to know.
  const needsAll = snapshot.policies.chargingProfiles.some(
    ({ profile, sharing }) => profile.spec.nodePool === 'Fixed' || sharing,
  );
  const since = new Map<string, number>();
  for (const { uid, demand } of snapshot.unbound)
    if (needsAll || demand.withTerms?.terms.maxPendingTime) since.set(uid, old.get(uid) ?? snapshot.now);
  return since;
}

/** Whether an unbound pod has waited `BINDING_TIME` for a node. `since` is the result of `unboundSince`. */
export const isStuck = ({ uid }: PodEntry, since: ReadonlyMap<string, number>, now: number): boolean =>
  now - (since.get(uid) ?? now) >= BINDING_TIME;

function isOverdue(pod: PodEntry, since: number, snapshot: QueueSnapshot): boolean {
  const limit = parseDuration(pod.demand.withTerms?.terms.maxPendingTime ?? '');
  if (limit === undefined || !isActive(pod) || snapshot.now - since < limit) return false;
  return [pod, ...snapshot.draClaimsOf(pod)].some(({ price }) => price.lineItems.some(isEnforced));
}

/** The evictions that are due, by the key of the pod or group. They include the rest of any group whose claim is closed. */
export function evictionsOf(
  snapshot: QueueSnapshot,
  groups: Groups,
  since: ReadonlyMap<string, number>,
): Map<string, Evict> {
  const evictions = new Map<string, Evict>();
  if (!snapshot.mayEvict) return evictions;
  for (const overdue of since.size > 0 ? snapshot.unbound : []) {
    if (!isOverdue(overdue, since.get(overdue.uid) ?? snapshot.now, snapshot)) continue;
    const { maxPendingTime = '', policy = '' } = overdue.demand.withTerms?.terms ?? {};
    const group = groups.of(overdue);
    const claim = group && ownClaimOf(group);
    const key = group?.key ?? overdue.uid;
    getOrCreate(evictions, key, (): Evict => ({
      type: 'evict',
      key,
      namespace: overdue.namespace,
      overdue,
      others: group?.released.filter(({ uid }) => uid !== overdue.uid) ?? [],
      openClaim: claim && isGranted(claim) ? claim : undefined,
      message: `Pod ${overdue.name} held quota for ${maxPendingTime} without a node, which is the maxPendingTime of WorkloadPolicy ${policy}${group ? `; all of ${describeGroup(group.ref)} goes with it` : ''}`,
    }));
  }
  for (const [key, claim] of groups.claims) {
    if (!isClosed(claim) || evictions.has(key)) continue;
    const context = snapshot.context(claim.metadata.namespace);
    const reclaim = isReclaimed(claim)
      ? combinedSharing(context ? sharingProfilesIn(context) : [])
      : undefined;
    const others = podsOfRun(snapshot, key, groupStateOf(claim).instance).filter(
      (pod) => isActive(pod) && !pod.demand.queued && (!reclaim || pod.demand.preemptible),
    );
    const message = conditionOf(claim.status, 'Granted')?.message ?? '';
    if (others.length > 0)
      evictions.set(key, {
        type: 'evict',
        key,
        namespace: claim.metadata.namespace,
        others,
        closedClaim: claim,
        reclaim,
        message,
      });
  }
  return evictions;
}
