import { z } from 'zod';
import { amount } from './fields.ts';
import { parseJson } from './object.ts';

const keptRoom = z.object({
  namespace: z.string(),
  /** The name and uid of the group's oldest pod. Nothing is kept once that no longer waits. */
  pod: z.string(),
  uid: z.string(),
  /** The highest of its pods' PriorityClasses. */
  priority: z.number(),
  /** By the name of the bucket. */
  amounts: z.record(z.string(), amount),
});

/** The quota that is kept for one waiting group. A list of these is the value of `berth.dev/kept-room` on Berth's Lease. */
export type KeptRoom = z.infer<typeof keptRoom>;

export const parseKeptRoom = (text: string | undefined): KeptRoom[] =>
  parseJson(z.array(keptRoom), text) ?? [];
