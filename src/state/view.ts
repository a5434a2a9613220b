import { getOrCreate } from '../api/collections.ts';
import { KINDS } from '../api/kinds.ts';
import type { Installation } from '../api/names.ts';
import { messageOf, valueAt } from '../api/object.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { DEVICE_CLASSES, kindKey, NAMESPACE, NODES, SLICES } from '../api/resource.ts';
import { Inventory } from '../devices/inventory.ts';
import type { Clock } from '../kube/clock.ts';
import type { Account } from '../quota/account.ts';
import { namespaceOf, type Namespace } from '../quota/namespace.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { PricingContext } from '../quota/price.ts';
import type { Limit, QuotaReader } from '../quota/quota-reader.ts';
import { TallyWithHolds, type ChargeKey, type Tally } from '../quota/tally.ts';
import type { Logger } from '../telemetry/logger.ts';
import { BindingTracker } from './bindings.ts';
import { GrantIndex } from './grants.ts';
import { hardwareIndexers } from './hardware.ts';
import { indexerByName, type Indexer } from './indexer.ts';
import { KindCache } from './kind-cache.ts';
import { PolicyCache } from './policy-cache.ts';
import { QuotaClaimIndex } from './quota-claims.ts';
import { UsageIndex } from './usage.ts';

/** The input kinds: those that decide the limits, and who pays. */
export const INPUT_KINDS = [...KINDS.filter(({ isInput }) => isInput).map(({ key }) => key), NAMESPACE];
export const HARDWARE_KINDS = [NODES, SLICES, DEVICE_CLASSES].map(kindKey);

/**
 * One replica's cache of the cluster, like a set of informers. It does no I/O: watches, a simulation or files
 * fill it.
 */
export class View implements QuotaReader {
  readonly policyCache = new PolicyCache();
  readonly grants = new GrantIndex();
  readonly inventory = new Inventory();
  readonly namespaces = new Map<string, Namespace>();
  readonly quotaClaims: QuotaClaimIndex;
  readonly usage: UsageIndex;
  readonly bindings: BindingTracker;
  /** Feature gates of the cluster. Each is absent until it has been detected. */
  readonly features: { prioritizedLists?: boolean } = {};
  readonly kinds = new Map<string, KindCache>();
  /** Called after every change, once charges have been brought up to date. */
  readonly listeners = new Set<() => void>();

  readonly #indexers: ReadonlyMap<string, Indexer>;
  #stale = { policies: false, hardware: false, namespaces: new Set<string>(), nodes: new Set<string>() };

  constructor(
    readonly installation: Installation,
    readonly clock: Clock,
    private readonly log: Logger,
  ) {
    this.quotaClaims = new QuotaClaimIndex(installation);
    this.usage = new UsageIndex(
      clock,
      (namespace) => this.context(namespace),
      () => this.#baseContext(),
    );
    this.bindings = new BindingTracker(this.inventory, this.usage, clock);
    this.#indexers = this.#createIndexers();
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

  limit(account: Account): Limit {
    return this.grants.limit(account, this.policies, this.clock.now());
  }

  tally(account: Account): Tally | undefined {
    return this.usage.tally(account);
  }

  /** The most that an object may cost in an account beside the live objects. Holds are not counted. */
  room(account: Account, chargeKey: ChargeKey): bigint {
    return new TallyWithHolds(this.usage.tally(account)).room(chargeKey, this.limit(account).amount);
  }

  /** Returns the cache of a kind, and creates it if the view has none. */
  addKind(kind: string): KindCache {
    return getOrCreate(this.kinds, kind, () => {
      const indexer = this.#indexers.get(kind);
      const governable = kind === QUOTA_CLAIMS.key || !kind.endsWith(`.${QUOTA_CLAIMS.group}`);
      return new KindCache(
        [...(indexer ? [indexer] : []), ...(governable ? [this.usage.indexer(kind)] : [])],
        {
          clock: this.clock,
          revisions: () => this.policies.creationPolicies.get(kind)?.map(({ revision }) => revision) ?? [],
          afterChange: () => {
            this.#afterChange();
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

  /** Applies the changes that come from time alone. Call it a few times a second. */
  tick(): void {
    if (this.usage.tick()) this.#afterChange();
  }

  /**
   * Resolves as soon as `read` returns a value, checking after each change, or with `undefined` after
   * `maxWait` milliseconds.
   */
  until<T>(read: () => T | undefined, maxWait: number): Promise<T | undefined> {
    const value = read();
    if (value !== undefined) return Promise.resolve(value);
    return new Promise((resolve) => {
      const finish = () => {
        cancel();
        this.listeners.delete(check);
        resolve(read());
      };
      const check = () => {
        if (read() !== undefined) finish();
      };
      const cancel = this.clock.after(maxWait, finish);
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
        devices: () => (this.#stale.hardware = true),
        // A class can give a profile another extended resource name, which changes what pods cost.
        classes: () => (this.#stale.policies = true),
      }),
    ]);
  }

  /**
   * Reprices the objects that depend on whatever changed, so that no reader sees new inputs with old charges.
   */
  #afterChange(): void {
    const { policies, hardware, namespaces, nodes } = this.#stale;
    if (policies || hardware || namespaces.size > 0 || nodes.size > 0) {
      this.#stale = { policies: false, hardware: false, namespaces: new Set(), nodes: new Set() };
      if (policies) {
        this.policyCache.rebuild();
        for (const cache of this.kinds.values()) cache.forgetOldPolicies();
      }
      for (const name of policies ? [] : namespaces) this.usage.reprice(this.usage.withDemand(name));
      for (const name of policies ? [] : nodes) this.usage.reprice(this.usage.onNode(name));
      if (policies || hardware)
        this.usage.reprice(this.usage.withDemand().filter(({ demand }) => policies || demand.draClaim));
    }
    for (const listener of this.listeners) listener();
  }
}
