// By which causes a unit may evict.
import type { Account } from '../../quota/account.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { ReclaimCause } from '../steps.ts';
import { isLoan, protectionIn, type Turn } from '../units.ts';

const mayRebalance = (turn: Turn, snapshot: QueueSnapshot): boolean =>
  isLoan(turn) && protectionIn(turn.unit.cost, snapshot).rebalanceAfter < Infinity;

/** Whether it is worth looking for victims. */
export const mayReclaim = (turn: Turn, snapshot: QueueSnapshot): boolean =>
  turn.standing === 'entitled' ||
  (turn.standing === 'borrower' &&
    (turn.isClaimant || turn.unit.ownPriority !== undefined || mayRebalance(turn, snapshot)));

/**
 * In the order in which a victim is told of them. A borrower's new loan has its `minRunTime` again, so while an entitled
 * unit `isOwed` the pool's room, no loan is exchanged for another.
 */
export function causesFor(turn: Turn, isOwed: boolean, snapshot: QueueSnapshot): ReclaimCause[] {
  const { unit, standing, team } = turn;
  const { quota } = snapshot;
  const isBorrowing = (share: Account) => (quota.useOf(share)?.total ?? 0n) > quota.limit(share).amount;
  const isBehindOwner = isOwed && standing === 'borrower';
  const causes: ReclaimCause[] = ['AboveShare'];
  if (!isBehindOwner && mayRebalance(turn, snapshot)) causes.push('Rebalance');
  if (unit.ownPriority !== undefined && !(isBehindOwner && team && isBorrowing(team)))
    causes.push('LowerPriority');
  return causes;
}
