import { groupBy } from '../api/collections.ts';
import { identityOf, type JsonObject } from '../api/object.ts';
import { larger } from '../api/quantity.ts';
import { versionOf, type ResourceVersion } from '../api/resource-version.ts';
import { nameKey, type NamespacedName } from '../api/resource.ts';
import type { ApiError } from '../kube/api-error.ts';
import type { Clock } from '../kube/clock.ts';
import type { ServedResource } from '../kube/discovery.ts';
import { type ReflectorStore } from '../kube/reflector.ts';
import type { Indexer } from './indexer.ts';

export interface KindCacheDeps {
  clock: Clock;
  /** The revisions of the creation policies that this kind now triggers. */
  revisions(): string[];
  /** Called synchronously after each change, so that dependent state is updated before anything reads it. */
  afterChange(): void;
  onUnreadable(object: JsonObject, error: unknown): void;
  /** Called when the watch starts to fail, and with `undefined` when it works again. */
  onWatchError(error: ApiError | undefined): void;
}

/** The held objects that a new list lacks. It compares one namespace at a time, which takes little memory. */
function missingFrom(listed: readonly NamespacedName[], held: readonly NamespacedName[]): NamespacedName[] {
  if (held.length === 0) return [];
  const listedIn = groupBy(listed, ({ namespace }) => namespace);
  return [...groupBy(held, ({ namespace }) => namespace)].flatMap(([namespace, objects]) => {
    const names = new Set(listedIn.get(namespace)?.map(({ name }) => name));
    return objects.filter(({ name }) => !names.has(name));
  });
}

/**
 * The sync state of one kind in the view. It receives that kind's list and watch events, and passes the
 * objects to its indexers.
 */
export class KindCache implements ReflectorStore {
  /**
   * The kind's API resource. It is `null` if the cluster does not serve the kind, and `undefined` until
   * discovery has answered.
   */
  served?: ServedResource | null;
  hasSynced = false;
  /** How many lists it has taken. */
  lists = 0;
  /**
   * The resourceVersion that the cache has reached. A list from a lagging API server can move it backwards.
   */
  version: ResourceVersion = 0n;
  /**
   * The highest resourceVersion of any object. Watermarks use this: every watch reaches it, while an idle
   * watch may never reach a list's or a bookmark's.
   */
  newestObjectVersion: ResourceVersion = 0n;
  watchError?: ApiError;
  lastHeardAt: number;
  /** When it was last known to have every change. Unlike `lastHeardAt`, a watch that only opens does not move it. */
  deliveredAt = -Infinity;
  /** The namespaces and names of the stored objects that could not be parsed, and so do not count. */
  unreadable = new Set<string>();
  /** The revisions of the creation policies that have been evaluated on every object of this kind. */
  #counted = new Set<string>();
  #counting = new Set<string>();

  constructor(
    private readonly indexers: readonly Indexer[],
    private readonly deps: KindCacheDeps,
  ) {
    this.lastHeardAt = deps.clock.monotonic();
  }

  hasCounted(revision: string): boolean {
    return this.#counted.has(revision);
  }

  /**
   * Forgets policies that are no longer in force. They miss new objects meanwhile, so they need a new list if
   * they return.
   */
  forgetOldPolicies(): void {
    const current = new Set(this.deps.revisions());
    for (const set of [this.#counted, this.#counting]) {
      for (const revision of set) if (!current.has(revision)) set.delete(revision);
    }
  }

  beginList() {
    const counting = (this.#counting = new Set(this.deps.revisions()));
    const staged = this.indexers.map((indexer) => ({ indexer, records: new Array<NamespacedName>() }));
    const unreadable = new Set<string>();
    let newest = 0n;
    return {
      add: (object: JsonObject) => {
        for (const [i, { record }] of this.#read(object, unreadable).entries())
          staged[i]?.records.push(record);
        newest = larger(newest, versionOf(object));
      },
      commit: (version: ResourceVersion) => {
        for (const { indexer, records } of staged) {
          for (const named of missingFrom(records, indexer.listKeys())) indexer.remove(named, version);
          for (const record of records) indexer.store(record);
        }
        this.#counted = counting;
        this.unreadable = unreadable;
        this.hasSynced = true;
        if (this.served) this.lists++;
        this.#advance(version, newest);
      },
    };
  }

  upsert(object: JsonObject): void {
    for (const { indexer, record } of this.#read(object, this.unreadable)) indexer.store(record);
    const version = versionOf(object);
    this.#advance(version, version);
  }

  remove(object: JsonObject): void {
    const version = versionOf(object);
    this.unreadable.delete(nameKey(identityOf(object)));
    for (const indexer of this.indexers) indexer.remove(identityOf(object), version);
    this.#advance(version, version);
  }

  bookmark(version: ResourceVersion): void {
    this.#advance(larger(version, this.version), this.newestObjectVersion);
  }

  watchEnded(): void {
    this.deliveredAt = this.deps.clock.monotonic();
  }

  setWatchError(watchError: ApiError | undefined): void {
    if (Boolean(watchError) !== Boolean(this.watchError)) this.deps.onWatchError(watchError);
    this.watchError = watchError;
    if (!watchError) this.lastHeardAt = this.deps.clock.monotonic();
    this.deps.afterChange();
  }

  /** Records the result of discovery. A kind that is not served counts as synced, with no objects. */
  setServed(served: ServedResource | null): void {
    this.served = served;
    if (served) this.hasSynced &&= this.version > 0n;
    else this.beginList().commit(0n);
    this.setWatchError(served ? this.watchError : undefined);
  }

  #advance(version: ResourceVersion, newest: ResourceVersion): void {
    this.version = version;
    this.newestObjectVersion = newest;
    this.deliveredAt = this.lastHeardAt = this.deps.clock.monotonic();
    this.deps.afterChange();
  }

  /** Reads an object with every indexer. If any of them cannot parse it, none gets it. */
  #read(object: JsonObject, unreadable: Set<string>): { indexer: Indexer; record: NamespacedName }[] {
    const identity = identityOf(object);
    try {
      if (unreadable.size > 0) unreadable.delete(nameKey(identity));
      return this.indexers.map((indexer) => ({ indexer, record: indexer.read(object, identity) }));
    } catch (error) {
      unreadable.add(nameKey(identity));
      this.deps.onUnreadable(object, error);
      return [];
    }
  }
}
