// The room that there is now, by domain, for each sort of pod.
import { LRUCache } from 'lru-cache';
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { nameOf, outwardFrom, type Domain, type Topology } from '../../devices/topology.ts';
import { eligibleNames, eligibleNodes, findEligibleNodes } from '../nodes/filters.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import { pinnedCopy, unpinnedKeysOf } from '../nodes/pin.ts';
import { tierOf } from '../nodes/ranking.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Rank } from '../rank.ts';
import { bestFit, capacityOf, type Wanted, type Way } from './best-fit.ts';
import { narrowing, stocksIn, type NodeStock, type Stock, type StockOf } from './stock.ts';
import type { NodeInfo } from '../../devices/inventory.ts';

const SORTS_KEPT = 64;

/** `rank` compares it with a fit in another domain of the same depth. */
export interface Fit {
  way: Way;
  rank: Rank;
}

interface Stocks {
  /** By devices alone, which many sorts have in common. */
  devices: StockOf;
  /** Leaves what the rest of a pod's requests allow. */
  narrow: (stock: Stock) => Stock;
  /** With the room that the scheduler would make by preemption, if it could make any. */
  preempting?: StockOf;
}

const withoutLastResorts = narrowing(({ pods, isLastResort }) => (isLastResort ? 0 : pods));

export class Supply {
  readonly #bySort = new LRUCache<string, Stocks>({ max: SORTS_KEPT });
  readonly #byDevices = new LRUCache<string, StockOf>({ max: SORTS_KEPT });

  constructor(private readonly room: NodeRoom) {}

  /** Counts the room that preemption would make too. */
  *stockOf(need: NodeNeed, topology: Topology, domain: Domain): Pausable<Stock> {
    const { devices, narrow, preempting } = yield* this.#stocksFor(need, topology);
    return preempting ? yield* preempting(domain) : narrow(yield* devices(domain));
  }

  /** The best fit on the nodes that the pods would rather have, or else on all that are free, or else by preemption. */
  *fit(need: NodeNeed, topology: Topology, domain: Domain, wanted: Wanted): Pausable<Fit | undefined> {
    const { devices, narrow, preempting } = yield* this.#stocksFor(need, topology);
    const all = yield* devices(domain);
    const free = all.pods >= wanted.pods ? narrow(all) : all;
    const stocks =
      capacityOf(free, wanted.segment) >= wanted.pods
        ? [withoutLastResorts(free), free]
        : [undefined, undefined, preempting && (yield* preempting(domain))];
    for (const [resort, stock] of stocks.entries()) {
      const way = stock && (yield* bestFit(stock, wanted));
      if (!way) continue;
      const around: number[] = [];
      for (const wider of outwardFrom(domain.parent).slice(0, -1)) around.push((yield* devices(wider)).free);
      return { way, rank: [resort, ...way.cost, ...around] };
    }
    return undefined;
  }

  *#stocksFor(sample: NodeNeed, topology: Topology): Pausable<Stocks> {
    const { whole, eligibility } = unpinnedKeysOf(sample);
    const known = this.#bySort.get(whole);
    if (known) return known;
    const [need, { now, preemption, promises, occupancy }] = [pinnedCopy(sample, undefined), this.room];
    yield* findEligibleNodes(need, occupancy.inventory);
    const byDevices = () => this.#counting(need, topology, (node) => now.countByDevices(need, node));
    const byPreemption = (node: NodeInfo) =>
      (promises.isKept(node.name) ? now : preemption).count(need, node);
    const narrow = narrowing(({ domain, pods }) => {
      const node = occupancy.inventory.nodes.get(nameOf(domain));
      return node ? now.countByTheRest(need, node, pods) : 0;
    });
    return getOrCreate(this.#bySort, whole, () => ({
      devices: getOrCreate(this.#byDevices, `${need.isPreemptible} ${eligibility}`, byDevices),
      narrow,
      preempting: preemption.mayHelp(need) ? this.#counting(need, topology, byPreemption) : undefined,
    }));
  }

  #counting(need: NodeNeed, topology: Topology, podsOn: (node: NodeInfo) => number): StockOf {
    const { now, packing, occupancy, changed } = this.room;
    const { inventory } = occupancy;
    const eligible = eligibleNames(need, inventory);
    const bestTier = eligibleNodes(need, inventory).reduce(
      (best, node) => Math.min(best, tierOf(need, node)),
      Infinity,
    );
    const count = (name: string): NodeStock | undefined => {
      const node = eligible.has(name) ? inventory.nodes.get(name) : undefined;
      const pods = node ? podsOn(node) : 0;
      if (!node || pods === 0) return undefined;
      return {
        pods,
        // Room that preemption makes is not free yet.
        free: Math.max(now.freeDevices(need, node), pods * deviceCountOf(need)),
        isLastResort: packing.isSpared(name) || tierOf(need, node) > bestTier,
        isMixed: packing.wouldMix(node, need),
      };
    };
    return stocksIn(topology, count, changed);
  }
}
