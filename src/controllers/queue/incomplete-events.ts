import { PODS, typeMetaOf } from '../../api/resource.ts';
import { compareText } from '../../api/text.ts';
import { isActive } from '../../queue/groups.ts';
import {
  gistOfCause,
  INCOMPLETE_EVENT,
  incompleteMessageOf,
  podOfCause,
  WHOLE_EVENT,
  type ChargedGroup,
} from '../../reports/published-group.ts';
import { RENEW_EVENT_AFTER } from '../../reports/published-wait.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { Event } from '../../telemetry/events.ts';
import type { Controller, LeaderContext, Result } from '../controller.ts';
import { StandingEvents } from './standing-events.ts';

/**
 * How long a state must last before it is told, in milliseconds. `again` is for one that a crash loop keeps coming back
 * to. A kubelet too takes a container as recovered once it has run for ten minutes.
 */
const LASTS = { news: 2000, again: 10 * 60_000 };
/** A group that is no longer incomplete is remembered for as long as an API server keeps an Event by default. */
const REMEMBERED = 2 * RENEW_EVENT_AFTER;
/** A rate of their own, so that a failed rack takes none from other Events. */
const EVENT_RATE = { burst: 25, perSecond: 5 };

type GroupName = Pick<ChargedGroup, 'key' | 'ref'>;

/** What the last plan found. */
interface Planned {
  incomplete: readonly ChargedGroup[];
  wholeGroups(): GroupName[];
}

/** What has been told of one group. Times are on the monotonic clock. */
interface History {
  key: string;
  namespace: string;
  /** As it was when it was last incomplete, at `seenAt`. */
  group: ChargedGroup;
  seenAt: number;
  isIncomplete: boolean;
  /** When each cause was told, by its gist, since the group was last said to be whole. */
  warnedAt: Map<string, number>;
  hasRecovered: boolean;
}

/** A workload that is made again under its name has had none of these Events. */
const historyKeyOf = ({ key, ref }: GroupName): string => `${key} ${ref.workload?.uid ?? ''}`;

const ageOrderOf = ({ name, demand }: PodEntry): string => `${demand.withTerms?.created ?? ''} ${name}`;

function delayOf({ group, seenAt, isIncomplete, warnedAt, hasRecovered }: History): number {
  if (!isIncomplete) return hasRecovered ? LASTS.again : LASTS.news;
  // The planner has already waited before it listed the group.
  if (warnedAt.size === 0) return 0;
  const isRepeat = seenAt - (warnedAt.get(gistOfCause(group.cause)) ?? -Infinity) < RENEW_EVENT_AFTER;
  return isRepeat ? LASTS.again : LASTS.news;
}

function noteTold(history: History): void {
  if (history.isIncomplete) history.warnedAt.set(gistOfCause(history.group.cause), history.seenAt);
  else {
    history.warnedAt.clear();
    history.hasRecovered = true;
  }
}

/** Records a Warning when a group becomes incomplete or its cause changes, and a Normal Event once it is whole again. */
export class IncompleteEvents implements Controller {
  readonly name = 'incomplete-events';
  readonly minInterval = 1000;
  readonly follows: object[];
  readonly #histories = new Map<string, History>();
  readonly #events: StandingEvents<History>;

  constructor(
    private readonly leader: LeaderContext,
    private readonly queue: Planned,
  ) {
    this.follows = [queue];
    this.#events = new StandingEvents(leader.events.withRate(EVENT_RATE), leader.view.clock, {
      topicOf: ({ group: { cause }, isIncomplete }) =>
        isIncomplete ? `${gistOfCause(cause)} ${podOfCause(cause) ?? ''}` : WHOLE_EVENT,
      delayOf,
      eventsOf: (history) => this.#eventsOf(history),
      onTold: noteTold,
    });
  }

  inputs(): unknown[] {
    return [this.queue.incomplete, ...this.#recovered()];
  }

  reconcile(): Promise<Result> {
    const now = this.leader.view.clock.monotonic();
    for (const history of this.#histories.values()) history.isIncomplete = false;
    for (const group of this.queue.incomplete) {
      const key = historyKeyOf(group);
      const { warnedAt = new Map<string, number>(), hasRecovered = false } = this.#histories.get(key) ?? {};
      const history = {
        key,
        namespace: group.namespace,
        group,
        seenAt: now,
        isIncomplete: true,
        warnedAt,
        hasRecovered,
      };
      this.#histories.set(key, history);
      this.#events.note(history);
    }
    for (const history of this.#recovered()) this.#events.note(history);
    this.#events.endRound(() => false);

    for (const [key, { seenAt }] of this.#histories)
      if (now - seenAt > REMEMBERED) this.#histories.delete(key);
    if (this.#histories.size === 0) return Promise.resolve({});
    return Promise.resolve({ requeueAfter: this.#events.isBehind ? 0 : 60_000 });
  }

  /** The whole groups whose last Event is a Warning. One that has left the list may also have been taken back, or have gone. */
  #recovered(): History[] {
    const warned = [...this.#histories.values()].filter((one) => !one.isIncomplete && one.warnedAt.size > 0);
    const whole = new Set(warned.length > 0 ? this.queue.wholeGroups().map(historyKeyOf) : []);
    return warned.filter(({ key }) => whole.has(key));
  }

  #eventsOf({ namespace, group, isIncomplete }: History): Event[] {
    const object = group.ref.workload ?? this.#oldestPodOf(group);
    if (!object) return [];
    const about = { ...object, namespace };
    return [
      isIncomplete
        ? { about, type: 'Warning', reason: INCOMPLETE_EVENT, message: incompleteMessageOf(group) }
        : { about, type: 'Normal', reason: WHOLE_EVENT, message: 'all the pods that it needs are running' },
    ];
  }

  #oldestPodOf({ key }: ChargedGroup): Event['about'] | undefined {
    const [pod] = this.leader.view.usage.members
      .get(key)
      .filter(isActive)
      .sort((a, b) => compareText(ageOrderOf(a), ageOrderOf(b)));
    return pod && { ...typeMetaOf(PODS), name: pod.name, uid: pod.uid };
  }
}
