// The ways in which a unit could be steered and priced, best first, and the first of them that fits.
import type { Pausable } from '../api/pausable.ts';
import { larger, sumAmounts } from '../api/quantity.ts';
import { acceptedValues, costOnLabel } from '../devices/pod-cost.ts';
import { isShared, type Account } from '../quota/account.ts';
import { sharingProfilesIn } from '../quota/fitting.ts';
import { assign, type Assignment, type Variant } from './assignment.ts';
import type { Capacity, Lack } from './capacity.ts';
import type { QuotaRoom, Supposition } from './quota-room.ts';
import { soonestFirst } from './time/soonest-first.ts';
import { isPreemptible, leavesKeptFree, mayStart, type Turn, type Unit } from './units.ts';
import { mayReclaim } from './victims/rights.ts';

export interface Option {
  assignment: Assignment;
  /** The room that it counts on: what is free or prepaid, an idle model beyond its share, or what evictions would free. */
  room: 'free' | 'idle' | 'evicted';
}

/** It yields `undefined` wherever its caller may pause. */
type Options = Generator<Option | undefined, void>;

/** Whether a unit fits only by being steered off every node that could hold it. */
export function* isOffItsNodes({ needs }: Assignment, capacity: Capacity): Pausable<boolean> {
  for (const need of needs) if (!(yield* capacity.nodes.couldEverHold(need))) return true;
  return false;
}

function* inOrder({ unit }: Turn, capacity: Capacity): Options {
  const { quota } = capacity;
  for (const variant of unit.variants) {
    const assignment = yield* assign(variant, quota);
    if (yield* isOffItsNodes(assignment, capacity)) {
      // What it really waits for is the room that it would take were nothing else running.
      assignment.lacking = unit.cost
        .filter(({ account, amount }) => quota.isKept(account) || quota.overdraft(account, amount) > 0n)
        .map(({ account, amount }) => ({ account, requested: amount, growth: amount }));
    }
    yield { assignment, room: 'free' };
  }
}

/** A pod that may land on any model is charged for each, so it is also steered as if room were made on only one. */
function roomOnEachModel({ members, context }: Unit): Supposition[] {
  const pods = members.flatMap(({ objects }) => objects.flatMap(({ demand }) => demand.pod ?? []));
  return [
    { isEmptied: (account) => isShared(account) && context.policies.isTotal(account.type) },
    ...sharingProfilesIn(context).flatMap(({ profile }) =>
      (pods[0] ? acceptedValues(profile, pods[0]) : []).map((value) => {
        const cost = sumAmounts(pods.map((pod) => costOnLabel(profile, pod, context.inventory, value)));
        return { leastRoom: (account: Account) => (isShared(account) ? cost.get(account.type) : undefined) };
      }),
    ),
  ];
}

/** How much room a unit lacks, as a fraction of each limit, so that bytes and devices can be added. */
const shortfallOf = ({ cost }: Assignment, quota: QuotaRoom): number =>
  cost
    .filter(({ account }) => isShared(account))
    .map(
      ({ account, amount }) =>
        Number(larger(0n, quota.overdraft(account, amount))) / Number(quota.limit(account)),
    )
    .reduce((sum, fraction) => sum + fraction, 0);

export const isSameCost = ({ cost: a }: Pick<Unit, 'cost'>, { cost: b }: Pick<Unit, 'cost'>): boolean =>
  a.length === b.length &&
  a.every(({ account, amount }, i) => account.key === b[i]?.account.key && amount === b[i].amount);

function* fitting(
  variant: Variant,
  supposition: Supposition,
  capacity: Capacity,
): Pausable<Assignment | undefined> {
  const assignment = yield* assign(variant, capacity.quota, supposition);
  return assignment.lacking[0] || (yield* isOffItsNodes(assignment, capacity)) ? undefined : assignment;
}

const EVERY_POOL_EMPTIED: Supposition = { isEmptied: isShared };

const costsDifferIn = ({ context }: Unit): boolean =>
  sharingProfilesIn(context).some(({ profile }) => profile.costsDifferByModel);

/** The ways that a unit could run after evictions, other than the `free` ones. Those that lack the least, and so take the fewest, are first. */
function* afterEvictions(
  { unit, mayBeFirst }: Turn,
  within: Supposition,
  free: ReadonlyMap<Variant, Assignment>,
  capacity: Capacity,
): Pausable<Assignment[]> {
  const [{ quota }, costsDiffer] = [capacity, costsDifferIn(unit)];
  // Only a priority evicts a preemptible unit's own team. A first borrower will go before those that keep a cap now.
  const isCapEmptied = (account: Account) =>
    (account.caps === 'teams' || (account.caps === 'team' && unit.ownPriority !== undefined)) &&
    (mayBeFirst === true || !quota.isKept(account));
  const evicting: Assignment[] = [];
  for (const variant of unit.variants) {
    if (free.has(variant) && !costsDiffer) continue;
    const isPinned =
      variant.models !== undefined && [...variant.models.values()].every((one) => one.requirement);
    const ways = [free.get(variant) ?? []].flat();
    const onEachModel = costsDiffer && !isPinned ? roomOnEachModel(unit) : [];
    for (const { leastRoom, isEmptied: inPool } of [...onEachModel, EVERY_POOL_EMPTIED]) {
      const isEmptied = (account: Account) => isCapEmptied(account) || inPool?.(account) === true;
      const way = yield* fitting(variant, { ...within, leastRoom, isEmptied }, capacity);
      if (way && !ways.some((other) => isSameCost(other, way))) ways.push(way);
    }
    evicting.push(...ways.filter((way) => way !== free.get(variant)));
  }
  return evicting.sort((a, b) => shortfallOf(a, quota) - shortfallOf(b, quota));
}

/** It yields no option for a unit that does not fit its team's own limits or, if it is preemptible, the share at its level. */
function* entitled(turn: Turn, capacity: Capacity): Options {
  const { unit, level, mayBorrow } = turn;
  const within = {
    withinShareAt: isPreemptible(unit) ? level : undefined,
    leavesKeptFree: leavesKeptFree(turn),
  };
  const free = new Map<Variant, Assignment>();
  for (const variant of unit.variants) {
    const assignment = yield* fitting(variant, within, capacity);
    if (!assignment) continue;
    free.set(variant, assignment);
    yield { assignment, room: 'free' };
  }
  const evicting = yield* afterEvictions(turn, within, free, capacity);
  // Nothing is evicted while a model beyond its share stands idle.
  for (const variant of free.size + evicting.length > 0 && mayBorrow && costsDifferIn(unit)
    ? unit.variants
    : []) {
    const idle = yield* fitting(variant, { leavesKeptFree: turn.victims !== 'gone' }, capacity);
    if (idle) yield { assignment: idle, room: 'idle' };
  }
  for (const assignment of evicting) yield { assignment, room: 'evicted' };
}

/** One that may evict, or keep room, also has the ways that it could run once loans have ended. */
function* borrower(turn: Turn, capacity: Capacity): Options {
  const { unit, team, mayBeFirst } = turn;
  const isKept = (account: Account) => capacity.isKeptFromBorrowers(team, account);
  const within = { isKept, leavesKeptFree: leavesKeptFree(turn) };
  const free = new Map<Variant, Assignment>();
  for (const variant of unit.variants) {
    const assignment = yield* assign(variant, capacity.quota, within);
    if (assignment.lacking.length === 0) free.set(variant, assignment);
    yield { assignment, room: 'free' };
  }
  if (unit.cost.some(({ account }) => isKept(account))) return;
  if (!mayBeFirst && !mayReclaim(turn, capacity.snapshot)) return;
  for (const assignment of yield* afterEvictions(turn, within, free, capacity))
    yield { assignment, room: 'evicted' };
}

const BY_STANDING = { inOrder, entitled, borrower };

/** What a started group's claim prepays has only that option, whatever its standing. */
export function* optionsFor(turn: Turn, capacity: Capacity): Options {
  const { isMember, variants, stored } = turn.unit;
  for (const variant of isMember ? variants : []) {
    const prepaid = yield* assign(variant, capacity.quota, { isKept: () => true }, stored);
    if (prepaid.lacking.length > 0) continue;
    yield { assignment: prepaid, room: 'free' };
    return;
  }
  yield* BY_STANDING[turn.standing](turn, capacity);
}

type Fit =
  | { result: 'taken'; assignment: Assignment }
  | { result: 'notEntitled' }
  /** What each option lacks, best first. */
  | { result: 'lacks'; lacks: [Lack, ...Lack[]] };

export function* firstFit(turn: Turn, options: Options, capacity: Capacity): Pausable<Fit> {
  const lacks: Lack[] = [];
  for (const option of options) {
    if (!option) {
      yield;
      continue;
    }
    const { assignment, room } = option;
    const hasQuota = room !== 'evicted' && mayStart(turn) && assignment.lacking.length === 0;
    const lack = hasQuota ? yield* capacity.take(turn, assignment) : { assignment };
    if (!lack) return { result: 'taken', assignment };
    if (room !== 'idle') lacks.push(lack);
  }
  // An option that lacks only nodes is nearer to a start than one that lacks quota.
  const forNodes = lacks.filter(({ unplaced }) => unplaced);
  const [first, ...others] = [
    ...(turn.unit.group && !turn.victims ? yield* soonestFirst(forNodes, capacity) : forNodes),
    ...lacks.filter(({ unplaced }) => !unplaced),
  ];
  return first ? { result: 'lacks', lacks: [first, ...others] } : { result: 'notEntitled' };
}
