// Keeps a started group's claim at what its members and vacancies need, and deletes it with the last of them.
import { getOrCreate } from '../../api/collections.ts';
import { ANNOTATIONS } from '../../api/keys.ts';
import { tolerates } from '../../api/pod.ts';
import { larger, parseAmount, smaller, sumAmounts, type Amounts } from '../../api/quantity.ts';
import {
  encodeGroupState,
  groupStateOf,
  isClosed,
  isGranted,
  type GroupState,
  type QuotaClaim,
} from '../../api/quota-claim.ts';
import { reservationDemand } from '../../quota/object-demand.ts';
import { claimAccounts, priceOf, totalsByAccount, type PricingContext } from '../../quota/price.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { byType, requestsFor, storedMemberOf } from '../group-claim.ts';
import { wasSizedFor } from '../groups.ts';
import { awaitedTemplates, memberOf, type Member, type MemberObject } from '../member.ts';
import { isEnforced } from '../../quota/fitting.ts';
import type { Payer } from '../../quota/account.ts';
import { withDraClaims, type QueueSnapshot } from '../snapshot.ts';
import type { DeleteGroupClaim, UpdateGroupClaim } from '../steps.ts';
import type { StartedGroup } from './started-group.ts';

/** A claim records that its group has been whole once it is this old, which saves a short job the write. */
const RECORDED_AFTER = 60_000;

export const deletionOf = (key: string, claim: QuotaClaim, { pods }: QueueSnapshot): DeleteGroupClaim => ({
  type: 'deleteGroupClaim',
  key,
  namespace: claim.metadata.namespace,
  claim,
  podsVersion: pods.version,
});

const isRunning = (active: readonly PodEntry[], { progress }: QueueSnapshot): boolean =>
  active.some(({ uid, demand }) => !demand.queued || progress.inFlight.has(uid));

function isAssignedNodeLost(pod: PodEntry, claim: QuotaClaim, snapshot: QueueSnapshot): boolean {
  const context = snapshot.context(pod.namespace);
  const stored = context && storedMemberOf(pod, claim, context);
  if (!stored?.wasPlaced) return false;
  const node = context?.inventory.nodes.get(stored.node ?? '');
  const tolerations = pod.demand.unbound?.constraints.tolerations ?? [];
  return !node || node.taints.some((taint) => !tolerations.some((one) => tolerates(one, taint)));
}

/** The step that deletes a claim, if that no longer serves these, the active pods of its run. */
export function deletionIfUnused(
  key: string,
  claim: QuotaClaim,
  active: readonly PodEntry[],
  homeless: ReadonlySet<string>,
  snapshot: QueueSnapshot,
): DeleteGroupClaim | undefined {
  // A queued pod that the claim was not sized for is a replacement. If there are only those, the group is restarting whole.
  const isStarting = !isClosed(claim) && active.some((pod) => wasSizedFor(pod, claim));
  // A group that has lost a node before any pod was released gives its quota back, and waits whole again.
  const hasLostNode = (pod: PodEntry) => homeless.has(pod.uid) || isAssignedNodeLost(pod, claim, snapshot);
  const isUnused = isRunning(active, snapshot)
    ? !isGranted(claim) && !isClosed(claim)
    : !isStarting || active.some(hasLostNode);
  return isUnused ? { ...deletionOf(key, claim, snapshot), isStarting } : undefined;
}

/** The most that these members have yet to be charged, however they are steered. */
function pendingCost(members: readonly Member[], key: string, context: PricingContext): Amounts {
  const prices = new Map<string, Amounts>();
  const lineItemsOf = ({ kind, demand }: MemberObject) =>
    priceOf(kind, { ...demand, deferred: undefined }, context).lineItems;
  const costOf = ({ objects, signature }: Member) =>
    getOrCreate(prices, signature, () => byType(totalsByAccount(objects.flatMap(lineItemsOf)).values()));
  return sumAmounts(members.filter(({ objects }) => objects[0]?.key.target === key).map(costOf));
}

/** A bound pod's DRA claims are allocated. If one still seems deferred, the view of those lags, and lacks its charge. */
const isAheadOfItsClaims = (pod: PodEntry, { pods }: QueueSnapshot): boolean =>
  !pod.demand.unbound && pods.draClaimsOf(pod).some(({ demand }) => demand.deferred);

/** Whether the view shows all that a group's members are, or will be, charged. */
function isPriced(
  { roster, vacancies }: StartedGroup,
  types: Iterable<string>,
  context: PricingContext,
  snapshot: QueueSnapshot,
): boolean {
  const isUncharged = (pod: PodEntry) =>
    awaitedTemplates(pod, snapshot.pods, context).length > 0 || isAheadOfItsClaims(pod, snapshot);
  return (
    vacancies !== undefined &&
    !roster.isUnread &&
    (roster.workload !== undefined || !vacancies.some(({ isGuessed }) => isGuessed)) &&
    ![...roster.seated, ...roster.arriving].some(isUncharged) &&
    [...types].every((type) => snapshot.ledger.isSynced(type))
  );
}

/** What a claim must still cover: its members' charges now and to come, less what reservations prepay. */
function shrunk(
  { roster, vacancies = [] }: StartedGroup,
  current: Amounts,
  { preemptible }: Payer,
  context: PricingContext,
  snapshot: QueueSnapshot,
): Amounts {
  const { key } = roster.group;
  const toCome = [
    ...[...roster.seated, ...roster.arriving].flatMap((pod) =>
      (pod.demand.unbound ?? pod.demand.queued) ? memberOf(pod, snapshot.pods) : [],
    ),
    ...vacancies.flatMap(({ standIn, replacement }) => (replacement ? [] : standIn)),
  ];
  const pending = pendingCost(toCome, key, context);
  return new Map(
    [...current].map(([type, amount]) => {
      const [account] = claimAccounts(type, context, { preemptible });
      const { held = 0n, prepaid = amount } = (account && snapshot.quota.tally(account)?.sums(key)) ?? {};
      return [type, larger(0n, smaller(amount, held + (pending.get(type) ?? 0n) - (prepaid - amount)))];
    }),
  );
}

/**
 * A pod that joined with room of its own must leave that to its replacement too. So a claim grows to what its group's
 * bound pods hold, which adds nothing to usage. The ledger would refuse even that to a consumer over its limit.
 */
function grown(
  { roster }: StartedGroup,
  current: Amounts,
  payer: Payer,
  context: PricingContext,
  snapshot: QueueSnapshot,
): Amounts {
  const { group, pods } = roster;
  const isMoving = ({ demand }: PodEntry) =>
    demand.withTerms?.phase === 'terminating' || (demand.unbound !== undefined && !demand.queued);
  if (pods.some(isMoving)) return current;
  const entries = group.released.flatMap((pod) => withDraClaims(pod, snapshot.pods));
  const held = byType(
    totalsByAccount(entries.flatMap(({ price }) => price.lineItems.filter(isEnforced))).values(),
  );
  const amounts = new Map(current);
  for (const [type, ofPods] of held) {
    const accounts = claimAccounts(type, context, payer);
    const lacking = accounts.map((account) => {
      const tally = snapshot.quota.tally(account);
      const sums =
        tally && tally.total <= snapshot.quota.limit(account).amount ? tally.sums(group.key) : undefined;
      return sums ? smaller(sums.held, ofPods) - sums.prepaid : 0n;
    });
    const more = lacking.reduce(smaller, lacking[0] ?? 0n);
    if (more > 0n) amounts.set(type, (current.get(type) ?? 0n) + more);
  }
  return amounts;
}

const differ = (a: Amounts, b: Amounts): boolean => [...b].some(([type, amount]) => a.get(type) !== amount);

function updateStep(
  key: string,
  claim: QuotaClaim,
  state: GroupState,
  requests = claim.spec.requests,
): UpdateGroupClaim {
  const { namespace, name, annotations } = claim.metadata;
  const metadata = {
    namespace,
    name,
    annotations: { ...annotations, [ANNOTATIONS.groupState]: encodeGroupState(state) },
  };
  return {
    type: 'updateGroupClaim',
    key,
    namespace,
    claim,
    updated: { metadata, spec: { ...claim.spec, requests } },
  };
}

/** The step that brings a started group's claim up to date, if it needs one. */
export function updateOf(
  started: StartedGroup,
  snapshot: QueueSnapshot,
): UpdateGroupClaim | DeleteGroupClaim | undefined {
  const [{ claim, group, seated, size, succeeded }, { completeness }] = [started.roster, started];
  const context = snapshot.context(group.namespace);
  if (!claim || !context) return undefined;
  const [state, current] = [
    groupStateOf(claim),
    reservationDemand(claim).reservation?.amounts ?? new Map<string, bigint>(),
  ];
  let needed = current;
  if (isPriced(started, current.keys(), context, snapshot)) {
    needed = shrunk(started, current, state, context, snapshot);
    if (!differ(current, needed)) needed = grown(started, current, state, context, snapshot);
  }
  const hasFormed =
    state.isForming && completeness?.wasWhole && snapshot.hasPassed(started.firstSeenAt + RECORDED_AFTER);
  if (!hasFormed && !differ(current, needed)) return undefined;
  const requests = requestsFor(needed);
  if (requests.length === 0)
    return isRunning(seated, snapshot) ? deletionOf(group.key, claim, snapshot) : undefined;
  const isForming = completeness?.wasWhole ? undefined : state.isForming;
  return updateStep(group.key, claim, { ...state, size, isForming, succeeded }, requests);
}

/** Whether a step gives back some of what its claim holds. */
export const shrinks = ({ claim, updated }: UpdateGroupClaim): boolean => {
  const after = new Map(
    updated.spec.requests.map(({ resourceType, amount }) => [resourceType, parseAmount(amount)]),
  );
  return claim.spec.requests.some(
    ({ resourceType, amount }) => (after.get(resourceType) ?? 0n) < parseAmount(amount),
  );
};

/** The step that gives a claim to the next run of its workload. */
export const handOver = (key: string, claim: QuotaClaim, instance: string): UpdateGroupClaim =>
  updateStep(key, claim, { ...groupStateOf(claim), instance, isForming: undefined });
