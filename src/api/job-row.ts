// One unit in the history: a row of `berth jobs`.
import { z } from 'zod';

export const OUTCOMES = ['Waiting', 'Running', 'Succeeded', 'Failed', 'Deleted', 'Evicted'] as const;
export type Outcome = (typeof OUTCOMES)[number];

export const jobRow = z.object({
  namespace: z.string(),
  kind: z.string().describe('That of its workload, or else `Group` or `Pod`.'),
  name: z.string(),
  user: z.string().optional(),
  pods: z.int().describe('How many of its pods use devices.'),
  gpus: z.int().describe('The devices of all its pods together.'),
  model: z.string().optional().describe('The one model that it ran on, or else could have.'),
  priority: z.int().optional().describe('Its `berth.dev/priority`.'),
  preemptible: z.boolean(),
  timeLimit: z.int().optional().describe('In seconds.'),
  submitted: z.iso.datetime(),
  started: z.iso.datetime().optional(),
  duration: z.int().optional().describe('In seconds, from `started` until it ended.'),
  outcome: z.enum(OUTCOMES),
  reason: z.string().optional().describe('Why it waits, or why it ended as it did.'),
});
export type JobRow = z.infer<typeof jobRow>;

/** In the order of the CSV. */
export const JOB_COLUMNS = jobRow.keyof().options;

/** A row as the JSON and a summary have it. For a unit that never started, only `ended` says how long it waited. */
export const datedJobRow = jobRow.extend({ ended: z.iso.datetime().optional() });
export type DatedJobRow = z.infer<typeof datedJobRow>;
