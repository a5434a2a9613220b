// Shrinks the claim of a running group as its pods end, and deletes it with the last of them.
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
import type { UsageEntry } from '../quota/usage-entry.ts';
import { requestsFor } from './group-claim.ts';
import { remember, REPLACEMENT_TIME, type GroupMemory, type SeenMember } from './group-memory.ts';
import { groupRefOf, isActive, podsOfRun, ungroupedPodsOf, wasSizedFor } from './groups.ts';
import { missingPods, type Member, type MissingPods } from './member.ts';
import { awaitedDraClaims } from './readiness.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { QueueAction } from './steps.ts';

/** How long a staged workload keeps room for the pods that it has yet to make, counted from its newest. */
const STAGE_TIME = 600_000;

/** Every consumer of a type is charged the same, so one amount stands for them all. */
const byType = (lineItems: readonly LineItem[]): Amounts =>
  new Map([...totalsByAccount(lineItems).values()].map(({ account, amount }) => [account.type, amount]));

/** The most that these members have yet to be charged, however they are steered. */
function pendingCost(members: readonly Member[], key: string, context: PricingContext): Amounts {
  const prices = new Map<string, Amounts>();
  return sumAmounts(
    members
      .filter(({ objects }) => objects[0]?.key.target === key)
      .map(({ objects, signature }) =>
        getOrCreate(prices, signature, () =>
          byType(
            objects.flatMap(
              ({ kind, demand }) => priceOf(kind, { ...demand, deferred: undefined }, context).lineItems,
            ),
          ),
        ),
      ),
  );
}

/** The pods that a staged workload still has room kept for, or `undefined` if that is not known yet. */
function stillToCome(
  key: string,
  active: UsageEntry[],
  memory: GroupMemory,
  snapshot: QueueSnapshot,
): MissingPods[] | undefined {
  const ref = active[0] && groupRefOf(active[0])?.workload;
  if (!ref || snapshot.now - memory.lastJoinedAt >= STAGE_TIME) return [];
  const workload = snapshot.workload(ref.uid);
  if (!workload) return undefined;
  return 'podSets' in workload && workload.isStaged
    ? missingPods(key, workload.podSets, [...active, ...ungroupedPodsOf(active, snapshot)])
    : [];
}

/** What, if anything, to do about one group's claim, and what to remember of the group. */
export function upkeepOf(
  key: string,
  claim: QuotaClaim,
  old: GroupMemory | undefined,
  snapshot: QueueSnapshot,
): { action?: QueueAction; memory?: GroupMemory } {
  const { namespace, deletionTimestamp } = claim.metadata;
  const { instance, podsVersion, preemptible } = groupStateOf(claim);
  const context = snapshot.context(namespace);
  if (!context || deletionTimestamp || podsVersion > snapshot.podsVersion) return { memory: old };

  const pods = podsOfRun(snapshot, key, instance);
  const active = pods.filter(isActive);
  const isRunning = active.some(({ uid, demand }) => !demand.queued || snapshot.progress.inFlight.has(uid));
  // A queued pod that is newer than the claim is a replacement. If there are only those, the group is restarting whole.
  const isStarting = !isClosed(claim) && active.some((pod) => wasSizedFor(pod, claim));
  const remove: QueueAction = {
    type: 'deleteGroupClaim',
    key,
    namespace,
    claim,
    podsVersion: snapshot.podsVersion,
  };
  if (!isRunning && !isStarting) return { action: remove };
  if (!isGranted(claim)) return { action: isRunning && !isClosed(claim) ? remove : undefined };

  const roomOf = (seen: readonly SeenMember[]) =>
    sumAmounts([
      byType(seen.flatMap(({ charged }) => charged)),
      pendingCost(
        seen.map((one) => one.pending),
        key,
        context,
      ),
    ]);
  let memory = remember(old, pods, snapshot, roomOf);
  const missing = stillToCome(key, active, memory, snapshot);
  const current = reservationDemand(claim).reservation?.amounts ?? new Map<string, bigint>();
  const pending = sumAmounts([
    pendingCost(
      active.flatMap(({ uid }) => memory.members.get(uid)?.pending ?? []),
      key,
      context,
    ),
    ...(missing ?? []).map((pods) => {
      const each = pendingCost([pods.memberAt(0)], key, context);
      return new Map([...each].map(([type, amount]) => [type, amount * BigInt(pods.count)]));
    }),
  ]);
  // What the claim must cover: the members' charges now and to come, and `kept`, less what reservations prepay.
  const neededWith = (kept: Amounts): Amounts =>
    new Map(
      [...current].map(([type, amount]) => {
        const [account] = claimAccounts(type, context, { preemptible });
        const { held = 0n, prepaid = amount } = (account && snapshot.tally(account)?.sums(key)) ?? {};
        const needed = held + (pending.get(type) ?? 0n) + (kept.get(type) ?? 0n) - (prepaid - amount);
        return [type, larger(0n, smaller(amount, needed))];
      }),
    );
  if (!old) {
    // A new leader cannot tell why the claim has spare room, so it keeps that as if members had just failed.
    const needed = neededWith(new Map());
    const amounts = new Map([...current].map(([type, amount]) => [type, amount - (needed.get(type) ?? 0n)]));
    memory = { ...memory, vacancies: [{ amounts, until: snapshot.now + REPLACEMENT_TIME }] };
  }
  const needed = neededWith(sumAmounts(memory.vacancies.map(({ amounts }) => amounts)));
  const isKnown =
    missing &&
    [...current.keys()].every((type) => snapshot.isSynced(type)) &&
    !awaitedDraClaims(active, snapshot, context);
  if (!isKnown || [...current].every(([type, amount]) => needed.get(type) === amount)) return { memory };
  const requests = requestsFor(needed);
  if (requests.length === 0) return { memory, action: isRunning ? remove : undefined };
  return { memory, action: { type: 'shrinkGroupClaim', key, namespace, claim, requests } };
}
