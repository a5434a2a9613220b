// The fields of Kueue's kinds that are carried over.
import { z } from 'zod';
import { stringMap } from '../../api/object.ts';
import { isLabelKey } from '../../api/selector.ts';
import { firstDuplicate } from '../../api/text.ts';
import { objectName, optionalName, quantity, selector } from './reading.ts';

const quota = z.object({ name: z.string(), nominalQuota: quantity, borrowingLimit: quantity.optional() });

const resourceGroups = z
  .array(
    z.object({
      coveredResources: z.array(z.string()).optional(),
      flavors: z.array(z.object({ name: objectName, resources: z.array(quota) })),
    }),
  )
  .default([]);

export const clusterQueue = z.object({
  /** Its name in v1beta1. */
  cohort: optionalName,
  cohortName: optionalName,
  namespaceSelector: selector.optional(),
  /** Read only for a note of its own. */
  preemption: z.unknown().optional(),
  resourceGroups,
});
export type ClusterQueue = z.infer<typeof clusterQueue>;

export const cohort = z.object({
  /** Its name in v1alpha1. */
  parent: optionalName,
  parentName: optionalName,
  resourceGroups,
});
export type Cohort = z.infer<typeof cohort>;

export const localQueue = z.object({ clusterQueue: optionalName });

export const resourceFlavor = z.object({
  nodeLabels: stringMap.default({}),
  // A mistake in it is noted as a field that was not read, and the flavor is kept.
  topologyName: optionalName.catch(undefined),
});

export const kueueTopology = z.object({
  levels: z
    .array(
      z.object({ nodeLabel: z.string().refine(isLabelKey, 'must be a label key, such as example.com/rack') }),
    )
    .min(1)
    .refine((levels) => !firstDuplicate(levels.map(({ nodeLabel }) => nodeLabel)), 'cannot repeat a label'),
});
export type KueueTopology = z.infer<typeof kueueTopology>;

/** One resource's quota in one flavor. */
export interface Quota {
  flavor: string;
  name: string;
  nominalQuota: bigint;
  borrowingLimit?: bigint;
}

export const quotasOf = (spec: ClusterQueue | Cohort): Quota[] =>
  spec.resourceGroups.flatMap(({ flavors }) =>
    flavors.flatMap(({ name: flavor, resources }) => resources.map((one) => ({ ...one, flavor }))),
  );
