// The fields of Kueue's kinds that are carried over.
import { z } from 'zod';
import { stringMap } from '../../api/object.ts';
import { objectName, optionalName, quantity, selector } from './reading.ts';

const resourceGroups = <T extends z.ZodType>(quota: T) =>
  z
    .array(
      z.object({
        coveredResources: z.array(z.string()).optional(),
        flavors: z.array(z.object({ name: objectName, resources: z.array(quota) })),
      }),
    )
    .default([]);

const nominal = z.object({ name: z.string(), nominalQuota: quantity });

export const clusterQueue = z.object({
  /** Its name in v1beta1. */
  cohort: optionalName,
  cohortName: optionalName,
  namespaceSelector: selector.optional(),
  resourceGroups: resourceGroups(nominal.extend({ borrowingLimit: quantity.optional() })),
});
export type ClusterQueue = z.infer<typeof clusterQueue>;

export const cohort = z.object({
  /** Its name in v1alpha1. */
  parent: optionalName,
  parentName: optionalName,
  resourceGroups: resourceGroups(nominal),
});
export type Cohort = z.infer<typeof cohort>;

export const localQueue = z.object({ clusterQueue: optionalName });

export const resourceFlavor = z.object({ nodeLabels: stringMap.default({}) });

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
