import { getOrCreate } from '../api/collections.ts';
import type { StoredMember } from '../api/packed-assignment.ts';
import type { Pausable } from '../api/pausable.ts';
import { type Amounts, smaller } from '../api/quantity.ts';
import { requireInEveryTerm, type NodeSelectorTerm, type Requirement } from '../api/selector.ts';
import { toSignature } from '../api/text.ts';
import type { Account } from '../quota/account.ts';
import { isEnforced, steer, type RoomByAccount } from '../quota/fitting.ts';
import type { PodDemand } from '../quota/pod-demand.ts';
import {
  priceOf,
  totalsByAccount,
  type Charge,
  type PolicyFailure,
  type PricingContext,
} from '../quota/price.ts';
import { describeSteering } from '../quota/steering-note.ts';
import { type MemberObject, type Member } from './member.ts';
import { nodeNeedOf } from './nodes/need-of.ts';
import { waitsForNode, type NodeNeed } from './nodes/need.ts';
import { bondsOf } from './racks/bonds.ts';
import { QuotaRoom, type PlannedCharge, type Supposition } from './quota-room.ts';
import type { Placement, PodRelease } from './steps.ts';

/** A model that a pod set is held to, and the node affinity that asks for it, if a label tells it. */
export interface Model {
  name: string;
  requirement?: Requirement;
}

/** A unit, with what has been settled for it before it is steered. */
export interface Variant {
  members: readonly Member[];
  context: PricingContext;
  /** By pod set. */
  models?: ReadonlyMap<string, Model>;
  /** Set if Berth is to leave its nodes to the scheduler. */
  isLeftAlone?: boolean;
  /** Set while its preferred domain counts as required: until when, in milliseconds since the epoch. */
  prefersUntil?: number;
  /** The needs that have been worked out for units of its signature, which they can share. */
  knownNeeds?: Map<string, NodeNeed | null>;
}

/** One object, steered and priced. */
interface Priced {
  demand: PodDemand;
  /** Its required node affinity, once it is steered. */
  terms?: NodeSelectorTerm[];
  /** Only those that a `Deny` or `Queue` policy is behind. */
  charges: Charge[];
  failure?: PolicyFailure;
  steeringNote?: string;
}

export interface AssignedMember {
  member: Member;
  /** In the order of the member's objects. */
  priced: Priced[];
  /** Its `node` is set once the assignment is taken. */
  need?: NodeNeed;
  /** Set once the assignment is taken. */
  placement?: Placement;
}

export interface QuotaShortage {
  account: Account;
  requested: bigint;
  /** What the unit adds to usage, which is less than it requests if it is partly prepaid. */
  growth: bigint;
}

/** One way to run a unit: how each member is steered, what it is charged, and its node. */
export interface Assignment {
  variant: Variant;
  members: AssignedMember[];
  charges: PlannedCharge[];
  /** The sum of the charges in each account. */
  cost: Charge[];
  /** Those of the members that wait for a node. Empty if it lacks quota. */
  needs: NodeNeed[];
  lacking: QuotaShortage[];
  failure?: PolicyFailure;
  /** The room once it is taken, before any later unit is. */
  after: QuotaRoom;
}

export const shortageIn = (
  { account, amount }: Charge,
  before: QuotaRoom,
  after: QuotaRoom,
): QuotaShortage => ({
  account,
  requested: amount,
  growth: after.tally(account).total - before.tally(account).total,
});

function price(
  { kind, demand, key, steerable }: MemberObject,
  context: PricingContext,
  room: QuotaRoom,
  within: Amounts | undefined,
  model: Model | undefined,
): Priced {
  const roomOf: RoomByAccount = (account) =>
    within ? smaller(room.room(account, key), within.get(account.type) ?? 0n) : room.room(account, key);
  const own = demand.unbound?.constraints.terms;
  const pinned =
    demand.unbound && model?.requirement
      ? requireInEveryTerm(own, { matchExpressions: [model.requirement] })
      : own;
  const pod = demand.pod && pinned !== own ? { ...demand.pod, terms: pinned } : demand.pod;
  const due = demand.deferred || pod !== demand.pod ? { ...demand, pod, deferred: undefined } : demand;
  const steered = steerable ? steer(due, context, roomOf) : due;
  const { lineItems, failures } = priceOf(kind, steered, context);
  const enforced = totalsByAccount(lineItems.filter(isEnforced));
  return {
    demand: steered,
    terms: steered.pod?.terms ?? pinned,
    charges: [...totalsByAccount(lineItems).values()].filter(({ account }) => enforced.has(account.key)),
    failure: failures.find(isEnforced),
    steeringNote:
      steered !== due && due.pod && steered.pod
        ? describeSteering(due.pod, steered.pod, context, roomOf, due)
        : undefined,
  };
}

function needOf({ member, priced }: AssignedMember, variant: Variant): NodeNeed | undefined {
  const [{ surroundings, podSet, signature }, { context, models, isLeftAlone, knownNeeds }] = [
    member,
    variant,
  ];
  if (!surroundings) return undefined;
  const [terms, model] = [priced.at(-1)?.terms, models?.get(podSet)?.name];
  const compute = () =>
    nodeNeedOf(
      priced.map(({ demand }) => demand),
      surroundings,
      context,
      { terms, model, isLeftAlone },
    ) ?? null;
  // The DRA claims of a pod that does not exist yet may have been steered too.
  if (!knownNeeds || !surroundings.draClaims) return compute() ?? undefined;
  const key =
    (terms ?? model ?? isLeftAlone) ? signature + JSON.stringify([terms, model, isLeftAlone]) : signature;
  return getOrCreate(knownNeeds, key, compute) ?? undefined;
}

/**
 * Steers and prices a unit's members in order, each in the room that those before it leave. It leaves `quota` as it is.
 * A pod that has a `stored` assignment is steered within those charges, and so as it was when its group started.
 */
export function* assign(
  variant: Variant,
  quota: QuotaRoom,
  supposition?: Supposition,
  stored?: StoredMember,
): Pausable<Assignment> {
  const { members, context, models } = variant;
  const room = new QuotaRoom(quota, supposition);
  const assignment: Assignment = {
    variant,
    members: [],
    charges: [],
    cost: [],
    needs: [],
    lacking: [],
    after: room,
  };
  const lacking = new Set<string>();
  for (const member of members) {
    const last = assignment.members.at(-1);
    const priced: Priced[] = [];
    for (const [i, object] of member.objects.entries()) {
      const { key } = object;
      // What it holds already, as a gated pod does under a policy that counts pods, needs no room.
      const lacks = ({ account, amount }: Charge) =>
        amount > room.room(account, key) && amount > room.heldBy(account, key);
      // Room only shrinks, so the last member's steering is right for an equal one for as long as it still fits.
      const same = last?.member.signature === member.signature ? last.priced[i] : undefined;
      const result =
        same && (lacking.size > 0 || !same.charges.some(lacks))
          ? same
          : price(object, context, room, stored?.charges, models?.get(member.podSet));
      const charges = result.charges.map(({ account, amount }) => ({ account, amount, key }));
      for (const { account } of charges.filter(lacks)) lacking.add(account.key);
      room.take(charges);
      assignment.charges.push(...charges);
      assignment.failure ??= result.failure;
      priced.push(result);
      yield;
    }
    assignment.members.push({ member, priced });
  }
  const cost = totalsByAccount([assignment]);
  assignment.cost = [...cost.values()];
  assignment.lacking = [...lacking]
    .flatMap((key) => cost.get(key) ?? [])
    .map((one) => shortageIn(one, quota, room));
  if (lacking.size > 0) return assignment;

  for (const [i, one] of assignment.members.entries()) {
    const last = assignment.members[i - 1];
    const isSame =
      last?.member.signature === one.member.signature && one.priced.every((its, j) => its === last.priced[j]);
    const need = isSame ? last.need : needOf(one, variant);
    one.need = need && { ...need, pod: one.member.pod, node: stored?.node };
    if (one.need?.levels) {
      const { place } = one.member;
      const bonds = place && bondsOf(place, one.need.levels, variant.prefersUntil !== undefined);
      Object.assign(one.need, { place, bonds });
    }
    if (one.need && waitsForNode(one.need)) assignment.needs.push(one.need);
    yield;
  }
  return assignment;
}

export function releaseOf({ member, priced, placement }: AssignedMember): PodRelease[] {
  const { pod, podSet, deferredDraClaims: draClaims } = member;
  const { terms, steeringNote: note } = priced.at(-1) ?? {};
  // An equal member's pricing may have been reused, so the terms are compared by value.
  const own = pod?.demand.unbound?.constraints.terms;
  const isSteered = terms && (!own || toSignature(terms) !== toSignature(own));
  const steering = isSteered ? { terms, note } : undefined;
  return pod ? [{ pod, podSet, draClaims, steering, placement }] : [];
}
