import { getOrCreate } from '../api/collections.ts';
import { getOrMake, type Pausable } from '../api/pausable.ts';
import { shareAt } from '../quota/account.ts';
import { totalsByAccount } from '../quota/price.ts';
import { priorityInTeam } from './priority.ts';
import type { QuotaRoom } from './quota-room.ts';
import type { Share } from './shares.ts';
import { isPreemptible, type Unit } from './units.ts';
import type { Reclaimer } from './victims/reclaimer.ts';

/**
 * The units that would be within a share but for their team's pods of a lower priority. Further such pods must leave them
 * that share, or some would always have yet to have their `minRunTime`.
 */
export class AwaitedShares {
  /** By team and then by signature: the units with a priority that were not entitled, the highest first. */
  readonly #candidates = new Map<Share, Map<string, Unit>>();
  readonly #wouldFit = new Map<Unit, boolean>();

  /** The shares are those at `level`. */
  constructor(
    private readonly level: number,
    private readonly quota: QuotaRoom,
    private readonly reclaimer: Reclaimer,
  ) {}

  noteNotEntitled(unit: Unit, team: Share): void {
    if (unit.ownPriority === undefined || unit.notReady) return;
    getOrCreate(this.#candidates, team, () => new Map<string, Unit>()).set(unit.signature, unit);
  }

  *isOutranked(unit: Unit, team: Share): Pausable<boolean> {
    for (const higher of isPreemptible(unit) ? (this.#candidates.get(team)?.values() ?? []) : []) {
      if (priorityInTeam(higher) <= priorityInTeam(unit)) return false;
      if (yield* getOrMake(this.#wouldFit, higher, () => this.#fitsWithoutLower(higher, team))) return true;
    }
    return false;
  }

  *#fitsWithoutLower(unit: Unit, { total }: Share): Pausable<boolean> {
    const { quota, level } = this;
    const lower = (yield* this.reclaimer.loansOf(total)).filter(
      ({ priority, isEnding }) => isEnding || priority < priorityInTeam(unit),
    );
    const freed = totalsByAccount(lower.map(({ frees }) => ({ charges: frees })));
    return unit.cost.every(({ account, amount }) => {
      const growth = amount - (freed.get(account.key)?.amount ?? 0n);
      if (account.caps) return quota.overdraft(account, growth) <= 0n;
      // It may be steered off a model, so only the total is certain.
      const share = account.type === total.type ? shareAt(account, level) : undefined;
      return !share || quota.use(share).total + growth <= quota.limit(share);
    });
  }
}
