// The right of a reservation's consumer to evict the loans of others from its nodes.
import { placedNodeOf } from '../groups.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Unit } from '../units.ts';
import type { Loan } from '../victims/loans.ts';
import { bookingsWith } from './access.ts';
import { isFor } from './rights.ts';

export const hasOwnNodes = ({ members: [member] }: Unit): boolean =>
  member?.surroundings?.access?.bookings.some(({ right }) => right === 'own') ?? false;

/** Whether a pod of a loan was let onto a reservation's nodes on the terms that no PodDisruptionBudget covered it. */
export const cameUnprotected = ({ pods }: Loan, reservation: string): boolean =>
  pods.some(({ demand }) => demand.evictable?.guestOf?.includes(reservation));

/** Whether a loan has a pod on a node that is booked for the pods with these needs, and not for it. */
export function isGuestOf({ pods }: Loan, [need]: readonly NodeNeed[], snapshot: QueueSnapshot): boolean {
  const own = new Set(bookingsWith('own', need?.access).map(({ name }) => name));
  return snapshot.reservations.some(
    (reservation) =>
      own.has(reservation.name) &&
      pods.some(
        (pod) =>
          reservation.nodes.has(placedNodeOf(pod) ?? '') &&
          !isFor(reservation, pod.namespace, pod.demand, snapshot),
      ),
  );
}
