import { disruptionBudget } from '../../api/disruption-budget.ts';
import { DISRUPTION_BUDGETS, nameKey } from '../../api/resource.ts';
import { allowedBy, disruptionsOf } from '../../queue/victims/disruption-budgets.ts';
import type { EvictablePod } from '../../quota/evictable.ts';
import type { LeaderContext } from '../controller.ts';
import { cannotEvict, type Disruption } from './evicting.ts';

/** An eviction is written into its budget at once. A suspension or a deletion shows there only once controllers have acted. */
const BUDGET_LAG = 5000;

/** A dry run uses up none of a PodDisruptionBudget, so this counts pods together, against budgets that are read now. */
export class DisruptionCheck {
  /** The pods that were lately cleared to go by suspension or deletion, by uid. */
  readonly #cleared = new Map<string, { namespace: string; evictable: EvictablePod; until: number }>();

  constructor(private readonly leader: Pick<LeaderContext, 'view' | 'client'>) {}

  /** Throws a 429 unless all these pods of one namespace may go. Those that override their budgets count only against later calls. */
  async require(namespace: string, pods: readonly Disruption[]): Promise<void> {
    const budgets = disruptionBudget
      .array()
      .parse(await this.leader.client.list(DISRUPTION_BUDGETS, { namespace }));
    const now = this.leader.view.clock.monotonic();
    for (const [uid, { until }] of this.#cleared) if (until <= now) this.#cleared.delete(uid);
    const uids = new Set(pods.map(({ uid }) => uid));
    const earlier = [...this.#cleared].flatMap(([uid, one]) =>
      one.namespace === namespace && !uids.has(uid) ? [one.evictable] : [],
    );
    const spent = disruptionsOf(earlier, budgets);
    for (const [budget, count] of disruptionsOf(
      pods.flatMap(({ evictable, overridesBudgets }) => (overridesBudgets ? [] : [evictable])),
      budgets,
    ))
      if (count + (spent.get(budget) ?? 0) > allowedBy(budget))
        throw cannotEvict(429, `PodDisruptionBudget ${nameKey(budget.metadata)} does not allow it`);
    for (const { uid, evictable, bySuspension, overridesBudgets } of pods)
      if (bySuspension || overridesBudgets)
        this.#cleared.set(uid, { namespace, evictable, until: now + BUDGET_LAG });
  }
}
