import { getOrCreate } from '../api/collections.ts';
import { KINDS } from '../api/kinds.ts';
import { messageOf, valueAt } from '../api/object.ts';
import { DEVICE_CLASSES, kindKey, NAMESPACE, NODES, SLICES } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { Indexer } from './indexer.ts';
import { KindCache } from './kind-cache.ts';

/** The input kinds: those that decide the limits, and who pays. */
export const INPUT_KINDS = [...KINDS.filter(({ isInput }) => isInput).map(({ key }) => key), NAMESPACE];
export const HARDWARE_KINDS = [NODES, SLICES, DEVICE_CLASSES].map(kindKey);

export interface KindCachesDeps {
  clock: Clock;
  log: Logger;
  /** The indexer that charges a kind's objects, if a policy can govern them. */
  usageIndexer(kind: string): Indexer | undefined;
  /** The revisions of the creation policies that a kind now triggers. */
  revisions(kind: string): string[];
  afterChange: () => void;
}

/** The cache of each kind that the view holds, by kind key. Objects enter the view through these. */
export class KindCaches {
  readonly #caches = new Map<string, KindCache>();
  readonly #indexers = new Map<string, Indexer[]>();

  constructor(private readonly deps: KindCachesDeps) {}

  [Symbol.iterator](): Iterator<[string, KindCache]> {
    return this.#caches.entries();
  }

  get(kind: string): KindCache | undefined {
    return this.#caches.get(kind);
  }

  /** Text that changes whenever an object of one of these kinds does. Compare two to tell whether work must be redone. */
  versionsOf(kinds: readonly string[]): string {
    return kinds.map((kind) => this.get(kind)?.newestObjectVersion).join();
  }

  /** Gives an indexer every object of a kind. Call it before the kind is added. */
  addIndexer(kind: string, indexer: Indexer): void {
    getOrCreate(this.#indexers, kind, () => []).push(indexer);
  }

  /** Returns the cache of a kind, and creates it if there is none. */
  add(kind: string): KindCache {
    return getOrCreate(this.#caches, kind, () => this.#create(kind));
  }

  remove(kind: string): void {
    const cache = this.get(kind);
    this.#caches.delete(kind);
    cache?.setServed(null);
  }

  #create(kind: string): KindCache {
    const { clock, log, afterChange } = this.deps;
    return new KindCache([this.#indexers.get(kind) ?? [], this.deps.usageIndexer(kind) ?? []].flat(), {
      clock,
      revisions: () => this.deps.revisions(kind),
      afterChange,
      onWatchError: (error) => {
        // PermissionLog reports a missing permission. An API server answers 429 for a moment whenever it starts to serve a kind.
        if (!error) log.info({ kind }, 'the watch of a kind works again');
        else if (!error.unauthorized)
          log[error.code === 429 ? 'info' : 'warn'](
            { kind, cause: error.message },
            'the view of a kind is stale',
          );
      },
      onUnreadable: (object, error) => {
        const name = valueAt(object, ['metadata', 'name']);
        log.error({ kind, name, cause: messageOf(error) }, 'cannot read a stored object; it is left out');
      },
    });
  }
}
