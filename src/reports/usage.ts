import { groupBy } from '../api/collections.ts';
import type { Consumer } from '../api/fields.ts';
import { amountToJson, larger, parseAmount, type DisplayUnit } from '../api/quantity.ts';
import { isGroupClaim, type QuotaClaim } from '../api/quota-claim.ts';
import type { SummaryUsage } from '../api/quota-summary.ts';
import { parseKindKey, type ObjectRef } from '../api/resource.ts';
import { compareText, listSome, pluralize } from '../api/text.ts';
import { accountOf, bucketName, type Account } from '../quota/account.ts';
import type { Unattributed } from '../quota/failure-summary.ts';
import { unitOfProfileType } from './amounts.ts';
import type { IncompleteUnit } from './published-group.ts';
import type { GatedUnit, PublishedQueue, WaitingUnit } from './queue.ts';
import { prunedTo, shareTreesOf, type ProfileShares, type ShareUsage } from './share-tree.ts';
import type { UngovernedNamespace } from './ungoverned.ts';

type Amount = string | number;

/** What is known of a holder from the object itself. */
export interface HolderDetails {
  /** A pod's phase or `Terminating`, a DRA claim's `Allocated` or `Pending`, or `Reserved`. */
  phase?: string;
  created?: string;
  user?: string;
}

export interface BucketUsage {
  consumer: Consumer;
  resourceType: string;
  unit: DisplayUnit;
  used: Amount;
  limit: Amount;
  /** Set if the limit comes from default grants alone. A consumer named `*` is the default itself. */
  isDefault?: true;
  queued: Amount;
  /** For a team or department under `sharing`, whose `limit` is its share: what its firm and preemptible pods hold, and how much of that is above it. */
  sharing?: { use: Amount; borrowed: Amount };
  /** For a budget of hours: when its next period begins. */
  renews?: string;
  nextExpiry?: { grant: string; at: string; amount: Amount };
  holders?: ({ namespace: string; kind: string; name: string; amount: Amount } & HolderDetails)[];
  /** Creates that hold room and have no quota claim yet. One that stays has failed after it was admitted. */
  admitted?: BucketUsage['holders'];
  /** In order of position. */
  waiting?: (Omit<WaitingUnit, 'cost'> & { amount: Amount })[];
}

/** One account's figures, from its bucket, its grants or a summary. */
export interface AccountUsage extends SummaryUsage {
  nextExpiry?: BucketUsage['nextExpiry'];
  /** The creates that its bucket has a hold for. */
  creates?: (ObjectRef & { uid: string; amount: bigint })[];
}

export interface UsageInputs {
  accounts: readonly AccountUsage[];
  sharingProfiles?: readonly ProfileShares[];
  /** The units of the types that ResourceRegistrations define. */
  units: ReadonlyMap<string, DisplayUnit>;
  quotaClaims: readonly QuotaClaim[];
  /** By uid. */
  details: ReadonlyMap<string, HolderDetails>;
  queue: PublishedQueue;
  unattributed: readonly Unattributed[];
  ungoverned: readonly UngovernedNamespace[];
  /** The accounts that the scope's namespace pays into, if it has one and they are known. */
  paidInto?: readonly Account[];
}

export interface UsageReport {
  buckets: BucketUsage[];
  /** The tree of each pool that lends, in each type. */
  shares: ShareUsage[];
  /** Gated pods and groups that are in no bucket's `waiting` or `queued`. They are listed where `waiting` is. */
  alsoWaiting: GatedUnit[];
  /** The started groups that have fewer running pods than they need, oldest first. */
  incomplete: IncompleteUnit[];
  /** How current and complete the queue is, for people. */
  notes: string[];
  unattributed: Unattributed[];
  ungoverned: UngovernedNamespace[];
  /** The name of every consumer, in scope or not. */
  consumers: string[];
}

/** `consumer` is a name, or `Kind/name`. With either field, holders and waiting pods are listed too. */
interface UsageScope {
  consumer?: string;
  namespace?: string;
}

function holdersByBucket({ quotaClaims, details }: UsageInputs) {
  const holders = quotaClaims.flatMap(({ metadata: meta, spec: { resourceRef }, status }) => {
    const holder = resourceRef?.uid
      ? { kind: resourceRef.kind, name: resourceRef.name, ...details.get(resourceRef.uid) }
      : {
          kind: isGroupClaim({ metadata: meta }) ? 'group claim' : 'reservation',
          name: meta.name,
          phase: 'Reserved',
          created: meta.creationTimestamp ?? undefined,
        };
    return (status?.allocations ?? []).map(({ bucket, amount }) => ({
      bucket,
      holder: { namespace: meta.namespace, ...holder, amount },
    }));
  });
  return groupBy(holders, ({ bucket }) => bucket);
}

export function usageReport(inputs: UsageInputs, { consumer, namespace }: UsageScope = {}): UsageReport {
  const { accounts, units, quotaClaims, queue, unattributed, ungoverned } = inputs;
  const holders = holdersByBucket(inputs);
  const costs = queue.waiting.flatMap(({ cost, ...unit }) =>
    cost.map(({ account, amount }) => ({ account, unit, amount })),
  );
  const waitingIn = groupBy(costs, ({ account }) => account.key);
  const isInScope = (one: { namespace: string }) => (namespace ?? one.namespace) === one.namespace;
  const paidInto =
    inputs.paidInto &&
    new Set([
      ...[
        ...inputs.paidInto,
        ...costs.filter(({ unit }) => isInScope(unit)).map(({ account }) => account),
      ].map(bucketName),
      ...holders.keys(),
    ]);
  const isDetailed = (consumer ?? namespace) !== undefined;
  const recorded = new Set(quotaClaims.map(({ spec }) => spec.resourceRef?.uid));
  const wanted = ({ kind, name }: Consumer) =>
    consumer === undefined || consumer === name || consumer.toLowerCase() === `${kind}/${name}`.toLowerCase();

  const buckets = accounts.flatMap(({ isDefault, use, creates = [], ...figures }): BucketUsage[] => {
    const { resourceType, limit, used, renews, nextExpiry } = figures;
    const account = accountOf(figures.consumer, resourceType);
    if (!wanted(account.consumer) || paidInto?.has(bucketName(account)) === false) return [];
    const waiting = waitingIn.get(account.key) ?? [];
    const admitted = creates
      .filter((hold) => !recorded.has(hold.uid) && isInScope(hold))
      .map(({ kind, namespace, name, amount }) => ({
        namespace,
        kind: parseKindKey(kind).kind,
        name,
        amount: amountToJson(amount),
      }));
    return [
      {
        consumer: figures.consumer,
        resourceType,
        used,
        limit,
        ...(renews !== undefined && { renews }),
        ...(nextExpiry && { nextExpiry }),
        unit: units.get(resourceType) ?? unitOfProfileType(resourceType),
        ...(isDefault && { isDefault }),
        queued: amountToJson(waiting.reduce((sum, { amount }) => sum + amount, 0n)),
        ...(use !== undefined && {
          sharing: { use, borrowed: amountToJson(larger(0n, parseAmount(use) - parseAmount(limit))) },
        }),
        ...(isDetailed && {
          holders: (holders.get(bucketName(account)) ?? [])
            .map(({ holder }) => holder)
            .sort((a, b) => Number(parseAmount(b.amount) - parseAmount(a.amount))),
          ...(admitted.length > 0 && { admitted }),
          waiting: waiting
            .filter(({ unit }) => isInScope(unit))
            .map(({ unit, amount }) => ({ ...unit, amount: amountToJson(amount) })),
        }),
      },
    ];
  });
  const keyOf = (one: BucketUsage | ShareUsage) => accountOf(one.consumer, one.resourceType).key;
  const unplaced = queue.unplaced.flatMap(({ mayPay, ...unit }) =>
    isInScope(unit) && (consumer === undefined || buckets.some((one) => mayPay(one.consumer))) ? [unit] : [],
  );
  const uncounted = isDetailed ? 0 : unplaced.reduce((sum, { pods }) => sum + pods, 0);
  const trees = shareTreesOf(inputs.sharingProfiles ?? [], accounts);
  const ofNamespace = inputs.paidInto && new Set(inputs.paidInto.map(({ key }) => key));
  const inNamespace = ofNamespace ? prunedTo(trees, (share) => ofNamespace.has(keyOf(share))) : trees;
  return {
    buckets: buckets.sort((a, b) => compareText(keyOf(a), keyOf(b))),
    shares: prunedTo(inNamespace, (share) => wanted(share.consumer), { withAllBelow: true }),
    alsoWaiting: isDetailed ? unplaced : [],
    incomplete: queue.incomplete.filter(
      (group) => isInScope(group) && (consumer === undefined || group.consumers.some(wanted)),
    ),
    notes: [
      ...queue.notes,
      ...(uncounted > 0
        ? [
            `What is queued leaves out ${pluralize(uncounted, 'gated pod')} for which no cost is published, in ${listSome([...new Set(unplaced.map((one) => one.namespace))])}. berth usage -n NAMESPACE lists them.`,
          ]
        : []),
    ],
    unattributed: unattributed.filter((one) => consumer === undefined && isInScope(one)),
    ungoverned: ungoverned.filter((one) => consumer === undefined && isInScope(one)),
    consumers: accounts.map((one) => one.consumer.name),
  };
}
