import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Clock } from '../kube/clock.ts';
import type { ClusterReader } from './cluster-reader.ts';
import type { Connection } from './protocol.ts';

/** In milliseconds. The Lease and records are not watched, and grants start and end with no event. */
const MAX_AGE = 10_000;
/** In a busy cluster a view is made again only after a rest this many times as long as it took. */
const REST_FACTOR = 3;
const VIEWS_KEPT = 16;
/** A failure costs new lists of everything, so a view that keeps failing is tried after these waits, and then the last. */
const RETRY_WAITS = [0, 2000, 5000, 15_000];

export interface Rendered {
  body: string;
  etag: string;
  readAt: string;
}

interface Kept {
  rendered: Promise<Rendered>;
  /** Each reader counts its revisions from 0. */
  generation: number;
  revision: number;
  failures: number;
  madeAt: number;
  restsUntil: number;
}

/** Keeps each view's JSON for as long as it is current, and knows whether the cluster is still there. */
export class LiveViews {
  #reader?: ClusterReader;
  #generation = 0;
  #lost?: Connection['lost'];
  #isUnreachable = false;
  readonly #kept = new LRUCache<string, Kept>({ max: VIEWS_KEPT });

  constructor(
    private readonly open: () => ClusterReader,
    private readonly clock: Clock,
  ) {}

  get reader(): ClusterReader {
    return (this.#reader ??= this.open());
  }

  get lost(): Connection['lost'] {
    return this.#lost;
  }

  /** A watch that has stalled shows no error, so the caller also asks the API server itself. */
  noteProbe(failure: string | undefined): void {
    const [watchError] = this.#reader?.sources.watchErrors.values() ?? [];
    const cause = failure ?? watchError;
    this.#isUnreachable = failure !== undefined;
    this.#lost =
      cause === undefined
        ? undefined
        : { since: this.#lost?.since ?? new Date(this.clock.now()).toISOString(), cause };
  }

  render(key: string, read: (reader: ClusterReader) => Promise<unknown>): Promise<Rendered> {
    const { reader, clock } = this;
    const [old, now, { revision }] = [this.#kept.get(key), clock.monotonic(), reader.sources];
    const generation = this.#generation;
    const isCurrent =
      old?.generation === generation && old.revision === revision && now - old.madeAt < MAX_AGE;
    // While only some watch fails, the other kinds still change.
    if (old && (this.#isUnreachable || now < old.restsUntil || isCurrent)) return old.rendered;

    const rendered = read(reader).then(
      (data) => {
        const body = JSON.stringify(data);
        kept.restsUntil = clock.monotonic() + Math.min(MAX_AGE, (clock.monotonic() - now) * REST_FACTOR);
        return {
          body,
          readAt: new Date(clock.now()).toISOString(),
          etag: `"${createHash('sha256').update(body).digest('base64url')}"`,
        };
      },
      (error: unknown) => {
        kept.failures = (old?.failures ?? 0) + 1;
        kept.restsUntil = clock.monotonic() + Math.max(...RETRY_WAITS.slice(0, kept.failures));
        // A first list that failed is never tried again by its reader.
        if (this.#reader === reader) this.close();
        throw error;
      },
    );
    const kept: Kept = { rendered, generation, revision, failures: 0, madeAt: now, restsUntil: Infinity };
    this.#kept.set(key, kept);
    return rendered;
  }

  close(): void {
    this.#reader?.close();
    this.#reader = undefined;
    this.#generation++;
  }
}
