import { z } from 'zod';
import { amount, amountsOf, consumer } from './fields.ts';
import { conditionColumns, defineKind } from './kind.ts';
import { baseStatus } from './status.ts';

const time = z.iso.datetime({ offset: true }).optional();

/** A grant to a consumer of this name is a default. */
export const EVERYONE = '*';

export const GRANTS = defineKind({
  kind: 'ResourceGrant',
  plural: 'resourcegrants',
  shortNames: ['qgrant'],
  isInput: true,
  extraVerbs: ['create', 'update', 'delete'],
  description: 'A consumer may use this much. A limit is the sum of the active grants.',
  spec: z.object({
    consumer: consumer.describe(
      "Who may use it. The name `*` is a default, for each consumer of the kind. A consumer's own grant adds to the default if it has a date, and replaces it if it has none, or an amount of 0.",
    ),
    notBefore: time.describe('When the grant starts to count.'),
    notAfter: time.describe('When the grant stops counting.'),
    allowances: amountsOf(amount).describe('How much of each type.'),
  }),
  status: baseStatus,
  columns: [
    { name: 'Kind', jsonPath: '.spec.consumer.kind' },
    { name: 'Consumer', jsonPath: '.spec.consumer.name' },
    { name: 'Not-After', jsonPath: '.spec.notAfter' },
    ...conditionColumns('Active'),
  ],
});

export type ResourceGrant = z.infer<typeof GRANTS.schema>;
