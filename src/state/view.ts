import { getOrCreate } from '../api/collections.ts';
import { KINDS } from '../api/kinds.ts';
import type { Installation } from '../api/names.ts';
import { messageOf, valueAt, type JsonObject } from '../api/object.ts';
import { withoutPausing } from '../api/pausable.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { DEVICE_CLASSES, DISRUPTION_BUDGET, kindKey, NAMESPACE, NODES, SLICES } from '../api/resource.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { Inventory, poolKey } from '../devices/inventory.ts';
import { onAbort, type Clock } from '../kube/clock.ts';
import type { Account } from '../quota/account.ts';
import { namespaceOf, type Namespace } from '../quota/namespace.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { PricingContext } from '../quota/price.ts';
import type { Limit, QuotaReader } from '../quota/quota-reader.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { poolsOf, shortfallsOf, type Balance, type Pool } from '../quota/shares.ts';
import { TallyWithHolds, type ChargeKey, type Tally } from '../quota/tally.ts';
import type { Logger } from '../telemetry/logger.ts';
import { BindingTracker } from './bindings.ts';
import { DisruptionBudgetIndex } from './disruption-budgets.ts';
import { GrantIndex } from './grants.ts';
import { hardwareIndexers } from './hardware.ts';
import { HoursIndex } from './hours.ts';
import { indexerByName, type Indexer } from './indexer.ts';
import { KindCache } from './kind-cache.ts';
import { PolicyCache } from './policy-cache.ts';
import { QuotaClaimIndex } from './quota-claims.ts';
import type { Turns } from './turns.ts';
import { UnallocatedDraClaims } from './unallocated-dra-claims.ts';
import { UsageIndex } from './usage.ts';

/** The input kinds: those that decide the limits, and who pays. */
export const INPUT_KINDS = [...KINDS.filter(({ isInput }) => isInput).map(({ key }) => key), NAMESPACE];
export const HARDWARE_KINDS = [NODES, SLICES, DEVICE_CLASSES].map(kindKey);

/** What has changed since charges were last brought up to date. */
const nothingStale = () => ({
  policies: false,
  pools: new Set<string>(),
  namespaces: new Set<string>(),
  nodes: new Set<string>(),
});

/**
 * One replica's cache of the cluster, like a set of informers. It does no I/O: watches, a simulation or files
 * fill it.
 */
export class View implements QuotaReader {
  readonly policyCache = new PolicyCache();
  readonly grants = new GrantIndex();
  readonly disruptionBudgets = new DisruptionBudgetIndex();
  readonly hours = new HoursIndex();
  readonly inventory: Inventory;
  readonly namespaces = new Map<string, Namespace>();
  readonly quotaClaims: QuotaClaimIndex;
  readonly usage: UsageIndex;
  readonly unallocated: UnallocatedDraClaims;
  readonly bindings: BindingTracker;
  /** Feature gates of the cluster. Each is absent until it has been detected. */
  readonly features: { prioritizedLists?: boolean } = {};
  readonly kinds = new Map<string, KindCache>();
  /** Called after every change, once charges have been brought up to date. */
  readonly listeners = new Set<() => void>();

  readonly #indexers = new Map<string, Indexer[]>();
  readonly #pools = new WeakMap<CompiledProfile, { version: string; pools: Pool[] }>();
  #stale = nothingStale();

  constructor(
    readonly installation: Installation,
    readonly clock: Clock,
    private readonly log: Logger,
    /** A replica evaluates tenants' DRA selectors in turns. Without this, they are evaluated as soon as they are needed. */
    readonly turns?: Turns,
  ) {
    this.inventory = new Inventory({ defersSelectors: turns !== undefined });
    this.unallocated = new UnallocatedDraClaims({
      context: (namespace) => this.context(namespace) ?? this.#baseContext(),
      run: (namespace, work) => {
        if (!turns) withoutPausing(work);
        else
          turns.run(namespace, work).catch((error: unknown) => {
            log.error({ err: error, namespace }, 'cannot reprice the DRA claims of a namespace');
          });
      },
      reprice: (entry) => {
        this.usage.reprice([entry]);
        if (turns) this.#afterChange();
      },
    });
    this.quotaClaims = new QuotaClaimIndex(installation);
    this.usage = new UsageIndex(
      clock,
      (namespace) => this.context(namespace),
      () => this.#baseContext(),
      this.unallocated,
    );
    this.bindings = new BindingTracker(this.inventory, this.usage, clock);
    for (const [kind, indexer] of this.#createIndexers()) this.addIndexer(kind, indexer);
  }

  get policies(): PolicySet {
    return this.policyCache.policies;
  }

  /**
   * What `priceOf` needs for an object in this namespace, or `undefined` if the namespace is not in the view
   * yet.
   */
  context(name: string): PricingContext | undefined {
    const namespace = this.namespaces.get(name);
    return namespace || name === '' ? { ...this.#baseContext(), namespace } : undefined;
  }

  /** The context of every namespace. */
  contexts(): PricingContext[] {
    return [...this.namespaces.keys()].flatMap((name) => this.context(name) ?? []);
  }

  /** The pools of a sharing profile, and their teams. Finding them walks every namespace, so they are kept until one changes. */
  pools(policy: CompiledProfile): Pool[] {
    const [known, version] = [this.#pools.get(policy), this.versionsOf([NAMESPACE])];
    if (known?.version === version) return known.pools;
    const pools = poolsOf(policy, this.contexts());
    this.#pools.set(policy, { version, pools });
    return pools;
  }

  /** Where the shares of a sharing profile add up to more than their pool, at this time or later. */
  shortfalls(policy: CompiledProfile, now: number): Balance[] {
    const limitOf = (account: Account) => this.grants.limit(account, this.policies, now);
    return this.pools(policy).flatMap((pool) => shortfallsOf(pool, limitOf, now));
  }

  /** Text that changes whenever an object of one of these kinds does. Compare two to tell whether work must be redone. */
  versionsOf(kinds: readonly string[]): string {
    return kinds.map((kind) => this.kinds.get(kind)?.newestObjectVersion).join();
  }

  limit(account: Account): Limit {
    return this.grants.limit(account, this.policies, this.clock.now());
  }

  tally(account: Account): Tally | undefined {
    return this.usage.tally(account);
  }

  lent(account: Account): bigint {
    return this.usage.sharing.lent(account);
  }

  useOf(team: Account): Tally | undefined {
    return this.usage.sharing.use(team);
  }

  hoursSpent(account: Account): bigint {
    return this.hours.spent(account, this.policies, this.clock.now());
  }

  /** The most that an object may cost in an account beside the live objects. Holds are not counted. */
  room(account: Account, chargeKey: ChargeKey): bigint {
    return new TallyWithHolds(this.usage.tally(account)).room(chargeKey, this.limit(account).amount);
  }

  /** Gives an indexer every object of a kind. Call it before the kind is watched. */
  addIndexer(kind: string, indexer: Indexer): void {
    getOrCreate(this.#indexers, kind, () => []).push(indexer);
  }

  /** Returns the cache of a kind, and creates it if the view has none. */
  addKind(kind: string): KindCache {
    return getOrCreate(this.kinds, kind, () => {
      const governable = kind === QUOTA_CLAIMS.key || !kind.endsWith(`.${QUOTA_CLAIMS.group}`);
      return new KindCache(
        [...(this.#indexers.get(kind) ?? []), ...(governable ? [this.usage.indexer(kind)] : [])],
        {
          clock: this.clock,
          revisions: () => this.policies.creationPolicies.get(kind)?.map(({ revision }) => revision) ?? [],
          afterChange: () => {
            this.#afterChange();
          },
          onWatchError: (error) => {
            // PermissionLog reports a missing permission. An API server answers 429 for a moment whenever it starts to serve a kind.
            if (!error) this.log.info({ kind }, 'the watch of a kind works again');
            else if (!error.unauthorized)
              this.log[error.code === 429 ? 'info' : 'warn'](
                { kind, cause: error.message },
                'the view of a kind is stale',
              );
          },
          onUnreadable: (object, error) => {
            const name = valueAt(object, ['metadata', 'name']);
            this.log.error(
              { kind, name, cause: messageOf(error) },
              'cannot read a stored object; it is left out',
            );
          },
        },
      );
    });
  }

  removeKind(kind: string): void {
    const cache = this.kinds.get(kind);
    this.kinds.delete(kind);
    cache?.setServed(null);
  }

  /**
   * Runs the creation policies on an object that was listed again, because its namespace has come under one.
   */
  recount(kind: string, object: JsonObject): void {
    this.usage.recount(kind, object);
    this.#afterChange();
  }

  /** Applies the changes that come from time alone. Call it a few times a second. */
  tick(): void {
    if (this.usage.tick()) this.#afterChange();
  }

  /**
   * Resolves as soon as `read` returns a value, checking after each change, or with `undefined` after
   * `limit` milliseconds, or when that signal aborts.
   */
  until<T>(read: () => T | undefined, limit: number | AbortSignal): Promise<T | undefined> {
    const value = read();
    if (value !== undefined || (typeof limit !== 'number' && limit.aborted)) return Promise.resolve(value);
    return new Promise((resolve) => {
      const finish = () => {
        cancel();
        this.listeners.delete(check);
        resolve(read());
      };
      const check = () => {
        if (read() !== undefined) finish();
      };
      const cancel = typeof limit === 'number' ? this.clock.after(limit, finish) : onAbort(limit, finish);
      this.listeners.add(check);
    });
  }

  #baseContext(): PricingContext {
    return { policies: this.policies, inventory: this.inventory, installation: this.installation };
  }

  #createIndexers(): Map<string, Indexer> {
    const { inventory, namespaces } = this;
    return new Map([
      ...this.policyCache.stores.map(
        (store) => [store.kind.key, store.indexer(() => (this.#stale.policies = true))] as const,
      ),
      [GRANTS.key, this.grants.indexer],
      [USAGE_RECORDS.key, this.hours.indexer],
      [DISRUPTION_BUDGET, this.disruptionBudgets.indexer],
      [QUOTA_CLAIMS.key, this.quotaClaims.indexer],
      [
        NAMESPACE,
        indexerByName(
          namespaceOf,
          () => namespaces.keys(),
          (name, namespace) => {
            if (namespace) namespaces.set(name, namespace);
            else namespaces.delete(name);
            this.#stale.namespaces.add(name);
          },
        ),
      ],
      ...hardwareIndexers(inventory, {
        node: (name) => this.#stale.nodes.add(name),
        devices: (changed) => {
          for (const { driver, pool, node } of changed) {
            this.#stale.pools.add(poolKey(driver, pool));
            // A bound pod whose extended resource DRA serves is priced by the devices of its node.
            if (node !== undefined) this.#stale.nodes.add(node);
          }
        },
        // A class can give a profile another extended resource name, which changes what pods cost.
        classes: () => (this.#stale.policies = true),
      }),
    ]);
  }

  /**
   * Reprices the objects that depend on whatever changed, so that no reader sees new inputs with old charges.
   */
  #afterChange(): void {
    const { policies, pools, namespaces, nodes } = this.#stale;
    if (policies || pools.size + namespaces.size + nodes.size > 0) {
      const { usage } = this;
      this.#stale = nothingStale();
      if (policies) {
        this.policyCache.rebuild();
        for (const cache of this.kinds.values()) cache.forgetOldPolicies();
      }
      for (const name of new Set([...namespaces, ...(policies ? usage.uncounted.keys() : [])]))
        usage.findUncounted(name);
      const affected = () =>
        new Set([
          ...[...namespaces].flatMap((name) => usage.withDemand(name)),
          ...[...nodes].flatMap((name) => usage.onNode(name)),
          ...[...pools].flatMap((pool) => usage.allocatedFrom(pool)),
        ]);
      usage.reprice(policies ? usage.withDemand() : affected());
      if (pools.size > 0) this.unallocated.noteDeviceChange();
    }
    for (const listener of this.listeners) listener();
  }
}
