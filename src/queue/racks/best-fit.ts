// The best nodes for some equal pods: the fewest domains at every level, the widest first, and then the tightest fit,
// from the narrowest. Each of those is a sum over the domains used, so this is a knapsack on a tree, and it is exact.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import { nameOf } from '../../devices/topology.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { Stock } from './stock.ts';

/** Some nodes that have room for at least so many pods. */
export interface Way {
  pods: number;
  /** How many domains it uses at each depth; the free devices in them, from the nodes outward; the whole ones that it breaks; and the mixed nodes. */
  cost: Rank;
  /** It is one node, or else is made of other ways. */
  node?: string;
  first?: Way;
  second?: Way;
}

export interface Wanted {
  /** With `segment`, a multiple of its size. */
  pods: number;
  /** The depth of a node. */
  depth: number;
  /** Each domain of this depth must get a multiple of this size. */
  segment?: { depth: number; size: number };
}

/** What is known of one domain for one `Wanted`. */
interface Known {
  /** For each number of pods, the cheapest way, unless a cheaper one holds more. The fewest pods come first. */
  ways: Map<string, Way[]>;
  best: Map<string, Way>;
}

/** A merge with more ways than this pauses as it goes. */
const LONG_LIST = 256;

const KNOWN = new WeakMap<Stock, Known>();
const knownOf = (stock: Stock): Known =>
  getOrCreate(KNOWN, stock, () => ({ ways: new Map(), best: new Map() }));

/** How many pods fit, if they go in whole segments. */
export function capacityOf({ domain, pods, parts }: Stock, segment?: Wanted['segment']): number {
  if (!segment || domain.depth > segment.depth) return pods;
  if (domain.depth === segment.depth) return pods - (pods % segment.size);
  return parts.reduce((sum, part) => sum + capacityOf(part, segment), 0);
}

/** Compares the cost of `a` and `b` together with that of `c` and `d`. */
function compareSums(a: Rank, b: Rank, c: Rank, d: Rank): number {
  for (let i = 0; i < a.length; i++) {
    const difference = (a[i] ?? 0) + (b[i] ?? 0) - (c[i] ?? 0) - (d[i] ?? 0);
    if (difference !== 0) return difference;
  }
  return 0;
}

class Search {
  readonly #key: string;
  readonly #nothing: Way;

  constructor(private readonly wanted: Wanted) {
    this.#key = [wanted.pods, wanted.segment?.depth, wanted.segment?.size].join();
    this.#nothing = { pods: 0, cost: new Array<number>(2 * wanted.depth + 2).fill(0) };
  }

  /** The stock must have room for all the pods. */
  *best(stock: Stock): Pausable<Way> {
    if (stock.parts.length === 0) return this.#onNode(stock);
    return yield* getOrMake(knownOf(stock).best, this.#key, () => this.#bestInside(stock));
  }

  /** Of the parts that could hold all the pods, only those that need the fewest of their own parts can be the best. */
  *#bestInside(stock: Stock): Pausable<Way> {
    const { pods, segment } = this.wanted;
    const enough = stock.parts.filter((part) => capacityOf(part, segment) >= pods);
    const byParts = groupBy(enough, (part) => this.#inLargestParts(part).length);
    let best: Way | undefined;
    for (const part of byParts.get(Math.min(...byParts.keys())) ?? []) {
      const way = yield* this.best(part);
      if (!best || compareRanks(way.cost, best.cost) < 0) best = way;
    }
    yield;
    return this.#within(stock, best ?? (yield* this.#acrossParts(stock)));
  }

  /** How many pods none of its parts hold, the largest, the two largest, and so on until that is all of them. */
  #inLargestParts({ parts }: Stock): number[] {
    const [{ pods, segment }, sums] = [this.wanted, [0]];
    for (const capacity of parts.map((part) => capacityOf(part, segment)).sort((a, b) => b - a)) {
      const sum = sums.at(-1) ?? 0;
      if (sum < pods) sums.push(sum + capacity);
    }
    return sums;
  }

  /** The largest parts show how few will do, so it drops every way that could not end with so few, or with those that are left. */
  *#acrossParts(stock: Stock): Pausable<Way> {
    const [{ pods, segment }, inLargest] = [this.wanted, this.#inLargestParts(stock)];
    const couldEnd = (held: number, used: number) =>
      held + (inLargest[inLargest.length - 1 - used] ?? -Infinity) >= pods;
    const isViable = (way: Way) => couldEnd(way.pods, way.cost[stock.domain.depth] ?? 0);
    const parts = stock.parts.filter((part) => couldEnd(capacityOf(part, segment), 1));
    let left = parts.reduce((sum, part) => sum + capacityOf(part, segment), 0);
    let ways = [this.#nothing];
    for (const part of parts) {
      const merged = yield* this.#merged(ways, (yield* this.#waysIn(part)).filter(isViable));
      left -= capacityOf(part, segment);
      ways = merged.filter((way) => isViable(way) && way.pods + left >= pods);
      yield;
    }
    return ways.at(-1) ?? this.#nothing;
  }

  *#waysIn(stock: Stock): Pausable<Way[]> {
    if (stock.parts.length === 0) return [this.#onNode(stock)];
    return yield* getOrMake(knownOf(stock).ways, this.#key, () => this.#waysInside(stock));
  }

  *#waysInside(stock: Stock): Pausable<Way[]> {
    let ways = [this.#nothing];
    for (const part of stock.parts) {
      ways = yield* this.#merged(ways, yield* this.#waysIn(part));
      if (part.parts.length > 0) yield;
    }
    const all = ways.map((way) => this.#within(stock, way));
    return all.filter((way, i) => way.pods > (all[i - 1]?.pods ?? 0));
  }

  /** The ways that use one of `known`, and perhaps one of `added`. */
  *#merged(known: readonly Way[], added: readonly Way[]): Pausable<Way[]> {
    const [{ pods: most }, nothing] = [this.wanted, this.#nothing];
    const length = Math.min(most, (known.at(-1)?.pods ?? 0) + (added.at(-1)?.pods ?? 0)) + 1;
    const [firsts, seconds] = [new Array<Way | undefined>(length), new Array<Way>(length).fill(nothing)];
    for (const way of known) firsts[way.pods] = way;
    // Of equal ways, this keeps the one that fills the earlier domains.
    for (const first of known.toReversed()) {
      if (added.length > LONG_LIST) yield;
      for (const second of added) {
        const pods = Math.min(most, first.pods + second.pods);
        const old = firsts[pods];
        if (!old || compareSums(first.cost, second.cost, old.cost, (seconds[pods] ?? nothing).cost) < 0) {
          firsts[pods] = first;
          seconds[pods] = second;
        }
        if (pods === most) break;
      }
    }
    const ways: Way[] = [];
    for (let pods = length - 1; pods >= 0; pods--) {
      const [first, second = nothing, larger] = [firsts[pods], seconds[pods], ways.at(-1)];
      if (!first || (larger && compareSums(first.cost, second.cost, larger.cost, nothing.cost) >= 0))
        continue;
      if (second === nothing) ways.push(first);
      else ways.push({ pods, cost: first.cost.map((one, i) => one + (second.cost[i] ?? 0)), first, second });
    }
    return ways.reverse();
  }

  #onNode(stock: Stock): Way {
    const node = nameOf(stock.domain);
    return { pods: Math.min(stock.pods, this.wanted.pods), cost: this.#with(stock, this.#nothing), node };
  }

  #within(stock: Stock, inside: Way): Way {
    const { segment } = this.wanted;
    const spare = stock.domain.depth === segment?.depth ? inside.pods % segment.size : 0;
    return { pods: inside.pods - spare, cost: this.#with(stock, inside), first: inside };
  }

  /** Adds what it costs to use a domain at all. */
  #with({ domain: { depth }, free, isWhole, isMixed }: Stock, { cost }: Way): Rank {
    if (depth === 0) return cost;
    const [sum, end] = [[...cost], 2 * this.wanted.depth];
    const add = (at: number, amount: number) => (sum[at] = (sum[at] ?? 0) + amount);
    add(depth - 1, 1);
    add(end - depth, free);
    add(end, Number(isWhole));
    add(end + 1, Number(isMixed ?? false));
    return sum;
  }
}

export function* bestFit(stock: Stock, wanted: Wanted): Pausable<Way | undefined> {
  return capacityOf(stock, wanted.segment) < wanted.pods ? undefined : yield* new Search(wanted).best(stock);
}

/** A node for each pod, in the order of the tree, so that neighbours in this list are near each other. */
export function nodesOf(way: Way): string[] {
  const nodes: string[] = [];
  const left: [Way | undefined, number][] = [[way, way.pods]];
  for (let next; (next = left.pop());) {
    const [{ node, first, second } = {}, pods] = next;
    const inFirst = Math.min(pods, first?.pods ?? 0);
    if (first) left.push([second, pods - inFirst], [first, inFirst]);
    for (let i = 0; node !== undefined && i < pods; i++) nodes.push(node);
  }
  return nodes;
}
