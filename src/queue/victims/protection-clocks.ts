import { keepsFromShare, type Obstacle } from '../reason.ts';
import { hasTimePassed, type QueueSnapshot } from '../snapshot.ts';
import { protectionIn, type Unit } from '../units.ts';

/**
 * How long PodDisruptionBudgets have delayed each entitled unit. A clock runs for as long as its unit lacks room, whatever
 * is in its way later, so that a borrower cannot put it back.
 */
export class ProtectionClocks {
  readonly memory = new Map<string, number>();

  constructor(
    private readonly old: ReadonlyMap<string, number>,
    private readonly snapshot: QueueSnapshot,
  ) {}

  /** Keeps a unit's clock running, and returns whether it has reached `maxProtectionTime`. */
  resume(unit: Unit): boolean {
    const since = this.old.get(unit.key);
    if (since === undefined) return false;
    this.memory.set(unit.key, since);
    return this.snapshot.mayDelete === true && hasTimePassed(this.#endOf(unit, since), this.snapshot);
  }

  /** Starts a unit's clock if budgets are its obstacle, and adds when they will cease to be. */
  withEnd(unit: Unit, obstacle: Obstacle): Obstacle {
    if (!keepsFromShare(obstacle)) return obstacle;
    const since = this.memory.get(unit.key) ?? this.snapshot.time;
    this.memory.set(unit.key, since);
    // The next plan is due at its end, even if that is now.
    const until = Math.max(this.#endOf(unit, since), since + 1);
    return this.snapshot.mayDelete && !hasTimePassed(until, this.snapshot)
      ? { ...obstacle, until }
      : obstacle;
  }

  #endOf({ cost }: Unit, since: number): number {
    return since + protectionIn(cost, this.snapshot).maxProtectionTime;
  }
}
