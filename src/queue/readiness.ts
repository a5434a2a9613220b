// Whether a unit can be judged against quota at all. One that cannot holds nothing, and holds up nobody.
import { groupBy } from '../api/collections.ts';
import { pauseKeyOf } from './started/take-back.ts';
import { gatesBeforeBerths } from '../api/pod.ts';
import { groupStateOf, isClosed, isGranted } from '../api/quota-claim.ts';
import { DRA_CLAIM } from '../api/resource.ts';
import { KUEUE_GROUP, MAX_GROUP_SIZE } from '../api/terms.ts';
import { compareNumerically } from '../api/text.ts';
import { totalCount } from '../api/workload-kinds.ts';
import type { Account } from '../quota/account.ts';
import { sharingProfilesIn } from '../quota/fitting.ts';
import { budgetingProfilesOf, budgetsOf, describeBudgetState, isSpent } from '../quota/hours.ts';
import type { Charge } from '../quota/price.ts';
import { groupClaimName } from '../quota/quota-claim-name.ts';
import type { PodEntry, QueuedPod } from '../quota/usage-entry.ts';
import {
  controllersOf,
  describeGroup,
  hasEndingPod,
  hasStoppedGrowing,
  ownClaimOf,
  podsOfRun,
  podsOutside,
  runKeyOf,
  ungroupedPodsOf,
  wasSizedFor,
  type Group,
} from './groups.ts';
import { awaitedTemplates, devicesOf, missingPods, type MissingPods } from './member.ts';
import type { Outlook } from './outlook.ts';
import type { Reason } from './reason.ts';
import { type QueueSnapshot } from './snapshot.ts';
import { describeRequest } from '../api/topology.ts';
import type { UnpricedUnit } from './units.ts';
import type { Upkeep } from './upkeep.ts';
import { POD_GROUP } from '../api/pod-group.ts';

/** What the members of a group must agree on. Once it has started, a replacement may follow a policy that has changed. */
function agreedTerms(pod: PodEntry, hasStarted: boolean): string {
  const {
    group,
    user,
    maxRunTime = 'none',
    maxPendingTime = 'none',
    maxIncompleteTime,
  } = pod.demand.withTerms?.terms ?? {};
  return [
    // A PodGroup's `minCount` may change between two of its pods.
    ...(group?.size === undefined || group.kind === POD_GROUP ? [] : [`size ${group.size}`]),
    ...(group?.minSize === undefined ? [] : [`minimum size ${group.minSize}`]),
    ...(hasStarted || user === undefined ? [] : [`user ${user}`]),
    ...(hasStarted ? [] : [`maxRunTime ${maxRunTime}`, `maxPendingTime ${maxPendingTime}`]),
    ...(hasStarted || maxIncompleteTime === undefined ? [] : [`maxIncompleteTime ${maxIncompleteTime}`]),
  ].join(', ');
}

/** A group is evicted whole, so a firm pod cannot run in a preemptible one. Nor can a claim that is priced as one prepay the other. */
function mixedPreemptibility(group: Group, pods: readonly PodEntry[]): Reason | undefined {
  const claim = ownClaimOf(group);
  const isPreemptible =
    claim && isGranted(claim)
      ? groupStateOf(claim).preemptible
      : (group.released[0] ?? pods[0])?.demand.preemptible;
  const other = pods.find(({ demand }) => demand.preemptible !== isPreemptible);
  if (!other) return undefined;
  return { code: 'MembersMixed', pod: other.name, isPreemptible: !isPreemptible };
}

function firstDifference(
  first: PodEntry,
  pods: readonly PodEntry[],
  termsOf: (pod: PodEntry) => string,
): Reason | undefined {
  const terms = termsOf(first);
  const other = pods.find((pod) => termsOf(pod) !== terms);
  return (
    other && {
      code: 'MembersDisagree',
      pod: first.name,
      terms,
      other: other.name,
      otherTerms: termsOf(other),
    }
  );
}

/** Says so if queued pods differ in their terms from each other, or from the first of the group's released pods. */
function disagreement([running]: readonly PodEntry[], pods: readonly PodEntry[]): Reason | undefined {
  const first = running ?? pods[0];
  return (
    (first && firstDifference(first, pods, (pod) => agreedTerms(pod, running !== undefined))) ??
    (running ? undefined : disagreementOnTopology(pods))
  );
}

/** The members of one pod set must ask the same of the topology. */
function disagreementOnTopology(pods: readonly PodEntry[]): Reason | undefined {
  const requestOf = ({ demand }: PodEntry) => demand.withTerms?.terms.topology;
  if (!pods.some(requestOf)) return undefined;
  const podSetOf = ({ demand }: PodEntry) => `${demand.withTerms?.rank?.role ?? ''} ${devicesOf(demand)}`;
  for (const alike of groupBy(pods, podSetOf).values()) {
    const reason = firstDifference(alike[0], alike, (pod) => describeRequest(requestOf(pod)));
    if (reason) return reason;
  }
  return undefined;
}

export function whyGroupWaits(
  { group, startedGroup, isMember, isPrepaid, pods, context }: UnpricedUnit,
  { evictions, changing, memory }: Upkeep,
  snapshot: QueueSnapshot,
): Reason | undefined {
  const own = group ?? startedGroup;
  if (!own) return undefined;
  const claim = ownClaimOf(own);
  if (evictions.has(own.key) || (claim && isClosed(claim))) return { code: 'GroupBeingEvicted' };
  if (changing.has(own.key)) return { code: 'GroupClaimChanging' };
  if (group && isMember && hasEndingPod(group, snapshot))
    return { code: 'EarlierRunActive', group: describeGroup(group.ref) };
  // A further pod would be released into whatever its group's claim prepays.
  const started = startedGroup && memory.groups.get(runKeyOf(own.key, own.ref.instance));
  if (!isMember && started?.hasSpareRoom) return { code: 'GroupClaimChanging' };
  if (!isMember && started?.vacancies?.length) return { code: 'BehindReplacements' };
  if (started?.isStageForming && !isPrepaid) {
    const { members, places } = started.roster;
    return { code: 'MembersMissing', present: members.size, size: places, hasSeveralTemplates: false };
  }
  const pause = group && memory.pauses.size > 0 ? memory.pauses.get(pauseKeyOf(group)) : undefined;
  if (pause && !snapshot.hasPassed(pause.until))
    return { code: 'TakenBack', times: pause.count, until: pause.untilTime };
  return (
    disagreement(own.released, pods) ??
    (sharingProfilesIn(context).length > 0 ? mixedPreemptibility(own, pods) : undefined)
  );
}

/**
 * The pods that have done their part of this run and that the group's declared size still counts, so that the retry
 * of a last pod does not wait for them. A workload's size leaves out its own pods that succeeded. Bare pods are never
 * counted, as they may be from an earlier run under the same name.
 */
function succeededUncounted({ key, ref, queued }: Group, snapshot: QueueSnapshot): number {
  const controllers = controllersOf(queued);
  if (ref.workload) controllers.delete(ref.workload.uid);
  return podsOfRun(snapshot.groups, key, ref.instance).filter(
    ({ demand: { withTerms } }) =>
      withTerms?.phase === 'succeeded' &&
      (ref.kind === KUEUE_GROUP || controllers.has(withTerms.controllerUid ?? '')),
  ).length;
}

/** Workers meet at a master, or at the lowest rank. So the smallest pod set is first, and then `master-0` before `worker-0`. */
function mostNeededFirst(pods: readonly QueuedPod[]): QueuedPod[] {
  const byName = pods.toSorted((a, b) => compareNumerically(a.name, b.name));
  return [...groupBy(byName, ({ demand }) => devicesOf(demand)).values()]
    .sort((a, b) => a.length - b.length)
    .flat();
}

function firstOf(sets: readonly MissingPods[], count: number): MissingPods[] {
  return sets.map((set) => {
    const taken = Math.min(set.count, count);
    count -= taken;
    return { ...set, count: taken };
  });
}

/** The pods that start a group. */
export interface LineUp extends Pick<UnpricedUnit, 'pods' | 'extraPods'> {
  /** Stand-ins for those that a staged workload has yet to make. */
  missing: MissingPods[];
}

/** `pods` are its queued ones, the oldest first. */
export function lineUp(group: Group, pods: readonly QueuedPod[], snapshot: QueueSnapshot): LineUp | Reason {
  const { key, ref, namespace, claim } = group;
  const name = groupClaimName({ ...ref, namespace });
  if (claim && !ownClaimOf(group)) return { code: 'EarlierRunActive', group: describeGroup(ref) };
  if (!claim && snapshot.groups.hasQuotaClaim({ namespace, name }))
    return { code: 'GroupClaimNameTaken', claim: name };

  const workload = ref.workload && snapshot.groups.workload(ref.workload.uid);
  if (ref.workload && !workload) return { code: 'ReadingWorkload', group: describeGroup(ref) };
  if (workload && 'error' in workload) return { code: 'WorkloadUnreadable', error: workload.error };
  const declared = workload ? totalCount(workload.podSets) : (ref.size ?? 1);
  if (declared === 0) return { code: 'NoPodsWanted', group: describeGroup(ref) };
  const accountedFor = podsOutside(group, snapshot.groups) + (succeededUncounted(group, snapshot) % declared);
  const size = Math.max(1, declared - accountedFor);
  if (size > MAX_GROUP_SIZE)
    return { code: 'GroupTooLarge', group: describeGroup(ref), size, limit: MAX_GROUP_SIZE };
  const minimum = Math.min(size, Math.max(1, (ref.minSize ?? workload?.minSize ?? declared) - accountedFor));
  if (
    minimum < size &&
    pods.length >= minimum &&
    (pods.length >= size || hasStoppedGrowing(pods, snapshot))
  ) {
    const ordered = mostNeededFirst(pods).slice(0, size);
    return { pods: ordered.slice(0, minimum), missing: [], extraPods: ordered.slice(minimum) };
  }
  if (pods.length >= size) return { pods: pods.slice(0, size), missing: [] };
  if (workload?.isStaged && pods.length < minimum) {
    const missing = missingPods(key, workload.podSets, [...pods, ...ungroupedPodsOf(pods, snapshot.groups)]);
    return { pods, missing: minimum < size ? firstOf(missing, minimum - pods.length) : missing };
  }
  const hasSeveralTemplates = (workload?.podSets.length ?? 0) > 1;
  return { code: 'MembersMissing', present: pods.length, size, hasSeveralTemplates };
}

/** The first cause that is not its group's. `pods` are those that would start, and `never` is why no room would do. */
export function whyNotReady(
  unit: UnpricedUnit,
  pods: readonly QueuedPod[],
  { cost, never }: Outlook,
  snapshot: QueueSnapshot,
): Reason | undefined {
  const [template] = pods.flatMap((pod) => awaitedTemplates(pod, snapshot.pods, unit.context));
  if (template !== undefined) return { code: 'AwaitsDraClaim', template };
  // Berth's gate goes last, or it would promise room that the pod does not hold. A pod that costs nothing need not keep it.
  const gates = gatesBeforeBerths([...new Set(pods.flatMap(({ demand }) => demand.queued.gates))]);
  if (gates.length > 0 && (cost.length > 0 || unit.group)) return { code: 'OtherGates', gates };
  const error = snapshot.progress.refusalOf(unit.key);
  const refused = error === undefined ? undefined : ({ code: 'ReleaseRefused', error } as const);
  return notSynced(cost, snapshot) ?? never ?? spentHours(unit, cost, snapshot) ?? refused;
}

function notSynced(all: readonly { account: Account }[], { ledger }: QueueSnapshot): Reason | undefined {
  const resourceType = all.find(({ account }) => !ledger.isSynced(account.type))?.account.type;
  return resourceType === undefined ? undefined : { code: 'NotSynced', resourceType };
}

/** What is charged already for the DRA claims that a pod names, or shares with its PodGroup. */
function chargesOfSharedClaims({ namespace, demand }: QueuedPod, snapshot: QueueSnapshot): Charge[] {
  const { namedClaims, templates, podGroup } = demand.queued;
  return [
    ...namedClaims.map((name) => snapshot.pods.get({ kind: DRA_CLAIM, namespace, name })),
    ...templates.map(({ entry }) => snapshot.pods.podGroupClaim(namespace, podGroup, entry)),
  ].flatMap((claim) => claim?.price.lineItems.flatMap(({ charges }) => charges) ?? []);
}

/**
 * A unit waits while a budget of hours that it pays into is spent. The pods that a group has just been given quota
 * for still go, or it would be left in part.
 */
function spentHours(
  { pods, startedGroup, context }: UnpricedUnit,
  cost: readonly Charge[],
  snapshot: QueueSnapshot,
): Reason | undefined {
  const [pod] = pods;
  if (!pod || snapshot.quota.policies.budgetingProfiles.length === 0) return undefined;
  const claim = startedGroup && ownClaimOf(startedGroup);
  const state = claim && isGranted(claim) && wasSizedFor(pod, claim) ? groupStateOf(claim) : undefined;
  // Without an assignment, a group's further pods cannot be told from those, and could go on starting for as long as they last.
  if (state && (state.assignment ?? !state.hasSurplus)) return undefined;
  // Its release adds no charge for such a claim, which could otherwise serve one new pod after another.
  const charges = [...cost, ...pods.flatMap((one) => chargesOfSharedClaims(one, snapshot))];
  const budgets = budgetsOf(
    budgetingProfilesOf(charges, snapshot.quota.policies).filter(
      ({ whenExhausted }) => whenExhausted !== 'Warn',
    ),
    context,
    pod.demand,
    snapshot.quota,
    snapshot.time,
  );
  const spent = budgets.find(isSpent);
  return (
    notSynced(budgets, snapshot) ??
    (spent && { code: 'HoursSpent', budget: describeBudgetState(spent), periodStart: spent.period.start })
  );
}
