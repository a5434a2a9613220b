// Joins the runs of an evicted job, since the replay makes evictions of its own.
import { groupBy } from '../../api/collections.ts';
import { MAX_SECONDS } from '../../api/duration.ts';
import type { Job } from '../simulate/job.ts';

/** The rows whose outcome is `Evicted`, each with when it started, if the file says. */
export type Evictions = ReadonlyMap<Job, number | undefined>;

/**
 * How many seconds from a run's end its next row may have been submitted. Near pairs are made first, so that a pod that
 * was never replaced does not take the row that replaced another.
 */
const REACHES = [0, 2, 10, 60, 600, 3600, Infinity];
/** What is added to a job that was evicted for good, so that it still runs when the replay comes to evict it. In seconds. */
const UNKNOWN_REST = 60;

/** Rows in order of submission, from which the nearest to a time is taken in about constant time after a binary search. */
class Unpaired {
  readonly #jobs: readonly Job[];
  /** Where to look next from the index of a row that is taken. */
  readonly #later = new Map<number, number>();
  readonly #earlier = new Map<number, number>();

  constructor(jobs: readonly Job[]) {
    this.#jobs = jobs;
  }

  static #follow(skips: Map<number, number>, from: number): number {
    const passed = [];
    let at = from;
    for (let next = skips.get(at); next !== undefined; next = skips.get(at)) {
      passed.push(at);
      at = next;
    }
    for (const index of passed) skips.set(index, at);
    return at;
  }

  #firstFrom(time: number): number {
    let [low, high] = [0, this.#jobs.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#jobs[middle]?.submitted ?? Infinity) < time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The row nearest to `end`, of those that were submitted after `start`. */
  take(start: number, end: number, reach: number): Job | undefined {
    const first = this.#firstFrom(Math.max(end, start + 1));
    const [before, after] = [
      Unpaired.#follow(this.#earlier, first - 1),
      Unpaired.#follow(this.#later, first),
    ];
    const distanceOf = (index: number) => {
      const job = this.#jobs[index];
      return job && job.submitted > start ? Math.abs(job.submitted - end) : Infinity;
    };
    const index = distanceOf(before) < distanceOf(after) ? before : after;
    if (distanceOf(index) === Infinity || distanceOf(index) > reach) return undefined;
    this.#later.set(index, index + 1);
    this.#earlier.set(index, index - 1);
    return this.#jobs[index];
  }
}

/** Pairs rows of one namespace, kind, name and size. Each next row was submitted later, so no chain is a ring. */
function pair(rows: readonly Job[], evictions: Evictions, nextOf: Map<Job, Job>): void {
  const unpaired = new Unpaired(rows);
  let runs = rows
    .filter((job) => evictions.has(job))
    .map((job) => {
      const started = evictions.get(job);
      const start = Math.max(job.submitted, started ?? 0);
      return { job, start, end: start + job.duration, isEndKnown: started !== undefined };
    })
    .sort((a, b) => a.end - b.end);
  for (const reach of REACHES)
    runs = runs.filter(({ job, start, end, isEndKnown }) => {
      // A row that is over an hour away is another job of the same name, unless a wait of unknown length lies between.
      const next = reach === Infinity && isEndKnown ? undefined : unpaired.take(start, end, reach);
      if (next) nextOf.set(job, next);
      return !next;
    });
}

function pairAll(rows: readonly Job[], evictions: Evictions): Map<Job, Job> {
  const names = new Set([...evictions.keys()].map(({ name }) => name));
  const alike = groupBy(
    rows.filter(({ name }) => name !== undefined && names.has(name)),
    ({ namespace, kind, name, gpus }) => JSON.stringify([namespace, kind, name, gpus]),
  );
  const nextOf = new Map<Job, Job>();
  for (const group of alike.values()) if (group.length > 1) pair(group, evictions, nextOf);
  return nextOf;
}

/**
 * `rows` are in order of submission, and so is the answer. A row that never started has a duration of 0. It is a link of
 * its chain all the same, or else the run before it would be paired with another pod's.
 */
export function joinRuns(
  rows: readonly Job[],
  evictions: Evictions,
  checkpoint: number,
): { jobs: Job[]; laterRuns: number } {
  const nextOf = pairAll(rows, evictions);
  const laterRows = new Set(nextOf.values());
  const keptOf = ({ duration }: Job) => (checkpoint > 0 ? duration - (duration % checkpoint) : 0);

  function join(first: Job): Job {
    let [kept, last]: [number, Job?] = [0];
    for (let row: Job | undefined = first; row; row = nextOf.get(row)) {
      if (row.duration === 0) continue;
      if (last) kept += keptOf(last);
      last = row;
    }
    if (!last) return first;
    const known = Math.min(kept + last.duration, MAX_SECONDS);
    if (!evictions.has(last)) return { ...first, duration: known };
    const guess = Math.min(known + UNKNOWN_REST, first.timeLimit ?? MAX_SECONDS);
    return { ...first, duration: Math.max(known, guess), endsIfEvicted: true };
  }

  const jobs = rows
    .filter((row) => !laterRows.has(row))
    .map((row) => (evictions.has(row) ? join(row) : row))
    .filter(({ duration }) => duration > 0);
  const runs = rows.reduce((count, { duration }) => count + Number(duration > 0), 0);
  return { jobs, laterRuns: runs - jobs.length };
}
