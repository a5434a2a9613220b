import { z } from 'zod';
import { amount, consumer, resourceType } from './fields.ts';
import { defineKind } from './kind.ts';
import { stringMap } from './object.ts';
import { baseStatus } from './status.ts';

const block = z.object({
  replica: z.string().describe('The process that may admit from it.'),
  version: z.string().describe('The resourceVersion of the bucket that it was taken from.'),
  amount,
  recalled: z.boolean().optional().describe('Another replica is waiting for this room.'),
});
export type Block = z.infer<typeof block>;

export const BUCKETS = defineKind({
  kind: 'AllowanceBucket',
  plural: 'allowancebuckets',
  shortNames: ['qbucket'],
  isDerived: true,
  extraVerbs: ['create', 'patch', 'delete'],
  description: 'The limit and usage of one consumer and type. Written by Berth alone.',
  spec: z.object({ consumer, resourceType }),
  status: baseStatus.extend({
    limit: amount.optional().describe('The sum of the active grants.'),
    isDefault: z.boolean().optional().describe('Whether those are defaults.'),
    allocated: amount
      .optional()
      .describe(
        'What live objects hold, and writes that may yet be stored. For hours: those spent in this period, to within 1% of the limit.',
      ),
    available: amount.optional().describe('The limit less what is allocated, and never below zero.'),
    use: amount
      .optional()
      .describe(
        'For a team or department under `sharing`: what its firm and preemptible pods hold together. It borrows what is above its limit.',
      ),
    claimCount: z.int().optional().describe('How many objects and reservations hold some.'),
    grants: z
      .array(z.object({ name: z.string(), amount }))
      .optional()
      .describe('The active grants.'),
    holds: z.array(z.string()).optional().describe('Admitted writes that may not be in every view yet.'),
    blocks: z
      .array(block)
      .optional()
      .describe('Ample room that replicas have set aside for a few seconds. It is not usage.'),
    watermarks: stringMap.optional().describe('The versions that a replica must reach to judge this bucket.'),
  }),
  columns: [
    { name: 'Kind', jsonPath: '.spec.consumer.kind' },
    { name: 'Consumer', jsonPath: '.spec.consumer.name' },
    { name: 'Type', jsonPath: '.spec.resourceType' },
    { name: 'Limit', jsonPath: '.status.limit' },
    { name: 'Allocated', jsonPath: '.status.allocated' },
    { name: 'Available', jsonPath: '.status.available' },
    { name: 'Use', jsonPath: '.status.use', priority: 1 },
    { name: 'Claims', jsonPath: '.status.claimCount', type: 'integer' },
    { name: 'Over-Limit', jsonPath: '.status.conditions[?(@.type=="OverLimit")].status' },
  ],
});

export type AllowanceBucket = z.infer<typeof BUCKETS.schema>;
export type BucketStatus = z.infer<typeof BUCKETS.status>;
