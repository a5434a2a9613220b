import { z } from 'zod';
import { defineKind } from './kind.ts';

const time = z.iso.datetime();

const gap = z.object({
  from: time,
  to: time,
  reason: z.enum(['NotWatching', 'MeteringOff', 'ClockWentBack', 'RecordsLost']),
  profile: z.string().optional().describe('Set if the gap is in the use of one profile only.'),
});
export type Gap = z.infer<typeof gap>;

const progress = z.object({
  since: time.describe('When metering began.'),
  keptSince: time.describe('Older records have been deleted.'),
  profiles: z
    .array(z.object({ name: z.string(), timeZone: z.string() }))
    .describe('The profiles that were metered at countedUntil.'),
  stopped: z
    .array(z.object({ name: z.string(), since: time }))
    .optional()
    .describe('The profiles that were metered once, and are not now.'),
  consumerKinds: z.array(z.string()).describe('The kinds of consumer that those profiles have ever had.'),
  gaps: z.array(gap).describe('The times in which use may have been missed.'),
  spent: z.string().optional().describe('The hours spent of each budget, encoded as rows are.'),
  records: z.string().optional().describe('The names of the other records, encoded as rows are.'),
});

/** The name of the one record that says how far the others can be trusted. */
export const PROGRESS_RECORD = 'progress';

export const USAGE_RECORDS = defineKind({
  kind: 'UsageRecord',
  plural: 'usagerecords',
  shortNames: ['qrecord'],
  isDerived: true,
  isWrittenWhole: true,
  isUnlisted: true,
  extraVerbs: ['create', 'update', 'delete'],
  description:
    "A part of one month's daily totals of device use, which `berth report` reads. Written by Berth alone.",
  spec: z.object({
    countedUntil: time.describe('Use before this has been counted.'),
    rows: z.string().optional().describe('The totals: JSON, in gzip, in base64.'),
    progress: progress.optional().describe(`Only in the record named \`${PROGRESS_RECORD}\`.`),
  }),
  status: z.object({}),
  columns: [{ name: 'Counted-Until', jsonPath: '.spec.countedUntil' }],
});

export type UsageRecord = z.infer<typeof USAGE_RECORDS.schema>;

/** The query that follows the progress record and no other. */
export const ONLY_PROGRESS = { fieldSelector: `metadata.name=${PROGRESS_RECORD}` };
