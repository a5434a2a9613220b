// Kubernetes' own PodGroup, which a pod names in `spec.schedulingGroup`.
import { z } from 'zod';
import { metadata } from './object.ts';
import { pod } from './pod.ts';
import { kindKey, type Resource } from './resource.ts';

const servedAs = (version: string): Resource => ({
  group: 'scheduling.k8s.io',
  version,
  kind: 'PodGroup',
  plural: 'podgroups',
  namespaced: true,
});

export const POD_GROUPS = servedAs('v1beta1');
export const POD_GROUP = kindKey(POD_GROUPS);

/** Kubernetes 1.37 has the first and the last, and 1.36 the second. They agree in what Berth reads. */
export const POD_GROUP_VERSIONS = [POD_GROUPS, servedAs('v1alpha2'), servedAs('v1alpha3')];

/** A Job's `spec.scheduling` has the same fields, but may leave `minCount` out. */
export const podGroupSpec = z.object({
  schedulingPolicy: z
    .object({ gang: z.object({ minCount: z.int().positive().optional() }).nullish() })
    .nullish(),
  schedulingConstraints: z.object({ topology: z.array(z.unknown()).nullish() }).nullish(),
  resourceClaims: pod.shape.spec.shape.resourceClaims,
});
export type PodGroupSpec = z.infer<typeof podGroupSpec>;

export const podGroup = z.object({ metadata, spec: podGroupSpec.prefault({}) });
export type PodGroup = z.infer<typeof podGroup>;

/** How many of its pods the scheduler binds at once or not at all, if it is a gang. */
export const gangSizeOf = (spec: PodGroupSpec | undefined): number | undefined =>
  spec?.schedulingPolicy?.gang?.minCount;

export const hasTopology = (spec: PodGroupSpec | undefined): boolean =>
  Boolean(spec?.schedulingConstraints?.topology?.length);

/** Whether a pod's entry of `resourceClaims`, which names this template, leads to the one DRA claim of its PodGroup. */
export const sharesDraClaim = (spec: PodGroupSpec | undefined, entry: string, template: string): boolean =>
  spec?.resourceClaims?.some((one) => one.name === entry && one.resourceClaimTemplateName === template) ??
  false;
