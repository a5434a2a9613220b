import type { Inventory } from '../../devices/inventory.ts';
import type { Allocation } from './devices.ts';
import { eligibleNames } from './filters.ts';
import type { NodeNeed } from './need.ts';

/** The nodes that evictions are freeing, or have freed, for one unit. */
export interface FreedNodes {
  names: ReadonlySet<string>;
  /** The signature of that unit's pods, if they are all alike. */
  signature?: string;
}

export const freedNodesOf = (
  taken: readonly Allocation[],
  [first, ...rest]: readonly NodeNeed[],
): FreedNodes => ({
  names: new Set(taken.map(({ node }) => node)),
  signature: rest.every(({ signature }) => signature === first?.signature) ? first?.signature : undefined,
});

/**
 * Berth does not choose a pod's node, and the scheduler prefers empty ones. So nothing is released that could land on
 * the nodes freed for another unit. Each of `byUnit` holds up only those after it, so that no two wait for each other.
 */
export function couldTakeFreedNodes(
  key: string,
  needs: readonly NodeNeed[],
  byUnit: ReadonlyMap<string, FreedNodes>,
  inventory: Inventory,
): boolean {
  const distinct = byUnit.size > 0 ? [...new Map(needs.map((need) => [need.signature, need])).values()] : [];
  for (const [other, { names, signature }] of byUnit) {
    if (other === key) break;
    // Two pods that are alike lose nothing by swapping nodes.
    for (const need of distinct.filter((one) => one.signature !== signature)) {
      const eligible = eligibleNames(need, inventory);
      for (const name of names) if (eligible.has(name)) return true;
    }
  }
  return false;
}
