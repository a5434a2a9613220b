// How a pod stands to the NodeReservations whose nodes are draining, or in use.
import { digest } from '../../api/text.ts';

/**
 * - `closed`: it may not go there.
 * - `untilStart`: it may, and must then have gone by the reservation's start.
 * - `evictable`: it may, since Berth can evict it in time.
 * - `own`: the reservation has begun, and is for its consumer.
 */
export type Right = 'closed' | 'untilStart' | 'evictable' | 'own';

export interface Booking {
  name: string;
  profile: string;
  nodes: ReadonlySet<string>;
  /** Equal for the same nodes, in every plan. */
  nodesKey: string;
  right: Right;
  /** When that right ends, in milliseconds since the epoch. */
  until: number;
}

export interface Access {
  bookings: readonly Booking[];
  /** Equal for pods that may use the same nodes, and like them equally, in every plan. */
  key: string;
  /** Equal for pods with the same rights. */
  signature: string;
}

/** Either outweighs a pod's own preferences, and neither a `PreferNoSchedule` taint. */
const TIERS: Record<Right, number> = { own: -(2 ** 12), evictable: 2 ** 12, closed: 0, untilStart: 0 };

export const signatureOf = (bookings: readonly Booking[]): string =>
  bookings.map(({ name, nodesKey, right, until }) => `${name} ${nodesKey} ${right} ${until}`).join();

export const accessTo = (bookings: readonly Booking[]): Access => ({
  bookings,
  key: digest(
    bookings.map(({ nodesKey, right }) => right + nodesKey),
    16,
  ),
  signature: signatureOf(bookings),
});

export const bookingsWith = (right: Right, access: Access | undefined): Booking[] =>
  access?.bookings.filter((booking) => booking.right === right) ?? [];

export const isClosed = (node: string, access: Access | undefined): boolean =>
  access?.bookings.some(({ right, nodes }) => right === 'closed' && nodes.has(node)) ?? false;

export const isBooked = (node: string, access: Access | undefined): boolean =>
  access?.bookings.some(({ nodes }) => nodes.has(node)) ?? false;

/** Lower is better. A pod uses its own nodes first, and last those from which it may be evicted. */
export const bookedTierOf = (node: string, access: Access | undefined): number =>
  access?.bookings.reduce((tier, { right, nodes }) => tier + (nodes.has(node) ? TIERS[right] : 0), 0) ?? 0;
