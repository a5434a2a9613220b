// The kinds of other tools that `berth import` knows.
import type { Resource } from '../../api/resource.ts';

/** `version` is the newest that is known, and `older` are tried in turn where a cluster does not serve it. */
export interface ForeignKind extends Resource {
  older: string[];
}

const kindsOf =
  (group: string, version: string, ...older: string[]) =>
  (kind: string, plural: string, namespaced = false): ForeignKind => ({
    group,
    version,
    older,
    kind,
    plural,
    namespaced,
  });

const openShift = kindsOf('quota.openshift.io', 'v1');
const capsule = kindsOf('capsule.clastix.io', 'v1beta2', 'v1beta1');
const kueue = kindsOf('kueue.x-k8s.io', 'v1beta2', 'v1beta1', 'v1alpha1');
const volcano = kindsOf('scheduling.volcano.sh', 'v1beta1');

export const CLUSTER_QUOTAS = openShift('ClusterResourceQuota', 'clusterresourcequotas');
export const TENANTS = capsule('Tenant', 'tenants');
export const GLOBAL_QUOTAS = capsule('GlobalResourceQuota', 'globalresourcequotas');
export const CLUSTER_QUEUES = kueue('ClusterQueue', 'clusterqueues');
export const LOCAL_QUEUES = kueue('LocalQueue', 'localqueues', true);
export const COHORTS = kueue('Cohort', 'cohorts');
export const FLAVORS = kueue('ResourceFlavor', 'resourceflavors');
export const TOPOLOGIES = kueue('Topology', 'topologies');
export const VOLCANO_QUEUES = volcano('Queue', 'queues');

export const CONVERTED_KINDS = [
  CLUSTER_QUOTAS,
  TENANTS,
  GLOBAL_QUOTAS,
  CLUSTER_QUEUES,
  LOCAL_QUEUES,
  COHORTS,
  FLAVORS,
  TOPOLOGIES,
  VOLCANO_QUEUES,
];

/** These hold quota too. They are read from a cluster only so that a note can name them. */
export const UNCONVERTED_KINDS = [
  capsule('ResourcePool', 'resourcepools'),
  capsule('CustomQuota', 'customquotas', true),
  capsule('GlobalCustomQuota', 'globalcustomquotas'),
];
