import { messageOf } from '../../api/object.ts';
import { ApiError } from '../../kube/api-error.ts';
import { backoff, type Clock } from '../../kube/clock.ts';

/** How long a release that keeps meeting conflicts, 429s or 5xxs keeps its room from the units behind it. */
const KEEP_ROOM_FOR = 90_000;
const MAX_RETRY_DELAY = 2000;
const MAX_BACKOFF = 30_000;

interface Failures {
  since: number;
  count: number;
  retryAt: number;
  /** Set once the unit has given up its room. */
  refusal?: string;
  /** The uids of the members whose dry run has passed. */
  passed?: Set<string>;
}

/**
 * Whether a failure is likely to pass. Berth's own 403 is: a write that the view had yet to show took the
 * room, and the next plan will see that.
 */
function isTransient(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  const isOwn = error.code === 403 && /\.berth\.dev" denied the request: exceeded quota/.test(error.detail);
  return isOwn || [0, 404, 409, 429].includes(error.code) || error.code >= 500;
}

/** The steps that have failed, by key: when to try each again, and whether it still keeps its room. */
export class Attempts {
  readonly #failures = new Map<string, Failures>();

  constructor(private readonly clock: Clock) {}

  /** Whether any step is keeping its room until its next try. */
  get isRetrying(): boolean {
    return [...this.#failures.values()].some(({ refusal }) => refusal === undefined);
  }

  isDue(key: string): boolean {
    return this.clock.monotonic() >= (this.#failures.get(key)?.retryAt ?? -Infinity);
  }

  readonly hasFailed = (key: string): boolean => this.#failures.has(key);

  wasRefused(key: string): boolean {
    return this.#failures.get(key)?.refusal !== undefined;
  }

  readonly refusalOf = (key: string): string | undefined =>
    this.isDue(key) ? undefined : this.#failures.get(key)?.refusal;

  passedDryRuns(key: string): Set<string> {
    return this.#failures.get(key)?.passed ?? new Set();
  }

  failed(key: string, error: unknown, passed: Set<string>): void {
    const now = this.clock.monotonic();
    const { since = now, count = 0 } = this.#failures.get(key) ?? {};
    const keepsRoom = isTransient(error) && now - since < KEEP_ROOM_FOR;
    const cause = error instanceof ApiError && !error.unauthorized ? error.detail : messageOf(error);
    // A refusal starts at four doublings from 100 ms, so that the units behind it have time to take the room.
    const delay = keepsRoom
      ? backoff(this.clock, count, MAX_RETRY_DELAY)
      : backoff(this.clock, count + 4, MAX_BACKOFF);
    const outcome = keepsRoom ? { passed } : { refusal: cause };
    this.#failures.set(key, { since, count: count + 1, retryAt: now + delay, ...outcome });
  }

  succeeded(key: string): void {
    this.#failures.delete(key);
  }

  /** Forgets the units that have gone, or that wait for another reason and so start afresh. */
  keepOnly(isCurrent: (key: string) => boolean): void {
    for (const key of this.#failures.keys()) if (!isCurrent(key)) this.#failures.delete(key);
  }
}
