import { z } from 'zod';
import { amount, amountsOf, consumer, resourceType } from './fields.ts';
import { LABELS } from './keys.ts';
import { conditionColumns, defineKind } from './kind.ts';
import type { Metadata } from './object.ts';
import { baseStatus, conditionOf, type ConditionUpdate } from './status.ts';

export const QUOTA_CLAIMS = defineKind({
  kind: 'ResourceClaim',
  plural: 'resourceclaims',
  shortNames: ['qclaim', 'quotaclaims'],
  namespaced: true,
  extraVerbs: ['create', 'update', 'delete'],
  description: 'An object holds this much. Written by hand, it reserves quota, and its spec is immutable.',
  spec: z.object({
    requests: amountsOf(amount).describe('Positive amounts, granted all or nothing.'),
    resourceRef: z
      .object({
        apiGroup: z
          .string()
          .max(253)
          .regex(/^[-a-z0-9.]*$/)
          .default(''),
        kind: z
          .string()
          .max(63)
          .regex(/^[A-Za-z][-A-Za-z0-9]*$/),
        name: z
          .string()
          .max(512)
          .regex(/^[^/]+$/),
        uid: z.string().optional().describe('Set by Berth on its own claims.'),
      })
      .optional()
      .describe('The object, in this namespace, that uses the claim.'),
    consumer: consumer
      .optional()
      .describe(
        "Who pays for a cluster-scoped object. Only in Berth's namespace; elsewhere the namespace decides.",
      ),
  }),
  status: baseStatus.extend({
    allocations: z
      .array(z.object({ resourceType, consumer, amount, bucket: z.string() }))
      .optional()
      .describe('What is charged to whom.'),
  }),
  columns: [
    { name: 'Kind', jsonPath: '.spec.resourceRef.kind' },
    { name: 'Object', jsonPath: '.spec.resourceRef.name' },
    { name: 'Type', jsonPath: '.spec.requests[0].resourceType' },
    { name: 'Amount', jsonPath: '.spec.requests[0].amount' },
    ...conditionColumns('Granted'),
  ],
});

export type QuotaClaim = z.infer<typeof QUOTA_CLAIMS.schema>;

export const isAutoCreated = ({ metadata }: { metadata: Metadata }): boolean =>
  metadata.labels?.[LABELS.autoCreated] === 'true';

export const isGranted = (claim: QuotaClaim): boolean =>
  conditionOf(claim.status, 'Granted')?.status === 'True';

export const grantedCondition = (message: string): ConditionUpdate => ({
  type: 'Granted',
  status: 'True',
  reason: 'QuotaAvailable',
  message,
});
