// The nodes that have enough free devices for one sort of pod, in the order in which packing looks at them.
import { getOrCreate } from '../../api/collections.ts';
import { matchesNodeTerm } from '../../api/selector.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { isLone, type Domain, type Topology } from '../../devices/topology.ts';
import { isTolerated } from './filters.ts';
import type { FreeRoom } from './free-room.ts';
import type { NodeNeed } from './need.ts';
import { bookedTierOf } from '../reservations/access.ts';

/** Lower is better. It follows the pod's own preferences, since the scheduler would weigh those against Berth's. */
export function tierOf(need: NodeNeed, node: NodeInfo): number {
  let tier = bookedTierOf(node.name, need.access);
  for (const taint of node.softTaints) if (!isTolerated(taint, need)) tier += 2 ** 16;
  for (const { weight, preference } of need.constraints.preferred ?? [])
    if (matchesNodeTerm(preference, node)) tier -= weight;
  return tier;
}

/** A domain's free devices, and how many of its nodes are in use. */
interface Fullness {
  free: number;
  used: number;
  wider?: Fullness;
}

/** A domain that is in use comes before a whole one, and then the fullest, from the narrowest level. */
function compareFullness(a: Fullness | undefined, b: Fullness | undefined): number {
  if (!a || !b) return 0;
  return Number(a.used === 0) - Number(b.used === 0) || a.free - b.free || compareFullness(a.wider, b.wider);
}

/** Nodes that are equal in their tier, and in their free devices. */
export interface Bucket {
  tier: number;
  free: number;
  nodes: Set<NodeInfo>;
  /** Under a topology: the same nodes, by their narrowest domain. */
  byRack: Map<Fullness, Set<NodeInfo>>;
}

interface Entry {
  node: NodeInfo;
  bucket?: Bucket;
  rack?: Fullness;
  /** What it adds to its domains. */
  free: number;
  used: number;
}

export class Ranking {
  /** The fewest free devices first. */
  readonly buckets: Bucket[] = [];
  /** How many of the plan's changes it has seen. */
  seen = 0;
  readonly #entries = new Map<string, Entry>();
  readonly #domains = new Map<Domain, Fullness>();

  constructor(
    private readonly need: NodeNeed,
    private readonly room: FreeRoom,
    private readonly topology: Topology | undefined,
    private readonly isUsed: (node: string) => boolean,
  ) {}

  add(node: NodeInfo): void {
    const rack = this.#fullnessOf(this.topology?.domainOf(node.name)?.parent);
    this.#entries.set(node.name, { node, bucket: undefined, rack, free: 0, used: 0 });
    this.update(node.name);
  }

  update(name: string): void {
    const entry = this.#entries.get(name);
    if (!entry) return;
    const [{ node, rack, bucket: old }, { need, room }] = [entry, this];
    old?.nodes.delete(node);
    const inRack = rack && old?.byRack.get(rack);
    if (rack && inRack?.delete(node) && inRack.size === 0) old?.byRack.delete(rack);

    const hasEnough = room.hasEnoughDevices(need, node);
    const free = hasEnough || rack ? Math.max(0, room.freeDevices(need, node)) : 0;
    entry.bucket = hasEnough ? this.#bucketFor(tierOf(need, node), free) : undefined;
    entry.bucket?.nodes.add(node);
    if (!rack) return;
    if (entry.bucket) getOrCreate(entry.bucket.byRack, rack, () => new Set<NodeInfo>()).add(node);
    const used = Number(this.isUsed(name));
    for (let domain: Fullness | undefined = rack; domain; domain = domain.wider) {
      domain.free += free - entry.free;
      domain.used += used - entry.used;
    }
    [entry.free, entry.used] = [free, used];
  }

  /** A pod that has to begin on an empty node takes one in the fullest rack, so that whole racks stay whole. */
  *inOrder({ nodes, byRack }: Bucket): Generator<NodeInfo> {
    const [any] = nodes;
    if (!any || byRack.size < 2 || this.#entries.get(any.name)?.used) return yield* nodes;
    const nodesIn = (rack: Fullness) => [...(byRack.get(rack) ?? [])].filter((node) => nodes.has(node));
    // The first usually has a node that will do, so the rest are seldom sorted.
    const racks = [...byRack.keys()];
    const fullest = racks.reduce((best, rack) => (compareFullness(rack, best) < 0 ? rack : best));
    yield* nodesIn(fullest);
    for (const rack of racks.sort(compareFullness)) if (rack !== fullest) yield* nodesIn(rack);
  }

  #bucketFor(tier: number, free: number): Bucket {
    const { buckets } = this;
    let bucket = buckets.find((one) => one.tier === tier && one.free === free);
    if (!bucket) {
      buckets.push((bucket = { tier, free, nodes: new Set(), byRack: new Map() }));
      buckets.sort((a, b) => a.tier - b.tier || a.free - b.free);
    }
    return bucket;
  }

  /** A node that no label places is no rack to keep whole. */
  #fullnessOf(domain: Domain | undefined): Fullness | undefined {
    if (!domain?.parent) return undefined;
    const make = () => ({ free: 0, used: Number(isLone(domain)), wider: this.#fullnessOf(domain.parent) });
    return getOrCreate(this.#domains, domain, make);
  }
}
