import { getOrCreate, Index } from '../../api/collections.ts';
import type { Allocation } from './free-room.ts';
import type { NodeNeed } from './need.ts';

/** Stands for the size of a node's promised pods if they differ, or if one of them still waits. */
const NOT_ALIKE = '';

/** Room is for a pod that has been released, or is kept for one that waits. */
export type Purpose = 'onItsWay' | 'kept';

/** The room on nodes that is for pods which are not there yet. */
export class Promises {
  readonly all = new Set<Allocation>();
  /** In the order in which they were first kept. */
  readonly keptNodes: string[] = [];
  readonly #kept = new Index<Allocation>();
  /** The size of the pods that each node is promised to, and the other way round. */
  readonly #sizes = new Map<string, string>();
  readonly #bySize = new Map([[NOT_ALIKE, new Set<string>()]]);
  /** The units that the last plan kept a node for, and whose turn has yet to come, by node; and the other way round. */
  readonly #wereKeptFor = new Map<string, Set<string>>();
  readonly #wereKept = new Map<string, string[]>();

  /** How many nodes have a promise. */
  get size(): number {
    return this.#sizes.size;
  }

  has(node: string): boolean {
    return this.#sizes.has(node) || this.wasKept(node);
  }

  isKept(node: string): boolean {
    return this.#kept.has(node);
  }

  keptOn(node: string): Allocation[] {
    return this.#kept.get(node);
  }

  wasKept(node: string): boolean {
    return this.#wereKeptFor.has(node);
  }

  add(allocation: Allocation, { keys }: NodeNeed, as: Purpose): void {
    const { node } = allocation;
    this.all.add(allocation);
    if (as === 'kept' && !this.isKept(node)) this.keptNodes.push(node);
    if (as === 'kept') this.#kept.add(node, allocation);
    const old = this.#sizes.get(node);
    const size = as === 'kept' || (old ?? keys.size) !== keys.size ? NOT_ALIKE : keys.size;
    if (old !== undefined) this.#bySize.get(old)?.delete(node);
    this.#sizes.set(node, size);
    getOrCreate(this.#bySize, size, () => new Set<string>()).add(node);
  }

  remove(allocation: Allocation): void {
    this.all.delete(allocation);
    this.#kept.delete(allocation.node, allocation);
  }

  rememberKept(key: string, nodes: string[]): void {
    this.#wereKept.set(key, nodes);
    for (const node of nodes) getOrCreate(this.#wereKeptFor, node, () => new Set<string>()).add(key);
  }

  forgetKept(key: string): void {
    for (const node of this.#wereKept.get(key) ?? []) {
      const keys = this.#wereKeptFor.get(node);
      if (keys?.delete(key) && keys.size === 0) this.#wereKeptFor.delete(node);
    }
  }

  /** Two pods of one size that are both on their way lose nothing if they swap nodes. */
  isForAlike(node: string, { keys }: NodeNeed): boolean {
    return this.#sizes.get(node) === keys.size && !this.wasKept(node);
  }

  /** The nodes where a pod could take what is for another, the kept ones first. Some come twice. */
  *atRiskFrom({ keys }: NodeNeed): Generator<string> {
    yield* this.keptNodes;
    yield* this.#wereKeptFor.keys();
    for (const [size, nodes] of this.#bySize) if (size !== keys.size) yield* nodes;
  }
}
