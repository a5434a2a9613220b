import { isObject, valueAt, type JsonObject, type Path } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import { kindKey, PODS, typeMetaOf, type Resource } from '../api/resource.ts';

export interface WorkloadKind extends Resource {
  /** The path of the spec that has the pod template. */
  spec: Path;
  /** How many pods run at once. */
  count(spec: JsonObject): number;
}

const numberOr = (value: unknown, fallback: number) => (typeof value === 'number' ? value : fallback);
const replicas = (spec: JsonObject) => numberOr(spec.replicas, 1);
const parallelism = (spec: JsonObject) =>
  spec.suspend === true ? 0 : Math.min(numberOr(spec.parallelism, 1), numberOr(spec.completions, Infinity));

const workload = (
  group: string,
  kind: string,
  count: WorkloadKind['count'],
  spec: Path = ['spec'],
): WorkloadKind => ({
  group,
  version: 'v1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
  spec,
  count,
});

export const WORKLOADS: ReadonlyMap<string, WorkloadKind> = new Map(
  [
    workload('apps', 'Deployment', replicas),
    workload('apps', 'ReplicaSet', replicas),
    workload('apps', 'StatefulSet', replicas),
    // A DaemonSet's pod count depends on the nodes, so only one pod is checked.
    workload('apps', 'DaemonSet', () => 1),
    workload('', 'ReplicationController', replicas),
    workload('batch', 'Job', parallelism),
    workload('batch', 'CronJob', parallelism, ['spec', 'jobTemplate', 'spec']),
  ].map((kind) => [kindKey(kind), kind]),
);

export function mapContainers(pod: JsonObject, change: (container: JsonObject) => JsonObject): JsonObject {
  return ['containers', 'initContainers'].reduce((result, field) => {
    const containers = valueAt(result, ['spec', field]);
    return Array.isArray(containers)
      ? withValue(result, ['spec', field], containers.filter(isObject).map(change))
      : result;
  }, pod);
}

/** The API server copies limits to missing requests on a Pod, but not in a template. */
export const withPodDefaults = (pod: JsonObject): JsonObject =>
  mapContainers(pod, (container) => {
    const [limits, requests] = ['limits', 'requests'].map((list) => valueAt(container, ['resources', list]));
    return isObject(limits)
      ? withValue(container, ['resources', 'requests'], { ...limits, ...(isObject(requests) && requests) })
      : container;
  });

/** The pod that a workload's controller will create, and how many of it. */
export function podsOf(
  kind: WorkloadKind,
  object: JsonObject,
): { pod: JsonObject; count: number } | undefined {
  const spec = valueAt(object, kind.spec);
  if (!isObject(spec) || !isObject(spec.template)) return undefined;
  const { metadata } = spec.template;
  const [name, namespace] = ['name', 'namespace'].map((field) => valueAt(object, ['metadata', field]));
  const pod = {
    ...typeMetaOf(PODS),
    ...spec.template,
    metadata: { ...(isObject(metadata) && metadata), name, namespace },
  };
  return { pod: withPodDefaults(pod), count: kind.count(spec) };
}
