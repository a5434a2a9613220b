// Makes each waiting pod or group a unit: what it costs, and whether it can be judged at all.
import type { Pausable } from '../api/pausable.ts';
import { totalCount } from '../api/workload-kinds.ts';
import { describeFailure } from '../quota/price.ts';
import { figuresOf } from '../quota/shortage.ts';
import { assign } from './assignment.ts';
import type { Capacity } from './capacity.ts';
import { memberOf, type Member, type MissingPods } from './member.ts';
import { nodeShortageOf } from './nodes/need.ts';
import { NodeRoom } from './nodes/room.ts';
import { lineUp, whyGroupWaits, whyNotReady, type Outlook } from './readiness.ts';
import type { Reason } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';
import { inQueueOrder, type UnpricedUnit, type Unit, isPinned } from './units.ts';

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
): Pick<UnpricedUnit, 'pods'> & { missing?: MissingPods[]; notReady?: Reason } {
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

/** Members that cannot be steered go first, so that those that can do not take the models which they need. */
function* membersOf(
  { pods, missing = [] }: ReturnType<typeof podsOf>,
  snapshot: QueueSnapshot,
): Pausable<Member[]> {
  const members: Member[] = [];
  for (const pod of pods) if (members.push(memberOf(pod, snapshot.pods)) > 1) yield;
  for (const set of missing) for (let i = 0; i < set.count; i++, yield) members.push(set.memberAt(i));
  const rankOf = ({ objects }: Member) => Number(objects.some(({ demand }) => isPinned(demand)));
  return members.sort((a, b) => rankOf(b) - rankOf(a));
}

function* outlookOf(
  unit: Pick<Unit, 'members' | 'context'>,
  { quota, snapshot }: Capacity,
): Pausable<Outlook> {
  const { cost, needs, failure, lacking } = yield* assign(unit, quota, { isEmptied: () => true });
  if (failure) return { cost, never: { code: 'PolicyFailed', error: describeFailure(failure) } };
  if (lacking[0]) return { cost, never: { code: 'ExceedsLimit', ...figuresOf(snapshot.quota, lacking[0]) } };
  const unplaced = snapshot.nodes && (yield* new NodeRoom(snapshot.nodes.inventory).place(needs));
  return { cost, never: unplaced && { code: 'NoNodeFits', ...nodeShortageOf(unplaced, needs.length) } };
}

/** Yields the units in queue order, and `undefined` wherever its caller may pause. */
export function* collect(capacity: Capacity): Generator<Unit | undefined> {
  const { snapshot, upkeep } = capacity;
  const standIns = new Map<string, number>();
  const outlooks = new Map<string, Outlook>();
  for (const queued of yield* inQueueOrder(snapshot, upkeep.groupOf)) {
    const { namespace, context } = queued;
    const lined = podsOf(queued, snapshot, standIns);
    const members = yield* membersOf(lined, snapshot);
    const signature = `${namespace} ${members.map((member) => member.signature).join(' ')}`;
    const outlook = outlooks.get(signature) ?? (yield* outlookOf({ members, context }, capacity));
    outlooks.set(signature, outlook);

    const notReady =
      whyGroupWaits(queued, upkeep) ?? lined.notReady ?? whyNotReady(queued, lined.pods, outlook, snapshot);
    yield Object.assign(queued, { members, signature, cost: outlook.cost, notReady });
  }
}
