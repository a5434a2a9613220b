import { POD, PODS, typeMetaOf } from '../../api/resource.ts';
import type { Clock } from '../../kube/clock.ts';
import { groupRefOf } from '../../queue/groups.ts';
import { causeOf, describeReason, isOftenBrief } from '../../queue/reason.ts';
import type { Wait } from '../../queue/steps.ts';
import type { Event, EventRecorder } from '../../telemetry/events.ts';

/** A reason that is often brief gets an Event only once it has lasted this long. */
const BRIEF = 2000;

interface WaitingState {
  topic: string;
  since: number;
  /** The topic of its last Event. */
  told?: string;
}

/** Records an Event for each waiting unit, and another whenever the cause changes. */
export class WaitingEvents {
  #units = new Map<string, WaitingState>();
  #next = new Map<string, WaitingState>();

  constructor(
    private readonly events: EventRecorder,
    private readonly clock: Clock,
  ) {}

  /** A group's Event goes on its oldest pod, and on its workload if it has one. */
  note({ key, namespace, kind, pods: [pod], reason }: Wait): void {
    const topic = causeOf(reason);
    const now = this.clock.monotonic();
    const old = this.#units.get(key);
    const state = old?.topic === topic ? old : { topic, since: now, told: old?.told };
    this.#next.set(key, state);
    if (!pod || state.told === topic || (isOftenBrief(reason) && now - state.since < BRIEF)) return;
    const record = (about: Event['about']) =>
      this.events.record(
        {
          about: { ...about, namespace },
          type: 'Normal',
          reason: 'QuotaQueued',
          message: describeReason(reason),
        },
        topic,
      );
    if (!record({ ...typeMetaOf(PODS), name: pod.name, uid: pod.uid })) return;
    state.told = topic;
    const workload = kind === POD ? undefined : groupRefOf(pod)?.workload;
    if (workload) record(workload);
  }

  /** Whether some unit has yet to get the Event for its cause. */
  get isBehind(): boolean {
    return [...this.#units.values()].some(({ topic, told }) => told !== topic);
  }

  /** Forgets the units that no longer wait. One whose release is being retried may yet wait for the same cause. */
  endPlan(isBeingReleased: (key: string) => boolean): void {
    for (const [key, state] of this.#units)
      if (!this.#next.has(key) && isBeingReleased(key)) this.#next.set(key, state);
    this.#units = this.#next;
    this.#next = new Map();
  }
}
