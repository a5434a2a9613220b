// Chooses among the nodes that have room for a pod, so that whole nodes stay free, and come free.
import { LRUCache } from 'lru-cache';
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { nodeOf } from '../../quota/pod-demand.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { endOf } from '../time/ends.ts';
import { LACKS } from '../reason.ts';
import { findEligibleNodes } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import { deviceCountOf, type NodeNeed, type Unplaced } from './need.ts';
import type { Holder, Occupancy } from './occupancy.ts';
import { Ranking } from './ranking.ts';

/** Of the nodes with equally many free devices, this many are compared. */
const COMPARED = 16;
/** A device is taken to be of no use with less than this part of its even share of the node's CPU. */
const LEAST_CPU_SHARE = 4n;
const RANKINGS_KEPT = 256;

/** The difference between two end times. A pod with no limit is as far from any that has one as can be. */
const gapBetween = (a: number, b: number): number => (a === b ? 0 : Math.abs(a - b));

export class Packing {
  readonly #rankings = new LRUCache<string, Ranking>({ max: RANKINGS_KEPT });
  /** The pods that the plan has put on each node. */
  readonly #added = new Map<string, Holder[]>();
  /** The nodes that have a replica, by its Deployment or StatefulSet. */
  readonly #replicas = new Map<string, Set<string>>();

  constructor(
    private readonly room: FreeRoom,
    private readonly occupancy: Occupancy,
    private readonly snapshot: Pick<QueueSnapshot, 'time' | 'pods'>,
    /** Whether a node is to be used only if no other will do. */
    readonly isSpared: (node: string) => boolean,
    /** The nodes whose room has changed, in order. */
    private readonly changed: readonly string[],
  ) {}

  noteArrival(need: NodeNeed, node: string): void {
    const holder = {
      devices: deviceCountOf(need),
      isPreemptible: need.isPreemptible,
      isEnding: false,
      endsAt: this.#endOf(need),
    };
    getOrCreate(this.#added, node, (): Holder[] => []).push(holder);
    this.#replicasOf(need)?.add(node);
  }

  /** The best room for a pod, or why there is none. */
  *choose(need: NodeNeed): Pausable<Allocation | Unplaced> {
    let best: { allocation: Allocation; rank: Rank; isHarmless: boolean } | undefined;
    let lacks: string | undefined;
    const ranking = yield* this.#rankingFor(need);
    for (const bucket of ranking.buckets) {
      const { tier, free, nodes } = bucket;
      let compared = 0;
      for (const node of ranking.inOrder(bucket)) {
        const allocation = this.room.find(need, node);
        if (!allocation) {
          const lack = this.room.lackOn(need, node);
          lacks ??= lack ?? LACKS.draConstraints;
          // That holds for every pod of this ranking, until the node changes.
          if (lack === undefined) nodes.delete(node);
          yield;
          continue;
        }
        const [isSpared, harm] = [this.isSpared(node.name), this.#harmOn(node, need, free)];
        const company = this.#companyOn(node, need);
        const rank = [Number(isSpared), tier, harm, free, ...company];
        const isHarmless = !isSpared && harm === 0;
        if (!best || compareRanks(rank, best.rank) < 0) best = { allocation, rank, isHarmless };
        if (isHarmless && company.every((one) => one === 0)) break;
        if (!isSpared && ++compared >= COMPARED) break;
      }
      if (best?.isHarmless) break;
    }
    return best?.allocation ?? { need, lacks };
  }

  /** The nodes that have room for a pod, the fullest first. It yields `undefined` wherever its caller may pause. */
  *fitting(need: NodeNeed): Generator<NodeInfo | undefined> {
    for (const { nodes } of (yield* this.#rankingFor(need)).buckets)
      for (const node of nodes) yield this.room.find(need, node) && node;
  }

  /** Whether a node has pods with devices, and is not one that this pod should rather avoid. */
  isGoodCompany(node: NodeInfo, need: NodeNeed): boolean {
    return this.#isUsed(node.name) && !this.isSpared(node.name) && !this.#hasAllReplicas(node, need);
  }

  /** Whether a node would have both firm and preemptible pods with this one. */
  wouldMix(node: NodeInfo, need: NodeNeed): boolean {
    return this.#companyOn(node, need)[0] === 1;
  }

  readonly #isUsed = (node: string): boolean => this.#added.has(node) || this.occupancy.hasHolders(node);

  *#rankingFor(need: NodeNeed): Pausable<Ranking> {
    let ranking = this.#rankings.get(need.keys.eligibility);
    if (!ranking) {
      ranking = new Ranking(need, this.room, this.occupancy.topologyOf(need), this.#isUsed);
      for (const [i, node] of (yield* findEligibleNodes(need, this.occupancy.inventory)).entries()) {
        ranking.add(node);
        if (i % 64 === 0) yield;
      }
      this.#rankings.set(need.keys.eligibility, ranking);
    } else for (const node of new Set(this.changed.slice(ranking.seen))) ranking.update(node);
    ranking.seen = this.changed.length;
    return ranking;
  }

  #harmOn(node: NodeInfo, need: NodeNeed, free: number): number {
    return Number(this.#hasAllReplicas(node, need)) + Number(this.#strandsDevices(node, need, free));
  }

  #hasAllReplicas({ name }: NodeInfo, need: NodeNeed): boolean {
    const nodes = this.#replicasOf(need);
    return nodes?.size === 1 && nodes.has(name);
  }

  /** Whether a pod would leave more of a node's free devices without CPU than are so now. */
  #strandsDevices(node: NodeInfo, need: NodeNeed, free: number): boolean {
    const [cpu, left] = [need.load.requests.get('cpu'), free - deviceCountOf(need)];
    if (!cpu || left <= 0) return false;
    const all = need.extended.reduce(
      (sum, { resource }) => sum + (node.allocatable.get(resource) ?? 0n) / ONE_UNIT,
      BigInt(new Set(this.occupancy.candidates.allOn(node, need)).size),
    );
    const least = (node.allocatable.get('cpu') ?? 0n) / (all * LEAST_CPU_SHARE);
    if (least === 0n) return false;
    const freeCpu = this.room.free('cpu', node);
    const stranded = (devices: number, amount: bigint) => Math.max(0, devices - Number(amount / least));
    return stranded(left, freeCpu - cpu) > stranded(free, freeCpu);
  }

  /** Whether a pod would mix firm and preemptible on a node, and how far its end would be from that of the node's last pod. */
  #companyOn({ name }: NodeInfo, need: NodeNeed): Rank {
    const holders = [...this.occupancy.holdersOn(name), ...(this.#added.get(name) ?? [])];
    if (holders.length === 0) return [0, 0];
    const lastEnd = holders.reduce((last, { endsAt }) => Math.max(last, endsAt), 0);
    const isMixed = holders.some(({ isPreemptible }) => isPreemptible !== need.isPreemptible);
    return [Number(isMixed), gapBetween(lastEnd, this.#endOf(need))];
  }

  #endOf({ pod }: NodeNeed): number {
    return pod ? endOf(pod.demand, this.snapshot.time) : Infinity;
  }

  #replicasOf({ pod }: NodeNeed): Set<string> | undefined {
    const key = pod?.demand.replicaOf;
    const running = (of: string) =>
      this.snapshot.pods.replicasOf(of).flatMap(({ demand }) => nodeOf(demand) ?? []);
    return key === undefined ? undefined : getOrCreate(this.#replicas, key, () => new Set(running(key)));
  }
}
