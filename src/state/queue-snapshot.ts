import { getOrCreate, lazy } from '../api/collections.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { DISRUPTION_BUDGET, objectKey, POD } from '../api/resource.ts';
import { type QueueProgress, type QueueSnapshot, type WorkloadInfo } from '../queue/snapshot.ts';
import { isShared, type Account } from '../quota/account.ts';
import type { PastUse } from '../quota/fair-order.ts';
import { chargeKeyOf, TallyWithHolds, type ReadonlyTally } from '../quota/tally.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { kindsNotSynced, typeNotSynced } from './not-synced.ts';
import { asPodRecord } from './pod-record.ts';
import type { View } from './view.ts';

export interface SnapshotOptions {
  /** The workloads that have been read, by uid. */
  workloads: Pick<ReadonlyMap<string, WorkloadInfo>, 'get'>;
  /** The leader passes its ledger, so that holds count too. */
  ledger?: { tallyWithHolds(account: Account): ReadonlyTally };
  progress?: Partial<QueueProgress>;
  mayEvict?: boolean;
  mayDelete?: boolean;
  /** Only the leader remembers it. */
  pastUse?: PastUse;
  /** Hears of each later time, on the monotonic clock, at which the plan might differ though the view does not. */
  onDeadline?: (deadline: number) => void;
}

const NO_PROGRESS: QueueProgress = {
  inFlight: new Map(),
  refusalOf: () => undefined,
  hasFailed: () => false,
  wasEvictionRefused: () => false,
};

/** A hold can expire with no change to the view. In milliseconds. */
const HOLDS_RECHECKED_AFTER = 5000;

const paysIntoPool = ({ price }: UsageEntry) =>
  price.lineItems.some(({ charges }) => charges.some(({ account }) => isShared(account)));

/** A view as one plan reads it. */
export function queueSnapshotOf(
  view: View,
  {
    workloads,
    ledger,
    progress,
    mayEvict,
    mayDelete = mayEvict,
    pastUse = () => 0,
    onDeadline,
  }: SnapshotOptions,
): QueueSnapshot {
  const { usage, quotaClaims, inventory } = view;
  const synced = new Map<string, boolean>();
  const tallies = new Map<string, ReadonlyTally>();
  const reserved = lazy(
    () => new Set([...quotaClaims.handWritten].flatMap(({ target }) => (target ? [objectKey(target)] : []))),
  );
  const groupClaims = [...quotaClaims.ofGroups].flatMap(({ target, ofGroup }) =>
    target && ofGroup ? [[objectKey(target), ofGroup] as const] : [],
  );
  const now = view.clock.monotonic();
  const time = view.clock.now();
  const reservations = view.nodeReservations.bookedAfter(time);
  for (const { end } of reservations) onDeadline?.(now + end - time);
  const withHolds = (account: Account) => {
    const live = view.quota.tally(account);
    const tally = ledger?.tallyWithHolds(account) ?? new TallyWithHolds(live);
    if (tally.total > (live?.total ?? 0n)) onDeadline?.(now + HOLDS_RECHECKED_AFTER);
    return tally;
  };
  return {
    now,
    hasPassed(deadline) {
      if (deadline > now) onDeadline?.(deadline);
      return deadline <= now;
    },
    time,
    context: (namespace) => view.contexts.of(namespace),
    pods: {
      queued: usage.queued,
      unbound: usage.unbound,
      withEndsBy: usage.withEndsBy,
      preemptible: usage.sharing.preemptible,
      hasEnds: usage.withEnds.size > 0,
      version: view.kinds.get(POD)?.version ?? 0n,
      get: (ref) => usage.get(ref),
      chargeKeyOf: (entry) => chargeKeyOf(entry, entry.demand.countsWith, view.installation),
      draClaimsOf: (pod) => usage.draClaimsOf(pod),
      replicasOf: (key) => usage.replicas.get(key),
      podGroupClaim: (namespace, podGroup, entry) => usage.podGroupClaim(namespace, podGroup, entry),
    },
    groups: {
      claims: new Map(groupClaims),
      version: view.kinds.get(QUOTA_CLAIMS.key)?.version ?? 0n,
      withReleasedPods: () => usage.releasedMembers.keys(),
      membersOf: (group) => usage.members.get(group),
      nonMembers: (group) => usage.nonMembers.get(group).length,
      ungroupedPodsOf: (uid) => usage.ungroupedPods.get(uid),
      workload: (uid) => workloads.get(uid),
      hasQuotaClaim: (name) => quotaClaims.get(name) !== undefined,
    },
    quota: view.quota,
    ledger: {
      isSynced: (type) => getOrCreate(synced, type, () => !typeNotSynced(view, type)),
      tallyWithHolds: (account) => getOrCreate(tallies, account.key, () => withHolds(account)),
      isReserved: (target) => reserved().has(target),
    },
    nodes: {
      inventory,
      occupantsOf: (node) => view.occupants.on(node),
      footprintOf: (pod) => asPodRecord(pod)?.footprint,
      withAntiAffinity: view.occupants.withAntiAffinity,
      devicePodsOn: (node) => usage.devicePodsOn(node),
      hasDevicePods: (node) => usage.hasDevicePodsOn(node),
      volumeClaim: view.volumes.reader,
      unseen: () =>
        usage
          .nodesInUse()
          .filter((node) => !inventory.nodes.has(node) && usage.onNode(node).some(paysIntoPool)),
      unallocatedDraClaims: usage.unallocatedDraClaims,
      allocatedDraClaims: usage.allocatedDraClaims,
      servingClaimsOf: ({ uid }) => usage.sharing.servingClaims.get(uid),
    },
    reservations,
    progress: { ...NO_PROGRESS, ...progress },
    mayEvict,
    mayDelete,
    pastUse,
    disruptionBudgets: kindsNotSynced(view.kinds, [DISRUPTION_BUDGET])
      ? undefined
      : (namespace) => view.disruptionBudgets.in(namespace),
  };
}
