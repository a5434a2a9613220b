import { getOrCreate } from '../../api/collections.ts';
import type { DisruptionBudget } from '../../api/disruption-budget.ts';
import { matchesSelector } from '../../api/selector.ts';
import type { EvictablePod } from '../../quota/evictable.ts';
import type { QueueSnapshot } from '../snapshot.ts';

const MORE_THAN_ANY_ALLOWS = 2 ** 31;

const covers = ({ spec }: DisruptionBudget, { labels }: EvictablePod): boolean =>
  Boolean(spec.selector && matchesSelector(spec.selector, labels));

/** Whether any of its namespace's budgets selects a pod, whatever that allows now. It holds for a queued pod too. */
export const isCovered = (pod: EvictablePod | undefined, budgets: readonly DisruptionBudget[]): boolean =>
  pod !== undefined && budgets.some((budget) => covers(budget, pod));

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
    const covering = budgets.filter((budget) => covers(budget, evictable));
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

/** A loan, as far as budgets concern it. */
interface Disruptor {
  namespace: string;
  disrupted: readonly EvictablePod[];
}

/** What the evictions of one plan take from each budget. */
export class SpentDisruptions {
  readonly #spent = new Map<DisruptionBudget, number>();
  readonly #byLoan = new Map<Disruptor, Map<DisruptionBudget, number>>();

  constructor(private readonly snapshot: Pick<QueueSnapshot, 'disruptionBudgets'>) {}

  of(loan: Disruptor): Map<DisruptionBudget, number> {
    return getOrCreate(this.#byLoan, loan, () =>
      disruptionsOf(loan.disrupted, this.snapshot.disruptionBudgets?.(loan.namespace) ?? []),
    );
  }

  /** `sign` is -1 to give back what a loan took. */
  count(loan: Disruptor, sign: 1 | -1 = 1): void {
    for (const [budget, count] of this.of(loan))
      this.#spent.set(budget, (this.#spent.get(budget) ?? 0) + count * sign);
  }

  /** The budgets that could not bear a loan's eviction on top of the others. */
  exceededBy(loan: Disruptor, isCounted = false): DisruptionBudget[] {
    return [...this.of(loan)]
      .filter(
        ([budget, count]) => (this.#spent.get(budget) ?? 0) + (isCounted ? 0 : count) > allowedBy(budget),
      )
      .map(([budget]) => budget);
  }
}
