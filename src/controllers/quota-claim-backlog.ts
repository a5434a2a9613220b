import { objectKey, type ObjectRef } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';

export const ROUND = 100;
/** Objects written for in one round: 100 a second, and 10 while objects change faster than that. */
const PER_ROUND = { quiet: 10, busy: 1 };
/** The pressure from about 20 changes a second, and from about 100. */
const PRESSURE = { burst: 15, busy: 75 };
const PRESSURE_HALF_LIFE = 500;
/** During a burst, claims wait this much longer, so that admissions have the API server to themselves. */
const BURST_DELAY = 10_000;
/** How long one round may keep admissions from running. */
const TIME_SLICE = 10;

export interface Task {
  object: ObjectRef;
  failures: number;
  /** The object has gone, and its claims have waited for one of that name. */
  releasing?: true;
}

/** The objects whose claims may be wrong, and the pace at which they are looked at. */
export class QuotaClaimBacklog {
  readonly #tasks = new Map<string, Task & { due: number }>();
  #pressure = 0;
  #lastRound = -Infinity;

  constructor(private readonly clock: Clock) {}

  /** An object that already waits keeps its turn. */
  add({ kind, namespace, name }: ObjectRef, delay: number): void {
    const object = { kind, namespace, name };
    if (!this.#tasks.has(objectKey(object))) this.retry({ object, failures: 0 }, delay);
  }

  retry(task: Task, delay: number): void {
    this.#tasks.set(objectKey(task.object), { ...task, due: this.clock.monotonic() + delay });
  }

  noteChange(): void {
    this.#pressure++;
  }

  /** Offers due tasks to `start` until enough writes are under way. It gives nothing for one that needs none. */
  round<T>(isReady: (object: ObjectRef) => boolean, start: (task: Task) => T | undefined): T[] {
    const now = this.clock.monotonic();
    this.#pressure *= 0.5 ** ((now - this.#lastRound) / PRESSURE_HALF_LIFE);
    this.#lastRound = now;
    const allowance = this.#pressure > PRESSURE.busy ? PER_ROUND.busy : PER_ROUND.quiet;
    const dueBy = this.#pressure > PRESSURE.burst ? now - BURST_DELAY : now;
    const started: T[] = [];
    for (const [key, task] of this.#tasks) {
      if (task.due > dueBy) continue;
      this.#tasks.delete(key);
      if (isReady(task.object)) {
        const work = start(task);
        if (work) started.push(work);
      } else this.retry(task, ROUND);
      if (started.length >= allowance || this.clock.monotonic() - now > TIME_SLICE) break;
    }
    return started;
  }
}
