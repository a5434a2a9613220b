// Why a loan may be evicted for a claimant. The two are compared just below their lowest common ancestor in the tree of shares.
import { shareAt, sharesOf, type Account } from '../../quota/account.ts';
import { ratioOf } from '../../quota/fair-order.ts';
import type { Charge } from '../../quota/price.ts';
import type { ReclaimCause } from '../steps.ts';
import type { Loan } from './loans.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';
import { isGuestOf } from '../reservations/guests.ts';

/** A loan and a claimant, in one pool and type. */
export interface Sides {
  /** What the loan holds there. */
  held: Charge;
  /** The pool's account, as the claimant pays it. */
  pool: Account;
  /** The level at which they are compared. That of teams is 0. */
  level: number;
  /** The shares at that level. They are the same only if both are of one team. */
  ours: Account;
  theirs: Account;
}

export interface Cause extends Sides {
  code: ReclaimCause;
  /** The use of the loan's side for its share. */
  ratio: number;
}

export const isOwnTeam = ({ ours, theirs }: Sides): boolean => ours.key === theirs.key;

function sidesOf(held: Charge, pool: Account): Sides | undefined {
  const [own, other] = [sharesOf(pool), sharesOf(held.account)];
  const level = own[0]?.key === other[0]?.key ? 0 : other.findLastIndex(({ key }, i) => key !== own[i]?.key);
  const [ours, theirs] = [own[level], other[level]];
  return ours && theirs && { held, pool, level, ours, theirs };
}

/** A preemptible claimant must stay within its share in every type, or its victim could evict it for another. */
const staysWithinShare = ({ pool, level }: Sides, want: Want, victims: VictimSet): boolean =>
  (want.isFirm ? [pool] : want.pools).every((one) => !victims.isAboveShare(shareAt(one, level), want));

/** A team that is within its own share has borrowed nothing, whatever its department has. */
const isBorrowed = ({ held, level }: Sides, want: Want, victims: VictimSet): boolean =>
  sharesOf(held.account).every((share, at) => at > level || victims.isAboveShare(share, want));

/** In the type that is taken over. To be far above its share of one model is no reason for a side to lose another. */
function staysBelow({ ours, theirs }: Sides, want: Want, victims: VictimSet, lost = 0n): boolean {
  const [own, other] = [victims.useOf(ours, want), victims.useOf(theirs, want)];
  return ratioOf(own.use, own.share) <= ratioOf(other.use - lost, other.share);
}

type Rule = (sides: Sides, loan: Loan, want: Want, victims: VictimSet) => boolean;

const RULES: Record<ReclaimCause, Rule> = {
  AboveShare(sides, { startedAt }, want, victims) {
    if (isOwnTeam(sides)) return want.isFirm && victims.isAboveShare(sides.theirs, want);
    if (want.sparesOwners && !isBorrowed(sides, want, victims)) return false;
    if (want.supposesEndsAfter !== undefined) return startedAt > want.supposesEndsAfter;
    return victims.isAboveShare(sides.theirs, want) && staysWithinShare(sides, want, victims);
  },

  // It was a borrower when it passed the claimant, whatever its team's use is now.
  Backfilled: (sides, { yields, startedAt }, want) =>
    yields && !isOwnTeam(sides) && want.waitingSince <= startedAt,

  LowerPriority: (sides, { priority }, want) => isOwnTeam(sides) && priority < (want.priority ?? -Infinity),

  Reserved: (_, loan, want, victims) => isGuestOf(loan, want.needs, victims.capacity.snapshot),

  // The claimant's side ends below where the loan's began, so the loan cannot take its room back by this rule.
  Rebalance(sides, loan, want, victims) {
    if (!loan.isOld || isOwnTeam(sides) || !isBorrowed(sides, want, victims)) return false;
    const own = victims.largestRatioOf(sides.ours, want);
    return (
      own < victims.largestRatioOf(sides.theirs, want) &&
      own <= victims.largestRatioOf(sides.theirs, want, loan) &&
      staysBelow(sides, want, victims, sides.held.amount)
    );
  },
};

/** The first of the claimant's causes that holds, in the type where the loan's side is furthest above its share. */
export function causeOf(loan: Loan, want: Want, victims: VictimSet): Cause | undefined {
  for (const code of want.causes) {
    let most: Cause | undefined;
    for (const pool of want.lacked) {
      const held = loan.frees.find(({ account }) => account.key === pool.key);
      const sides = held && sidesOf(held, pool);
      if (!sides || !RULES[code](sides, loan, want, victims)) continue;
      const { use, share } = victims.useOf(sides.theirs, want);
      const ratio = ratioOf(use, share);
      if (ratio >= (most?.ratio ?? 0)) most = Object.assign(sides, { code, ratio });
    }
    if (most) return most;
  }
  return undefined;
}

/** Whether the claimant still has the right to a victim that it has chosen. That can rest on other victims, of its own side. */
export function stillHolds(cause: Cause, want: Want, victims: VictimSet): boolean {
  const restsOnShares = cause.code === 'AboveShare' || cause.code === 'Rebalance';
  if (isOwnTeam(cause) || !restsOnShares || want.supposesEndsAfter !== undefined) return true;
  return cause.code === 'AboveShare'
    ? staysWithinShare(cause, want, victims)
    : victims.largestRatioOf(cause.ours, want) <= victims.largestRatioOf(cause.theirs, want) &&
        staysBelow(cause, want, victims);
}
