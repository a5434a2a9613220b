import type { DisruptionBudget } from '../../api/disruption-budget.ts';
import { matchesSelector } from '../../api/selector.ts';
import type { EvictablePod } from '../../quota/evictable.ts';

const MORE_THAN_ANY_ALLOWS = 2 ** 31;

/** Whether evicting a pod takes one of a budget's allowed disruptions, as the Eviction API decides it. */
function disrupts({ health }: EvictablePod, { spec, status }: DisruptionBudget): boolean {
  if (health !== 'unready') return true;
  const isHealthy = status.desiredHealthy > 0 && status.currentHealthy >= status.desiredHealthy;
  return spec.unhealthyPodEvictionPolicy !== 'AlwaysAllow' && !isHealthy;
}

/** How many disruptions evicting these pods takes from each budget. The API evicts no pod that has two budgets. */
export function disruptionsOf(
  pods: readonly EvictablePod[],
  budgets: readonly DisruptionBudget[],
): Map<DisruptionBudget, number> {
  const counts = new Map<DisruptionBudget, number>();
  for (const evictable of pods) {
    if (evictable.health === 'exempt') continue;
    const covering = budgets.filter(
      ({ spec }) => spec.selector && matchesSelector(spec.selector, evictable.labels),
    );
    for (const budget of covering) {
      const count = covering.length > 1 ? MORE_THAN_ANY_ALLOWS : Number(disrupts(evictable, budget));
      if (count > 0) counts.set(budget, (counts.get(budget) ?? 0) + count);
    }
  }
  return counts;
}

/** How many disruptions a budget allows now. One whose status is out of date allows none. */
export const allowedBy = ({ metadata, status }: DisruptionBudget): number =>
  status.observedGeneration < metadata.generation ? 0 : status.disruptionsAllowed;
