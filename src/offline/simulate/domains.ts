// Whether a job's nodes were as close together as they could be.
import { getOrCreate } from '../../api/collections.ts';
import type { Levels } from '../../api/topology.ts';
import type { Inventory } from '../../devices/inventory.ts';
import { topologyOf, type Topology } from '../../devices/topology.ts';
import type { Request } from './hardware.ts';

/** Judges by the narrowest of some levels. */
export class DomainJudge {
  readonly #topology: Topology;
  readonly #fewest = new Map<Request, number>();

  constructor(levels: Levels, inventory: Inventory) {
    this.#topology = topologyOf(levels, inventory);
  }

  /** Whether these nodes are in no more domains than the job would need in an empty cluster. */
  areInFewest(nodes: readonly string[], request: Request): boolean {
    const domains = new Set(nodes.map((node) => this.#domainOf(node)));
    return domains.size <= getOrCreate(this.#fewest, request, () => this.#fewestFor(request));
  }

  #domainOf(node: string): string | undefined {
    return this.#topology.domainOf(node, this.#topology.levels.length)?.id;
  }

  #fewestFor({ room, sizes }: Request): number {
    const byDomain = new Map<string | undefined, number>();
    for (const [{ name }, pods] of room)
      byDomain.set(this.#domainOf(name), (byDomain.get(this.#domainOf(name)) ?? 0) + pods);
    let left = sizes.length;
    return 1 + [...byDomain.values()].sort((a, b) => b - a).findIndex((pods) => (left -= pods) <= 0);
  }
}
