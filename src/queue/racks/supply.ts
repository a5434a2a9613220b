// The room that there is now, by domain, for each sort of pod.
import { LRUCache } from 'lru-cache';
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { outwardFrom, type Domain, type Topology } from '../../devices/topology.ts';
import { eligibleNames, findEligibleNodes } from '../nodes/filters.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import { pinnedCopy, unpinnedKeysOf } from '../nodes/pin.ts';
import { tierOf } from '../nodes/ranking.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Rank } from '../rank.ts';
import { bestFit, capacityOf, type Wanted, type Way } from './best-fit.ts';
import { stocksIn, withoutLastResorts, type NodeStock, type Stock, type StockOf } from './stock.ts';

const SORTS_KEPT = 64;

/** `rank` compares it with a fit in another domain of the same depth. */
export interface Fit {
  way: Way;
  rank: Rank;
}

interface Stocks {
  free: StockOf;
  /** With the room that the scheduler would make by preemption, if it could make any. */
  preempting?: StockOf;
}

export class Supply {
  readonly #stocks = new LRUCache<string, Stocks>({ max: SORTS_KEPT });

  constructor(private readonly room: NodeRoom) {}

  /** Counts the room that preemption would make too. */
  *stockOf(need: NodeNeed, topology: Topology, domain: Domain): Pausable<Stock> {
    const { free, preempting = free } = yield* this.#stocksFor(need, topology);
    return yield* preempting(domain);
  }

  /** The best fit on the nodes that the pods would rather have, or else on all that are free, or else by preemption. */
  *fit(need: NodeNeed, topology: Topology, domain: Domain, wanted: Wanted): Pausable<Fit | undefined> {
    const { free, preempting } = yield* this.#stocksFor(need, topology);
    const all = yield* free(domain);
    const isEnough = capacityOf(all, wanted.segment) >= wanted.pods;
    const stocks = isEnough
      ? [withoutLastResorts(all), all]
      : [undefined, undefined, preempting && (yield* preempting(domain))];
    for (const [resort, stock] of stocks.entries()) {
      const way = stock && (yield* bestFit(stock, wanted));
      if (!way) continue;
      const around: number[] = [];
      for (const wider of outwardFrom(domain.parent).slice(0, -1)) around.push((yield* free(wider)).free);
      return { way, rank: [resort, ...way.cost, ...around] };
    }
    return undefined;
  }

  *#stocksFor(sample: NodeNeed, topology: Topology): Pausable<Stocks> {
    const key = unpinnedKeysOf(sample).whole;
    const known = this.#stocks.get(key);
    if (known) return known;
    const [need, { now, packing, preemption, promises, occupancy, changed }] = [
      pinnedCopy(sample, undefined),
      this.room,
    ];
    const nodes = yield* findEligibleNodes(need, occupancy.inventory);
    const eligible = eligibleNames(need, occupancy.inventory);
    const bestTier = nodes.reduce((best, node) => Math.min(best, tierOf(need, node)), Infinity);
    const stocksBy = (isByPreemption: boolean) => {
      const count = (name: string): NodeStock | undefined => {
        const node = eligible.has(name) ? occupancy.inventory.nodes.get(name) : undefined;
        const counter = isByPreemption && !promises.isKept(name) ? preemption : now;
        const pods = node ? counter.count(need, node) : 0;
        if (!node || pods === 0) return undefined;
        const free = Math.max(now.freeDevices(need, node), isByPreemption ? pods * deviceCountOf(need) : 0);
        const isLastResort = packing.isSpared(name) || tierOf(need, node) > bestTier;
        return {
          pods,
          free,
          isLastResort,
          isMixed: packing.wouldMix(node, need),
        };
      };
      return stocksIn(topology, count, changed);
    };
    return getOrCreate(this.#stocks, key, () => ({
      free: stocksBy(false),
      preempting: preemption.mayHelp(need) ? stocksBy(true) : undefined,
    }));
  }
}
