import { secondsOf } from '../../src/api/calendar.ts';
import { InputError } from '../../src/offline/input/input-error.ts';
import { parseJobs, type ReadOptions } from '../../src/offline/jobs-csv/read.ts';
import type { Job } from '../../src/offline/simulate/job.ts';

export const HEAD = 'namespace,gpus,submitted,duration';
export const NOW = secondsOf('2027-03-01T12:00:00Z');

/** The jobs without the fields that they lack, and what was said. */
export function read(text: string, options: Partial<ReadOptions> = {}): { jobs: Job[]; said: string[] } {
  const said: string[] = [];
  const jobs = parseJobs(text, 'jobs.csv', {
    checkpoint: 1800,
    now: NOW,
    note: (note) => said.push(note),
    warn: (warning) => said.push(`warning: ${warning}`),
    ...options,
  });
  return { jobs: JSON.parse(JSON.stringify(jobs)), said };
}

/** What `pick` takes from each job, in order of line, or else the error's message. */
export function answerOf<T>(
  text: string,
  pick: (job: Job) => T,
  options?: Partial<ReadOptions>,
): T[] | string {
  try {
    return read(text, options)
      .jobs.sort((a, b) => a.line - b.line)
      .map(pick);
  } catch (error) {
    if (error instanceof InputError) return error.message;
    throw error;
  }
}

/** A file whose rows differ only in one column. */
export function withColumn(column: string, cells: readonly string[]): string {
  const usual = { namespace: 'a', gpus: '8', submitted: '0', duration: '60' };
  const rows = cells.map((cell) => Object.values({ ...usual, [column]: `"${cell}"` }).join());
  return [Object.keys({ ...usual, [column]: '' }).join(), ...rows].join('\n');
}
