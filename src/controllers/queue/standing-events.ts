import type { Clock } from '../../kube/clock.ts';
import { RENEW_EVENT_AFTER } from '../../reports/published-wait.ts';
import { REPEAT_AFTER, type Event, type EventRecorder } from '../../telemetry/events.ts';

/** How the state of one sort of subject is told. */
export interface Telling<Subject> {
  /** What needs a new Event when it changes. */
  topicOf(subject: Subject): string;
  /** How long a topic must have lasted before it is told, in milliseconds. */
  delayOf(subject: Subject): number;
  /** The Event, and then any copies of it, which are not retried. */
  eventsOf(subject: Subject): Event[];
  onTold?(subject: Subject): void;
}

interface State<Subject> {
  /** As the last round left it. */
  subject: Subject;
  topic: string;
  since: number;
  /** Its last Event. */
  told?: { topic: string; renewAt: number };
}

/** Records an Event for each subject of a round, another whenever its topic changes, and another before that one expires. */
export class StandingEvents<Subject extends { key: string; namespace: string }> {
  #subjects = new Map<string, State<Subject>>();
  #next = new Map<string, State<Subject>>();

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
    const now = this.clock.monotonic();
    for (const state of this.#next.values())
      if (state.told?.topic === state.topic && now >= state.told.renewAt) this.#tell(state);

    for (const [key, state] of this.#subjects)
      if (!this.#next.has(key) && mayComeBack(key)) this.#next.set(key, state);
    this.#subjects = this.#next;
    this.#next = new Map();
  }

  #tell(state: State<Subject>): void {
    const { subject, topic } = state;
    if (!this.events.hasRoomIn(subject.namespace)) return;
    const [event, ...copies] = this.telling.eventsOf(subject);
    const now = this.clock.monotonic();
    const told = { topic, renewAt: now + RENEW_EVENT_AFTER };
    const retrySoon = () => (told.renewAt = now + REPEAT_AFTER);
    if (!event || !this.events.record(event, topic, retrySoon)) return;
    state.told = told;
    for (const copy of copies) this.events.record(copy, topic);
    this.telling.onTold?.(subject);
  }
}
