// What the leader has read of Jobs' own deadlines. No watch brings every Job, so other replicas know none.
import { isDeepStrictEqual } from 'node:util';
import { Index } from '../api/collections.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import type { JobDeadline } from '../api/workload-marks.ts';
import type { PodEntry } from '../quota/usage-entry.ts';

export interface JobReading {
  version: ResourceVersion;
  /** In milliseconds since the epoch. */
  at: number;
  /** Absent if the Job has none. */
  deadline?: JobDeadline;
}

/** Keeps `jobDeadline` in the demand of each live pod that may use devices. Jobs go by their uid. */
export class JobDeadlines {
  readonly pods = new Index<PodEntry>();
  readonly #readings = new Map<string, JobReading>();

  constructor(private readonly onChange: (pod: PodEntry) => void) {}

  get readings(): ReadonlyMap<string, JobReading> {
    return this.#readings;
  }

  index(pod: PodEntry, change: 'add' | 'delete'): void {
    const { job } = pod.demand;
    if (!job) return;
    this.pods[change](job.uid, pod);
    const deadline = this.#readings.get(job.uid)?.deadline;
    if (deadline && change === 'add') stamp(pod, deadline);
  }

  /** A read may be answered after a watch has brought a later version. */
  note(uid: string, reading: JobReading): void {
    const old = this.#readings.get(uid);
    if (old && old.version > reading.version) return;
    this.#readings.set(uid, reading);
    if (!isDeepStrictEqual(old?.deadline, reading.deadline)) this.#stampAll(uid, reading.deadline);
  }

  forget(uid: string): void {
    if (this.#readings.get(uid)?.deadline) this.#stampAll(uid, undefined);
    this.#readings.delete(uid);
  }

  #stampAll(uid: string, deadline: JobDeadline | undefined): void {
    for (const pod of this.pods.get(uid)) {
      stamp(pod, deadline);
      this.onChange(pod);
    }
  }
}

function stamp({ demand }: PodEntry, deadline: JobDeadline | undefined): void {
  demand.jobDeadline = deadline;
  if (demand.queued) demand.queued.released.jobDeadline = deadline;
}
