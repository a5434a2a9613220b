// A plan reads every pod in the queue, and a replay makes a plan for each event. So of the jobs that wait, the planner
// is shown only those that could change a plan. A job cannot while an earlier one that is just like it waits.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { ESTIMATES } from '../../queue/time/front.ts';
import type { Shape } from './templates.ts';

export interface Queued {
  namespace: string;
  shape: Shape;
  /** Rises with each job that joins the queue. */
  order: number;
  /** In seconds. It is infinite if there is none. */
  timeLimit: number;
  isShown: boolean;
}

/** The jobs of one shape, oldest first. */
interface Lane<T> {
  jobs: T[];
  /** How many have a time limit. */
  limited: number;
}

/** The lanes of one namespace. */
type Line<T> = Map<Shape, Lane<T>>;

/** Those that get an estimate, and the first that does not. */
const FRONT = ESTIMATES.inLine + 1;
/** A few more are shown than are needed, so that the start of one or two does not spoil a plan. */
const SPARE = 2;
/** How many jobs of one shape may wait for nodes, each keeping its own, before the rest are left out. */
const MAX_KEEPERS = 32;

const inLineOrder = ({ shape: a, order: ofA }: Queued, { shape: b, order: ofB }: Queued): number =>
  Number(a.terms.preemptible ?? 0) - Number(b.terms.preemptible ?? 0) ||
  (b.terms.priority ?? 0) - (a.terms.priority ?? 0) ||
  ofA - ofB;

export class Backlog<T extends Queued> {
  readonly #lines = new Map<string, Line<T>>();
  readonly #changed = new Set<Line<T>>();
  #hidden = 0;
  /** Those for which the last plan kept room. */
  #keepers: ReadonlySet<T> = new Set();
  /** Whether any job has had a time limit, so that there can be estimates and backfill. */
  #hasLimits = false;

  constructor(private readonly showsAll = false) {}

  add(job: T): void {
    const line = getOrCreate(this.#lines, job.namespace, (): Line<T> => new Map());
    const lane = getOrCreate(line, job.shape, (): Lane<T> => ({ jobs: [], limited: 0 }));
    lane.jobs.push(job);
    lane.limited += Number(job.timeLimit < Infinity);
    this.#hasLimits ||= lane.limited > 0;
    this.#hidden++;
    this.#changed.add(line);
  }

  /** For one that has been shown. It need not be in the backlog. */
  remove(job: T): void {
    const line = this.#lines.get(job.namespace);
    const lane = line?.get(job.shape);
    const at = lane?.jobs.indexOf(job) ?? -1;
    if (!line || !lane || at < 0) return;
    lane.jobs.splice(at, 1);
    lane.limited -= Number(job.timeLimit < Infinity);
    if (lane.jobs.length === 0) line.delete(job.shape);
    this.#changed.add(line);
  }

  /** Whether a job that is hidden could change the last plan. */
  get hasNews(): boolean {
    return this.#hidden > 0 && [...this.#changed].some((line) => this.#needed(line, 0, this.#keepers)[0]);
  }

  /** The jobs to show before a plan. */
  reveal(): T[] {
    const lines = this.#hidden > 0 ? [...this.#changed] : [];
    this.#changed.clear();
    return this.#show(lines.flatMap((line) => this.#needed(line, SPARE, this.#keepers)));
  }

  /**
   * The jobs that a plan should have seen, given those that it started or set aside, and those for which it kept
   * room. If there are any, the plan must be made again.
   */
  missedBy(leaving: readonly T[], keeping: readonly T[]): T[] {
    const byShape = groupBy(keeping, ({ shape }) => shape);
    this.#keepers = new Set([...byShape.values()].flatMap((alike) => alike.slice(0, MAX_KEEPERS - 1)));
    if (this.#hidden === 0) return [];
    const passed = new Set([...leaving, ...this.#keepers]);
    const lines = new Set([...passed].flatMap(({ namespace }) => this.#lines.get(namespace) ?? []));
    const spoilt = [...lines].filter((line) => this.#needed(line, 0, passed).length > 0);
    return this.#show(spoilt.flatMap((line) => this.#needed(line, SPARE, passed)));
  }

  #show(jobs: T[]): T[] {
    for (const job of jobs) job.isShown = true;
    this.#hidden -= jobs.length;
    return jobs.sort((a, b) => a.order - b.order);
  }

  /** The hidden jobs that a plan needs beyond those that are `passed`. With `spare`, a lane doubles until it is long enough. */
  #needed(line: Line<T>, spare: number, passed: ReadonlySet<T>): T[] {
    const [needed, front] = [new Set<T>(), new Array<T>()];
    for (const { jobs, limited } of line.values()) {
      let [place, heads, shortest] = [0, 1 + spare, Infinity];
      for (const job of jobs) {
        if (passed.has(job)) {
          if (spare > 0) heads++;
          continue;
        }
        // Only one that is shorter than all before it could be backfilled in their place.
        if (this.showsAll || place < heads || job.timeLimit < shortest) needed.add(job);
        shortest = Math.min(shortest, job.timeLimit);
        if (place++ < FRONT + spare) front.push(job);
        else if (limited === 0 && place >= heads && !this.showsAll) break;
      }
    }
    if (this.#hasLimits) for (const job of front.sort(inLineOrder).slice(0, FRONT + spare)) needed.add(job);
    return [...needed].filter(({ isShown }) => !isShown);
  }
}
