// NodeReservations, as `berth check` and `berth topology` print them.
import { listSome, printable } from '../api/text.ts';
import type { ReservationReport } from '../reports/reservations.ts';
import { table } from './table.ts';

const NODES_SHOWN = 5;

const purposeOf = ({ for: consumer }: ReservationReport): string =>
  consumer ? `${consumer.kind} ${consumer.name}` : 'maintenance';

/** Such as `booked for Team a from START to END, and draining now`. */
export function describeBooking(reservation: ReservationReport): string {
  const { phase, drainFrom, start, end } = reservation;
  const booked = `booked for ${purposeOf(reservation)}`;
  if (phase === 'Active') return `${booked} now, until ${end}`;
  const draining = phase === 'Scheduled' && drainFrom !== undefined ? `from ${drainFrom}` : 'now';
  return `${booked} from ${start} to ${end}, and draining ${draining}`;
}

export const renderReservations = (reservations: readonly ReservationReport[]): string =>
  table([
    ['RESERVATION', 'FOR', 'PHASE', 'START', 'END', 'NODES'],
    ...reservations.map((one) =>
      [one.name, purposeOf(one), one.phase, one.start, one.end, listSome(one.nodes, NODES_SHOWN)].map(
        printable,
      ),
    ),
  ]);
