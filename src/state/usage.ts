import { getOrCreate, groupBy, Index, Interner } from '../api/collections.ts';
import { identityOf, type JsonObject, type ObjectIdentity } from '../api/object.ts';
import { parseVersion, type ResourceVersion } from '../api/resource-version.ts';
import { POD, type NamespacedName, type ObjectRef } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';
import type { Account } from '../quota/account.ts';
import { chargeChangeOf, type ChargeChange } from '../quota/charge-change.ts';
import { governs } from '../quota/compiled-policy.ts';
import { demandAt, isEmptyDemand } from '../quota/demand.ts';
import { demandOf } from '../quota/object-demand.ts';
import {
  FREE,
  grantsEarnedBy,
  priceOf,
  totalsByAccount,
  type EarnedGrant,
  type Price,
} from '../quota/price.ts';
import { chargeKeyOf, type Tally } from '../quota/tally.ts';
import { isPod, type PodEntry, type UsageEntry } from '../quota/usage-entry.ts';
import { DemandIndex } from './demand-index.ts';
import type { Indexer } from './indexer.ts';
import { asPodRecord, isJobPod, PodReader, type PodIndex } from './pod-record.ts';
import type { PricingContexts } from './pricing-contexts.ts';
import { setCharge, type Tallies } from './tallies.ts';
import type { UnallocatedDraClaims } from './unallocated-dra-claims.ts';

/**
 * How long a deleted uid is remembered. Any hold written before the deletion settles or expires within this
 * time.
 */
const DELETIONS_KEPT = 60_000;

/** Every object of the governed kinds, what each is charged, and the sums by account. */
export class UsageIndex extends DemandIndex {
  readonly tallies: Tallies = new Map();
  /** The objects on which a policy's expression fails. */
  readonly failing = new Set<UsageEntry>();
  /** The objects whose namespace has come under a creation policy since they were read. They must be read again. */
  readonly uncounted = new Index<UsageEntry>();
  /** The grants that GrantCreationPolicies call for, by the object that triggers them. */
  readonly earnedGrants = new Map<UsageEntry, EarnedGrant[]>();
  /**
   * Called when a charge starts, changes or ends, once the tallies show it. An object that is first seen in a list
   * starts then, however old it is. Listeners run in the middle of an update to the view, so they must not throw.
   */
  readonly chargeListeners = new Set<(change: ChargeChange) => void>();

  /**
   * Called when an object that has or had a demand is stored, priced again or removed, and when a pod with devices is
   * first seen finished. They must not throw either.
   */
  readonly entryListeners = new Set<(entry: UsageEntry, isGone: boolean) => void>();

  /**
   * Entries by kind, namespace and name. The maps are nested because a joined key would take as much memory
   * as the entry.
   */
  readonly #entries = new Map<string, Map<string, Map<string, UsageEntry>>>();
  readonly #namespaces = new Interner<string>();
  readonly #podReader = new PodReader();
  readonly #deleted = new Map<string, { version: ResourceVersion; at: number }>();

  constructor(
    private readonly clock: Clock,
    /** The objects of a namespace that is not in the view yet are priced when it arrives. */
    private readonly contexts: PricingContexts,
    private readonly unallocated: Pick<UnallocatedDraClaims, 'notePrice' | 'forget'>,
    /** These find pods in other ways, and hold the same entries. */
    private readonly podIndexes: readonly PodIndex[],
  ) {
    super();
  }

  indexer(kind: string): Indexer<UsageEntry> {
    const byNamespace = getOrCreate(this.#entries, kind, () => new Map<string, Map<string, UsageEntry>>());
    const forget = (old: UsageEntry) => {
      const entries = byNamespace.get(old.namespace);
      entries?.delete(old.name);
      if (entries?.size === 0) byNamespace.delete(old.namespace);
      this.index(old, 'delete');
      this.earnedGrants.delete(old);
      this.uncounted.delete(old.namespace, old);
      this.unallocated.forget(old);
      this.#charge(old, FREE);
    };
    const remove = ({ namespace, name }: NamespacedName, version: ResourceVersion) => {
      const old = this.get({ kind, namespace, name });
      if (!old) return;
      const before = old.price;
      forget(old);
      this.#replacePod(old, undefined);
      this.#noteDeletion(old, version);
      this.#notifyOfCharge(old, before);
      if (!isEmptyDemand(old.demand)) this.#notifyOfEntry(old, true);
    };
    return {
      read: (object, identity) => this.#read(kind, object, identity),
      store: (entry) => {
        if (this.get(entry) === entry) return;
        if (this.get(entry)?.uid !== entry.uid) remove(entry, entry.version);
        const old = this.get(entry);
        const before = old?.price ?? FREE;
        if (old) forget(old);
        getOrCreate(byNamespace, entry.namespace, () => new Map<string, UsageEntry>()).set(entry.name, entry);
        this.index(entry, 'add');
        this.#replacePod(old, entry);
        if (this.#isUncounted(entry)) this.uncounted.add(entry.namespace, entry);
        this.#price(entry);
        this.#notifyOfCharge(entry, before);
        if (!isEmptyDemand(entry.demand) || isJobPod(entry) || (old && !isEmptyDemand(old.demand)))
          this.#notifyOfEntry(entry, false);
      },
      remove,
      listKeys: () => [...this.allOf(kind)],
    };
  }

  get({ kind, namespace, name }: ObjectRef): UsageEntry | undefined {
    return this.#entries.get(kind)?.get(namespace)?.get(name);
  }

  pod({ namespace, name }: NamespacedName): PodEntry | undefined {
    const entry = this.get({ kind: POD, namespace, name });
    return isPod(entry) ? entry : undefined;
  }

  *allOf(kind: string): Generator<UsageEntry> {
    for (const entries of this.#entries.get(kind)?.values() ?? []) yield* entries.values();
  }

  /** The last resourceVersion of an object, if this view saw it deleted recently. */
  deletedVersion(uid: string): ResourceVersion | undefined {
    return this.#deleted.get(uid)?.version;
  }

  tally(account: Account): Tally | undefined {
    return this.tallies.get(account.key)?.tally;
  }

  /** Finds the objects that a change of their namespace's labels has brought under a creation policy. */
  findUncounted(namespace: string): void {
    for (const entry of this.uncounted.get(namespace)) this.uncounted.delete(namespace, entry);
    for (const kind of this.contexts.base().policies.creationPolicies.keys()) {
      const entries = this.#entries.get(kind)?.get(namespace)?.values() ?? [];
      for (const alike of groupBy(entries, ({ readIn }) => readIn).values())
        if (this.#isUncounted(alike[0])) for (const entry of alike) this.uncounted.add(namespace, entry);
    }
  }

  /** Runs the creation policies on an uncounted object. Any other version of it is left to the watch. */
  recount(kind: string, object: JsonObject): void {
    const identity = identityOf(object);
    const old = this.get({ kind, ...identity });
    if (old?.uid === identity.uid && old.version === parseVersion(identity.resourceVersion))
      this.indexer(kind).store(this.#read(kind, object, identity));
  }

  reprice(entries: Iterable<UsageEntry>): void {
    for (const entry of entries) {
      const before = entry.price;
      this.revision++;
      this.#price(entry);
      this.#notifyOfCharge(entry, before);
      this.#notifyOfEntry(entry, false);
    }
  }

  /** Whether time alone may give `tick` something to do. */
  get hasDeadlines(): boolean {
    return this.terminating.size + this.#deleted.size > 0;
  }

  /** Stops charging the pods whose deletion deadline has passed, and returns whether there were any. */
  tick(): boolean {
    for (const [uid, { at }] of this.#deleted) {
      if (this.clock.monotonic() - at < DELETIONS_KEPT) break;
      this.#deleted.delete(uid);
    }
    const pastDeadline = [...this.terminating].filter(
      (entry) => demandAt(entry.demand, this.clock.now()) !== entry.demand,
    );
    for (const entry of pastDeadline) this.terminating.delete(entry);
    this.reprice(pastDeadline);
    return pastDeadline.length > 0;
  }

  #read(
    kind: string,
    object: JsonObject,
    { namespace, name, uid, resourceVersion }: ObjectIdentity,
  ): UsageEntry {
    const version = parseVersion(resourceVersion);
    const context = this.contexts.base();
    const { policies } = context;
    const old = this.get({ kind, namespace, name });
    // On a relist, reuse the entry of an unchanged object, unless creation policies apply to this kind. Adding a policy
    // causes a relist, and that policy has yet to see the object.
    if (old?.uid === uid && old.version === version && !policies.creationPolicies.has(kind)) return old;
    const readIn = this.contexts.of(namespace)?.namespace;
    const inNamespace = { ...context, namespace: readIn };
    const identity = { namespace: this.#namespaces.share(namespace), name, uid, version };
    if (kind === POD) return this.#podReader.read(object, identity, inNamespace, asPodRecord(old));
    const demand = demandOf(kind, object, inNamespace);
    return { kind, namespace: identity.namespace, name, uid, version, demand, price: FREE, readIn };
  }

  #replacePod(old: UsageEntry | undefined, next: UsageEntry | undefined): void {
    for (const index of this.podIndexes) index.replace(asPodRecord(old), asPodRecord(next));
  }

  /** Whether a creation policy governs the namespace now, and did not when the object was read. */
  #isUncounted({ kind, namespace, readIn }: UsageEntry): boolean {
    const policies = this.contexts.base().policies.creationPolicies.get(kind);
    if (!policies || !readIn) return false;
    const current = this.contexts.of(namespace)?.namespace;
    return (
      current !== undefined &&
      current !== readIn &&
      policies.some((one) => governs(one, current) && !governs(one, readIn))
    );
  }

  /**
   * Records a deletion, unless the list that lacks the object is older than the object, and so proves
   * nothing.
   */
  #noteDeletion(entry: UsageEntry, goneAt: ResourceVersion): void {
    if (goneAt > entry.version)
      this.#deleted.set(entry.uid, { version: entry.version, at: this.clock.monotonic() });
  }

  #price(entry: UsageEntry): void {
    const context = isEmptyDemand(entry.demand) ? undefined : this.contexts.of(entry.namespace);
    const demand = demandAt(entry.demand, this.clock.now());
    const earned = context ? grantsEarnedBy(entry.kind, demand, context) : [];
    if (earned.length > 0) this.earnedGrants.set(entry, earned);
    else this.earnedGrants.delete(entry);
    this.#charge(entry, context ? priceOf(entry.kind, demand, context) : FREE);
    if (demand.draClaim && !demand.draClaim.results) this.unallocated.notePrice(entry);
  }

  #charge(entry: UsageEntry, next: Price): void {
    if (entry.price === FREE && next === FREE) return;
    const chargeKey = chargeKeyOf(entry, entry.demand.countsWith, this.contexts.base().installation);
    const charges = totalsByAccount(next.lineItems);
    const before = totalsByAccount(entry.price.lineItems);
    this.sharing.recharge(entry, chargeKey, before.values(), charges.values());
    for (const [key, { account }] of before) {
      if (!charges.has(key)) charges.set(key, { account, amount: 0n });
    }
    for (const { account, amount } of charges.values()) setCharge(this.tallies, account, chargeKey, amount);
    for (const charge of next.lineItems.flatMap((one) => one.charges)) {
      // A user's account is made anew for most objects. Keep one copy.
      const known = charge.account.ofUser && this.tallies.get(charge.account.key)?.account;
      if (known?.ofUser && !known.shared && !charge.account.shared && known.caps === charge.account.caps)
        charge.account = known;
    }
    entry.price = next;
    this.failing[next.failures.length > 0 ? 'add' : 'delete'](entry);
  }

  #notifyOfEntry(entry: UsageEntry, isGone: boolean): void {
    for (const listener of this.entryListeners) listener(entry, isGone);
  }

  #notifyOfCharge(entry: UsageEntry, before: Price): void {
    if (this.chargeListeners.size === 0 || before === entry.price) return;
    const change = chargeChangeOf(entry, before.lineItems, entry.price.lineItems);
    if (change) for (const listener of this.chargeListeners) listener(change);
  }
}
