import { POD, PODS, typeMetaOf } from '../../api/resource.ts';
import type { Clock } from '../../kube/clock.ts';
import { groupRefOf } from '../../queue/groups.ts';
import { gistOf, isOftenBrief } from '../../queue/reason.ts';
import type { Wait } from '../../queue/steps.ts';
import {
  eventAnnotationsOf,
  publishedMessageOf,
  QUEUED_EVENT,
  RENEW_EVENT_AFTER,
} from '../../reports/published-wait.ts';
import { REPEAT_AFTER, type Event, type EventRecorder } from '../../telemetry/events.ts';

/** A reason that is often brief gets an Event only once it has lasted this long. */
const BRIEF = 2000;

interface WaitingState {
  /** As the last plan left it. */
  wait: Wait;
  /** What needs a new Event when it changes. A position, and the figures of a reason, do not. */
  topic: string;
  since: number;
  /** Its last Event. */
  told?: { topic: string; renewAt: number };
}

/** Readers find a unit's Event by its oldest pod, and add up what is queued from its cost. */
const topicOf = ({ pods, reason, cost }: Wait): string =>
  [pods[0]?.uid, gistOf(reason), ...cost.map(({ account, amount }) => `${account.key}${amount}`)].join();

/** Records an Event for each waiting unit, another whenever its cause or cost changes, and another before that one expires. */
export class WaitingEvents {
  #units = new Map<string, WaitingState>();
  #next = new Map<string, WaitingState>();

  constructor(
    private readonly events: EventRecorder,
    private readonly clock: Clock,
  ) {}

  note(wait: Wait): void {
    const now = this.clock.monotonic();
    const topic = topicOf(wait);
    const old = this.#units.get(wait.key);
    const state = { wait, topic, since: old?.topic === topic ? old.since : now, told: old?.told };
    this.#next.set(wait.key, state);
    const isTooSoon = isOftenBrief(wait.reason) && now - state.since < BRIEF;
    if (state.told?.topic !== topic && !isTooSoon) this.#tell(state);
  }

  /** Whether some unit has yet to get the Event for its cause. */
  get isBehind(): boolean {
    return [...this.#units.values()].some(({ topic, told }) => told?.topic !== topic);
  }

  /** Forgets the units that no longer wait. One whose release is being retried may yet wait for the same cause. */
  endPlan(isBeingReleased: (key: string) => boolean): void {
    // Renewals come last, so that they take only what news has left of the rate.
    const now = this.clock.monotonic();
    for (const state of this.#next.values())
      if (state.told?.topic === state.topic && now >= state.told.renewAt) this.#tell(state);

    for (const [key, state] of this.#units)
      if (!this.#next.has(key) && isBeingReleased(key)) this.#next.set(key, state);
    this.#units = this.#next;
    this.#next = new Map();
  }

  /** A group's Event goes on its oldest pod, and on its workload if it has one. */
  #tell(state: WaitingState): void {
    const { wait, topic } = state;
    const {
      namespace,
      kind,
      pods: [pod],
    } = wait;
    if (!pod || !this.events.hasRoomIn(namespace)) return;
    const content = {
      reason: QUEUED_EVENT,
      message: publishedMessageOf(wait),
      annotations: eventAnnotationsOf(wait),
    };
    const record = (about: Event['about'], onLost?: () => void) =>
      this.events.record({ about: { ...about, namespace }, type: 'Normal', ...content }, topic, onLost);
    const now = this.clock.monotonic();
    const told = { topic, renewAt: now + RENEW_EVENT_AFTER };
    const retrySoon = () => (told.renewAt = now + REPEAT_AFTER);
    if (!record({ ...typeMetaOf(PODS), name: pod.name, uid: pod.uid }, retrySoon)) return;
    state.told = told;
    const workload = kind === POD ? undefined : groupRefOf(pod)?.workload;
    if (workload) record(workload);
  }
}
