import { LRUCache } from 'lru-cache';
import { messageOf } from '../api/object.ts';
import { EVENTS, type TypeMeta } from '../api/resource.ts';
import { hashedName } from '../api/text.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../kube/clock.ts';
import type { Logger } from './logger.ts';

export interface Event {
  about: TypeMeta & { namespace?: string; name: string; uid?: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/**
 * The least time between equal Events, so that a controller which retries a refused pod does not cause a
 * write each time.
 */
const REPEAT_AFTER = 60_000;
const DEFAULT_RATE = { burst: 25, perSecond: 5 };

/** Writes Events: one a minute for each object and reason, and a few a second in all. */
export class EventRecorder {
  readonly #sent = new LRUCache<string, number>({ max: 4096 });
  #tokens: number;
  #filledAt = 0;

  constructor(
    private readonly client: Pick<KubeClient, 'create'>,
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly rate = DEFAULT_RATE,
  ) {
    this.#tokens = rate.burst;
  }

  /** A recorder with a rate limit of its own. */
  withRate(rate: typeof DEFAULT_RATE): EventRecorder {
    return new EventRecorder(this.client, this.clock, this.log, rate);
  }

  /**
   * Returns false if the Event was dropped by a rate limit. Events about one object are repeats if they have
   * the same `topic`.
   */
  record({ about, type, reason, message }: Event, topic = reason): boolean {
    const now = this.clock.monotonic();
    const key = JSON.stringify([about, topic]);
    this.#tokens = Math.min(
      this.rate.burst,
      this.#tokens + ((now - this.#filledAt) / 1000) * this.rate.perSecond,
    );
    this.#filledAt = now;
    if (this.#tokens < 1 || now - (this.#sent.get(key) ?? -Infinity) < REPEAT_AFTER) return false;
    this.#tokens--;
    this.#sent.set(key, now);

    const time = new Date(this.clock.now()).toISOString();
    const name = hashedName(`berth-${about.name}`, [key, time]);
    this.client
      .create(EVENTS, {
        // Kubernetes keeps Events about cluster-scoped objects in `default`.
        metadata: {
          name,
          namespace: about.namespace === undefined || about.namespace === '' ? 'default' : about.namespace,
        },
        involvedObject: about,
        source: { component: 'berth' },
        firstTimestamp: time,
        lastTimestamp: time,
        count: 1,
        type,
        reason,
        message: message.slice(0, 1024),
      })
      .catch((error: unknown) => {
        this.log.debug({ cause: messageOf(error) }, 'cannot record an Event');
      });
    return true;
  }
}
