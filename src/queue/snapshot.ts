import type { DisruptionBudget } from '../api/disruption-budget.ts';
import type { DeviceClaim } from '../api/dra.ts';
import type { Consumer } from '../api/fields.ts';
import type { QuotaClaim } from '../api/quota-claim.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import type { NamespacedName, ObjectRef } from '../api/resource.ts';
import type { NodeSelectorTerm } from '../api/selector.ts';
import type { TopologyRequest } from '../api/topology.ts';
import type { Footprint, Occupant } from '../devices/footprint.ts';
import type { Inventory } from '../devices/inventory.ts';
import type { Account } from '../quota/account.ts';
import type { PastUse } from '../quota/fair-order.ts';
import type { PodDemand } from '../quota/pod-demand.ts';
import type { PricingContext } from '../quota/price.ts';
import type { QuotaReader } from '../quota/quota-reader.ts';
import type { ChargeKey, ReadonlyTally } from '../quota/tally.ts';
import type { DraClaimEntry, PodEntry, QueuedPod, UsageEntry } from '../quota/usage-entry.ts';
import type { QueueAction } from './steps.ts';

/** Identical pods of a workload, as the queue prices those that do not exist yet. */
export interface WorkloadPodSet {
  count: number;
  demand: PodDemand;
  /** The DRA claims that each pod will get from its templates. */
  draClaims: DeviceClaim[];
  /** What its template's annotations ask for. */
  topology?: TopologyRequest;
}

export interface KnownWorkload {
  /** Those that use devices. */
  podSets: WorkloadPodSet[];
  isStaged: boolean;
  /** For an elastic one: the fewest of those pods with which it can run. */
  minSize?: number;
  /** How many groups it has, for a kind that has several. */
  groupCount?: number;
  /** For a kind whose every generation is a group: the one whose pods it makes now. */
  generation?: string;
}

/** An error is transient if the API server gave no answer about the workload. */
export type WorkloadInfo = KnownWorkload | { error: string } | { error: string; isTransient: true };

export interface PodReader {
  queued: Iterable<QueuedPod>;
  unbound: Iterable<PodEntry>;
  /** The backfilled pods that must have gone by a time, and have not finished. */
  withEndsBy: Iterable<PodEntry>;
  /** The preemptible pods that have been released and have not finished, and their DRA claims. */
  preemptible: Iterable<UsageEntry>;
  /** Whether any pod that may use devices has a time limit, or is being deleted. */
  hasEnds: boolean;
  /** The resourceVersion that the view of pods has reached. */
  version: ResourceVersion;
  get(ref: ObjectRef): UsageEntry | undefined;
  chargeKeyOf(entry: UsageEntry): ChargeKey;
  draClaimsOf(pod: PodEntry): DraClaimEntry[];
  /** The released pods of a Deployment or StatefulSet that are not being deleted. */
  replicasOf(key: string): PodEntry[];
  /** The DRA claim that the pods of a PodGroup share for one entry of their `resourceClaims`. */
  podGroupClaim(namespace: string, podGroup: string | undefined, entry: string): DraClaimEntry | undefined;
}

export const withDraClaims = (pod: PodEntry, pods: Pick<PodReader, 'draClaimsOf'>): UsageEntry[] => [
  pod,
  ...pods.draClaimsOf(pod),
];

/** Groups are named by their object key. */
export interface GroupReader {
  claims: ReadonlyMap<string, QuotaClaim>;
  /** The resourceVersion that the view of claims had reached. */
  version: ResourceVersion;
  /** The groups that have a pod which has been released, and has not ended. */
  withReleasedPods(): string[];
  /** The pods of a group, of every run. */
  membersOf(group: string): PodEntry[];
  /** How many pods of a Kueue pod group, or of a PodGroup, are in no group of Berth's. */
  nonMembers(group: string): number;
  /** The live pods with devices that a controller made outside any group. */
  ungroupedPodsOf(controllerUid: string): PodEntry[];
  /** `undefined` until the workload has been read. */
  workload(uid: string): WorkloadInfo | undefined;
  hasQuotaClaim(name: NamespacedName): boolean;
}

export interface LedgerReader {
  isSynced(type: string): boolean;
  /** An account's live usage and its holds. */
  tallyWithHolds(account: Account): ReadonlyTally;
  /** Whether a reservation prepays the object with this key. */
  isReserved(target: string): boolean;
}

/**
 * What a PersistentVolumeClaim means for a pod's node. `missing` is also one that is being deleted. `bound` has the
 * required node affinity of its volume, if any. With `unjudged`, the scheduler goes by more than that.
 */
export type VolumeClaim = { state: 'missing' | 'unjudged' } | { state: 'bound'; terms?: NodeSelectorTerm[] };

export interface NodeReader {
  inventory: Inventory;
  /** It gives the same array until the node's pods change. */
  occupantsOf(node: string): readonly Occupant[];
  /** For a pod that was bound, and had not finished, in this version. */
  footprintOf(pod: PodEntry): Footprint | undefined;
  withAntiAffinity: Iterable<Occupant>;
  /** Absent while volumes cannot be watched. */
  volumeClaim?: (name: NamespacedName) => VolumeClaim;
  devicePodsOn(node: string): readonly PodEntry[];
  hasDevicePods(node: string): boolean;
  /** The nodes that are not in the inventory, and have pods that pay into a pool. Those are charged for the worst case. */
  unseen(): string[];
  allocatedDraClaims: Iterable<DraClaimEntry>;
  /** Only those that were made for a pod. */
  unallocatedDraClaims: Iterable<DraClaimEntry>;
  /** The DRA claims that the scheduler made for a pod's extended resources. */
  servingClaimsOf(pod: PodEntry): DraClaimEntry[];
}

/** A NodeReservation that has nodes, and has yet to end. Times are in milliseconds since the epoch. */
export interface BookedNodes {
  name: string;
  /** Its `creationTimestamp`. */
  created: string;
  profile: string;
  nodes: ReadonlySet<string>;
  drainFrom: number;
  start: number;
  end: number;
  /** Absent for maintenance. */
  for?: Consumer;
}

/** What the caller is already doing about earlier plans. Keys are those of units. */
export interface QueueProgress {
  /** Steps that have been sent, and that the view does not show yet. Their room stays taken. */
  inFlight: ReadonlyMap<string, QueueAction>;
  /** Why a unit's release was refused, while it is backing off. Its room is free for others meanwhile. */
  refusalOf(key: string): string | undefined;
  /** Whether a unit's release has failed, and has yet to succeed. */
  hasFailed(key: string): boolean;
  /** Whether the API server lately refused to evict this pod or group, so that other victims should be tried. */
  wasEvictionRefused(key: string): boolean;
}

/** Everything that the planner reads. */
export interface QueueSnapshot {
  /** In milliseconds, on a monotonic clock. */
  now: number;
  /** Ask this of every deadline on that clock: the caller plans again by the earliest that has not passed. */
  hasPassed(deadline: number): boolean;
  /** In milliseconds since the epoch. */
  time: number;
  context(namespace: string): PricingContext | undefined;
  pods: PodReader;
  groups: GroupReader;
  quota: QuotaReader;
  ledger: LedgerReader;
  /** Absent where nothing is known of the nodes, so that `nodePool: Fixed` cannot be checked. */
  nodes?: NodeReader;
  reservations: readonly BookedNodes[];
  progress: QueueProgress;
  /** Absent until the leader has asked. */
  mayEvict?: boolean;
  /** Whether it may also delete a pod that a PodDisruptionBudget protects. */
  mayDelete?: boolean;
  pastUse: PastUse;
  /** Absent while PodDisruptionBudgets cannot be watched. */
  disruptionBudgets?: (namespace: string) => readonly DisruptionBudget[];
}

/** As `hasPassed`, for a time in milliseconds since the epoch. */
export const hasTimePassed = (time: number, snapshot: QueueSnapshot): boolean =>
  snapshot.hasPassed(time - snapshot.time + snapshot.now);
