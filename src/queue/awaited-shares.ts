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
  /** By team: the priority of the first, which is the highest. */
  readonly #priorities = new Map<Share, number>();
  /** By signature. */
  readonly #wouldFit = new Map<string, boolean>();

  /** The shares are those at `level`. */
  constructor(
    private readonly level: number,
    private readonly quota: QuotaRoom,
    private readonly reclaimer: Reclaimer,
  ) {}

  /** For a unit that is not entitled. Returns whether it is one of these. */
  *addIfAwaiting(unit: Unit, team: Share): Pausable<boolean> {
    if (unit.ownPriority === undefined || unit.notReady) return false;
    const wouldFit = yield* getOrMake(this.#wouldFit, unit.signature, () =>
      this.#fitsWithoutLower(unit, team),
    );
    if (wouldFit && !this.#priorities.has(team)) this.#priorities.set(team, unit.ownPriority);
    return wouldFit;
  }

  isOutranked(unit: Unit, team: Share): boolean {
    return isPreemptible(unit) && priorityInTeam(unit) < (this.#priorities.get(team) ?? -Infinity);
  }

  *#fitsWithoutLower(unit: Unit, { total }: Share): Pausable<boolean> {
    const { quota, level } = this;
    const lower = (yield* this.reclaimer.loansOf(total)).filter(
      ({ priority }) => priority < priorityInTeam(unit),
    );
    if (lower.length === 0) return false;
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
