import type { ResourceVersion } from '../api/resource-version.ts';
import type { Clock } from '../kube/clock.ts';
import type { KindCaches } from '../state/kind-caches.ts';
import { BLOCK_EXPIRY, type CachedBlock } from './block.ts';
import type { LedgerStore } from './store.ts';

/**
 * The least time between two lists of a kind. A crashed replica may leave blocks in thousands of buckets, and
 * they share these lists.
 */
const LIST_INTERVAL = 10_000;

/**
 * Reclaims blocks that their owners never returned. Nobody knows which objects were admitted from such a
 * block. So it lists each kind after the block has expired: a view that has reached the newest listed object
 * counts them all.
 */
export class ExpiredBlockReclaimer {
  readonly #newest = new Map<string, { version: ResourceVersion; startedAt: number }>();
  readonly #notBefore = new Map<string, number>();

  constructor(
    private readonly kinds: KindCaches,
    private readonly clock: Clock,
    private readonly store: Pick<LedgerStore, 'newestVersion'>,
  ) {}

  /**
   * If the view counts everything that the block can have admitted, returns the watermarks to write when
   * removing it.
   */
  reclaimableAt(cached: CachedBlock, kinds: readonly string[]): Map<string, ResourceVersion> | undefined {
    const versions = new Map<string, ResourceVersion>();
    for (const kind of kinds) {
      const version = this.#versionFor(cached, kind);
      if (version === undefined || version > (this.kinds.get(kind)?.version ?? 0n)) return undefined;
      versions.set(kind, version);
    }
    return versions;
  }

  /** Starts the lists that an expired block still needs, and does not wait for them. */
  startLists(cached: CachedBlock, kinds: readonly string[]): void {
    const startedAt = this.clock.monotonic();
    for (const kind of kinds) {
      if (this.#versionFor(cached, kind) !== undefined || startedAt < (this.#notBefore.get(kind) ?? 0))
        continue;
      this.#notBefore.set(kind, Infinity);
      void this.store
        .newestVersion(kind)
        .then((version) => this.#newest.set(kind, { version, startedAt }))
        // The client reports a failed list, and it is retried later.
        .catch(() => undefined)
        .finally(() => this.#notBefore.set(kind, this.clock.monotonic() + LIST_INTERVAL));
    }
  }

  #versionFor({ since }: CachedBlock, kind: string): ResourceVersion | undefined {
    const listed = this.#newest.get(kind);
    return listed && listed.startedAt - since >= BLOCK_EXPIRY ? listed.version : undefined;
  }
}
