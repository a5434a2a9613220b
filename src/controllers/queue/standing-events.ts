import type { Clock } from '../../kube/clock.ts';
import { TokenBucket } from '../../kube/token-bucket.ts';
import { RENEW_EVENT_AFTER } from '../../reports/published-wait.ts';
import { REPEAT_AFTER, type Event, type EventRecorder } from '../../telemetry/events.ts';

/** One pod that ends early can outdate hundreds of Events at once. */
const CORRECTIONS = { burst: 50, perSecond: 1 };

/** A subject as its last Event had it. `at` and every `now` here are in milliseconds since the epoch. */
interface Told<Subject> {
  subject: Subject;
  at: number;
}

/** How the state of one sort of subject is told. */
export interface Telling<Subject> {
  /** What needs a new Event when it changes. */
  topicOf(subject: Subject): string;
  /** How long a topic must have lasted before it is told, in milliseconds. */
  delayOf(subject: Subject): number;
  /** Whether an Event should be renewed early, though its topic holds. That is done slowly, and once a minute at most. */
  isOutdated?(told: Told<Subject>, subject: Subject, now: number): boolean;
  /** The Event, and then any copies of it, which are not retried. */
  eventsOf(subject: Subject, now: number): Event[];
  onTold?(subject: Subject): void;
}

interface State<Subject> {
  /** As the last round left it. */
  subject: Subject;
  topic: string;
  since: number;
  /** Its last Event. */
  told?: Told<Subject> & { topic: string; correctFrom: number; renewAt: number };
}

/** Records an Event for each subject of a round, another whenever its topic changes, and another before that one expires. */
export class StandingEvents<Subject extends { key: string; namespace: string }> {
  #subjects = new Map<string, State<Subject>>();
  #next = new Map<string, State<Subject>>();
  readonly #corrections = new TokenBucket(CORRECTIONS);

  constructor(
    private readonly events: EventRecorder,
    private readonly clock: Clock,
    private readonly telling: Telling<Subject>,
  ) {}

  note(subject: Subject): void {
    const now = this.clock.monotonic();
    const topic = this.telling.topicOf(subject);
    const old = this.#subjects.get(subject.key);
    const state = { subject, topic, since: old?.topic === topic ? old.since : now, told: old?.told };
    this.#next.set(subject.key, state);
    if (state.told?.topic !== topic && now - state.since >= this.telling.delayOf(subject)) this.#tell(state);
  }

  /** Whether some subject has yet to get the Event for its topic. */
  get isBehind(): boolean {
    return [...this.#subjects.values()].some(({ topic, told }) => told?.topic !== topic);
  }

  /** Forgets the subjects that this round did not note, except those that may come back with the same topic. */
  endRound(mayComeBack: (key: string) => boolean): void {
    // Renewals come last, so that they take only what news has left of the rate.
    const [now, timeOfDay] = [this.clock.monotonic(), this.clock.now()];
    for (const state of this.#next.values()) {
      const { subject, topic, told } = state;
      if (told?.topic !== topic) continue;
      const needsCorrection = now >= told.correctFrom && this.telling.isOutdated?.(told, subject, timeOfDay);
      if (now >= told.renewAt || (needsCorrection && this.#corrections.tryTake(now))) this.#tell(state);
    }

    for (const [key, state] of this.#subjects)
      if (!this.#next.has(key) && mayComeBack(key)) this.#next.set(key, state);
    this.#subjects = this.#next;
    this.#next = new Map();
  }

  #tell(state: State<Subject>): void {
    const { subject, topic } = state;
    if (!this.events.hasRoomIn(subject.namespace)) return;
    const at = this.clock.now();
    const [event, ...copies] = this.telling.eventsOf(subject, at);
    const now = this.clock.monotonic();
    const told = { subject, at, topic, correctFrom: now + REPEAT_AFTER, renewAt: now + RENEW_EVENT_AFTER };
    const retrySoon = () => (told.renewAt = now + REPEAT_AFTER);
    if (!event || !this.events.record(event, topic, retrySoon)) return;
    state.told = told;
    for (const copy of copies) this.events.record(copy, topic);
    this.telling.onTold?.(subject);
  }
}
