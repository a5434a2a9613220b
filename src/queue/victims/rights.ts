// By which causes a unit may evict.
import { teamOf, type Account } from '../../quota/account.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { ReclaimCause } from '../steps.ts';
import { isLoan, protectionIn, type Turn } from '../units.ts';
import { hasOwnNodes } from '../reservations/guests.ts';

const mayRebalance = (turn: Turn, snapshot: QueueSnapshot): boolean =>
  isLoan(turn) && protectionIn(turn.unit.cost, snapshot).rebalanceAfter < Infinity;

/** Whether it is worth looking for victims. */
export const mayReclaim = (turn: Turn, snapshot: QueueSnapshot): boolean =>
  turn.standing === 'entitled' ||
  (turn.standing === 'borrower' &&
    (turn.victims !== undefined ||
      hasOwnNodes(turn.unit) ||
      turn.unit.ownPriority !== undefined ||
      mayRebalance(turn, snapshot)));

/**
 * In the order in which a victim is told of them. A borrower's new loan has its `minRunTime` again, so no loan is exchanged
 * for another in the pools' accounts whose room is `owed` to an entitled unit.
 */
export function causesFor(turn: Turn, owed: readonly Account[], snapshot: QueueSnapshot): ReclaimCause[] {
  const { quota } = snapshot;
  const isBorrowing = (share: Account) => (quota.useOf(share)?.total ?? 0n) > quota.limit(share).amount;
  const behindOwner = isLoan(turn) ? owed : [];
  const causes: ReclaimCause[] = ['AboveShare'];
  if (turn.standing === 'entitled') causes.push('Backfilled');
  if (behindOwner.length === 0 && mayRebalance(turn, snapshot)) causes.push('Rebalance');
  if (
    turn.unit.ownPriority !== undefined &&
    !behindOwner.flatMap((pool) => teamOf(pool) ?? []).some(isBorrowing)
  )
    causes.push('LowerPriority');
  if (hasOwnNodes(turn.unit)) causes.push('Reserved');
  return causes;
}
