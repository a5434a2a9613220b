// What a release must say, so that the scheduler too keeps to the reservations.
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import { mayRunOn } from '../../devices/pod-cost.ts';
import { eligibleNames, eligibleNodes } from '../nodes/filters.ts';
import { waitsForNode, type NodeNeed } from '../nodes/need.ts';
import type { Backfill, Placement } from '../steps.ts';
import { strictestOf } from '../time/backfill-terms.ts';
import { bookingsWith, type Booking, type Right } from './access.ts';
import { opened } from './opened.ts';

/**
 * The reservations that a pod which has been placed enters by a right, and whose terms then bind it. One that was given
 * another node is kept off theirs instead, so that it has no terms for nothing.
 */
function enteredBy(right: Right, need: NodeNeed, inventory: Inventory): Booking[] {
  const mayLandOn = ({ nodes }: Booking) =>
    waitsForNode(need)
      ? nodes.has(need.node ?? '')
      : eligibleNodes(need, inventory).some(({ name }) => nodes.has(name));
  return bookingsWith(right, need.access).filter(mayLandOn);
}

/** The names of the reservations whose nodes a pod is let onto because it can be evicted, if there are any. */
export function hostsOf(need: NodeNeed, inventory: Inventory): string[] | undefined {
  const names = new Set(enteredBy('evictable', need, inventory).map(({ name }) => name));
  return names.size > 0 ? [...names] : undefined;
}

const inSeconds = (time: number): number => Math.floor(time / 1000);

/** When a pod that has been placed must have gone, in seconds since the epoch. */
export function endsByOf(need: NodeNeed, inventory: Inventory): number | undefined {
  const starts = enteredBy('untilStart', need, inventory).map(({ until }) => until);
  return starts.length > 0 ? inSeconds(Math.min(...starts)) : undefined;
}

/** The terms of a unit's step, with the deadline that booked nodes give any of its pods. */
export function withDeadline(
  backfill: Backfill | undefined,
  members: readonly { need?: NodeNeed; placement?: Placement }[],
): Backfill | undefined {
  const deadlines = members.flatMap(({ need, placement }): Backfill[] => {
    const endsBy = placement?.endsBy;
    const booking = bookingsWith('untilStart', need?.access).find(({ until }) => inSeconds(until) === endsBy);
    return booking ? [{ endsBy, reservation: booking.name }] : [];
  });
  return strictestOf(backfill, ...deadlines);
}

/** The nodes that a pod must not land on. They include its profile's that are cordoned or have lost their devices, which may not last. */
export function offLimitsFor(need: NodeNeed, inventory: Inventory): Set<NodeInfo> {
  const { access, constraints, pinned } = need;
  const allowed = [...enteredBy('untilStart', need, inventory), ...enteredBy('evictable', need, inventory)];
  const barred = access?.bookings.filter(({ right }) => right !== 'own') ?? [];
  const eligible = eligibleNames(opened(need), inventory);
  return new Set(
    barred
      .filter((booking) => !allowed.includes(booking))
      .flatMap(({ profile, nodes }) =>
        [...nodes].filter((name) => profile === need.profile.name || eligible.has(name)),
      )
      .flatMap((name) => inventory.nodes.get(name) ?? [])
      .filter((node) => (pinned?.domain.nodes.has(node.name) ?? true) && mayRunOn(constraints, node)),
  );
}

/**
 * Narrows a pod's required nodes, naming at `most` so many. Where too many are off limits, it is held to the first of
 * its `choices` that are not. With none of those, it is kept off as many as can be named.
 */
export function keptOff(
  offLimits: ReadonlySet<NodeInfo>,
  required: Placement['required'],
  choices: Iterable<NodeInfo>,
  most: number,
): Placement['required'] {
  if (offLimits.size === 0) return required;
  const allowed = required?.operator === 'In' ? required.nodes.filter((node) => !offLimits.has(node)) : [];
  if (allowed.length > 0) return { operator: 'In', nodes: allowed };
  const barred = new Set([...offLimits, ...(required?.nodes ?? [])]);
  const sample = new Set<NodeInfo>();
  for (const node of barred.size > most ? choices : [])
    if (!barred.has(node) && sample.add(node).size >= most) break;
  return sample.size > 0
    ? { operator: 'In', nodes: [...sample] }
    : { operator: 'NotIn', nodes: [...barred].slice(0, most) };
}
