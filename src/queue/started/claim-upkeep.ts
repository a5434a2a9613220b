// Shrinks the claim of a running group as its pods end, but for the room of its vacancies, and deletes it with the last of them.
import { getOrCreate } from '../../api/collections.ts';
import { ANNOTATIONS } from '../../api/keys.ts';
import { larger, smaller, sumAmounts, type Amounts } from '../../api/quantity.ts';
import {
  encodeGroupState,
  groupStateOf,
  isClosed,
  isGranted,
  type QuotaClaim,
} from '../../api/quota-claim.ts';
import { reservationDemand } from '../../quota/object-demand.ts';
import { claimAccounts, priceOf, totalsByAccount, type PricingContext } from '../../quota/price.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { byType, requestsFor } from '../group-claim.ts';
import { wasSizedFor } from '../groups.ts';
import { awaitedTemplates, memberOf, type Member, type MemberObject } from '../member.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { DeleteGroupClaim, ShrinkGroupClaim } from '../steps.ts';
import type { StartedGroup } from './started-group.ts';

/** A claim records that its group has been whole once it is this old, which saves a short job the write. */
const RECORDED_AFTER = 60_000;

const deletionOf = (key: string, claim: QuotaClaim, { pods }: QueueSnapshot): DeleteGroupClaim => ({
  type: 'deleteGroupClaim',
  key,
  namespace: claim.metadata.namespace,
  claim,
  podsVersion: pods.version,
});

const isRunning = (active: readonly PodEntry[], { progress }: QueueSnapshot): boolean =>
  active.some(({ uid, demand }) => !demand.queued || progress.inFlight.has(uid));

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
  // A group that has lost its nodes before any pod was released gives its quota back, and waits whole again.
  const hasLostNodes = active.some(({ uid }) => homeless.has(uid));
  const isUnused = isRunning(active, snapshot)
    ? !isGranted(claim) && !isClosed(claim)
    : !isStarting || hasLostNodes;
  return isUnused ? deletionOf(key, claim, snapshot) : undefined;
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

/** What a claim must cover: its members' charges now and to come, less what reservations prepay. It never grows. */
function neededOf(
  { roster, vacancies }: StartedGroup,
  claim: QuotaClaim,
  current: Amounts,
  snapshot: QueueSnapshot,
): Amounts {
  const [{ key, namespace }, members] = [roster.group, [...roster.seated, ...roster.arriving]];
  const context = snapshot.context(namespace);
  if (!context || !vacancies || roster.isUnread) return current;
  const isUncharged = (pod: PodEntry) =>
    awaitedTemplates(pod, snapshot.pods, context).length > 0 || isAheadOfItsClaims(pod, snapshot);
  if (members.some(isUncharged) || [...current.keys()].some((type) => !snapshot.ledger.isSynced(type)))
    return current;

  const toCome = [
    ...members.flatMap((pod) =>
      (pod.demand.unbound ?? pod.demand.queued) ? memberOf(pod, snapshot.pods) : [],
    ),
    ...vacancies.flatMap(({ standIn, replacement }) => (replacement ? [] : standIn)),
  ];
  const [pending, { preemptible }] = [pendingCost(toCome, key, context), groupStateOf(claim)];
  return new Map(
    [...current].map(([type, amount]) => {
      const [account] = claimAccounts(type, context, { preemptible });
      const { held = 0n, prepaid = amount } = (account && snapshot.quota.tally(account)?.sums(key)) ?? {};
      return [type, larger(0n, smaller(amount, held + (pending.get(type) ?? 0n) - (prepaid - amount)))];
    }),
  );
}

/** The step that brings a started group's claim up to date, if it needs one. */
export function updateOf(
  started: StartedGroup,
  snapshot: QueueSnapshot,
): ShrinkGroupClaim | DeleteGroupClaim | undefined {
  const [{ claim, group, seated }, { completeness }] = [started.roster, started];
  if (!claim) return undefined;
  const current = reservationDemand(claim).reservation?.amounts ?? new Map<string, bigint>();
  const [needed, state] = [neededOf(started, claim, current, snapshot), groupStateOf(claim)];
  const hasFormed =
    state.isForming && completeness?.wasWhole && snapshot.hasPassed(started.firstSeenAt + RECORDED_AFTER);
  if (!hasFormed && [...current].every(([type, amount]) => needed.get(type) === amount)) return undefined;
  const requests = requestsFor(needed);
  if (requests.length === 0)
    return isRunning(seated, snapshot) ? deletionOf(group.key, claim, snapshot) : undefined;

  const { namespace, name, annotations } = claim.metadata;
  const recorded = encodeGroupState({
    ...state,
    isForming: completeness?.wasWhole ? undefined : state.isForming,
    succeeded: completeness?.succeeded ?? state.succeeded,
  });
  const metadata = { namespace, name, annotations: { ...annotations, [ANNOTATIONS.groupState]: recorded } };
  return {
    type: 'shrinkGroupClaim',
    key: group.key,
    namespace,
    claim,
    shrunk: { metadata, spec: { ...claim.spec, requests } },
  };
}
