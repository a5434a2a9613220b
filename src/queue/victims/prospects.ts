// A borrower seldom has anything to evict, and every team may have one waiting. So this rules most out without a search.
import { getOrCreate, groupBy, lazy } from '../../api/collections.ts';
import { sharesOf, teamOf, type Account } from '../../quota/account.ts';
import type { Loan } from './loans.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';

const NOBODYS = { ownUse: new Map<string, bigint>() };

export class Prospects {
  readonly #byTeam = lazy(() =>
    groupBy(this.victims.loans.values(), ({ frees }) => frees[0] && teamOf(frees[0].account)?.key),
  );

  /** By the key of a pool's account, for each level: the highest use for its share that a side would have after losing one old loan. */
  readonly #highest = lazy(() => {
    const highest = new Map<string, number[]>();
    for (const loan of this.victims.loans.values())
      for (const { account } of loan.isOld ? loan.frees : [])
        for (const [level, share] of sharesOf(account).entries()) {
          const ratios = getOrCreate(highest, account.key, (): number[] => []);
          ratios[level] = Math.max(ratios[level] ?? 0, this.victims.largestRatioOf(share, NOBODYS, loan));
        }
    return highest;
  });

  constructor(private readonly victims: VictimSet) {}

  /** The loans of a team, by its account in a profile's total. */
  loansOf(team: Account | undefined): readonly Loan[] {
    return (team && this.#byTeam().get(team.key)) ?? [];
  }

  /** Whether a borrower could have a first victim. Only one of its own team's could bring it within a share. */
  hasAny(team: Account | undefined, want: Want): boolean {
    const { causes, pools, priority = -Infinity } = want;
    const isLower = (loan: Loan) => !loan.isEnding && loan.priority < priority;
    const hasLess = (pool: Account) =>
      sharesOf(pool).some(
        (share, level) =>
          this.victims.largestRatioOf(share, want) <= (this.#highest().get(pool.key)?.[level] ?? -1),
      );
    return (
      causes.includes('Reserved') ||
      (causes.includes('LowerPriority') && this.loansOf(team).some(isLower)) ||
      (causes.includes('Rebalance') && pools.some(hasLess))
    );
  }
}
