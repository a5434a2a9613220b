import { ensure } from '../api/collections.ts';
import { CLAIM_POLICIES } from '../api/creation-policy.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { Installation } from '../api/names.ts';
import { messageOf, valueAt } from '../api/object.ts';
import { CLAIMS } from '../api/resource-claim.ts';
import { GRANTS } from '../api/resource-grant.ts';
import { REGISTRATIONS } from '../api/resource-registration.ts';
import { DEVICE_CLASSES, kindKey, NAMESPACE, NODES, SLICES } from '../api/resource.ts';
import { Inventory } from '../devices/inventory.ts';
import type { Clock } from '../kube/clock.ts';
import type { Account } from '../quota/account.ts';
import { namespaceOf, type Namespace } from '../quota/namespace.ts';
import type { Policies } from '../quota/policies.ts';
import type { Context } from '../quota/price.ts';
import { Projection, type Slot } from '../quota/tally.ts';
import type { Logger } from '../telemetry/logger.ts';
import { Bindings } from './bindings.ts';
import { Claims } from './claims.ts';
import { feedOf, type Feed } from './feed.ts';
import { Grants, type Limit } from './grants.ts';
import { hardwareFeeds } from './hardware.ts';
import { Progress } from './progress.ts';
import { Rules } from './rules.ts';
import { Usage } from './usage.ts';

/** The kinds that decide limits, and who pays. */
export const INPUTS = [DEVICE_PROFILES.key, REGISTRATIONS.key, CLAIM_POLICIES.key, GRANTS.key, NAMESPACE];
export const HARDWARE = [NODES, SLICES, DEVICE_CLASSES].map(kindKey);

/** One replica's picture of the cluster. It does no I/O: watches, a simulation or files fill it. */
export class View {
  readonly rules = new Rules();
  readonly grants = new Grants();
  readonly inventory = new Inventory();
  readonly namespaces = new Map<string, Namespace>();
  readonly claims: Claims;
  readonly usage: Usage;
  readonly bindings: Bindings;
  /** Each is absent until it is known. */
  readonly features: { prioritizedLists?: boolean } = {};
  readonly kinds = new Map<string, Progress>();
  /** Hears of every change, once the view is whole again. */
  readonly listeners = new Set<() => void>();

  readonly #feeds: ReadonlyMap<string, Feed>;
  #stale = { rules: false, hardware: false, namespaces: new Set<string>(), nodes: new Set<string>() };

  constructor(
    readonly installation: Installation,
    readonly clock: Clock,
    private readonly log: Logger,
  ) {
    this.claims = new Claims(installation);
    this.usage = new Usage(
      clock,
      (namespace) => this.context(namespace),
      () => this.#baseContext(),
    );
    this.bindings = new Bindings(this.inventory, this.usage, clock);
    this.#feeds = this.#createFeeds();
  }

  get policies(): Policies {
    return this.rules.policies;
  }

  /** What `price` needs for an object in this namespace, or `undefined` if that is not known yet. */
  context(name: string): Context | undefined {
    const namespace = this.namespaces.get(name);
    return namespace || name === '' ? { ...this.#baseContext(), namespace } : undefined;
  }

  limit(account: Account): Limit {
    return this.grants.limit(account, this.policies, this.clock.now());
  }

  /** The most that an object may cost in an account beside the live objects. Holds are not counted. */
  room(account: Account, slot: Slot): bigint {
    return new Projection(this.usage.tally(account)).room(slot, this.limit(account).amount);
  }

  /** Starts to follow a kind, if the view does not already. */
  follow(kind: string): Progress {
    return ensure(this.kinds, kind, () => {
      const feed = this.#feeds.get(kind);
      const governable = kind === CLAIMS.key || !kind.endsWith(`.${CLAIMS.group}`);
      return new Progress([...(feed ? [feed] : []), ...(governable ? [this.usage.feed(kind)] : [])], {
        clock: this.clock,
        revisions: () => this.policies.creationPolicies.get(kind)?.map(({ revision }) => revision) ?? [],
        settle: () => {
          this.#settle();
        },
        onUnreadable: (object, error) => {
          const name = valueAt(object, ['metadata', 'name']);
          this.log.error(
            { kind, name, cause: messageOf(error) },
            'cannot read a stored object; it is left out',
          );
        },
      });
    });
  }

  unfollow(kind: string): void {
    const progress = this.kinds.get(kind);
    this.kinds.delete(kind);
    progress?.setServed(null);
  }

  /** Applies what only the passing of time changes. */
  tick(): void {
    if (this.usage.tick()) this.#settle();
  }

  /** Waits up to `patience` for a change after which `read` gives something. */
  until<T>(read: () => T | undefined, patience: number): Promise<T | undefined> {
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
      const cancel = this.clock.after(patience, finish);
      this.listeners.add(check);
    });
  }

  #baseContext(): Context {
    return { policies: this.policies, inventory: this.inventory, installation: this.installation };
  }

  #createFeeds(): Map<string, Feed> {
    const { inventory, namespaces } = this;
    return new Map([
      ...this.rules.shelves.map(
        (shelf) => [shelf.kind.key, shelf.feed(() => (this.#stale.rules = true))] as const,
      ),
      [GRANTS.key, this.grants.feed],
      [CLAIMS.key, this.claims.feed],
      [
        NAMESPACE,
        feedOf(
          namespaceOf,
          () => namespaces.keys(),
          (name, namespace) => {
            if (namespace) namespaces.set(name, namespace);
            else namespaces.delete(name);
            this.#stale.namespaces.add(name);
          },
        ),
      ],
      ...hardwareFeeds(inventory, {
        node: (name) => this.#stale.nodes.add(name),
        devices: () => (this.#stale.hardware = true),
        // A class can give a profile another extended resource name, which changes what pods cost.
        classes: () => (this.#stale.rules = true),
      }),
    ]);
  }

  /** Prices again whatever depends on an input that changed, so that no reader sees old charges with new inputs. */
  #settle(): void {
    const { rules, hardware, namespaces, nodes } = this.#stale;
    if (rules || hardware || namespaces.size > 0 || nodes.size > 0) {
      this.#stale = { rules: false, hardware: false, namespaces: new Set(), nodes: new Set() };
      if (rules) {
        this.rules.rebuild();
        for (const progress of this.kinds.values()) progress.forgetOldPolicies();
      }
      for (const name of rules ? [] : namespaces) this.usage.reprice(this.usage.asking(name));
      for (const name of rules ? [] : nodes) this.usage.reprice(this.usage.onNode(name));
      if (rules || hardware)
        this.usage.reprice(this.usage.asking().filter(({ demand }) => rules || demand.claim));
    }
    for (const listener of this.listeners) listener();
  }
}
