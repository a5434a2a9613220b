import { ensure, Index, Interner } from '../api/collections.ts';
import type { Identity, JsonObject } from '../api/object.ts';
import { CLAIMS } from '../api/resource-claim.ts';
import { DRA_CLAIM, objectKey, type Named, type ObjectRef } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';
import type { Account } from '../quota/account.ts';
import { asksNothing, demand, demandAt, type Demand } from '../quota/demand.ts';
import { awards, FREE, price, totals, type Award, type Context, type Price } from '../quota/price.ts';
import { slotOf, Tally } from '../quota/tally.ts';
import type { Feed } from './feed.ts';

/** All that is kept of one object. */
export interface Entry extends ObjectRef {
  uid: string;
  version: number;
  demand: Demand;
  price: Price;
}

/** Longer than any hold that was written before the deletion can stay unsettled. */
const DELETIONS_KEPT = 60_000;

/** Every object of the governed kinds, what each is charged, and the sums by account. */
export class Usage {
  readonly tallies = new Map<string, { account: Account; tally: Tally }>();
  readonly queued = new Set<Entry>();
  readonly deferredClaims = new Set<Entry>();
  readonly failing = new Set<Entry>();
  readonly awarded = new Map<Entry, Award[]>();
  /** Hears of each object whose charges may have changed. */
  readonly listeners = new Set<(object: ObjectRef) => void>();

  /** By kind, namespace and name: a joined key would take as much memory as the rest of an entry. */
  readonly #entries = new Map<string, Map<string, Map<string, Entry>>>();
  readonly #namespaces = new Interner<string>();
  readonly #asking = new Index<Entry>();
  readonly #claimsByPod = new Index<Entry>();
  readonly #byNode = new Index<Entry>();
  readonly #lapsing = new Set<Entry>();
  readonly #deleted = new Map<string, { version: number; at: number }>();

  constructor(
    private readonly clock: Clock,
    /** `undefined` while the namespace is unknown. Its objects are priced when it arrives. */
    private readonly contextOf: (namespace: string) => Context | undefined,
    private readonly base: () => Context,
  ) {}

  feed(kind: string): Feed<Entry> {
    const byNamespace = ensure(this.#entries, kind, () => new Map<string, Map<string, Entry>>());
    const forget = ({ namespace, name }: Named): Entry | undefined => {
      const entries = byNamespace.get(namespace);
      const old = entries?.get(name);
      if (!entries || !old) return undefined;
      entries.delete(name);
      if (entries.size === 0) byNamespace.delete(namespace);
      this.#index(old, 'delete');
      this.#charge(old, FREE);
      return old;
    };
    return {
      read: (object, identity) => this.#read(kind, object, identity),
      store: (entry) => {
        const old = forget(entry);
        if (old && old.uid !== entry.uid) this.#noteDeletion(old, entry.version);
        ensure(byNamespace, entry.namespace, () => new Map<string, Entry>()).set(entry.name, entry);
        this.#index(entry, 'add');
        this.#price(entry);
      },
      remove: (named, version) => {
        const old = forget(named);
        if (old) this.#noteDeletion(old, version);
      },
      held: () => [...byNamespace.values()].flatMap((entries) => [...entries.values()]),
    };
  }

  get({ kind, namespace, name }: ObjectRef): Entry | undefined {
    return this.#entries.get(kind)?.get(namespace)?.get(name);
  }

  /** The last version of an object that this view saw deleted. */
  deletion(uid: string): number | undefined {
    return this.#deleted.get(uid)?.version;
  }

  tally(account: Account): Tally | undefined {
    return this.tallies.get(account.key)?.tally;
  }

  /** The objects that ask for anything, in one namespace or in all. */
  asking(namespace?: string): Entry[] {
    return (namespace === undefined ? this.#asking.keys() : [namespace]).flatMap((one) =>
      this.#asking.get(one),
    );
  }

  /** The pods with extended resources that are bound to a node and have not finished. */
  onNode(node: string): Entry[] {
    return this.#byNode.get(node);
  }

  /** The DRA claims made from a pod's templates. */
  claimsOf(pod: ObjectRef & { uid: string }): Entry[] {
    return this.#claimsByPod.get(objectKey(pod)).filter((claim) => claim.demand.madeFor?.uid === pod.uid);
  }

  reprice(entries: Iterable<Entry>): void {
    for (const entry of entries) this.#price(entry);
  }

  /** Releases the pods whose deletion deadline has passed, and says whether there were any. */
  tick(): boolean {
    for (const [uid, { at }] of this.#deleted) {
      if (this.clock.monotonic() - at < DELETIONS_KEPT) break;
      this.#deleted.delete(uid);
    }
    const lapsed = [...this.#lapsing].filter(
      (entry) => demandAt(entry.demand, this.clock.now()) !== entry.demand,
    );
    for (const entry of lapsed) this.#lapsing.delete(entry);
    this.reprice(lapsed);
    return lapsed.length > 0;
  }

  #read(kind: string, object: JsonObject, { namespace, name, uid, resourceVersion }: Identity): Entry {
    const version = Number(resourceVersion);
    const { policies } = this.base();
    const old = this.get({ kind, namespace, name });
    // Most of a second list is known already, unless it is for a new policy.
    if (old?.uid === uid && old.version === version && !policies.creationPolicies.has(kind)) return old;
    const asked = demand(kind, object, policies);
    return {
      kind,
      namespace: this.#namespaces.share(namespace),
      name,
      uid,
      version,
      demand: asked,
      price: FREE,
    };
  }

  /** A list from before the object was made lacks it too, and proves nothing. */
  #noteDeletion(entry: Entry, goneAt: number): void {
    if (goneAt > entry.version)
      this.#deleted.set(entry.uid, { version: entry.version, at: this.clock.monotonic() });
  }

  #index(entry: Entry, change: 'add' | 'delete'): void {
    const { kind, namespace, demand: asked } = entry;
    if (asksNothing(asked)) return;
    this.#asking[change](namespace, entry);
    if (asked.pod?.nodeName) this.#byNode[change](asked.pod.nodeName, entry);
    if (asked.lapses) this.#lapsing[change](entry);
    if (asked.queued) this.queued[change](entry);
    if (kind === DRA_CLAIM && asked.deferred) this.deferredClaims[change](entry);
    if (kind === DRA_CLAIM && asked.ref)
      this.#claimsByPod[change](objectKey({ ...asked.ref, namespace }), entry);
    if (change === 'delete') this.awarded.delete(entry);
  }

  #price(entry: Entry): void {
    const context = asksNothing(entry.demand) ? undefined : this.contextOf(entry.namespace);
    const asked = demandAt(entry.demand, this.clock.now());
    const earned = context ? awards(entry.kind, asked, context) : [];
    if (earned.length > 0) this.awarded.set(entry, earned);
    else this.awarded.delete(entry);
    this.#charge(entry, context ? price(entry.kind, asked, context) : FREE);
  }

  #charge(entry: Entry, next: Price): void {
    if (entry.price === FREE && next === FREE) return;
    const slot = slotOf(entry, entry.demand.ref, this.base().installation);
    const charges = totals(next.bills);
    for (const [key, { account }] of totals(entry.price.bills)) {
      if (!charges.has(key)) charges.set(key, { account, amount: 0n });
    }
    for (const [key, { account, amount }] of charges) {
      const { tally } = ensure(this.tallies, key, () => ({ account, tally: new Tally() }));
      tally.set(slot, amount);
      if (tally.members === 0) this.tallies.delete(key);
    }
    entry.price = next;
    this.failing[next.failures.length > 0 ? 'add' : 'delete'](entry);
    if (entry.kind !== CLAIMS.key) for (const listener of this.listeners) listener(entry);
  }
}
