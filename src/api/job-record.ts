import { z } from 'zod';
import { defineKind } from './kind.ts';
import { parseJson } from './object.ts';

export const JOB_RECORDS = defineKind({
  kind: 'JobRecord',
  plural: 'jobrecords',
  shortNames: ['qjobs'],
  isDerived: true,
  isWrittenWhole: true,
  isUnlisted: true,
  extraVerbs: ['create', 'update', 'delete'],
  description:
    'A part of the history of the pods and groups that have ended, which `berth jobs` reads. Written by Berth alone.',
  spec: z.object({
    version: z.int().describe('The format of `data`. A release leaves alone one that it does not know.'),
    rowCount: z.int().optional().describe('How many rows it has.'),
    data: z
      .string()
      .optional()
      .describe('The rows, and what is missing among them: JSON, in gzip, in base64.'),
  }),
  status: z.object({}),
  columns: [
    { name: 'Version', jsonPath: '.spec.version', type: 'integer' },
    { name: 'Rows', jsonPath: '.spec.rowCount', type: 'integer' },
  ],
});

const jobsRecorded = z.object({
  /** In seconds since the epoch. What ended before this is in a JobRecord, or in a gap that one names. */
  until: z.int(),
  /** The number of the newest JobRecord, or 0. */
  part: z.int().nonnegative(),
  /** It spans the last gaps that the JobRecords name. A standby writes the rows that it saw in that time. */
  gap: z.object({ from: z.int(), to: z.int() }).optional(),
});

/** The value of `berth.dev/jobs-recorded` on Berth's Lease. That is renewed anyway, so an idle leader writes no JobRecord. */
export type JobsRecorded = z.infer<typeof jobsRecorded>;

export const parseJobsRecorded = (text: string | undefined): JobsRecorded | undefined =>
  parseJson(jobsRecorded, text);
