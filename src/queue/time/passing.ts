// Whether a later unit may use what is kept for a waiting one. Times are in milliseconds since the epoch.
import type { Backfill } from '../../api/placement.ts';
import type { Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import type { Waiter } from './waiter.ts';

/** A waiting unit, as the later ones see it. */
export interface Keeper {
  key: string;
  order: number;
  team?: Account;
  /** From when it needs its room. Absent if that could be at any time. */
  from?: number;
  /** Whether it may evict another team's borrower, and must wait for other pods anyway. */
  evictsBorrowers: boolean;
  isFirstBorrower: boolean;
  /** For one that lacks quota: the accounts that it waits in. It keeps its other room only from the units that pay into those. */
  onlyFrom?: readonly Account[];
}

/** A unit that could start now, but for what is kept. */
export interface Passer {
  key: string;
  order: number;
  team?: Account;
  isBorrower: boolean;
  cost: readonly Charge[];
  /** When it would have gone. */
  end: number;
  /** Set if it could be evicted: when it would have gone then, at the soonest. */
  evictedBy?: number;
}

/** One whose victims are only protected, or are ending, lets nothing in: it would have to wait for that pod instead. */
export function keeperOf({ step, order, turn, kept: { lack } }: Waiter, from: number): Keeper {
  const hasNoVictims = lack.obstacle?.code === 'NoVictims';
  const mayBePassed = !lack.coming && (!lack.obstacle || hasNoVictims);
  return {
    key: step.key,
    order,
    team: turn.team,
    from: mayBePassed && from < Infinity ? from : undefined,
    evictsBorrowers: hasNoVictims && turn.standing === 'entitled',
    isFirstBorrower: lack.isFirstBorrower ?? false,
    onlyFrom: undefined,
  };
}

/** Whether every unit that ends at one time, and cannot be evicted, gets the same terms from a keeper. */
export const treatsAllAlike = ({ onlyFrom, isFirstBorrower }: Keeper): boolean =>
  !onlyFrom && !isFirstBorrower;

export const NO_TERMS: Backfill = {};

/** Whether a unit with this cost has to leave a keeper its room at all. */
export const isKeptFrom = (cost: readonly Charge[], { onlyFrom }: Keeper): boolean =>
  onlyFrom?.some(({ key }) => cost.some(({ account }) => account.key === key)) ?? true;

/** On what terms a unit may use all that is kept for another, if it may. */
export function termsFor({ team, cost, end, evictedBy }: Passer, keeper: Keeper): Backfill | undefined {
  const { from, evictsBorrowers, isFirstBorrower } = keeper;
  if (!isKeptFrom(cost, keeper)) return NO_TERMS;
  const isOwnTeam = team?.key === keeper.team?.key;
  // A first borrower does not count on its own team's loans, so it would lose its place.
  if (isFirstBorrower && isOwnTeam) return undefined;
  if (from !== undefined && end <= from) return { endsBy: Math.floor(from / 1000) };
  const yields = evictsBorrowers && !isOwnTeam && evictedBy !== undefined && evictedBy <= (from ?? Infinity);
  return yields ? { yields: true } : undefined;
}
