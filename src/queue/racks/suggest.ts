// Suggests a node for each pod of a bundle, from the best fit. That is exact where they are equal. Otherwise the
// largest stands for those that could use its nodes, and a pod that then does not fit its node gets one nearby.
import { groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { isLone, outwardFrom, type Domain } from '../../devices/topology.ts';
import { eligibleNames, eligibleNodes } from '../nodes/filters.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import { pinnedCopy } from '../nodes/pin.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Rank } from '../rank.ts';
import { capacityOf, nodesOf, type Wanted } from './best-fit.ts';
import { sortsOf, type Bundle, type Needs } from './bundles.ts';
import type { Fit, Supply } from './supply.ts';

/** A group can have as many sorts as pods, if each has a local volume. Only the largest get a best fit. */
const POOLS_FITTED = 8;

/** Pods that are fitted together, as so many pods like `sample`. */
interface Pool {
  sample: NodeNeed;
  /** In the order of their ranks, each with the number of its slot. */
  pods: [NodeNeed, slot: number][];
  slots: number;
  segment?: Wanted['segment'];
}

function segmentOf({ bonds }: NodeNeed, bundle: Bundle): Pool['segment'] {
  const { depth = 0, size } = bonds?.at(-1) ?? {};
  return size !== undefined && depth > bundle.depth ? { depth, size } : undefined;
}

/** Smaller pods share a slot, unless they are in segments, which count pods. */
function poolOf(sample: NodeNeed, needs: readonly NodeNeed[], segment: Pool['segment']): Pool {
  const size = Math.max(1, deviceCountOf(sample));
  let [slots, left] = [0, 0];
  const pods = needs.map((need): [NodeNeed, number] => {
    const devices = segment ? size : Math.max(1, deviceCountOf(need));
    if (devices > left) [slots, left] = [slots + 1, size];
    left -= devices;
    return [need, slots - 1];
  });
  return { sample, pods, slots, segment };
}

export class Suggestions {
  /** For an elastic group: the nodes for the pods beyond its minimum. */
  spare: string[] = [];
  readonly #pools = new Map<Bundle, { joined: Pool[]; apart: Pool[] }>();

  constructor(
    private readonly room: NodeRoom,
    private readonly supply: Supply,
    /** How many pods the unit has, and how many more it would take. */
    private readonly unit: { pods: number; extra: number },
  ) {}

  /** How well a domain suits a bundle. It is `undefined` only if the bundle cannot fit there. */
  *weigh(bundle: Bundle, domain: Domain): Pausable<Rank | undefined> {
    const { joined, apart } = this.#poolsOf(bundle);
    for (const [i, pool] of [...new Set([joined[0], apart[0]])].entries()) {
      const fit = pool && (yield* this.#fit(pool, bundle, domain));
      if (fit) return [i, -fit.way.pods, Number(isLone(domain)), ...fit.rank];
    }
    const [alike] = bundle.sorts;
    const { pods } = yield* this.supply.stockOf(alike[0], bundle.topology, domain);
    return pods >= alike.length ? [2] : undefined;
  }

  /** Sets the `node` of each pod for which it finds one. It takes no room. */
  *apply(bundle: Bundle, domain: Domain): Pausable<void> {
    const { joined, apart } = this.#poolsOf(bundle);
    for (const pools of new Set([joined, apart])) {
      for (const need of bundle.needs) need.node = undefined;
      if (yield* this.#applyEach(pools.slice(0, POOLS_FITTED), bundle, domain)) return;
    }
  }

  /** Each pool goes as near to the first as it can. */
  *#applyEach(pools: readonly Pool[], bundle: Bundle, within: Domain): Pausable<boolean> {
    const { room } = this;
    const undo = room.undoLog.checkpoint();
    let [nearest, fitted] = [within, 0];
    for (const pool of pools) {
      let fit: Fit | undefined;
      for (const domain of outwardFrom(nearest).filter(({ depth }) => depth >= within.depth))
        fit ??= yield* this.#fit(pool, bundle, domain);
      if (!fit) break;
      const nodes = nodesOf(fit.way);
      for (const [need, slot] of pool.pods) need.node = nodes[slot];
      if (fitted === 0) nearest = bundle.topology.domainOf(nodes[0])?.parent ?? within;
      if (fitted === 0 && bundle.needs.length === this.unit.pods) this.spare = nodes.slice(pool.slots);
      if (++fitted === pools.length) break;
      for (const [need] of pool.pods) {
        const found = room.fitsAssigned(pinnedCopy(need, undefined));
        if (found) room.takeNow(found, 1);
        yield;
      }
    }
    undo();
    return fitted === pools.length;
  }

  *#fit({ sample, slots, segment }: Pool, bundle: Bundle, domain: Domain): Pausable<Fit | undefined> {
    const [{ topology, needs }, { supply, unit }] = [bundle, this];
    const inSegments = (pods: number) => Math.ceil(pods / (segment?.size ?? 1)) * (segment?.size ?? 1);
    let pods = inSegments(slots);
    if (unit.extra > 0 && needs.length === unit.pods) {
      const room = capacityOf(yield* supply.stockOf(sample, topology, domain), segment);
      pods = Math.max(pods, Math.min(room, inSegments(slots + unit.extra)));
    }
    return yield* supply.fit(sample, topology, domain, { pods, depth: topology.levels.length + 1, segment });
  }

  #poolsOf(bundle: Bundle) {
    const known = this.#pools.get(bundle);
    if (known) return known;
    const [joined, apart] = [new Array<Pool>(), new Array<Pool>()];
    for (const needs of groupBy(bundle.needs, (need) => JSON.stringify(segmentOf(need, bundle))).values()) {
      const [segment, sorts] = [segmentOf(needs[0], bundle), sortsOf(needs)];
      for (const alike of sorts) apart.push(poolOf(alike[0], alike, segment));
      for (const [sample, pods] of this.#joined(sorts)) joined.push(poolOf(sample, pods, segment));
    }
    for (const pools of [joined, apart]) pools.sort((a, b) => b.pods.length - a.pods.length);
    const pools = { joined: joined.length < apart.length ? joined : apart, apart };
    this.#pools.set(bundle, pools);
    return pools;
  }

  /** Each sort joins the first with as many devices or more, all of whose nodes it may use. */
  #joined(sorts: readonly Needs[]): Map<NodeNeed, NodeNeed[]> {
    const { inventory } = this.room.occupancy;
    const pools = new Map<NodeNeed, NodeNeed[]>();
    for (const alike of sorts.toSorted(([a], [b]) => deviceCountOf(b) - deviceCountOf(a))) {
      const own = pinnedCopy(alike[0], undefined);
      const names = eligibleNames(own, inventory);
      const sample = [...pools.keys()]
        .slice(0, POOLS_FITTED)
        .find((one) => eligibleNodes(one, inventory).every(({ name }) => names.has(name)));
      pools.set(sample ?? own, [...(pools.get(sample ?? own) ?? []), ...alike]);
    }
    for (const needs of pools.values()) needs.sort((a, b) => (a.place?.order ?? 0) - (b.place?.order ?? 0));
    return pools;
  }
}
