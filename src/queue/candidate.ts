// A unit as one plan weighs it: what it costs, whether it can be judged at all, and the step that it becomes.
import type { Pausable } from '../api/pausable.ts';
import { isClosed } from '../api/quota-claim.ts';
import { totalCount } from '../api/workload-kinds.ts';
import type { Account } from '../quota/account.ts';
import { sharingProfilesIn } from '../quota/fitting.ts';
import type { Charge, PricingContext } from '../quota/price.ts';
import type { Allocated, Allocator, Applicant } from './allocator.ts';
import { releaseOf } from './fit-members.ts';
import { desiredGroupClaim } from './group-claim.ts';
import { ownClaimOf } from './groups.ts';
import { memberOf, type Member } from './member.ts';
import {
  awaitedDraClaims,
  awaitingSync,
  disagreement,
  lineUp,
  mixedPreemptibility,
  otherGates,
  spentBudget,
} from './readiness.ts';
import type { Reason } from './reason.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Evict, Place, Step } from './steps.ts';
import { isPinned, type Unit } from './units.ts';

/** Members that cannot be steered go first, so that those that can do not take the models which they need. */
const leastSteerableFirst = (members: Member[]): Member[] => {
  const rankOf = ({ objects }: Member) => Number(objects.some(({ demand }) => isPinned(demand)));
  return members.toSorted((a, b) => rankOf(b) - rankOf(a));
};

/**
 * Limits on stand-ins, the pods that a staged workload has yet to make. One small object can stand for thousands, so
 * this bounds what one namespace adds to each plan. A group with few is never held up.
 */
const STAND_INS = { forNamespace: 20_000, alwaysForGroup: 64 };

/** The state that all the units of one plan share. */
export interface Planning {
  snapshot: QueueSnapshot;
  allocator: Allocator;
  evictions: ReadonlyMap<string, Evict>;
  /** The keys of the groups whose claim is being granted, deleted or closed. */
  changing: ReadonlySet<string>;
  /** How many units have been given a place, by the key of their first account. */
  lineLengths: Map<string, number>;
  /** How many pods that do not exist yet have been priced, by namespace. */
  standIns: Map<string, number>;
}

/** Counts a group's stand-ins against its namespace's limit, or says that it must wait. */
function withinStandInLimit(
  lined: ReturnType<typeof lineUp>,
  namespace: string,
  { standIns }: Planning,
): ReturnType<typeof lineUp> {
  const count = 'missing' in lined ? totalCount(lined.missing) : 0;
  const total = count + (standIns.get(namespace) ?? 0);
  if (total > STAND_INS.forNamespace && count > STAND_INS.alwaysForGroup)
    return { code: 'TooManyPodsToCome', limit: STAND_INS.forNamespace };
  standIns.set(namespace, total);
  return lined;
}

function whyGroupWaits(
  { group, startedGroup, pods }: Unit,
  context: PricingContext,
  { evictions, changing }: Planning,
): Reason | undefined {
  const own = group ?? startedGroup;
  if (!own) return undefined;
  const claim = ownClaimOf(own);
  if (evictions.has(own.key) || (claim && isClosed(claim))) return { code: 'GroupBeingEvicted' };
  if (changing.has(own.key)) return { code: 'GroupClaimChanging' };
  return (
    disagreement(own.released, pods) ??
    (sharingProfilesIn(context).length > 0 ? mixedPreemptibility(own, pods) : undefined)
  );
}

export interface Candidate extends Applicant {
  unit: Unit;
  /** The most that it will be charged. */
  cost: readonly Charge[];
  /** Why it cannot be judged against the room. Such a unit holds nothing, and holds up nobody. */
  notReady?: Reason;
}

export function* candidateOf(unit: Unit, context: PricingContext, planning: Planning): Pausable<Candidate> {
  const { snapshot, allocator } = planning;
  const { key, namespace, group, startedGroup } = unit;
  const lined = group
    ? withinStandInLimit(lineUp(group, unit.pods, snapshot), namespace, planning)
    : { pods: unit.pods, missing: [] };
  const { pods, missing } = 'code' in lined ? { pods: unit.pods, missing: [] } : lined;
  let members: Member[] = [];
  for (const pod of pods) {
    members.push(memberOf(pod, snapshot));
    if (group) yield;
  }
  for (const set of missing) {
    for (let i = 0; i < set.count; i++) {
      members.push(set.memberAt(i));
      yield;
    }
  }

  if (group) members = leastSteerableFirst(members);
  const signature = `${namespace} ${members.map((member) => member.signature).join(' ')}`;
  const applicant = { key, signature, members, context, isStarted: startedGroup !== undefined };
  const { cost, never } = yield* allocator.outlook(applicant);

  const refusal = snapshot.progress.refusalOf(key);
  const unsynced = cost.find(({ account }) => !snapshot.isSynced(account.type));
  const notReady =
    whyGroupWaits(unit, context, planning) ??
    ('code' in lined ? lined : undefined) ??
    awaitedDraClaims(pods, snapshot, context) ??
    // A pod that costs nothing has no reason to keep Berth's gate.
    (cost.length > 0 || group ? otherGates(pods) : undefined) ??
    (unsynced && awaitingSync(unsynced.account)) ??
    never ??
    spentBudget(unit, cost, context, snapshot) ??
    (refusal === undefined ? undefined : { code: 'ReleaseRefused', error: refusal });
  return { key, signature, members, context, isStarted: applicant.isStarted, unit, cost, notReady };
}

/** For a unit that pays into a pool: its team's account. */
export const sharingTeamOf = (cost: readonly Charge[]): Account | undefined =>
  cost.find(({ account }) => account.shared)?.account.shared?.team;

/** Gives a unit the next place in its line: its team's under `sharing`, and else that of its first account that is not a user's. */
export function placeOf({ unit, cost }: Candidate, { lineLengths }: Planning): Place {
  const { key, namespace, kind, name, pods } = unit;
  const line =
    (sharingTeamOf(cost) ?? cost.find(({ account }) => !account.ofUser)?.account)?.key ?? namespace;
  const position = (lineLengths.get(line) ?? 0) + 1;
  lineLengths.set(line, position);
  return { key, namespace, kind, name, pods, cost, position };
}

export function stepOf(
  { unit: { group }, context }: Candidate,
  place: Place,
  result: Allocated | Reason,
  snapshot: QueueSnapshot,
): Step | undefined {
  if ('code' in result) return { ...place, type: 'wait', reason: result };

  const { fitted, needs, after } = result;
  const taking = { ...place, charges: fitted.charges, needs };
  const releases = fitted.members.flatMap(releaseOf);
  if (!group) return releases[0] && { ...taking, ...releases[0], type: 'release' };
  const claim = desiredGroupClaim(group, fitted, after, context, snapshot);
  return {
    ...taking,
    type: 'startGroup',
    group: group.ref,
    members: releases,
    claim,
    existingClaim: group.claim,
  };
}
