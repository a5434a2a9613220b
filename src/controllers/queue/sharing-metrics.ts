import type { Consumer } from '../../api/fields.ts';
import type { Clock } from '../../kube/clock.ts';
import { obstacleOf } from '../../queue/reason.ts';
import type { Step } from '../../queue/steps.ts';
import type { Metrics } from '../../telemetry/metrics.ts';

/** Follows each plan, to time the wait of entitled units and to show whose budgets are in their way. */
export class SharingMetrics {
  /** When each unit that waits became entitled, by key. */
  #since = new Map<string, number>();
  #next = new Map<string, number>();
  #blocking: Consumer[] = [];

  constructor(
    private readonly metrics: Metrics,
    private readonly clock: Clock,
  ) {
    // A counter that first appears at 1 shows no increase.
    metrics.evictions.inc({ reason: 'reclaim' }, 0);
  }

  note(step: Step): void {
    if (!('isEntitled' in step) || !step.isEntitled) return;
    this.#next.set(step.key, this.#since.get(step.key) ?? this.clock.monotonic());
    const obstacle = step.type === 'wait' ? obstacleOf(step.reason) : undefined;
    if (obstacle?.code === 'DisruptionBudgets')
      this.#blocking.push(...obstacle.disruptionBudgets.map(({ team }) => team));
  }

  /** Call this once a unit has its quota. */
  started(key: string): void {
    const since = this.#next.get(key) ?? this.#since.get(key);
    if (since !== undefined) this.metrics.entitledWait.observe((this.clock.monotonic() - since) / 1000);
    for (const times of [this.#since, this.#next]) times.delete(key);
  }

  endPlan(isInFlight: (key: string) => boolean): void {
    for (const [key, since] of this.#since) if (isInFlight(key)) this.#next.set(key, since);
    [this.#since, this.#next] = [this.#next, new Map<string, number>()];
    this.metrics.reclaimBlocked.reset();
    for (const { kind, name } of this.#blocking.splice(0))
      this.metrics.reclaimBlocked.set({ consumer_kind: kind, consumer_name: name }, 1);
  }
}
