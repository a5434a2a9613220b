// What a unit is told when nodes that it could use are closed to it.
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { eligibleNames, findEligibleNodes } from '../nodes/filters.ts';
import { waitsForNode, type NodeNeed } from '../nodes/need.ts';
import { neverFits } from '../nodes/never-fits.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import type { NodePlan } from '../nodes/plan.ts';
import type { Reason } from '../reason.ts';
import { bookingsWith, type Booking } from './access.ts';
import { opened } from './opened.ts';

const closedTo = (needs: readonly NodeNeed[]): Booking[] =>
  [...new Set(needs.map(({ access }) => access))].flatMap((access) => bookingsWith('closed', access));

/** Whether these pods could have nodes with nothing else running. One that is left alone needs only a node that it matches. */
export function* couldHaveNodes(
  needs: readonly NodeNeed[],
  occupancy: Occupancy,
  staying?: readonly PodEntry[],
) {
  for (const need of needs)
    if (need.isLeftAlone && need.nodePool !== 'Autoscaled')
      if ((yield* findEligibleNodes(need, occupancy.inventory)).length === 0) return false;
  return !(yield* neverFits(occupancy, needs.filter(waitsForNode), staying));
}

export type Reserved = Extract<Reason, { code: 'NodesReserved' }>;

interface Grounds {
  occupancy: Occupancy;
  needs: readonly NodeNeed[];
  staying?: readonly PodEntry[];
}

/** A reason is published, so what it was judged on is kept beside it. */
const GROUNDS = new WeakMap<Reserved, Grounds>();

export const groundsOf = (reason: Reserved): Grounds | undefined => GROUNDS.get(reason);

/** Set if it is only the closed nodes that these pods could not do without. It names the reservation that they wait for last. */
export function* whyReserved(
  occupancy: Occupancy,
  needs: readonly NodeNeed[],
  staying?: readonly PodEntry[],
): Pausable<Reason | undefined> {
  const closed = closedTo(needs).sort((a, b) => a.until - b.until);
  if (closed.length === 0 || (yield* couldHaveNodes(needs, occupancy, staying))) return undefined;
  const openedBy = (time: number) => needs.map((need) => opened(need, time));
  if (!(yield* couldHaveNodes(openedBy(Infinity), occupancy, staying))) return undefined;
  const isOfUse = ({ nodes }: Booking) =>
    openedBy(Infinity).some((need) => {
      const eligible = eligibleNames(need, occupancy.inventory);
      return [...nodes].some((node) => eligible.has(node));
    });
  for (const booking of closed) {
    const { name, until } = booking;
    if (!isOfUse(booking) || !(yield* couldHaveNodes(openedBy(until), occupancy, staying))) continue;
    const reason: Reserved = { code: 'NodesReserved', reservation: name, until };
    GROUNDS.set(reason, { occupancy, needs, staying });
    return reason;
  }
  return undefined;
}

/** Finds the reservations whose nodes stand idle while a unit waits for others. */
export class IdleBookings {
  /** By sort of pod. */
  readonly #known = new Map<string, string | null>();

  constructor(private readonly nodes: NodePlan) {}

  *addTo(reason: Reason, need: NodeNeed | undefined): Pausable<Reason> {
    if (!need?.access || (reason.code !== 'LacksNodes' && reason.code !== 'BehindForNodes')) return reason;
    const reservedBy = yield* getOrMake(this.#known, need.keys.whole, () => this.#withRoomFor(need));
    return reservedBy === null ? reason : { ...reason, reservedBy };
  }

  *#withRoomFor(need: NodeNeed): Pausable<string | null> {
    const [room, closed] = [yield* this.nodes.room(), closedTo([need])];
    if (!room || closed.length === 0) return null;
    for (const node of yield* findEligibleNodes(opened(need), room.occupancy.inventory)) {
      const booking = closed.find(({ nodes }) => nodes.has(node.name));
      if (!booking) continue;
      if (room.now.find(need, node)) return booking.name;
      yield;
    }
    return null;
  }
}
