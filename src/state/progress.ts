import { identityOf, type JsonObject } from '../api/object.ts';
import { nameKey, type Named } from '../api/resource.ts';
import type { ApiError } from '../kube/api-error.ts';
import type { Clock } from '../kube/clock.ts';
import type { Served } from '../kube/discovery.ts';
import { versionOf, type Sink } from '../kube/reflector.ts';
import type { Feed } from './feed.ts';

export interface Hooks {
  clock: Clock;
  /** The revisions of the creation policies that follow this kind now. */
  revisions(): string[];
  /** Runs after each change and before anything can read it, to bring what depends on it up to date. */
  settle(): void;
  onUnreadable(object: JsonObject, error: unknown): void;
}

/** How far a view has followed one kind. It hands that kind's objects to its feeds. */
export class Progress implements Sink {
  /** Where the kind is served; `null` if it is not; `undefined` until that is known. */
  served?: Served | null;
  listed = false;
  /** The view holds the kind as it was at this version. A list sets it, even backwards. */
  version = 0;
  /** The latest version of any object. Unlike a list's or a bookmark's, every watch reaches it. */
  newest = 0;
  fault?: ApiError;
  heardAt: number;
  /** The creation policies that have been evaluated on every object. */
  #counted = new Set<string>();
  #counting = new Set<string>();

  constructor(
    private readonly feeds: readonly Feed[],
    private readonly hooks: Hooks,
  ) {
    this.heardAt = hooks.clock.monotonic();
  }

  hasCounted(revision: string): boolean {
    return this.#counted.has(revision);
  }

  /** A policy that is out of force misses objects, so it must be counted again if it returns. */
  forgetOldPolicies(): void {
    const current = new Set(this.hooks.revisions());
    for (const set of [this.#counted, this.#counting]) {
      for (const revision of set) if (!current.has(revision)) set.delete(revision);
    }
  }

  beginList() {
    const counting = (this.#counting = new Set(this.hooks.revisions()));
    const staged = this.feeds.map((feed) => ({ feed, records: new Array<Named>() }));
    let newest = 0;
    return {
      add: (object: JsonObject) => {
        for (const [i, { record }] of this.#read(object).entries()) staged[i]?.records.push(record);
        newest = Math.max(newest, versionOf(object));
      },
      commit: (version: number) => {
        for (const { feed, records } of staged) {
          const held = feed.held();
          const listed = new Set(held.length > 0 ? records.map(nameKey) : []);
          for (const named of held) if (!listed.has(nameKey(named))) feed.remove(named, version);
          for (const record of records) feed.store(record);
        }
        this.#counted = counting;
        this.listed = true;
        this.#advance(version, newest);
      },
    };
  }

  upsert(object: JsonObject): void {
    for (const { feed, record } of this.#read(object)) feed.store(record);
    this.#advance(versionOf(object), versionOf(object));
  }

  remove(object: JsonObject): void {
    const version = versionOf(object);
    for (const feed of this.feeds) feed.remove(identityOf(object), version);
    this.#advance(version, version);
  }

  bookmark(version: number): void {
    this.#advance(Math.max(version, this.version), this.newest);
  }

  setFault(fault: ApiError | undefined): void {
    this.fault = fault;
    if (!fault) this.heardAt = this.hooks.clock.monotonic();
    this.hooks.settle();
  }

  /** A kind that is not served has no objects. */
  setServed(served: Served | null): void {
    this.served = served;
    if (served) this.listed &&= this.version > 0;
    else this.beginList().commit(0);
    this.setFault(served ? this.fault : undefined);
  }

  #advance(version: number, newest: number): void {
    this.version = version;
    this.newest = newest;
    this.heardAt = this.hooks.clock.monotonic();
    this.hooks.settle();
  }

  /** A record for every feed, or for none. */
  #read(object: JsonObject): { feed: Feed; record: Named }[] {
    try {
      const identity = identityOf(object);
      return this.feeds.map((feed) => ({ feed, record: feed.read(object, identity) }));
    } catch (error) {
      this.hooks.onUnreadable(object, error);
      return [];
    }
  }
}
