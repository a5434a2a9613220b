import { LRUCache } from 'lru-cache';
import { getOrCreate } from '../api/collections.ts';
import type { StringMap } from '../api/object.ts';
import { EVENTS, type TypeMeta } from '../api/resource.ts';
import { hashedName } from '../api/text.ts';
import { hasCode } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import { TokenBucket } from '../kube/token-bucket.ts';
import type { FailureLog } from './failure-log.ts';

export interface Event {
  about: TypeMeta & { namespace?: string; name: string; uid?: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  annotations?: StringMap;
  /** The replica, for an Event that is about it. */
  reportingInstance?: string;
}

/**
 * The least time between equal Events, so that a controller which retries a refused pod does not cause a
 * write each time.
 */
export const REPEAT_AFTER = 60_000;
const DEFAULT_RATE = { burst: 25, perSecond: 5 };

/** This many namespaces can write at their full rate before they take from one another. */
const NAMESPACES_AT_FULL_RATE = 3;

/** Each write in flight takes a connection, and opening hundreds at once would stall the event loop. */
const WRITES_AT_ONCE = 16;

/** Writes Events: one a minute for each object and reason, and a few a second for each namespace. */
export class EventRecorder {
  readonly #sent = new LRUCache<string, number>({ max: 4096 });
  readonly #byNamespace = new LRUCache<string, TokenBucket>({ max: 1024 });
  readonly #inAll: TokenBucket;
  readonly #backlog: (() => Promise<unknown>)[] = [];
  #writers = 0;

  constructor(
    private readonly client: Pick<KubeClient, 'create'>,
    private readonly clock: Clock,
    private readonly failures: FailureLog,
    private readonly rate = DEFAULT_RATE,
  ) {
    this.#inAll = new TokenBucket({
      burst: rate.burst * NAMESPACES_AT_FULL_RATE,
      perSecond: rate.perSecond * NAMESPACES_AT_FULL_RATE,
    });
  }

  /** A recorder with a rate limit of its own. */
  withRate(rate: typeof DEFAULT_RATE): EventRecorder {
    return new EventRecorder(this.client, this.clock, this.failures, rate);
  }

  #bucketsOf(namespace = ''): TokenBucket[] {
    return [this.#inAll, getOrCreate(this.#byNamespace, namespace, () => new TokenBucket(this.rate))];
  }

  /** Whether the rate limits allow an Event now, and the API server is keeping up. */
  hasRoomIn(namespace: string | undefined): boolean {
    if (this.#backlog.length >= this.rate.burst * NAMESPACES_AT_FULL_RATE) return false;
    const now = this.clock.monotonic();
    return this.#bucketsOf(namespace).every((bucket) => bucket.hasToken(now));
  }

  /**
   * Returns false if the Event was dropped by a rate limit. Events about one object are repeats if they have
   * the same `topic`. `onLost` is called if the write fails in a way that may pass.
   */
  record(
    { about, type, reason, message, annotations, reportingInstance }: Event,
    topic = reason,
    onLost?: () => void,
  ): boolean {
    const now = this.clock.monotonic();
    if (!this.hasRoomIn(about.namespace)) return false;
    const key = JSON.stringify([about, topic]);
    if (now - (this.#sent.get(key) ?? -Infinity) < REPEAT_AFTER) return false;
    for (const bucket of this.#bucketsOf(about.namespace)) bucket.take();
    this.#sent.set(key, now);

    const time = new Date(this.clock.now()).toISOString();
    const name = hashedName(`berth-${about.name}`, [key, time, reportingInstance ?? '']);
    const event = {
      // Kubernetes keeps Events about cluster-scoped objects in `default`.
      metadata: {
        name,
        namespace: about.namespace === undefined || about.namespace === '' ? 'default' : about.namespace,
        annotations,
      },
      involvedObject: about,
      source: { component: 'berth' },
      reportingInstance,
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
      type,
      reason,
      message: message.slice(0, 1024),
    };
    this.#backlog.push(() =>
      this.client.create(EVENTS, event).catch((error: unknown) => {
        // A tenant's own object can cause these: its namespace may be ending, or its name not valid.
        if (hasCode(error, 403, 404, 409, 422) && !error.unauthorized) return;
        this.failures.report('events', error);
        onLost?.();
      }),
    );
    if (this.#writers < WRITES_AT_ONCE) void this.#writeBacklog();
    return true;
  }

  async #writeBacklog(): Promise<void> {
    this.#writers++;
    for (let write = this.#backlog.shift(); write; write = this.#backlog.shift()) await write();
    this.#writers--;
  }
}
