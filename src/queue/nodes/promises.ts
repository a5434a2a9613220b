import { getOrCreate, Index } from '../../api/collections.ts';
import type { Allocation } from './free-room.ts';
import type { NodeNeed } from './need.ts';

/** Room is for a pod that has been released, or is kept for one that waits. */
export type Purpose = 'onItsWay' | 'kept';

/** Nodes whose promises are all to pods like `need`, which are on their way. Without `need`, they are the rest. */
interface Sort {
  need?: NodeNeed;
  nodes: Set<string>;
}

/** The room on nodes that is for pods which are not there yet. */
export class Promises {
  readonly all = new Set<Allocation>();
  /** Every node that has had room kept on it in this plan, in order. */
  readonly everKept: string[] = [];
  readonly #kept = new Index<Allocation>();
  readonly #keptByNeed = new Map<NodeNeed, Allocation>();
  readonly #rest: Sort = { nodes: new Set() };
  readonly #sorts = new Map<string, Sort>();
  readonly #sortOf = new Map<string, Sort>();
  /** The units that the last plan kept a node for, and whose turn has yet to come, by node; and the other way round. */
  readonly #wereKeptFor = new Map<string, Set<string>>();
  readonly #wereKept = new Map<string, string[]>();

  /** How many nodes have had a promise in this plan. */
  get size(): number {
    return this.#sortOf.size;
  }

  has(node: string): boolean {
    return this.#sortOf.has(node) || this.wasKept(node);
  }

  isKept(node: string): boolean {
    return this.#kept.has(node);
  }

  keptOn(node: string): Allocation[] {
    return this.#kept.get(node);
  }

  keptFor(need: NodeNeed): Allocation | undefined {
    const allocation = this.#keptByNeed.get(need);
    return allocation && this.all.has(allocation) ? allocation : undefined;
  }

  wasKept(node: string): boolean {
    return this.#wereKeptFor.has(node);
  }

  add(allocation: Allocation, need: NodeNeed, as: Purpose): void {
    const { node } = allocation;
    this.all.add(allocation);
    if (as === 'kept' && !this.isKept(node)) this.everKept.push(node);
    if (as === 'kept') this.#kept.add(node, allocation);
    if (as === 'kept') this.#keptByNeed.set(need, allocation);
    const old = this.#sortOf.get(node);
    const own =
      as === 'kept'
        ? this.#rest
        : getOrCreate(this.#sorts, need.keys.whole, () => ({ need, nodes: new Set<string>() }));
    const sort = (old ?? own) === own ? own : this.#rest;
    old?.nodes.delete(node);
    sort.nodes.add(node);
    this.#sortOf.set(node, sort);
  }

  /** Takes back room that was kept. Its node still counts as one with a promise, which only makes others check it. */
  remove(allocation: Allocation): void {
    this.all.delete(allocation);
    this.#kept.delete(allocation.node, allocation);
  }

  rememberKept(key: string, nodes: string[]): void {
    this.#wereKept.set(key, nodes);
    for (const node of nodes) getOrCreate(this.#wereKeptFor, node, () => new Set<string>()).add(key);
  }

  /** Returns the nodes. */
  forgetKept(key: string): readonly string[] {
    const nodes = this.#wereKept.get(key) ?? [];
    for (const node of nodes) {
      const keys = this.#wereKeptFor.get(node);
      if (keys?.delete(key) && keys.size === 0) this.#wereKeptFor.delete(node);
    }
    return nodes;
  }

  /** One of the pods that a node is promised to, if they are all alike, and all on their way. */
  alikeOn(node: string): NodeNeed | undefined {
    return this.#sortOf.get(node)?.need;
  }

  /** The nodes with promises, the kept ones first, but for those whose pods are all `harmless`. Some come twice. */
  *nodes(isHarmless: (other: NodeNeed) => boolean): Generator<string> {
    yield* this.everKept;
    yield* this.#wereKeptFor.keys();
    yield* this.#rest.nodes;
    for (const { need, nodes } of this.#sorts.values()) if (!need || !isHarmless(need)) yield* nodes;
  }
}
