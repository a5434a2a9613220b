// Under fixed grants thousands of a team's jobs wait. Only those that could start next are made into pods.
import { ESTIMATES } from '../../src/queue/time/front.ts';

export class Backlog {
  /** In the order of their submission. */
  #jobs = [];
  readonly #shown = new Set();
  #due = [];
  #hasChanged = false;

  constructor(
    readonly showsAll,
    readonly hasLimits,
  ) {}

  add(job) {
    this.#jobs.push(job);
    this.#hasChanged = true;
  }

  remove(job) {
    this.#jobs.splice(this.#jobs.indexOf(job), 1);
    this.#shown.delete(job);
    this.#hasChanged = true;
  }

  get hasMoreToReveal() {
    if (this.#hasChanged) this.#due = this.#couldStartNext().filter((job) => !this.#shown.has(job));
    this.#hasChanged = false;
    return this.#due.length > 0;
  }

  reveal() {
    const due = this.hasMoreToReveal ? this.#due.splice(0) : [];
    for (const job of due) this.#shown.add(job);
    return due;
  }

  /** Behind the front, a job cannot be backfilled while an earlier one of its size waits that is no longer. */
  #couldStartNext() {
    if (this.showsAll) return this.#jobs;
    if (!this.hasLimits) return this.#jobs.slice(0, ESTIMATES.inLine);
    const shortest = new Map();
    return this.#jobs.filter(({ gpus, duration }, i) => {
      const isShortest = duration < (shortest.get(gpus) ?? Infinity);
      if (isShortest) shortest.set(gpus, duration);
      return isShortest || i <= ESTIMATES.inLine;
    });
  }
}
