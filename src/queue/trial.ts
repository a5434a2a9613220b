// Tries a unit on a cluster where nothing else runs, or only some pods that will stay.
import type { Pausable } from '../api/pausable.ts';
import { describeFailure, totalsByAccount, type Charge } from '../quota/price.ts';
import { figuresOf } from '../quota/shortage.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { assign, type Variant } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import { nodeShortageOf, waitsForNode, type NodeNeed } from './nodes/need.ts';
import { fitOnceNodesAreBack, neverFits } from './nodes/never-fits.ts';
import { missingLevelOf } from './racks/bonds.ts';
import { hasBonds } from './racks/bundles.ts';
import { QuotaRoom } from './quota-room.ts';
import type { Reason } from './reason.ts';
import { withDraClaims } from './snapshot.ts';
import { opened } from './reservations/opened.ts';
import { whyReserved } from './reservations/waiting.ts';

export interface Trial {
  cost: readonly Charge[];
  /** One for each pod set that waits for nodes. */
  needs: ReadonlyMap<string, NodeNeed>;
  /** Why it could not run even then. */
  never?: Reason;
  /** Set if no nodes could hold it, and it is to be released all the same. */
  isLeftAlone?: true;
}

export const couldRun = ({ never, isLeftAlone }: Trial): boolean => !never && !isLeftAlone;

export function* tryAlone(
  variant: Variant,
  { quota, snapshot, nodes }: Capacity,
  staying: readonly PodEntry[] = [],
): Pausable<Trial> {
  const room = new QuotaRoom(quota, { isEmptied: () => true });
  for (const entry of staying.flatMap((pod) => withDraClaims(pod, snapshot.pods))) {
    const key = snapshot.pods.chargeKeyOf(entry);
    room.take([...totalsByAccount(entry.price.lineItems).values()].map((charge) => ({ ...charge, key })));
  }
  const assignment = yield* assign(variant, room);
  const { cost, failure, lacking } = assignment;
  const needs = new Map<string, NodeNeed>();
  for (const { member, need } of assignment.members)
    if (need && waitsForNode(need)) needs.set(member.podSet, need);
  if (failure) return { cost, needs, never: { code: 'PolicyFailed', error: describeFailure(failure) } };
  if (lacking[0])
    return { cost, needs, never: { code: 'ExceedsLimit', ...figuresOf(snapshot.quota, lacking[0]) } };
  const { occupancy } = nodes;
  const [level] = assignment.members.flatMap(
    ({ member, need }) => missingLevelOf(member.participant.request, need?.levels) ?? [],
  );
  if (occupancy && level !== undefined) return { cost, needs, never: { code: 'TopologyNotInForce', level } };
  const isBooked = occupancy && snapshot.reservations.length > 0;
  const all = isBooked ? assignment.members.flatMap(({ need }) => need ?? []) : [];
  const reserved = isBooked && (yield* whyReserved(occupancy, all, staying));
  if (reserved) return { cost, needs, never: reserved };
  const open = isBooked ? assignment.needs.map((need) => opened(need)) : assignment.needs;
  const unplaced = occupancy && needs.size > 0 ? yield* neverFits(occupancy, open, staying) : undefined;
  if (!occupancy || !unplaced) return { cost, needs };
  const shortage = nodeShortageOf(unplaced, assignment.needs.length);
  if (yield* fitOnceNodesAreBack(occupancy, open, staying))
    return { cost, needs, never: { code: 'NoNodeFits', ...shortage, awaitsNodes: true } };
  // Where Berth only assumes that no node will be added, or is not sure itself, a Pending pod is the lesser harm.
  // But the scheduler would not keep a group in its domains.
  if ((unplaced.need.nodePool === 'AssumedFixed' || !unplaced.isSure) && !hasBonds(assignment.needs))
    return { cost, needs, isLeftAlone: true };
  return { cost, needs, never: { code: 'NoNodeFits', ...shortage } };
}
