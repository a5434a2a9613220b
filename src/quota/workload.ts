import { isObject, valueAt, type JsonObject, type Path } from '../api/object.ts';
import { kindKey, PODS, typeMetaOf, type Resource } from '../api/resource.ts';

export interface WorkloadKind extends Resource {
  /** Where the spec that holds the pod template is. */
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
    // How many nodes it reaches is the scheduler's to say, so one pod stands for it.
    workload('apps', 'DaemonSet', () => 1),
    workload('', 'ReplicationController', replicas),
    workload('batch', 'Job', parallelism),
    workload('batch', 'CronJob', parallelism, ['spec', 'jobTemplate', 'spec']),
  ].map((kind) => [kindKey(kind), kind]),
);

function withRequests(container: unknown): unknown {
  if (!isObject(container) || !isObject(container.resources)) return container;
  const { limits, requests } = container.resources;
  if (!isObject(limits)) return container;
  return {
    ...container,
    resources: { ...container.resources, requests: { ...limits, ...(isObject(requests) && requests) } },
  };
}

/** The API server copies limits to missing requests on a Pod, but not in a template. */
export function withPodDefaults(pod: JsonObject): JsonObject {
  if (!isObject(pod.spec)) return pod;
  const spec = { ...pod.spec };
  for (const field of ['containers', 'initContainers']) {
    const containers = spec[field];
    if (Array.isArray(containers)) spec[field] = containers.map(withRequests);
  }
  return { ...pod, spec };
}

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
