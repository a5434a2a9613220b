import { isObject, valueAt, type JsonObject, type StringMap } from '../api/object.ts';
import { withValue } from '../api/patch.ts';
import { PODS, typeMetaOf } from '../api/resource.ts';
import { totalCount, workloadKindOf, type PodSet, type WorkloadKind } from '../api/workload-kinds.ts';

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

const withScheduler = (template: unknown, name: string | undefined): unknown =>
  name !== undefined && isObject(template) && isObject(template.spec) && !template.spec.schedulerName
    ? withValue(template, ['spec', 'schedulerName'], name)
    : template;

/** The pod that a workload's controller will create for one pod set, and how many of it. */
export interface WorkloadPods extends PodSet {
  /** Absent if the workload has no template where it should. */
  pod?: JsonObject;
  /** The spec of the Job that makes these pods, if one does. */
  jobSpec?: unknown;
  /** The labels with which its controller gives one of these pods its role and rank. */
  rankLabels: (index: number) => StringMap;
}

/** A custom kind's counts may be any number, and their products must stay exact. */
const MAX_INT32 = 2 ** 31 - 1;

/** The workloads that a workload's controller makes, each with its kind. */
export const workloadsMadeBy = (kind: WorkloadKind, object: JsonObject, runtime?: JsonObject) =>
  (kind.makes?.(object, runtime) ?? []).flatMap((made) => {
    const madeKind = workloadKindOf(made.object);
    return madeKind ? { ...made, kind: madeKind } : [];
  });

/** Where the pods come through other workloads, `template` is the part of this one that describes them. */
export function podsOf(kind: WorkloadKind, object: JsonObject, runtime?: JsonObject): WorkloadPods[] {
  const [name, namespace] = ['name', 'namespace'].map((field) => valueAt(object, ['metadata', field]));
  const hasEnded = valueAt(object, ['metadata', 'deletionTimestamp']) ?? kind.hasEnded?.(object);
  if (kind.makes)
    return (hasEnded ? [] : workloadsMadeBy(kind, object, runtime)).flatMap((made) =>
      podsOf(made.kind, made.object).map((podSet) => ({ ...podSet, template: made.from })),
    );
  return kind.podSets(object).map(({ count, template: path }, set) => {
    const template = withScheduler(valueAt(object, path), kind.schedulerName?.(object));
    const pod = isObject(template)
      ? withPodDefaults({
          ...template,
          ...typeMetaOf(PODS),
          metadata: { ...(isObject(template.metadata) && template.metadata), name, namespace },
        })
      : undefined;
    return {
      count: hasEnded ? 0 : Math.min(Math.max(0, count), MAX_INT32),
      template: path,
      pod,
      rankLabels: (index) => kind.rankLabels?.(object, { template: path, set, index }) ?? {},
      ...(kind.runsJobs && { jobSpec: valueAt(object, path.slice(0, -1)) }),
    };
  });
}

/** The minimum that an elastic workload states, in pods of `withDevices`. One that needs them all has none. */
export function minSizeOf(
  kind: WorkloadKind,
  object: JsonObject,
  withDevices: readonly PodSet[],
): number | undefined {
  const size = totalCount(withDevices);
  const stated = kind.minCount?.(object, withDevices, totalCount(podsOf(kind, object)) - size);
  const minSize = Math.max(1, stated ?? size);
  return minSize < size ? minSize : undefined;
}
