import { z } from 'zod';
import { expression, matchConditions, namespaceSelector } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { baseStatus } from './status.ts';
import { ANNOTATIONS } from './keys.ts';
import { type Metadata, parseJson } from './object.ts';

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

/** The value of `berth.dev/locality`: what a pod asked for, and under which policy. */
const localityRequest = z.object({
  policy: z.string(),
  devices: z.record(z.string(), z.number()),
  align: z.array(level),
  mode: z.enum(['Prefer', 'Require']),
});
export type LocalityRequest = z.infer<typeof localityRequest>;

export const localityRequestOf = (meta: Metadata): LocalityRequest | undefined =>
  parseJson(localityRequest, meta.annotations?.[ANNOTATIONS.locality]);
