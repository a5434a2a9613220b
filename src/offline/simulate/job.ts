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
