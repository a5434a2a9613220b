// How the shares of one pool or department compare. The lowest goes next.
import type { Account } from './account.ts';
import type { Sharing } from './sharing.ts';

/**
 * The device time that a team or department has had, decayed with its profile's `halfLife`: an amount of the profile's
 * total, in the units of a tally, times milliseconds. It is asked of the consumer's account in that total.
 */
export type PastUse = (share: Account) => number;

/** A share of 0 counts as the smallest that can be granted. So its user comes last, and yet has a turn once its past has faded. */
export const ratioOf = (use: bigint | number, share: bigint): number =>
  Number(use) / Number(share > 0n ? share : 1n);

const SHORTEST_LOAN = 1000;

/**
 * What orders borrowers: for how many milliseconds a consumer has had the whole of its share. What it holds now, `ratio`
 * times its share, counts as held for one more `minRunTime`. So those with the same past take turns, device by device.
 */
export const borrowingRankOf = (
  { pastUse, share, ratio }: { pastUse: number; share: bigint; ratio: number },
  { minRunTime }: Pick<Sharing, 'minRunTime'>,
): number => ratioOf(pastUse, share) + ratio * Math.max(minRunTime, SHORTEST_LOAN);
