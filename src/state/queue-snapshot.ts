import { getOrCreate, lazy } from '../api/collections.ts';
import { DISRUPTION_BUDGET, objectKey, POD } from '../api/resource.ts';
import { NO_PROGRESS, type QueueProgress, type QueueSnapshot, type WorkloadInfo } from '../queue/snapshot.ts';
import type { Account } from '../quota/account.ts';
import { TallyWithHolds, type ReadonlyTally } from '../quota/tally.ts';
import { kindsNotSynced, typeNotSynced } from './not-synced.ts';
import type { View } from './view.ts';

export interface SnapshotOptions {
  /** The workloads that have been read, by uid. */
  workloads: Pick<ReadonlyMap<string, WorkloadInfo>, 'get'>;
  /** The leader passes its ledger, so that holds count too. */
  ledger?: { tallyWithHolds(account: Account): ReadonlyTally };
  progress?: QueueProgress;
  mayEvict?: boolean;
}

/** A view as one plan reads it. */
export function queueSnapshotOf(
  view: View,
  { workloads, ledger, progress = NO_PROGRESS, mayEvict }: SnapshotOptions,
): QueueSnapshot {
  const { usage, quotaClaims, inventory } = view;
  const synced = new Map<string, boolean>();
  const tallies = new Map<string, ReadonlyTally>();
  const reserved = lazy(
    () => new Set([...quotaClaims.handWritten].flatMap(({ target }) => (target ? [objectKey(target)] : []))),
  );
  return {
    now: view.clock.monotonic(),
    time: view.clock.now(),
    installation: view.installation,
    policies: view.policies,
    progress,
    mayEvict,
    queued: usage.queued,
    unbound: usage.unbound,
    podsVersion: view.kinds.get(POD)?.version ?? 0n,
    nodes: {
      inventory,
      podsOn: (node) => usage.onNode(node),
      allocatedDraClaims: usage.allocatedDraClaims,
      servingClaimsOf: ({ uid }) => usage.sharing.servingClaims.get(uid),
    },
    preemptible: usage.sharing.preemptible,
    disruptionBudgets: kindsNotSynced(view.kinds, [DISRUPTION_BUDGET])
      ? undefined
      : (namespace) => view.disruptionBudgets.in(namespace),
    useOf: (team) => usage.sharing.use(team),
    hoursSpent: (account) => view.quota.hoursSpent(account),
    lent: (account) => view.quota.lent(account),
    get: (ref) => usage.get(ref),
    groupClaims: [...quotaClaims.ofGroups].flatMap(({ ofGroup }) => ofGroup ?? []),
    context: (namespace) => view.contexts.of(namespace),
    isSynced: (type) => getOrCreate(synced, type, () => !typeNotSynced(view, type)),
    limit: (account) => view.quota.limit(account),
    tally: (account) => view.quota.tally(account),
    tallyWithHolds: (account) =>
      getOrCreate(
        tallies,
        account.key,
        () => ledger?.tallyWithHolds(account) ?? new TallyWithHolds(view.quota.tally(account)),
      ),
    draClaimsOf: (pod) => usage.draClaimsOf(pod),
    podGroupClaim: (namespace, podGroup, entry) => usage.podGroupClaim(namespace, podGroup, entry),
    membersOf: (group) => usage.members.get(group),
    otherKueuePods: (group) => usage.otherKueuePods.get(group).length,
    ungroupedPodsOf: (uid) => usage.ungroupedPods.get(uid),
    workload: (uid) => workloads.get(uid),
    isReserved: (target) => reserved().has(target),
    hasQuotaClaim: (name) => quotaClaims.get(name) !== undefined,
  };
}
