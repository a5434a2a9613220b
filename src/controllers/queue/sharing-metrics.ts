import type { Logger } from '../../telemetry/logger.ts';
import type { Consumer } from '../../api/fields.ts';
import { nameKey } from '../../api/resource.ts';
import type { Clock } from '../../kube/clock.ts';
import { keepsFromShare, obstacleOf } from '../../queue/reason.ts';
import type { Step } from '../../queue/steps.ts';
import type { Metrics } from '../../telemetry/metrics.ts';
import { getOrCreate } from '../../api/collections.ts';
import { EVICTION_NAMES, RECLAIM_METRICS } from './evicting.ts';

/** Follows each plan, to time the wait of entitled units and to show whose budgets are in their way. */
export class SharingMetrics {
  /** When each unit that waits became entitled, by key. */
  readonly #since = new Map<string, number>();
  /** The team of each budget that is in the way, by the budget's name. */
  #blocking = new Map<string, Consumer>();
  #wereBlocking = new Map<string, Consumer>();

  constructor(
    private readonly metrics: Metrics,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    // A counter that first appears at 1 shows no increase.
    for (const reason of [...Object.values(RECLAIM_METRICS), EVICTION_NAMES.Incomplete.metric])
      metrics.evictions.inc({ reason }, 0);
  }

  note(step: Step): void {
    if ('isEntitled' in step && step.isEntitled)
      getOrCreate(this.#since, step.key, () => this.clock.monotonic());
    else this.#since.delete(step.key);
    const obstacle = step.type === 'wait' ? obstacleOf(step.reason) : undefined;
    if (keepsFromShare(obstacle))
      for (const { team, ...name } of obstacle.disruptionBudgets) this.#blocking.set(nameKey(name), team);
  }

  /** Call this once a unit has its quota. */
  started(key: string): void {
    const since = this.#since.get(key);
    if (since !== undefined) this.metrics.entitledWait.observe((this.clock.monotonic() - since) / 1000);
    this.#since.delete(key);
  }

  endPlan(current: ReadonlySet<string>): void {
    for (const key of this.#since.keys()) if (!current.has(key)) this.#since.delete(key);
    this.metrics.reclaimBlocked.reset();
    for (const [name, team] of this.#blocking) {
      this.metrics.reclaimBlocked.set({ consumer_kind: team.kind, consumer_name: team.name }, 1);
      if (!this.#wereBlocking.has(name))
        this.log.warn({ name, team }, 'a PodDisruptionBudget blocks a reclaim');
    }
    [this.#wereBlocking, this.#blocking] = [this.#blocking, new Map<string, Consumer>()];
  }
}
