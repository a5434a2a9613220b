import { getOrCreate, groupBy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { larger } from '../../api/quantity.ts';
import { groupStateOf, isGranted, QUOTA_CLAIMS, type QuotaClaim } from '../../api/quota-claim.ts';
import { objectKey } from '../../api/resource.ts';
import { type Account } from '../../quota/account.ts';
import type { EvictablePod } from '../../quota/evictable.ts';
import { sharingProfilesIn } from '../../quota/fitting.ts';
import { claimAccounts, FREE, type Charge, type Price, type PricingContext } from '../../quota/price.ts';
import type { CompiledProfile } from '../../quota/resource-type.ts';
import { combinedSharing, type Protection } from '../../quota/sharing.ts';
import { isPod, isQueued, type PodEntry, type UsageEntry } from '../../quota/usage-entry.ts';
import { firstBoundAt, groupRefOf, isActive, runKeyOf, wasSizedFor } from '../groups.ts';
import { hasTimePassed, withDraClaims, type QueueSnapshot } from '../snapshot.ts';
import { isStuck, type Upkeep } from '../upkeep.ts';
import { BINDING_TIME } from '../time/ends.ts';

/** A preemptible pod or group that holds devices, as a victim. Whether it is in fact borrowing depends on its team's use. */
export interface Loan {
  /** The object key of the pod or group. */
  key: string;
  namespace: string;
  /** Its pods and their DRA claims. */
  entries: UsageEntry[];
  /** The pods that evicting it would have to end. */
  pods: PodEntry[];
  /** Its pods as a disruption budget may find them. A member that is about to start could be running by its turn. */
  disrupted: EvictablePod[];
  /** Whether it is going anyway, within the grace that an eviction would give it. */
  isEnding: boolean;
  /** Set if it has yet to have its `minRunTime`: when it will have at the latest, in milliseconds since the epoch. */
  youngUntil?: number;
  /** Whether it has run for `rebalanceAfter`. */
  isOld: boolean;
  /** Whether it was backfilled in room that an entitled unit may take back. */
  yields: boolean;
  /** Whether the API server lately refused to evict it. */
  wasEvictionRefused: boolean;
  /** Within its team. */
  priority: number;
  /** When its first pod was bound, in milliseconds since the epoch. */
  startedAt: number;
  /** The room that it would free in its pools, in the consumers after them, and under its caps on preemptible pods. */
  frees: Charge[];
  /** How much it holds, to compare victims by: the most that it would free in any one profile's total. */
  size: number;
  openClaim?: QuotaClaim;
  sharing: Protection;
}

/** The accounts that a user's preemptible pods pay into, for each profile that lends. */
const accountsIn = (context: PricingContext, user: string | undefined): [CompiledProfile, Account[]][] =>
  sharingProfilesIn(context).map((policy) => [
    policy,
    [...policy.profile.types, policy.profile.preemptibleType].flatMap((type) =>
      claimAccounts(type, context, { preemptible: true, user }),
    ),
  ]);

/**
 * The room that evicting a loan would free in one account. Its group's claim goes with it, but a reservation stays,
 * and so do the `firm` objects that count with the same target.
 */
function freedIn(
  account: Account,
  target: string,
  claim: QuotaClaim | undefined,
  firm: readonly UsageEntry[],
  snapshot: QueueSnapshot,
): bigint {
  const tally = snapshot.quota.tally(account);
  const { held = 0n, prepaid = 0n } = tally?.sums(target) ?? {};
  const claimed =
    claim && tally?.amountOf({ target, holder: objectKey({ ...claim.metadata, kind: QUOTA_CLAIMS.key }) });
  const staying = firm.reduce(
    (sum, entry) => sum + (tally?.amountOf({ target, holder: objectKey(entry) }) ?? 0n),
    0n,
  );
  return larger(held, prepaid) - larger(staying, prepaid - (claimed ?? 0n));
}

/** A claim outlasts its group's pods for a moment. It counts as a loan that is ending, or its team would seem to use more than it does. */
function isAbandoned(key: string, claim: QuotaClaim, snapshot: QueueSnapshot): boolean {
  const isInUse = (pod: PodEntry) => isActive(pod) && (!pod.demand.queued || wasSizedFor(pod, claim));
  return (
    isGranted(claim) &&
    groupStateOf(claim).podsVersion <= snapshot.pods.version &&
    !snapshot.groups.membersOf(key).some(isInUse)
  );
}

/** A run with a firm pod cannot be evicted whole. But another run of that name shields nothing, nor does a firm pod shield one that is being deleted. */
function sharesRunWith(firmPods: readonly PodEntry[], members: readonly PodEntry[]): boolean {
  const firmRuns = new Set(firmPods.filter(isActive).map((pod) => groupRefOf(pod)?.instance));
  return members.some((pod) => isActive(pod) && firmRuns.has(groupRefOf(pod)?.instance));
}

const asDisrupted = (
  { demand: { evictable, unbound } }: PodEntry,
  mayStart: boolean,
): EvictablePod | undefined =>
  evictable && unbound && mayStart ? { ...evictable, health: 'ready' } : evictable;

/** What evicting a loan would free, and the settings of the profiles that lent it. */
type Holdings = Pick<Loan, 'frees' | 'size' | 'sharing'>;

function holdingsOf(
  accounts: readonly [CompiledProfile, Account[]][],
  freedOf: (account: Account) => bigint,
): Holdings {
  const all = accounts.map(([policy, paid]) => ({
    policy,
    frees: paid.map((account) => ({ account, amount: freedOf(account) })).filter(({ amount }) => amount > 0n),
  }));
  const charging = all.filter(({ frees }) => frees.length > 0);
  return {
    frees: charging.flatMap(({ frees }) => frees),
    size: Math.max(0, ...charging.map(({ frees }) => Number(frees[0]?.amount))),
    sharing: combinedSharing((charging.length > 0 ? charging : all).map(({ policy }) => policy)),
  };
}

// Nearly every loan is the same as in the last plan. An entry is replaced when its object changes, and its price when anything else does.
const TARGETS = new WeakMap<UsageEntry, string>();
const HOLDINGS_OF_LONE_PODS = new WeakMap<Price, Holdings>();

/** The loans that could be evicted. */
export function* loansOf(
  snapshot: QueueSnapshot,
  { evictions, memory }: Upkeep,
): Pausable<Map<string, Loan>> {
  const beingEvicted = new Set(
    [...evictions.values()].map(({ key, overdue, others }) =>
      overdue && others.length === 0 && !groupRefOf(overdue) ? objectKey(overdue) : key,
    ),
  );
  const loans = new Map<string, Loan>();
  const accounts = new Map<string, [CompiledProfile, Account[]][]>();
  const targetOf = (entry: UsageEntry) =>
    getOrCreate(TARGETS, entry, () => snapshot.pods.chargeKeyOf(entry).target);
  const byTarget = new Map<string, UsageEntry[]>(groupBy(snapshot.pods.preemptible, targetOf));
  const abandoned = new Set<string>();
  for (const [key, claim] of snapshot.groups.claims)
    if (
      !byTarget.has(key) &&
      !memory.groups.get(runKeyOf(key, groupStateOf(claim).instance))?.isRestarting &&
      isAbandoned(key, claim, snapshot)
    ) {
      abandoned.add(key);
      byTarget.set(key, []);
    }
  let seen = 0;
  for (const [key, entries] of byTarget) {
    if (seen++ % 16 === 0) yield;
    const [first, named] = [entries[0], snapshot.groups.claims.get(key)];
    const { namespace = '' } = first ?? named?.metadata ?? {};
    const context = snapshot.context(namespace);
    const ofGroup = snapshot.groups.membersOf(key);
    const firmPods = ofGroup.filter(({ demand }) => !demand.queued && !demand.preemptible);
    const members = entries.filter(isPod);
    if (!context || (firmPods.length > 0 && sharesRunWith(firmPods, members))) continue;

    const claim = named && (abandoned.has(key) || groupStateOf(named).preemptible) ? named : undefined;
    const holdings = () => {
      const [user, firm] = [first?.demand.user, firmPods.flatMap((pod) => withDraClaims(pod, snapshot.pods))];
      const paid = getOrCreate(accounts, `${namespace}/${user ?? ''}`, () => accountsIn(context, user));
      return holdingsOf(paid, (account) => freedIn(account, key, claim, firm, snapshot));
    };
    const isLone =
      first &&
      first.price !== FREE &&
      entries.length === 1 &&
      !first.demand.countsWith &&
      !snapshot.ledger.isReserved(key) &&
      snapshot.pods.get(first) === first;
    const { frees, size, sharing } = isLone
      ? getOrCreate(HOLDINGS_OF_LONE_PODS, first.price, holdings)
      : holdings();
    const latestEnd = snapshot.time + (sharing.maxGracePeriodSeconds + 1) * 1000;
    const pods = members.filter(
      ({ demand: { evictable } }) => evictable && (evictable.deadline ?? Infinity) > latestEnd,
    );

    // One that has no node yet has nothing to lose, and is protected only for as long as binding may take.
    const remembered = claim && memory.groups.get(runKeyOf(key, groupStateOf(claim).instance));
    const releasedAt = pods.reduce(
      (first, { uid }) => Math.min(first, memory.unboundSince.get(uid) ?? first),
      remembered?.firstSeenAt ?? snapshot.now,
    );
    const boundAt = firstBoundAt(pods, remembered?.firstBoundAt);
    const startedAt = boundAt ?? snapshot.time - (snapshot.now - releasedAt);
    const protectedFor =
      boundAt === undefined ? Math.min(sharing.minRunTime, BINDING_TIME) : sharing.minRunTime;
    const queued = ofGroup.filter((pod) => isQueued(pod) && claim && wasSizedFor(pod, claim));
    // A group's DRA claims are charged before its pods are released. It is about to start then, and not to end.
    if (pods.length === 0 && queued.length > 0 && claim && isGranted(claim) && !beingEvicted.has(key))
      continue;
    const isYoung = protectedFor > 0 && !hasTimePassed(startedAt + protectedFor, snapshot);
    // The time of a binding is rounded up to the second.
    const boundBy = boundAt ?? startedAt + protectedFor + 1000;
    const isGroup = pods.length + queued.length > 1;
    loans.set(key, {
      key,
      namespace,
      entries,
      pods,
      disrupted: (queued.length > 0 ? [...pods, ...queued] : pods)
        .map((pod) => asDisrupted(pod, isGroup && !isStuck(pod, memory, snapshot)))
        .filter((one) => one !== undefined),
      isEnding: pods.length === 0 || beingEvicted.has(key),
      yields: pods.some(({ demand }) => demand.backfill?.yields),
      wasEvictionRefused: snapshot.progress.wasEvictionRefused(key),
      youngUntil: isYoung ? boundBy + sharing.minRunTime : undefined,
      isOld: hasTimePassed(startedAt + sharing.rebalanceAfter, snapshot),
      priority: pods.reduce(
        (most, { demand }) =>
          Math.max(most, demand.withTerms?.terms.priority ?? demand.evictable?.priority ?? 0),
        -Infinity,
      ),
      startedAt,
      frees,
      size,
      openClaim: claim && isGranted(claim) ? claim : undefined,
      sharing,
    });
  }
  return loans;
}
