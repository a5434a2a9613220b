import type { StoredMember } from '../api/packed-assignment.ts';
import type { Pausable } from '../api/pausable.ts';
import { groupStateOf } from '../api/quota-claim.ts';
import { POD } from '../api/resource.ts';
import { teamOf, type Account } from '../quota/account.ts';
import type { Demand } from '../quota/demand.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import type { Charge, PricingContext } from '../quota/price.ts';
import { combinedSharing, type Protection } from '../quota/sharing.ts';
import type { QueuedPod } from '../quota/usage-entry.ts';
import type { Variant } from './assignment.ts';
import { storedMemberOf } from './group-claim.ts';
import {
  groupRefOf,
  hasStarted,
  oldestFirst,
  runKeyOf,
  ownClaimOf,
  wasSizedFor,
  type Group,
} from './groups.ts';
import type { Member } from './member.ts';
import { behindOwnTeams, priorityInTeam, type Prioritized } from './priority.ts';
import type { Reason } from './reason.ts';
import type { ExpectedStart } from './steps.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Upkeep } from './upkeep.ts';
import type { UnitInLine } from './steps.ts';

/** What the queue releases as one: a group that has yet to start, or a pod. */
export interface UnpricedUnit extends Omit<UnitInLine, 'cost' | 'position' | 'isEntitled'>, Prioritized {
  /** For a group that has yet to start, or to restart. */
  group?: Group;
  /** For a pod of a group that has started. */
  startedGroup?: Group;
  /** Whether it has the place of a started group: as a pod within its size, or as a group that restarts. */
  isMember?: boolean;
  /** For an elastic group that has yet to start: the pods beyond its minimum, in the order in which they join it. */
  extraPods?: readonly QueuedPod[];
  /** For a pod that its group's claim was sized for. */
  isPrepaid?: boolean;
  stored?: StoredMember;
}

export interface Unit extends UnpricedUnit {
  members: readonly Member[];
  /** The ways to give each of its pod sets one model. There is always at least one. */
  variants: readonly Variant[];
  /** Equal for units of one namespace that ask for the same, with the same priority of their own. */
  signature: string;
  /** The most that it will be charged. */
  cost: readonly Charge[];
  /** Why it cannot be judged against the room. Such a unit holds nothing, and holds up nobody. */
  notReady?: Reason;
  /** Set if that is `NodesReserved`. */
  reservedStart?: ExpectedStart;
}

export const isPreemptible = ({ pods }: Unit): boolean => pods[0]?.demand.preemptible === true;

export const costsDifferByModel = ({ context }: Unit): boolean =>
  enforcingProfiles(context).some(({ profile }) => profile.costsDifferByModel);

/** A firm pod would only evict the preemptible ones of its own team that went before it. */
export const rankInTeam = (unit: Unit): number => 2 * Number(!unit.isMember) + Number(isPreemptible(unit));

/** What it costs its pool, to compare units by. */
export const sizeOf = ({ cost }: Unit): number =>
  Number(cost.find(({ account }) => account.shared)?.amount ?? 0n);

/** Negative if a team puts `a` before `b` for more than its age. */
export const compareInTeam = (a: Unit, b: Unit): number =>
  rankInTeam(a) - rankInTeam(b) || priorityInTeam(b) - priorityInTeam(a);

/** The settings of the profiles whose pools these charges go to. */
export const protectionIn = (cost: readonly Charge[], { quota }: QueueSnapshot): Protection =>
  combinedSharing(
    cost.flatMap(({ account }) => (teamOf(account) && quota.policies.profileOwning(account.type)) ?? []),
  );

/** One unit's turn at the capacity. */
export interface Turn {
  unit: Unit;
  /** Whether it goes by queue order and its own limits, may take back what was lent, or gets only idle devices. */
  standing: 'inOrder' | 'entitled' | 'borrower';
  /** For an entitled unit: the level of the share that it stays within. That of its team is 0. */
  level: number;
  /** Under `sharing`: its team's account in the profile's total. */
  team?: Account;
  /** Whether an entitled unit may take idle devices beyond its share, rather than evict. */
  mayBorrow: boolean;
  /** Set if an earlier plan has begun to make room for it: how far its victims have come. With `evicting`, none has been seen to end. */
  victims?: 'chosen' | 'evicting' | 'ending' | 'gone';
  /** For a borrower: whether it would be within a share but for its team's pods of a lower priority, or has left the share to such a unit. */
  byPriority?: 'awaitsShare' | 'isOutranked';
  /** For a borrower: whether it may be the one that keeps room from the later ones. */
  mayBeFirst?: boolean;
}

/** Whether it is a share that a unit waits for. */
export const isOwner = ({ standing, byPriority }: Turn): boolean =>
  standing === 'entitled' || byPriority === 'awaitsShare';

/** Whether a unit would go beyond its team's share. A started group is not asked again. */
export const isLoan = ({ unit, standing, level }: Turn): boolean =>
  !unit.isMember && (standing === 'borrower' || level > 0);

/** A claimant takes the place of its victims, whatever is free. */
export const leavesKeptFree = (turn: Turn): boolean => isLoan(turn) && turn.victims !== 'gone';

/** A claimant beyond its team's share goes early in the place of its victims, so it takes nothing while those still run. */
export const mayStart = (turn: Turn): boolean => !isLoan(turn) || turn.victims !== 'evicting';

/** What a unit must leave free in an account. */
export const keptFrom = (turn: Turn, { keptFree = 0n }: Account): bigint =>
  leavesKeptFree(turn) ? keptFree : 0n;

/** Whether a pod has a node selector or required affinity, so that steering may be unable to move it off a model. */
export const isPinned = ({ pod }: Demand): boolean => (pod?.nodeSelector ?? pod?.terms) !== undefined;

/** For a pod that its group's claim prepays: how it goes first. A claim with no assignment has such pods priced again, in the same order. */
function prepaidPod(pod: QueuedPod, group: Group, context: PricingContext) {
  const claim = ownClaimOf(group);
  const stored = claim && storedMemberOf(pod, claim, context);
  if (!claim || groupStateOf(claim).assignment) return stored && { stored, isPrepaid: true, priority: 0 };
  const isOldEnough = pod.demand.queued.created <= (claim.metadata.creationTimestamp ?? '');
  return wasSizedFor(pod, claim) || isOldEnough
    ? { isPrepaid: true, priority: Number(isPinned(pod.demand)) }
    : undefined;
}

const ownPriorityOf = ({ demand }: QueuedPod): number | undefined => demand.withTerms?.terms.priority;

const stageOf = ({ isPrepaid, isMember }: UnpricedUnit): number => (isPrepaid ? 0 : isMember ? 1 : 2);

/** First come the pods that a claim was sized for, then the later members of started groups, and then the rest, each by priority and age. */
export function* inQueueOrder(
  snapshot: QueueSnapshot,
  { groupOf, memory }: Upkeep,
): Pausable<UnpricedUnit[]> {
  const units: UnpricedUnit[] = [];
  const seen = new Set<Group>();
  for (const pod of [...snapshot.pods.queued]) {
    yield;
    const { uid: key, namespace, name } = pod;
    const context = snapshot.context(namespace);
    if (!context) continue;
    // Once no profile enforces anything here, there is nothing for a group to wait for.
    const group = groupRefOf(pod) && enforcingProfiles(context).length > 0 ? groupOf(pod) : undefined;
    const started = group && memory.groups.get(runKeyOf(group.key, group.ref.instance));
    if (!group || (hasStarted(group) && !started?.isRestarting)) {
      const { priority } = pod.demand.queued;
      const ownPriority = ownPriorityOf(pod);
      const unit = {
        key,
        namespace,
        kind: POD,
        name,
        pods: [pod],
        context,
        priority,
        ownPriority,
        startedGroup: group,
      };
      const asMember = group &&
        (started?.roster.members.has(key) ?? true) && { isMember: true, ...prepaidPod(pod, group, context) };
      units.push(Object.assign(unit, asMember));
    } else if (!seen.has(group) && group.queued.length > 0) {
      seen.add(group);
      const [{ kind, name }, pods] = [group.ref, group.queued.toSorted(oldestFirst)];
      const priority = pods.reduce((most, { demand }) => Math.max(most, demand.queued.priority), -Infinity);
      units.push({
        key: group.key,
        namespace,
        kind,
        name,
        pods,
        context,
        priority,
        ownPriority: pods[0] && ownPriorityOf(pods[0]),
        group,
        isMember: started?.isRestarting,
      });
    }
  }
  units.sort(
    (a, b) => stageOf(a) - stageOf(b) || b.priority - a.priority || oldestFirst(a.pods[0], b.pods[0]),
  );
  const isMember = (unit: UnpricedUnit) => unit.isMember === true;
  return [...units.filter(isMember), ...behindOwnTeams(units.filter((unit) => !isMember(unit)))];
}
