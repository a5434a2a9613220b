// Makes each waiting pod or group a unit: what it costs, and whether it can be judged at all.
import type { Pausable } from '../api/pausable.ts';
import { totalCount } from '../api/workload-kinds.ts';
import type { Capacity } from './capacity.ts';
import { memberOf, situate, type Member } from './member.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import { placesOf } from './racks/bonds.ts';
import { Outlooks } from './outlook.ts';
import { lineUp, type LineUp } from './line-up.ts';
import { whyGroupWaits, whyNotReady } from './readiness.ts';
import type { Reason } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';
import { inQueueOrder, type UnpricedUnit, type Unit, isPinned } from './units.ts';
import { ReservedStarts } from './reservations/expected-start.ts';
import { situationOf } from './reservations/rights.ts';

/**
 * Limits on stand-ins, the pods that a staged workload has yet to make. One small object can stand for thousands, so
 * this bounds what one namespace adds to each plan. A group with few is never held up.
 */
const STAND_INS = { forNamespace: 20_000, alwaysForGroup: 64 };

/** The pods to price for a unit. `standIns` has how many that do not exist yet have been priced, by namespace. */
function podsOf(
  { group, pods, namespace }: UnpricedUnit,
  snapshot: QueueSnapshot,
  standIns: Map<string, number>,
): Pick<LineUp, 'pods'> & Partial<LineUp> & { notReady?: Reason } {
  if (!group) return { pods };
  const lined = lineUp(group, pods, snapshot);
  if ('code' in lined) return { pods, notReady: lined };
  const count = totalCount(lined.missing);
  const total = count + (standIns.get(namespace) ?? 0);
  if (total > STAND_INS.forNamespace && count > STAND_INS.alwaysForGroup)
    return { pods, notReady: { code: 'TooManyPodsToCome', limit: STAND_INS.forNamespace } };
  standIns.set(namespace, total);
  return lined;
}

const hasTopology = ({ context }: UnpricedUnit): boolean =>
  enforcingProfiles(context).some(({ profile }) => profile.spec.topology?.length);

/** Gives each member its place. A group's assignment is stored in this order, and later stages go by that. */
function inRankOrder(members: readonly Member[], isJoinedLater: boolean): Member[] {
  const places = placesOf(members.map((member) => ({ ...member.participant, member })));
  return [...places].map(([{ member }, place]) =>
    Object.assign(member, { place: { ...place, isJoinedLater } }),
  );
}

/** Members that cannot be steered go first, so that those that can do not take the models which they need. */
function* membersOf(
  { pods, missing = [], extraPods }: ReturnType<typeof podsOf>,
  unit: UnpricedUnit,
  { snapshot, nodes }: Capacity,
): Pausable<Member[]> {
  const members: Member[] = [];
  const situation = situationOf(unit, totalCount(missing) > 0);
  const add = (member: Member) => members.push(situate(member, situation, nodes.surroundingsOf));
  for (const pod of pods) if (add(memberOf(pod, snapshot.pods)) > 1) yield;
  for (const set of missing) for (let i = 0; i < set.count; i++, yield) add(set.memberAt(i));
  const ordered = unit.group && hasTopology(unit) ? inRankOrder(members, extraPods !== undefined) : members;
  if (members.length < 2) return ordered;
  const rankOf = ({ objects }: Member) => Number(objects.some(({ demand }) => isPinned(demand)));
  return ordered.sort((a, b) => rankOf(b) - rankOf(a));
}

/** Yields the units in queue order, and `undefined` wherever its caller may pause. */
export function* collect(capacity: Capacity): Generator<Unit | undefined> {
  const { snapshot, upkeep } = capacity;
  const standIns = new Map<string, number>();
  const outlooks = new Outlooks(capacity);
  const reservedStarts = new ReservedStarts(snapshot);
  for (const queued of yield* inQueueOrder(snapshot, upkeep)) {
    const { namespace } = queued;
    const lined = podsOf(queued, snapshot, standIns);
    const members = yield* membersOf(lined, queued, capacity);
    const { pods, extraPods } = lined;
    // Those of a group that restarts follow as its members.
    if (!queued.isMember) queued.extraPods = extraPods;
    const signature = `${namespace} ${members.map((member) => member.signature).join(' ')}${extraPods ? ' and more' : ''}`;
    const outlook = yield* outlooks.of(queued, members, signature);
    const notReady =
      whyGroupWaits(queued, upkeep, snapshot) ??
      lined.notReady ??
      whyNotReady(queued, extraPods ? [...pods, ...extraPods] : pods, outlook, snapshot);
    const reservedStart =
      notReady?.code === 'NodesReserved' ? yield* reservedStarts.of(notReady, queued, members) : undefined;
    yield Object.assign(queued, {
      members,
      signature:
        queued.ownPriority === undefined
          ? outlook.signature
          : `${outlook.signature} at ${queued.ownPriority}`,
      variants: outlook.variants,
      cost: outlook.cost,
      notReady,
      reservedStart,
    });
  }
}
