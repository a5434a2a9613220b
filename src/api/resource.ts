export interface GroupKind {
  group: string;
  kind: string;
}

export interface GroupVersionKind extends GroupKind {
  version: string;
}

/** A kind, and where the API server serves it. */
export interface Resource extends GroupVersionKind {
  plural: string;
  namespaced: boolean;
}

export interface TypeMeta {
  apiVersion: string;
  kind: string;
}

/** A kind key: `Pod`, or `EndpointSlice.discovery.k8s.io`. Berth identifies kinds by this string. */
export const kindKey = ({ group, kind }: GroupKind): string => (group ? `${kind}.${group}` : kind);

export function parseKindKey(key: string): GroupKind {
  const [kind = '', ...group] = key.split('.');
  return { kind, group: group.join('.') };
}

export const typeMetaOf = ({ group, version, kind }: GroupVersionKind): TypeMeta => ({
  apiVersion: group ? `${group}/${version}` : version,
  kind,
});

export function parseTypeMeta({ apiVersion, kind }: TypeMeta): GroupVersionKind {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1), kind };
}

/** `pods`, or `endpointslices.discovery.k8s.io`, as RBAC errors and kubectl word it. */
export const resourceName = ({ group, plural }: Pick<Resource, 'group' | 'plural'>): string =>
  group ? `${plural}.${group}` : plural;

/** Names an object. `kind` is a kind key; `namespace` is empty for a cluster-scoped object. */
export interface ObjectRef {
  kind: string;
  namespace: string;
  name: string;
}

export type NamespacedName = Omit<ObjectRef, 'kind'>;

/** `namespace/name`, which is unique among the objects of one kind. */
export const nameKey = ({ namespace, name }: NamespacedName): string => `${namespace}/${name}`;

/** `kind/namespace/name`. It is unambiguous, because none of the three can contain a slash. */
export const objectKey = ({ kind, namespace, name }: ObjectRef): string => `${kind}/${namespace}/${name}`;

function builtIn(
  apiVersion: string,
  kind: string,
  plural: string,
  scope: 'Namespaced' | 'Cluster',
): Resource {
  return { ...parseTypeMeta({ apiVersion, kind }), plural, namespaced: scope === 'Namespaced' };
}

const DRA = 'resource.k8s.io/v1';
const ADMISSION_REGISTRATION = 'admissionregistration.k8s.io/v1';

export const PODS = builtIn('v1', 'Pod', 'pods', 'Namespaced');
export const NODES = builtIn('v1', 'Node', 'nodes', 'Cluster');
export const NAMESPACES = builtIn('v1', 'Namespace', 'namespaces', 'Cluster');
export const EVENTS = builtIn('v1', 'Event', 'events', 'Namespaced');
export const SECRETS = builtIn('v1', 'Secret', 'secrets', 'Namespaced');
export const CONFIG_MAPS = builtIn('v1', 'ConfigMap', 'configmaps', 'Namespaced');
export const VOLUME_CLAIMS = builtIn('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims', 'Namespaced');
export const VOLUMES = builtIn('v1', 'PersistentVolume', 'persistentvolumes', 'Cluster');
export const SERVICE_ACCOUNTS = builtIn('v1', 'ServiceAccount', 'serviceaccounts', 'Namespaced');
export const DEPLOYMENTS = builtIn('apps/v1', 'Deployment', 'deployments', 'Namespaced');
export const DAEMON_SETS = builtIn('apps/v1', 'DaemonSet', 'daemonsets', 'Namespaced');
export const RESOURCE_QUOTAS = builtIn('v1', 'ResourceQuota', 'resourcequotas', 'Namespaced');
export const LEASES = builtIn('coordination.k8s.io/v1', 'Lease', 'leases', 'Namespaced');
export const DISRUPTION_BUDGETS = builtIn(
  'policy/v1',
  'PodDisruptionBudget',
  'poddisruptionbudgets',
  'Namespaced',
);
export const DRA_CLAIMS = builtIn(DRA, 'ResourceClaim', 'resourceclaims', 'Namespaced');
export const DRA_TEMPLATES = builtIn(DRA, 'ResourceClaimTemplate', 'resourceclaimtemplates', 'Namespaced');
export const SLICES = builtIn(DRA, 'ResourceSlice', 'resourceslices', 'Cluster');
export const DEVICE_CLASSES = builtIn(DRA, 'DeviceClass', 'deviceclasses', 'Cluster');
export const CRDS = builtIn(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
  'Cluster',
);
export const ACCESS_REVIEWS = builtIn(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
  'subjectaccessreviews',
  'Cluster',
);
export const MUTATING_CONFIGURATIONS = builtIn(
  ADMISSION_REGISTRATION,
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
  'Cluster',
);
export const VALIDATING_CONFIGURATIONS = builtIn(
  ADMISSION_REGISTRATION,
  'ValidatingWebhookConfiguration',
  'validatingwebhookconfigurations',
  'Cluster',
);
export const CLUSTER_AUTOSCALERS = builtIn(
  'autoscaling.openshift.io/v1',
  'ClusterAutoscaler',
  'clusterautoscalers',
  'Cluster',
);

export const POD = 'Pod';
export const NAMESPACE = kindKey(NAMESPACES);
export const DRA_CLAIM = 'ResourceClaim.resource.k8s.io';
export const DISRUPTION_BUDGET = kindKey(DISRUPTION_BUDGETS);
