import { Index } from '../api/collections.ts';
import { objectKey, POD, type ObjectRef } from '../api/resource.ts';
import { poolKey } from '../devices/inventory.ts';
import { endOf } from '../queue/time/ends.ts';
import { isEmptyDemand } from '../quota/demand.ts';
import {
  isDraClaim,
  isPod,
  isQueued,
  type DraClaimEntry,
  type PodEntry,
  type QueuedPod,
  type UsageEntry,
} from '../quota/usage-entry.ts';
import { JobDeadlines } from './job-deadlines.ts';
import { SharingIndex } from './sharing.ts';

/** Finds objects by what they ask for and where they run. An object with an empty demand is in no index. */
export class DemandIndex {
  /** Goes up whenever an object that has a demand comes, changes, goes or is priced again. */
  revision = 0;
  /** The pods that have Berth's scheduling gate. */
  readonly queued = new Set<QueuedPod>();
  /** The pods that may use devices, and that the scheduler has yet to bind. None has a gate. */
  readonly unbound = new Set<PodEntry>();
  /** The backfilled pods that must have gone by a time, and have not finished. */
  readonly withEndsBy = new Set<PodEntry>();
  /** The pods that have a time limit, or are being deleted. */
  readonly withEnds = new Set<PodEntry>();
  /** The pods under a LocalityPolicy that were bound without `berth.dev/device-locality`. */
  readonly lackingPlacement = new Set<PodEntry>();
  /** The DRA claims that were made for a pod, and have no devices yet. */
  readonly unallocatedDraClaims = new Set<DraClaimEntry>();
  readonly allocatedDraClaims = new Set<DraClaimEntry>();
  /** The pods of each group, by the group's object key. */
  readonly members = new Index<PodEntry>();
  /** Those of them that have been released, and are neither ending nor ended. */
  readonly releasedMembers = new Index<PodEntry>();
  /** The pods of each Kueue pod group and PodGroup that are not members, by that group's object key. */
  readonly nonMembers = new Index<PodEntry>();
  /** The pods with devices that are in no group, by the uid of their controller. */
  readonly ungroupedPods = new Index<PodEntry>();
  /** The released pods with devices of each Deployment and StatefulSet, by its object key. */
  readonly replicas = new Index<PodEntry>();
  readonly deferredDraClaims = new Set<DraClaimEntry>();
  readonly sharing = new SharingIndex();
  readonly jobDeadlines = new JobDeadlines((pod) => {
    this.revision++;
    this.#indexEnd(pod, 'add');
  });
  protected readonly terminating = new Set<UsageEntry>();

  readonly #withDemand = new Index<UsageEntry>();
  readonly #draClaimsByPod = new Index<DraClaimEntry>();
  readonly #draClaimsByPodGroup = new Index<DraClaimEntry>();
  readonly #byNode = new Index<PodEntry>();
  readonly #byDraNode = new Index<PodEntry>();
  readonly #byPool = new Index<DraClaimEntry>();

  /** The objects that have a non-empty demand, in one namespace or in all. */
  withDemand(namespace?: string): UsageEntry[] {
    return (namespace === undefined ? this.#withDemand.keys() : [namespace]).flatMap((one) =>
      this.#withDemand.get(one),
    );
  }

  /** The pods with extended resources that are bound to a node and have not finished. */
  onNode(node: string): PodEntry[] {
    return this.#byNode.get(node);
  }

  /** Those, and the pods there that have only DRA claims. */
  devicePodsOn(node: string): PodEntry[] {
    return [...this.onNode(node), ...this.#byDraNode.get(node)];
  }

  hasDevicePodsOn(node: string): boolean {
    return this.#byNode.has(node) || this.#byDraNode.has(node);
  }

  nodesInUse(): string[] {
    return this.#byNode.keys();
  }

  /** The DRA claims that were allocated devices of a pool. */
  allocatedFrom(pool: string): DraClaimEntry[] {
    return this.#byPool.get(pool);
  }

  /** The DRA claims made from a pod's templates. */
  draClaimsOf(pod: ObjectRef & { uid: string }): DraClaimEntry[] {
    return this.#draClaimsByPod
      .get(objectKey(pod))
      .filter((draClaim) => draClaim.demand.ownerPod?.uid === pod.uid);
  }

  /** The DRA claim that the pods of a PodGroup share for one entry of their `resourceClaims`. */
  podGroupClaim(namespace: string, podGroup: string | undefined, entry: string): DraClaimEntry | undefined {
    return podGroup === undefined
      ? undefined
      : this.#draClaimsByPodGroup.get(`${namespace}/${podGroup}/${entry}`)[0];
  }

  protected index(entry: UsageEntry, change: 'add' | 'delete'): void {
    if (isEmptyDemand(entry.demand)) return;
    this.revision++;
    this.#withDemand[change](entry.namespace, entry);
    this.sharing.index(entry, change);
    if (entry.demand.afterDeletion) this.terminating[change](entry);
    if (isPod(entry)) this.#indexPod(entry, change);
    if (isDraClaim(entry)) this.#indexDraClaim(entry, change);
  }

  #indexPod(pod: PodEntry, change: 'add' | 'delete'): void {
    const { namespace, demand } = pod;
    if (demand.pod?.nodeName) this.#byNode[change](demand.pod.nodeName, pod);
    if (demand.draNode !== undefined) this.#byDraNode[change](demand.draNode, pod);
    if (demand.replicaOf !== undefined && !demand.deferred) this.replicas[change](demand.replicaOf, pod);
    if (isQueued(pod)) this.queued[change](pod);
    if (demand.locality === 'lacksPlacement') this.lackingPlacement[change](pod);
    if (demand.unbound && !demand.deferred) this.unbound[change](pod);
    if (demand.backfill?.endsBy !== undefined && !demand.deferred) this.withEndsBy[change](pod);
    this.jobDeadlines.index(pod, change);
    this.#indexEnd(pod, change);
    const group = demand.withTerms?.terms.group;
    const key = group && objectKey({ ...group, namespace });
    if (key) this.members[change](key, pod);
    if (key && !demand.queued && demand.withTerms?.phase === 'active') this.releasedMembers[change](key, pod);
    if (demand.ungroupedOf !== undefined) this.ungroupedPods[change](demand.ungroupedOf, pod);
    for (const key of demand.nonMemberOf ?? []) this.nonMembers[change](key, pod);
  }

  /** A pod's end can change while it is in the view, with its Job's deadline. */
  #indexEnd(pod: PodEntry, change: 'add' | 'delete'): void {
    this.withEnds[endOf(pod.demand, 0) < Infinity ? change : 'delete'](pod);
  }

  #indexDraClaim(claim: DraClaimEntry, change: 'add' | 'delete'): void {
    const { namespace, demand } = claim;
    const { ownerPod, ownerPodGroup } = demand;
    if (demand.deferred) this.deferredDraClaims[change](claim);
    if (demand.draClaim?.results) this.allocatedDraClaims[change](claim);
    else if (ownerPod) this.unallocatedDraClaims[change](claim);
    for (const pool of new Set(demand.draClaim?.results?.map((one) => poolKey(one.driver, one.pool))))
      this.#byPool[change](pool, claim);
    if (ownerPod)
      this.#draClaimsByPod[change](objectKey({ kind: POD, namespace, name: ownerPod.name }), claim);
    if (ownerPodGroup)
      this.#draClaimsByPodGroup[change](`${namespace}/${ownerPodGroup.name}/${ownerPodGroup.entry}`, claim);
  }
}
