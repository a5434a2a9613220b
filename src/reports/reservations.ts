// Which nodes are booked, for whom and when.
import { timeOf } from '../api/calendar.ts';
import type { Consumer } from '../api/fields.ts';
import { phaseOf, timesOf, type NodeReservation, type ReservationPhase } from '../api/node-reservation.ts';
import { compareNumerically, compareText } from '../api/text.ts';

/** Its times are in UTC. */
export interface ReservationReport {
  name: string;
  profile: string;
  /** Absent for maintenance. */
  for?: Consumer;
  phase: ReservationPhase;
  /** Absent if the nodes drain as soon as they are booked. */
  drainFrom?: string;
  start: string;
  end: string;
  nodes: string[];
}

const inUtc = (time: number): string => timeOf(time / 1000);

/** Those that have nodes and have yet to end, by their start. `now` is in milliseconds since the epoch. */
export const reservationReports = (
  reservations: readonly NodeReservation[],
  now: number,
): ReservationReport[] =>
  reservations
    .map((reservation): ReservationReport => {
      const [{ metadata, spec, status }, { drainFrom, start, end }] = [reservation, timesOf(reservation)];
      return {
        name: metadata.name,
        profile: spec.profile,
        ...(spec.for && { for: spec.for }),
        phase: phaseOf(reservation, now),
        ...(spec.drainFrom !== undefined && { drainFrom: inUtc(drainFrom) }),
        start: inUtc(start),
        end: inUtc(end),
        nodes: [...(status?.nodes ?? [])].sort(compareNumerically),
      };
    })
    .filter(({ phase, nodes }) => phase !== 'Ended' && nodes.length > 0)
    .sort((a, b) => Date.parse(a.start) - Date.parse(b.start) || compareText(a.name, b.name));

/** Gives the reservations that have a node. */
export function reservationsByNode(
  reservations: readonly ReservationReport[],
): (node: string) => ReservationReport[] {
  const all = reservations.map((reservation) => ({ reservation, nodes: new Set(reservation.nodes) }));
  return (node) => all.filter(({ nodes }) => nodes.has(node)).map(({ reservation }) => reservation);
}

/** Whether it limits what its nodes take now. */
export const isInForce = ({ phase }: ReservationReport): boolean =>
  phase === 'Draining' || phase === 'Active';
