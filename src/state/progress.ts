import { metadataOf, type JsonObject, type Metadata } from '../api/object.ts';
import type { ApiError } from '../kube/api-error.ts';
import type { Clock } from '../kube/clock.ts';
import type { Served } from '../kube/discovery.ts';
import { versionOf, type Sink } from '../kube/reflector.ts';
import type { Feed, Named } from './feed.ts';

export interface Hooks {
  clock: Clock;
  /** The revisions of the creation policies that follow this kind now. */
  revisions(): string[];
  /** Runs after each change and before anything can read it, to bring what depends on it up to date. */
  settle(): void;
  onUnreadable(object: JsonObject, error: unknown): void;
}

const keyOf = ({ namespace, name }: Named) => `${namespace}/${name}`;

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
    const steps = new Map<string, (() => void)[]>();
    let newest = 0;
    return {
      add: (object: JsonObject) => {
        const read = this.#read(object);
        if (read) steps.set(keyOf(read.meta), read.steps);
        newest = Math.max(newest, versionOf(object));
      },
      commit: (version: number) => {
        for (const feed of this.feeds) {
          for (const named of feed.held()) if (!steps.has(keyOf(named))) feed.remove(named, version);
        }
        for (const some of steps.values()) for (const step of some) step();
        this.#counted = counting;
        this.listed = true;
        this.#advance(version, newest);
      },
    };
  }

  upsert(object: JsonObject): void {
    for (const step of this.#read(object)?.steps ?? []) step();
    this.#advance(versionOf(object), versionOf(object));
  }

  remove(object: JsonObject): void {
    const version = versionOf(object);
    for (const feed of this.feeds) feed.remove(metadataOf(object), version);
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

  #read(object: JsonObject): { meta: Metadata; steps: (() => void)[] } | undefined {
    try {
      const meta = metadataOf(object);
      return { meta, steps: this.feeds.map((feed) => feed.read(object, meta)) };
    } catch (error) {
      this.hooks.onUnreadable(object, error);
      return undefined;
    }
  }
}
