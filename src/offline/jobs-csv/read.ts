// Reads the CSV that `berth simulate --jobs` takes.
import { parse } from 'csv-parse/sync';
import { z } from 'zod';
import { secondsOf, DAY } from '../../api/calendar.ts';
import { nameOf, readText } from '../input/files.ts';
import { Mistakes } from '../input/input-error.ts';
import type { Job } from '../simulate/job.ts';

export interface ReadOptions {
  /** The seconds between a job's checkpoints, or 0 if it has none. */
  checkpoint: number;
  /** In seconds since the epoch. */
  now: number;
  /** That of times that name none. */
  timeZone?: string;
  note: (text: string) => void;
  warn: (text: string) => void;
}

const whole = z.coerce.number().transform(Math.round);
const row = z.object({
  namespace: z.string(),
  kind: z.string().optional(),
  name: z.string().optional(),
  user: z.string().optional(),
  pods: whole.optional(),
  gpus: whole,
  model: z.string().optional(),
  priority: whole.optional(),
  preemptible: z.stringbool().default(false),
  timeLimit: whole.optional(),
  submitted: z.union([whole, z.iso.datetime().transform(secondsOf)]),
  duration: whole.optional(),
});

export function parseJobs(text: string, name: string, { now }: ReadOptions): Job[] {
  const [header = [], ...records] = parse(text);
  const mistakes = new Mistakes();
  const jobs: Job[] = [];
  for (const [i, cells] of records.entries()) {
    const { data, error } = row.safeParse(
      Object.fromEntries(header.map((key, j) => [key, cells[j] || undefined])),
    );
    for (const { path, message } of error?.issues ?? [])
      mistakes.add(`${name}:${i + 2}`, `${path.join()}: ${message}`);
    if (data?.duration === undefined || data.gpus === 0) continue;
    const submitted = data.submitted + (data.submitted < 1e9 ? now - (now % DAY) : 0);
    jobs.push({ ...data, line: i + 2, submitted, duration: Math.max(1, data.duration) });
  }
  mistakes.throwIfAny();
  return jobs.sort((a, b) => a.submitted - b.submitted || a.line - b.line);
}

/** `-` is standard input. */
export const readJobs = async (path: string, options: ReadOptions): Promise<Job[]> =>
  parseJobs(await readText(path), nameOf(path), options);
