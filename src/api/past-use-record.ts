import { z } from 'zod';
import { amount, consumer } from './fields.ts';
import { defineKind } from './kind.ts';

const share = consumer.extend({
  pastSeconds: z.int().min(0).describe('Its past use, in device seconds.'),
  use: amount.optional().describe('What its firm and preemptible pods held together, unless that was 0.'),
});
export type RecordedShare = z.infer<typeof share>;

export const PAST_USE_RECORDS = defineKind({
  kind: 'PastUseRecord',
  plural: 'pastuserecords',
  shortNames: ['qpast'],
  isDerived: true,
  isWrittenWhole: true,
  isUnlisted: true,
  extraVerbs: ['create', 'update', 'delete'],
  description:
    'The past use of each team and department under the DeviceProfile of this name, for the next leader and for `berth usage`. Written by Berth alone.',
  spec: z.object({
    asOf: z.iso.datetime().describe('The moment that the figures are for.'),
    shares: z.array(share).describe('The largest first, as many as fit in 512 KiB.'),
  }),
  status: z.object({}),
  columns: [{ name: 'Updated', jsonPath: '.spec.asOf', type: 'date' }],
});

export type PastUseRecord = z.infer<typeof PAST_USE_RECORDS.schema>;
