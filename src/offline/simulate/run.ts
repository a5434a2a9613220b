// What becomes of each job in a replay. Times are in seconds since the epoch.
import type { Outcome } from '../../api/job-row.ts';
import type { Job } from './job.ts';
import type { Shape } from './templates.ts';

/** One pass of a job through the queue. An eviction ends it, and begins another. */
export interface Run {
  submitted: number;
  started?: number;
  /** When its pods had gone. */
  ended?: number;
  outcome: Outcome;
  reason?: string;
  /** The first time that it was told it would start. */
  estimate?: number;
  isBackfilled?: boolean;
  /** Set if it had several nodes. */
  nodes?: string[];
}

export interface ReplayedJob {
  job: Job;
  shape: Shape;
  runs: Run[];
  /** In seconds: the time that it ran, and had to run again. */
  lost: number;
}

export const hasStarted = ({ runs }: ReplayedJob): boolean =>
  runs.some(({ started }) => started !== undefined);

/** In seconds: its own or a policy's, whichever is less. It is infinite if there is none. */
export const timeLimitOf = ({ job, shape }: Pick<ReplayedJob, 'job' | 'shape'>): number =>
  Math.min(job.timeLimit ?? Infinity, shape.maxRunTime);

/** All the time that it spent queued, in seconds. */
export const waitOf = ({ runs }: ReplayedJob): number =>
  runs.reduce((sum, { submitted, started, ended }) => sum + (started ?? ended ?? submitted) - submitted, 0);
