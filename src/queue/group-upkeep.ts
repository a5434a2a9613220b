// Shrinks the claim of a running group as its pods end, but for the room that is kept for replacements, and deletes it with the last of them.
import { getOrCreate } from '../api/collections.ts';
import { larger, smaller, sumAmounts, type Amounts } from '../api/quantity.ts';
import { groupStateOf, isClosed, isGranted, type QuotaClaim } from '../api/quota-claim.ts';
import { reservationDemand } from '../quota/object-demand.ts';
import {
  claimAccounts,
  priceOf,
  totalsByAccount,
  type LineItem,
  type PricingContext,
} from '../quota/price.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import { byType, requestsFor } from './group-claim.ts';
import { firstBoundAt, groupRefOf, isActive, podsOfRun, ungroupedPodsOf, wasSizedFor } from './groups.ts';
import {
  awaitedTemplates,
  memberOf,
  missingPods,
  type Member,
  type MemberObject,
  type MissingPods,
} from './member.ts';
import { withDraClaims, type QueueSnapshot } from './snapshot.ts';
import type { QueueAction } from './steps.ts';

/** How long the room of a member that failed, or was deleted, is kept for its replacement. */
const REPLACEMENT_TIME = 60_000;

/** A pod with its DRA claims, as a plan last saw it. It may be released and fail before the next plan. */
interface SeenMember {
  charged: readonly LineItem[];
  /** What it had yet to be charged for. */
  pending: Member;
}

/** Room kept for replacements, by type. */
interface Vacancy {
  amounts: Amounts;
  until: number;
}

export interface GroupMemory {
  /** By uid. */
  members: ReadonlyMap<string, SeenMember>;
  /** Oldest first. */
  vacancies: readonly Vacancy[];
  /** When a plan last saw a new member, on the snapshot's monotonic clock. */
  lastJoinedAt: number;
  /** When a plan first saw its claim granted, on the same clock. */
  firstSeenAt: number;
  /** For a preemptible group: when its first pod was bound, though that pod may have gone since. */
  firstBoundAt?: number;
}

const mapAmounts = (amounts: Amounts, change: (amount: bigint, type: string) => bigint): Amounts =>
  new Map([...amounts].map(([type, amount]) => [type, change(amount, type)]));

const less = (amounts: Amounts, taken: Amounts): Amounts =>
  mapAmounts(amounts, (amount, type) => larger(0n, amount - (taken.get(type) ?? 0n)));

/** Takes the room of new members out of the vacancies, oldest first. */
function filled(vacancies: readonly Vacancy[], joined: Amounts): Vacancy[] {
  return vacancies.map(({ amounts, until }) => {
    const rest = less(amounts, joined);
    joined = less(joined, amounts);
    return { amounts: rest, until };
  });
}

/** Notes who has joined and who has left since the last plan. */
function remember(
  old: GroupMemory | undefined,
  pods: readonly PodEntry[],
  snapshot: QueueSnapshot,
  roomOf: (members: readonly SeenMember[]) => Amounts,
): GroupMemory {
  const { now } = snapshot;
  const phases = new Map(pods.map(({ uid, demand }) => [uid, demand.withTerms?.phase]));
  const live = pods.filter(({ uid }) => phases.get(uid) === 'active' || phases.get(uid) === 'terminating');
  const members = new Map(
    live.map((pod): [string, SeenMember] => [
      pod.uid,
      // A terminating pod's charge can end before the pod does.
      (isActive(pod) ? undefined : old?.members.get(pod.uid)) ?? {
        charged: withDraClaims(pod, snapshot.pods).flatMap(({ price }) => price.lineItems),
        pending: memberOf(pod, snapshot.pods),
      },
    ]),
  );
  const left = [...(old?.members ?? [])].flatMap(([uid, member]) =>
    members.has(uid) || phases.get(uid) === 'succeeded' ? [] : [member],
  );
  const joined = [...members].flatMap(([uid, member]) => (old?.members.has(uid) ? [] : [member]));
  const vacancies = [
    ...(old?.vacancies ?? []).filter(({ until }) => until > now),
    ...(left.length > 0 ? [{ amounts: roomOf(left), until: now + REPLACEMENT_TIME }] : []),
  ];
  return {
    members,
    vacancies: vacancies.length > 0 ? filled(vacancies, roomOf(joined)) : [],
    // A pod that is ending or has ended may be from before the group was evicted, and says nothing of its age now.
    firstBoundAt: firstBoundAt(pods.filter(isActive), old?.firstBoundAt),
    firstSeenAt: old?.firstSeenAt ?? now,
    lastJoinedAt: joined.length > 0 || !old ? now : old.lastJoinedAt,
  };
}

/** How long a staged workload keeps room for the pods that it has yet to make, counted from its newest. */
const STAGE_TIME = 600_000;

const amountsOf = (lineItems: readonly LineItem[]): Amounts => byType(totalsByAccount(lineItems).values());

/** The most that these members have yet to be charged, however they are steered. */
function pendingCost(members: readonly Member[], key: string, context: PricingContext): Amounts {
  const prices = new Map<string, Amounts>();
  const lineItemsOf = ({ kind, demand }: MemberObject) =>
    priceOf(kind, { ...demand, deferred: undefined }, context).lineItems;
  const costOf = ({ objects, signature }: Member) =>
    getOrCreate(prices, signature, () => amountsOf(objects.flatMap(lineItemsOf)));
  return sumAmounts(members.filter(({ objects }) => objects[0]?.key.target === key).map(costOf));
}

/** The pods that a staged workload still has room kept for, or `undefined` if that is not known yet. */
function stillToCome(
  key: string,
  active: PodEntry[],
  memory: GroupMemory,
  snapshot: QueueSnapshot,
): MissingPods[] | undefined {
  const ref = active[0] && groupRefOf(active[0])?.workload;
  if (!ref || snapshot.hasPassed(memory.lastJoinedAt + STAGE_TIME)) return [];
  const workload = snapshot.groups.workload(ref.uid);
  if (!workload) return undefined;
  return 'podSets' in workload && workload.isStaged
    ? missingPods(key, workload.podSets, [...active, ...ungroupedPodsOf(active, snapshot.groups)])
    : [];
}

/** A bound pod's DRA claims are allocated. If one still seems deferred, the view of those lags, and lacks its charge. */
const isAheadOfItsClaims = (pod: PodEntry, { pods }: QueueSnapshot): boolean =>
  !pod.demand.unbound && pods.draClaimsOf(pod).some(({ demand }) => demand.deferred);

/** What, if anything, to do about one group's claim, and what to remember of the group. */
export function upkeepOf(
  key: string,
  claim: QuotaClaim,
  old: GroupMemory | undefined,
  homeless: ReadonlySet<string>,
  snapshot: QueueSnapshot,
): { action?: QueueAction; memory?: GroupMemory } {
  const { namespace, name, deletionTimestamp } = claim.metadata;
  const { instance, podsVersion, preemptible } = groupStateOf(claim);
  const [context, { version }] = [snapshot.context(namespace), snapshot.pods];
  if (!context || deletionTimestamp || podsVersion > version) return { memory: old };

  const pods = podsOfRun(snapshot.groups, key, instance);
  const active = pods.filter(isActive);
  const isRunning = active.some(({ uid, demand }) => !demand.queued || snapshot.progress.inFlight.has(uid));
  // A queued pod that is newer than the claim is a replacement. If there are only those, the group is restarting whole.
  const isStarting = !isClosed(claim) && active.some((pod) => wasSizedFor(pod, claim));
  const remove = { type: 'deleteGroupClaim', key, namespace, claim, podsVersion: version } as const;
  // A group that has lost its nodes before any pod was released gives its quota back, and waits whole again.
  const hasLostNodes = active.some(({ uid }) => homeless.has(uid));
  if (!isRunning && (!isStarting || hasLostNodes)) return { action: remove };
  if (!isGranted(claim)) return { action: isRunning && !isClosed(claim) ? remove : undefined };

  const pendingOf = (members: readonly Member[]) => pendingCost(members, key, context);
  const roomOf = (seen: readonly SeenMember[]) =>
    sumAmounts([amountsOf(seen.flatMap((one) => one.charged)), pendingOf(seen.map((one) => one.pending))]);
  const memory = remember(old, pods, snapshot, roomOf);
  const missing = stillToCome(key, active, memory, snapshot);
  const current = reservationDemand(claim).reservation?.amounts ?? new Map<string, bigint>();
  const pending = sumAmounts([
    pendingOf(active.flatMap(({ uid }) => memory.members.get(uid)?.pending ?? [])),
    ...(missing ?? []).map((set) =>
      mapAmounts(pendingOf([set.memberAt(0)]), (each) => each * BigInt(set.count)),
    ),
  ]);
  // What the claim must cover: the members' charges now and to come, and `kept`, less what reservations prepay.
  const neededWith = (kept: Amounts): Amounts =>
    mapAmounts(current, (amount, type) => {
      const [account] = claimAccounts(type, context, { preemptible });
      const { held = 0n, prepaid = amount } = (account && snapshot.quota.tally(account)?.sums(key)) ?? {};
      const needed = held + (pending.get(type) ?? 0n) + (kept.get(type) ?? 0n) - (prepaid - amount);
      return larger(0n, smaller(amount, needed));
    });
  // A new leader cannot tell why the claim has spare room, so it keeps that as if members had just failed.
  const until = snapshot.now + REPLACEMENT_TIME;
  if (!old) memory.vacancies = [{ amounts: less(current, neededWith(new Map())), until }];
  const open = memory.vacancies.filter((one) => !snapshot.hasPassed(one.until));
  const needed = neededWith(sumAmounts(open.map(({ amounts }) => amounts)));
  const isKnown =
    missing &&
    [...current.keys()].every((type) => snapshot.ledger.isSynced(type)) &&
    active.every(
      (pod) =>
        awaitedTemplates(pod, snapshot.pods, context).length === 0 && !isAheadOfItsClaims(pod, snapshot),
    );
  if (!isKnown || [...current].every(([type, amount]) => needed.get(type) === amount)) return { memory };
  const requests = requestsFor(needed);
  if (requests.length === 0) return { memory, action: isRunning ? remove : undefined };
  const shrunk = { metadata: { namespace, name }, spec: { ...claim.spec, requests } };
  return { memory, action: { type: 'shrinkGroupClaim', key, namespace, claim, shrunk } };
}
