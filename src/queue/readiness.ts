// Whether a unit can be judged against quota at all. One that cannot holds nothing, and holds up nobody.
import { pauseKeyOf } from './started/take-back.ts';
import { gatesBeforeBerths } from '../api/pod.ts';
import { groupStateOf, isClosed, isGranted } from '../api/quota-claim.ts';
import { DRA_CLAIM } from '../api/resource.ts';
import type { Account } from '../quota/account.ts';
import { sharingProfilesIn } from '../quota/fitting.ts';
import { budgetingProfilesOf, budgetsOf, describeBudgetState, isSpent } from '../quota/hours.ts';
import type { Charge } from '../quota/price.ts';
import type { QueuedPod } from '../quota/usage-entry.ts';
import { describeGroup, hasEndingPod, ownClaimOf, runKeyOf, wasSizedFor } from './groups.ts';
import { awaitedTemplates } from './member.ts';
import { disagreement, mixedPreemptibility } from './agreement.ts';
import type { Outlook } from './outlook.ts';
import type { Reason } from './reason.ts';
import { type QueueSnapshot } from './snapshot.ts';
import { hasNoTimeFor } from './time/backfill-terms.ts';
import type { UnpricedUnit } from './units.ts';
import type { Upkeep } from './upkeep.ts';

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
  if (hasNoTimeFor(own, { pods, isMember }, snapshot)) return { code: 'BackfillOver' };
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
