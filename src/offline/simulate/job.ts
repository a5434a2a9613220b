/** A job to replay. Times are in whole seconds since the epoch, and lengths in seconds. */
export interface Job {
  /** Its line in the CSV. */
  line: number;
  namespace: string;
  kind?: string;
  name?: string;
  user?: string;
  /** Those of all its pods together. */
  gpus: number;
  pods?: number;
  model?: string;
  priority?: number;
  preemptible: boolean;
  timeLimit?: number;
  submitted: number;
  /** How long it must run, if it is never evicted. */
  duration: number;
  /** Set if it was evicted and never ran again, so that an eviction ends it in the replay too. */
  endsIfEvicted?: true;
}

/** In an export, these may be what the policies or the scheduler of the time made of a job, and not what it asked for. */
export const IGNORABLE_COLUMNS = ['model', 'timeLimit', 'preemptible', 'priority'] as const;
export type IgnorableColumn = (typeof IGNORABLE_COLUMNS)[number];

/** A job that is not for GPUs keeps its `model`, which says so. */
export const withoutColumns = (job: Job, columns: readonly IgnorableColumn[]): Job => ({
  ...job,
  ...(columns.includes('model') && !job.model?.includes('/') && { model: undefined }),
  ...(columns.includes('timeLimit') && { timeLimit: undefined }),
  ...(columns.includes('preemptible') && { preemptible: false }),
  ...(columns.includes('priority') && { priority: undefined }),
});
