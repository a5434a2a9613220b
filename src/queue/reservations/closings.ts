// Nodes that are open to a waiting pod now, and will have closed by the time that they have room for it.
import type { NodeNeed } from '../nodes/need.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { accessTo, bookingsWith, type Booking } from './access.ts';
import { withOtherAccess } from './opened.ts';
import { ReservationRights } from './rights.ts';

/** The rights that pods would have at a later time. */
export const rightsAt = (time: number, snapshot: QueueSnapshot): ReservationRights =>
  new ReservationRights({ ...snapshot, time, hasPassed: (deadline) => deadline <= snapshot.now });

/** The reservations that would be closed to a queued pod at a later time. */
function closedAt(time: number, { pod, access }: NodeNeed, snapshot: QueueSnapshot): Booking[] {
  const demand = pod?.demand.queued?.released;
  if (!pod || !demand || snapshot.reservations.length === 0 || time <= snapshot.time || time === Infinity)
    return bookingsWith('closed', access);
  const group = demand.withTerms?.terms.group ? 'starting' : undefined;
  return bookingsWith('closed', rightsAt(time, snapshot).of({ namespace: pod.namespace, demand, group }));
}

/** The first time, from `time` on, at which each of these pods may use its node. */
export function whenOpen(
  time: number,
  seats: readonly (readonly [NodeNeed, { node: string }])[],
  snapshot: QueueSnapshot,
): number {
  if (snapshot.reservations.length === 0 || time === Infinity) return time;
  const opensAt = seats
    .flatMap(([need, { node }]) => closedAt(time, need, snapshot).filter(({ nodes }) => nodes.has(node)))
    .reduce((latest, { until }) => Math.max(latest, until), time);
  return opensAt > time ? whenOpen(opensAt, seats, snapshot) : time;
}

/** The same pod, without the nodes that will be closed to it at a later time. */
export function withoutClosing(need: NodeNeed, time: number, snapshot: QueueSnapshot): NodeNeed {
  const access = accessTo([...(need.access?.bookings ?? []), ...closedAt(time, need, snapshot)]);
  return withOtherAccess(need, access);
}
