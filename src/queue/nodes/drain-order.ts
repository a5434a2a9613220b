// The nodes in the order in which they will have the devices for one sort of pod.
import type { NodeInfo } from '../../devices/inventory.ts';
import { compareRanks, type Rank } from '../rank.ts';

interface Ranked {
  node: NodeInfo;
  rank: Rank;
}

export class DrainOrder {
  /** For each search, how many of the nodes are of no more use to it. */
  readonly passed = new Map<string, number>();
  readonly #ranked: Ranked[];
  readonly #byName: Map<string, Ranked>;
  readonly #reopened = new Set<string>();

  constructor(
    ranked: Ranked[],
    private readonly rankOf: (node: string) => Rank,
  ) {
    this.#ranked = ranked.sort((a, b) => compareRanks(a.rank, b.rank));
    this.#byName = new Map(ranked.map((one) => [one.node.name, one]));
  }

  at(index: number): NodeInfo | undefined {
    return this.#ranked[index]?.node;
  }

  /** Moves a node whose time has changed, and returns whether it had. */
  update(name: string): boolean {
    const [ranked, entry] = [this.#ranked, this.#byName.get(name)];
    const rank = entry && this.rankOf(name);
    if (!entry || !rank || rank[0] === entry.rank[0]) return false;
    const from = ranked.indexOf(entry);
    ranked.splice(from, 1);
    entry.rank = rank;
    const to = ranked.findLastIndex((other) => compareRanks(other.rank, rank) <= 0) + 1;
    ranked.splice(to, 0, entry);
    for (const [key, count] of this.passed) this.passed.set(key, Math.min(count, from, to));
    return true;
  }

  /** For a node that has more room than it had. It takes effect at the next `refresh`. */
  reopen(name: string): void {
    this.#reopened.add(name);
  }

  /** Has the searches look again at the nodes that have been reopened. */
  refresh(): void {
    for (const name of this.#reopened) {
      this.update(name);
      const entry = this.#byName.get(name);
      const index = entry ? this.#ranked.indexOf(entry) : Infinity;
      for (const [key, count] of this.passed) this.passed.set(key, Math.min(count, index));
    }
    this.#reopened.clear();
  }
}
