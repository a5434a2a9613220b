// What an entitled unit's estimate can count on evicting, and when. Times are in milliseconds since the epoch.
import { groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { teamOf } from '../../quota/account.ts';
import type { Lack } from '../capacity.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { protectionIn, type Turn } from '../units.ts';
import type { Loan } from '../victims/loans.ts';
import type { Reclaimer } from '../victims/reclaimer.ts';

/** By the key of each loan that an entitled unit could evict: from when. */
export type Evictions = ReadonlyMap<string, number>;

export const NO_EVICTIONS: Evictions = new Map();

/** Each team loses its newest loans, for as long as it is above its share. */
function possibleEvictions(loans: Iterable<Loan>, { quota, time }: QueueSnapshot): Evictions {
  const evictions = new Map<string, number>();
  const inPool = ({ frees }: Loan) => frees.find(({ account }) => teamOf(account));
  const teamOfLoan = (loan: Loan) => {
    const held = inPool(loan);
    return held && teamOf(held.account);
  };
  for (const ofTeam of groupBy(loans, (loan) => teamOfLoan(loan)?.key).values()) {
    const team = teamOfLoan(ofTeam[0]);
    let excess = team ? (quota.useOf(team)?.total ?? 0n) - quota.limit(team).amount : 0n;
    for (const loan of ofTeam.sort((a, b) => b.startedAt - a.startedAt)) {
      if (excess <= 0n && !loan.yields) continue;
      excess -= inPool(loan)?.amount ?? 0n;
      evictions.set(loan.key, loan.youngUntil ?? time);
    }
  }
  return evictions;
}

/** When the last of the loans that have yet to have their `minRunTime` could have gone. */
const lastEvictionOf = (loans: Iterable<Loan>): number =>
  [...loans].reduce(
    (last, { youngUntil = -Infinity, sharing }) =>
      Math.max(last, youngUntil + sharing.maxGracePeriodSeconds * 1000),
    0,
  );

export class ExpectedEvictions {
  #possible?: Evictions;
  #last?: number;
  #awaitingMinRunTime = 0;

  constructor(
    private readonly reclaimer: Reclaimer,
    private readonly snapshot: QueueSnapshot,
  ) {}

  /** An entitled unit that must wait for other pods can evict loans when those have ended. */
  *possibleFor({ standing }: Turn, { obstacle }: Lack): Pausable<Evictions> {
    if (standing !== 'entitled' || obstacle?.code !== 'NoVictims') return NO_EVICTIONS;
    return (this.#possible ??= possibleEvictions(yield* this.reclaimer.allLoans(), this.snapshot));
  }

  /**
   * For a unit whose victims have been chosen, or are protected until a known time: when they will have gone. Call it
   * in the order of the turns.
   */
  *victimsGoneAt(turn: Turn, { coming, obstacle }: Lack): Pausable<number | undefined> {
    if (coming ?? obstacle?.code === 'AwaitsVictims') return this.snapshot.time + this.graceFor(turn);
    const isProtected = obstacle?.code === 'DisruptionBudgets' || obstacle?.code === 'MinRunTime';
    if (!isProtected || obstacle.until === undefined) return undefined;
    const at = obstacle.until + this.graceFor(turn);
    if (obstacle.code !== 'MinRunTime' || this.#awaitingMinRunTime++ === 0) return at;
    // An earlier unit gets the loans that are past their `minRunTime` first, so this one may need any.
    return Math.max(at, (this.#last ??= lastEvictionOf(yield* this.reclaimer.allLoans())));
  }

  graceFor({ unit }: Turn): number {
    return protectionIn(unit.cost, this.snapshot).maxGracePeriodSeconds * 1000;
  }
}
