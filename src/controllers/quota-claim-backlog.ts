import { objectKey, type ObjectRef } from '../api/resource.ts';
import type { Clock } from '../kube/clock.ts';

export const ROUND = 100;
/**
 * How many objects get their quota claims written in one round. With a round every 100 ms, that is 100 a
 * second, or 10 while busy.
 */
const PER_ROUND = { quiet: 10, busy: 1 };
/**
 * Pressure is a decaying count of charge changes. These thresholds are reached at about 20 and 100 changes a
 * second.
 */
const PRESSURE = { burst: 15, busy: 75 };
const PRESSURE_HALF_LIFE = 500;
/**
 * During a burst, quota claims are delayed this much more, so that they do not compete with admissions for
 * the API server.
 */
const BURST_DELAY = 10_000;
/** The longest that one round may block the event loop, in milliseconds. */
const TIME_SLICE = 10;

export interface Task {
  object: ObjectRef;
  failures: number;
  /**
   * The object is gone, and its quota claims have already waited for a new object of the same name. They may
   * now be deleted.
   */
  hasWaited?: true;
}

/** A rate-limited work queue of the objects whose quota claims may be out of date. */
export class QuotaClaimBacklog {
  readonly #tasks = new Map<string, Task & { due: number }>();
  #pressure = 0;
  #lastRound = -Infinity;

  constructor(private readonly clock: Clock) {}

  get isEmpty(): boolean {
    return this.#tasks.size === 0;
  }

  /** Queues an object. If it is already queued, it keeps its earlier due time. */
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

  /**
   * Passes due tasks to `start` until the round's allowance of writes is used. `start` returns `undefined`
   * for a task that needs no write.
   */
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
