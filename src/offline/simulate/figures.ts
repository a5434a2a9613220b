// The figures of one run, as `berth simulate -o json` prints them.
import { groupBy } from '../../api/collections.ts';
import type { Consumer } from '../../api/fields.ts';
import { compareNumerically } from '../../api/text.ts';
import { consumerKey } from '../../quota/account.ts';
import type { DomainJudge } from './domains.ts';
import { hasStarted, waitOf, type ReplayedJob } from './run.ts';

const HOUR = 3600;

/** A wait is `null` where no job started. */
export interface Waits {
  jobs: number;
  neverStarted: number;
  meanWaitHours: number | null;
  p95WaitHours: number | null;
  maxWaitHours: number | null;
  evictions: number;
}

/** How far each run's first estimate was from its start. */
interface Estimates {
  count: number;
  /** How many started after it. */
  late: number;
  medianErrorHours: number | null;
  p95ErrorHours: number | null;
}

export interface Figures extends Waits {
  allocatedPercent: number | null;
  workLostPercent: number | null;
  /** `null` without a topology, or where no job had several nodes. */
  fewestDomainsPercent: number | null;
  /** How many jobs reached their time limit before they were done. */
  timedOut: number;
  backfilled: number;
  estimates: Estimates;
  byConsumer: (Consumer & Waits & { gpuHours: number })[];
  bySize: ({ minGpus: number; maxGpus: number } & Waits)[];
  /** How many were evicted, and never started again. */
  stranded: number;
  /** Those, and the ones that never started. */
  unfinishedJobs: { line: number; namespace: string; name?: string; gpus: number; reason?: string }[];
}

const sum = <T>(items: readonly T[], of: (item: T) => number): number =>
  items.reduce((total, item) => total + of(item), 0);

const rounded = (value: number): number => Number(value.toFixed(4));
const inHours = (seconds: number | undefined): number | null =>
  seconds === undefined ? null : rounded(seconds / HOUR);
const percentOf = (part: number, whole: number): number | null =>
  whole > 0 ? rounded((100 * part) / whole) : null;

/** By the nearest rank. */
const percentileOf = (sorted: Float64Array, part: number): number | undefined =>
  sorted[Math.ceil(part * sorted.length) - 1];

const gpuSecondsOf = ({ job, runs }: ReplayedJob): number =>
  job.gpus * sum(runs, ({ started, ended }) => (started === undefined ? 0 : (ended ?? started) - started));

function waitsOf(jobs: readonly ReplayedJob[]): Waits {
  const started = jobs.filter(hasStarted);
  const waits = Float64Array.from(started, waitOf).sort();
  return {
    jobs: jobs.length,
    neverStarted: jobs.length - started.length,
    meanWaitHours: inHours(started.length > 0 ? sum(started, waitOf) / started.length : undefined),
    p95WaitHours: inHours(percentileOf(waits, 0.95)),
    maxWaitHours: inHours(percentileOf(waits, 1)),
    evictions: sum(jobs, ({ runs }) => runs.filter(({ outcome }) => outcome === 'Evicted').length),
  };
}

function estimatesOf(jobs: readonly ReplayedJob[]): Estimates {
  const lateness = jobs.flatMap(({ runs }) =>
    runs.flatMap(({ estimate, started }) =>
      estimate === undefined || started === undefined ? [] : started - estimate,
    ),
  );
  const errors = Float64Array.from(lateness, Math.abs).sort();
  return {
    count: errors.length,
    late: lateness.filter((seconds) => seconds > 0).length,
    medianErrorHours: inHours(percentileOf(errors, 0.5)),
    p95ErrorHours: inHours(percentileOf(errors, 0.95)),
  };
}

function fewestDomainsPercentOf(jobs: readonly ReplayedJob[], judge: DomainJudge): number | null {
  const verdicts = jobs.flatMap(({ runs, shape: { request } }) =>
    runs.flatMap(({ nodes }) => (nodes && request ? judge.areInFewest(nodes, request) : [])),
  );
  return percentOf(verdicts.filter(Boolean).length, verdicts.length);
}

/** From the first submission until the last job ended, in seconds since the epoch. */
export function spanOf(jobs: readonly ReplayedJob[]): { from: number; to: number } {
  const from = jobs[0]?.job.submitted ?? 0;
  const lastOf = ({ runs }: ReplayedJob) => runs.findLast(({ ended }) => ended !== undefined)?.ended ?? from;
  return { from, to: jobs.reduce((last, one) => Math.max(last, lastOf(one)), from) };
}

/** `gpus` is how many the nodes have. */
export function figuresOf(jobs: readonly ReplayedJob[], gpus: number, judge?: DomainJudge): Figures {
  const [{ from, to }, allocated] = [spanOf(jobs), sum(jobs, gpuSecondsOf)];
  const unfinished = jobs.filter(({ runs }) => runs.at(-1)?.outcome === 'Waiting');
  const byConsumer = [...groupBy(jobs, ({ shape }) => consumerKey(shape.consumer))]
    .sort(([a], [b]) => compareNumerically(a, b))
    .map(([, own]) => ({
      ...own[0].shape.consumer,
      ...waitsOf(own),
      gpuHours: rounded(sum(own, gpuSecondsOf) / HOUR),
    }));
  const bySize = [...groupBy(jobs, ({ job }) => 2 ** Math.floor(Math.log2(job.gpus)))]
    .sort(([a], [b]) => a - b)
    .map(([minGpus, own]) => ({ minGpus, maxGpus: 2 * minGpus - 1, ...waitsOf(own) }));
  return {
    ...waitsOf(jobs),
    allocatedPercent: percentOf(allocated, gpus * (to - from)),
    workLostPercent: percentOf(
      sum(jobs, ({ job, lost }) => job.gpus * lost),
      allocated,
    ),
    fewestDomainsPercent: judge ? fewestDomainsPercentOf(jobs, judge) : null,
    timedOut: jobs.filter(({ runs }) => runs.at(-1)?.outcome === 'Failed').length,
    backfilled: jobs.filter(({ runs }) => runs.some(({ isBackfilled }) => isBackfilled)).length,
    estimates: estimatesOf(jobs),
    byConsumer,
    bySize,
    stranded: unfinished.filter(hasStarted).length,
    unfinishedJobs: unfinished.map(({ job: { line, namespace, name, gpus }, runs }) => ({
      line,
      namespace,
      name,
      gpus,
      reason: runs.at(-1)?.reason,
    })),
  };
}
