// What has changed since a NodeReservation's status was last written, for its Events and the log.
import type { ReservationPhase } from '../api/node-reservation.ts';
import { conditionOf } from '../api/status.ts';
import { listSome } from '../api/text.ts';
import type { Event } from '../telemetry/events.ts';
import type { Booking } from './bookings.ts';

export type News = Pick<Event, 'type' | 'reason' | 'message'>;

const NODES_NAMED = 10;

function nodeNews({ reservation, nodes, givenUp = [] }: Booking): News[] {
  const held = new Set(reservation.status?.nodes);
  const added = nodes.filter((node) => !held.has(node));
  const lost = givenUp.map(({ name, why }) => `${name} (${why})`);
  const parts = [
    ...(lost.length > 0 ? [`gave up ${listSome(lost, NODES_NAMED)}`] : []),
    ...(added.length > 0 ? [`booked ${listSome(added, NODES_NAMED)}`] : []),
  ];
  return parts.length > 0 ? [{ type: 'Normal', reason: 'NodesChanged', message: parts.join('; ') }] : [];
}

function conditionNews({ reservation, phase, booked: { status, reason, message } }: Booking): News[] {
  if (phase === 'Ended' || conditionOf(reservation.status, 'Booked')?.reason === reason) return [];
  return [{ type: status === 'True' ? 'Normal' : 'Warning', reason, message }];
}

function phaseNews({ reservation: { spec, status }, phase }: Booking): News[] {
  const messages: Record<ReservationPhase, string> = {
    Scheduled: `its nodes take any pod until ${spec.drainFrom ?? spec.start}`,
    Draining: `its nodes take only what will have gone by ${spec.start}`,
    Active: `it has begun, and lasts until ${spec.end}`,
    Ended: `it ended at ${spec.end}`,
  };
  return status?.phase === phase ? [] : [{ type: 'Normal', reason: phase, message: messages[phase] }];
}

export const newsOf = (booking: Booking): News[] => [
  ...nodeNews(booking),
  ...conditionNews(booking),
  ...phaseNews(booking),
];
