import { identityOf, type JsonObject } from '../api/object.ts';
import { nameKey, type NamespacedName } from '../api/resource.ts';
import type { ApiError } from '../kube/api-error.ts';
import type { Clock } from '../kube/clock.ts';
import type { ServedResource } from '../kube/discovery.ts';
import { versionOf, type ReflectorStore } from '../kube/reflector.ts';
import type { Indexer } from './indexer.ts';

export interface KindCacheDeps {
  clock: Clock;
  /** The revisions of the creation policies that follow this kind now. */
  revisions(): string[];
  /** Runs after each change and before anything can read it, to bring what depends on it up to date. */
  afterChange(): void;
  onUnreadable(object: JsonObject, error: unknown): void;
}

/** How far a view has followed one kind. It hands that kind's objects to its feeds. */
export class KindCache implements ReflectorStore {
  /** Where the kind is served; `null` if it is not; `undefined` until that is known. */
  served?: ServedResource | null;
  hasSynced = false;
  /** The view holds the kind as it was at this version. A list sets it, even backwards. */
  version = 0;
  /** The latest version of any object. Unlike a list's or a bookmark's, every watch reaches it. */
  newestObjectVersion = 0;
  watchError?: ApiError;
  lastHeardAt: number;
  /** The creation policies that have been evaluated on every object. */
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

  /** A policy that is out of force misses objects, so it must be counted again if it returns. */
  forgetOldPolicies(): void {
    const current = new Set(this.deps.revisions());
    for (const set of [this.#counted, this.#counting]) {
      for (const revision of set) if (!current.has(revision)) set.delete(revision);
    }
  }

  beginList() {
    const counting = (this.#counting = new Set(this.deps.revisions()));
    const staged = this.indexers.map((indexer) => ({ indexer, records: new Array<NamespacedName>() }));
    let newest = 0;
    return {
      add: (object: JsonObject) => {
        for (const [i, { record }] of this.#read(object).entries()) staged[i]?.records.push(record);
        newest = Math.max(newest, versionOf(object));
      },
      commit: (version: number) => {
        for (const { indexer, records } of staged) {
          const held = indexer.listKeys();
          const listed = new Set(held.length > 0 ? records.map(nameKey) : []);
          for (const named of held) if (!listed.has(nameKey(named))) indexer.remove(named, version);
          for (const record of records) indexer.store(record);
        }
        this.#counted = counting;
        this.hasSynced = true;
        this.#advance(version, newest);
      },
    };
  }

  upsert(object: JsonObject): void {
    for (const { indexer, record } of this.#read(object)) indexer.store(record);
    this.#advance(versionOf(object), versionOf(object));
  }

  remove(object: JsonObject): void {
    const version = versionOf(object);
    for (const indexer of this.indexers) indexer.remove(identityOf(object), version);
    this.#advance(version, version);
  }

  bookmark(version: number): void {
    this.#advance(Math.max(version, this.version), this.newestObjectVersion);
  }

  setWatchError(watchError: ApiError | undefined): void {
    this.watchError = watchError;
    if (!watchError) this.lastHeardAt = this.deps.clock.monotonic();
    this.deps.afterChange();
  }

  /** A kind that is not served has no objects. */
  setServed(served: ServedResource | null): void {
    this.served = served;
    if (served) this.hasSynced &&= this.version > 0;
    else this.beginList().commit(0);
    this.setWatchError(served ? this.watchError : undefined);
  }

  #advance(version: number, newest: number): void {
    this.version = version;
    this.newestObjectVersion = newest;
    this.lastHeardAt = this.deps.clock.monotonic();
    this.deps.afterChange();
  }

  /** A record for every feed, or for none. */
  #read(object: JsonObject): { indexer: Indexer; record: NamespacedName }[] {
    try {
      const identity = identityOf(object);
      return this.indexers.map((indexer) => ({ indexer, record: indexer.read(object, identity) }));
    } catch (error) {
      this.deps.onUnreadable(object, error);
      return [];
    }
  }
}
