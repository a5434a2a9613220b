import type { Inventory } from '../../devices/inventory.ts';
import type { Allocation } from './devices.ts';
import { eligibleNames } from './filters.ts';
import type { NodeNeed } from './need.ts';

/** The nodes that evictions are freeing, or have freed, for one unit. */
export interface NodeHold {
  nodes: ReadonlySet<string>;
  /** The signature of that unit's pods, if they are all alike. */
  signature?: string;
}

export const nodeHoldOf = (
  taken: readonly Allocation[],
  [first, ...rest]: readonly NodeNeed[],
): NodeHold => ({
  nodes: new Set(taken.map(({ node }) => node)),
  signature: rest.every(({ signature }) => signature === first?.signature) ? first?.signature : undefined,
});

/**
 * Berth does not choose a pod's node, and the scheduler prefers empty ones. So while nodes are freed for one unit,
 * nothing else that could land there is released.
 */
export class HeldNodes {
  /** By the key of the unit. Each holds up only those after it, so that no two wait for each other. */
  readonly #holds = new Map<string, NodeHold>();
  /** The nodes whose victims are still ending. The plan counts their devices as free, but no pod can have them yet. */
  readonly vacating = new Set<string>();

  constructor(private readonly inventory: Inventory | undefined) {}

  set(key: string, hold: NodeHold): void {
    this.#holds.set(key, hold);
  }

  /** Whether a unit for which the plan has found these nodes must still wait. */
  areInTheWay(key: string, needs: readonly NodeNeed[]): boolean {
    const { inventory } = this;
    if (needs.some(({ node }) => node !== undefined && this.vacating.has(node))) return true;
    if (!inventory || this.#holds.size === 0) return false;
    const distinct = [...new Map(needs.map((need) => [need.signature, need])).values()];
    for (const [holder, { nodes, signature }] of this.#holds) {
      if (holder === key) break;
      // Two pods that are alike lose nothing by swapping nodes.
      for (const need of distinct.filter((one) => one.signature !== signature)) {
        const eligible = eligibleNames(need, inventory);
        for (const node of nodes) if (eligible.has(node)) return true;
      }
    }
    return false;
  }
}
