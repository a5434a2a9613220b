import { z } from 'zod';
import { expression, matchConditions, namespaceSelector } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { baseStatus } from './status.ts';

export const level = z.enum(['PCIeRoot', 'NUMA']);
export type Level = z.infer<typeof level>;

export const LOCALITY_POLICIES = defineKind({
  kind: 'LocalityPolicy',
  plural: 'localitypolicies',
  shortNames: ['lpol'],
  needsWebhook: true,
  description: 'Which devices belong together. The first policy that matches a pod, by name, applies.',
  spec: z.object({
    devices: z
      .array(z.string().min(1).max(253))
      .min(1)
      .max(2)
      .describe('DeviceProfiles. The policy matches pods that use all of them.'),
    namespaceSelector,
    matchConditions,
    align: z.array(level).min(1).max(2).default(['PCIeRoot', 'NUMA']).describe('The levels, best first.'),
    mode: z.enum(['Prefer', 'Require']).default('Prefer').describe('Whether a pod may run unaligned.'),
    annotations: z
      .record(z.string(), expression)
      .optional()
      .describe("Templates for more annotations. The pod's own value wins."),
  }),
  status: baseStatus,
  columns: [
    { name: 'Devices', jsonPath: '.spec.devices' },
    { name: 'Mode', jsonPath: '.spec.mode' },
    ...conditionColumns('Ready'),
  ],
});

export type LocalityPolicy = z.infer<typeof LOCALITY_POLICIES.schema>;
