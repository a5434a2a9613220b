import { z } from 'zod';
import { consumers } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { baseStatus } from './status.ts';

export const REGISTRATIONS = defineKind({
  kind: 'ResourceRegistration',
  plural: 'resourceregistrations',
  shortNames: ['rreg'],
  isInput: true,
  description: 'A resource type that is not a device, and who pays for it. Its name is the type.',
  spec: z.object({
    description: z.string().max(1024).optional().describe('What the type counts.'),
    consumers,
    unit: z.enum(['Count', 'Bytes']).default('Count').describe('How amounts are shown in messages.'),
  }),
  status: baseStatus,
  columns: [
    { name: 'Unit', jsonPath: '.spec.unit' },
    ...conditionColumns('Ready'),
    { name: 'Description', jsonPath: '.spec.description', priority: 1 },
  ],
});

export type ResourceRegistration = z.infer<typeof REGISTRATIONS.schema>;
