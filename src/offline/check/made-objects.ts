// What Kubernetes' controllers would make of the inputs.
import { z } from 'zod';
import type { User } from '../../admission/review.ts';
import { POD_CLAIM_NAME } from '../../api/dra.ts';
import { POD_GROUPS } from '../../api/pod-group.ts';
import { pod as podSchema } from '../../api/pod.ts';
import { metadata, metadataOf, valueAt, type JsonObject } from '../../api/object.ts';
import { Patch, withValue } from '../../api/patch.ts';
import { DRA_CLAIMS, kindKey, objectKey, typeMetaOf } from '../../api/resource.ts';
import { LEADER_WORKER_SETS, totalCount, type WorkloadKind } from '../../api/workload-kinds.ts';
import { podsOf } from '../../quota/workload.ts';
import { LWS_LABELS } from '../../terms/declared-group.ts';
import { refOf } from '../cluster.ts';
import type { Input } from '../input/manifests.ts';

/** What a pod and a PodGroup have in common. */
export const draClaimOwner = z.object({
  metadata,
  spec: podSchema.shape.spec.pick({ resourceClaims: true, schedulingGroup: true }).prefault({}),
});

export function controlledBy(owner: JsonObject): JsonObject[] {
  const { name, uid } = metadataOf(owner);
  return [{ apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller: true }];
}

/** The DRA claim that the controller manager makes for one of the `resourceClaims` of a pod or a PodGroup. */
export function claimFrom(template: JsonObject, owner: JsonObject, entry: string): JsonObject {
  const { name, namespace } = metadataOf(owner);
  const { labels, annotations } = metadataOf(template.spec);
  const metadata = {
    name: `${name}-${entry}`,
    namespace,
    labels,
    annotations: { ...annotations, [POD_CLAIM_NAME]: entry },
    ownerReferences: controlledBy(owner),
  };
  return { ...typeMetaOf(DRA_CLAIMS), metadata, spec: valueAt(template, ['spec', 'spec']) };
}

/** The PodGroup that a stored workload's controller would make for its pods. */
export function podGroupMadeBy(kind: WorkloadKind, object: JsonObject): JsonObject | undefined {
  const { name, namespace } = metadataOf(object);
  const spec = kind.podGroup?.(object);
  if (!spec || totalCount(podsOf(kind, object)) === 0) return undefined;
  return {
    ...typeMetaOf(POD_GROUPS),
    metadata: { name, namespace, ownerReferences: controlledBy(object) },
    spec,
  };
}

/** The pods that a stored workload's controller would make, each with the workload as its owner. */
export function podsMadeBy(kind: WorkloadKind, object: JsonObject, podGroup?: JsonObject): JsonObject[] {
  const { name } = metadataOf(object);
  const ownerReferences = controlledBy(object);
  const schedulingGroup = podGroup && { podGroupName: metadataOf(podGroup).name };
  const templates = podsOf(kind, object).flatMap(({ pod, count, rankLabels }) =>
    pod ? Array.from({ length: count }, (_, index) => ({ pod, labels: rankLabels(index) })) : [],
  );
  return Array.from({ length: kind.groupCount?.(object) ?? 1 }).flatMap((_, group) =>
    templates.map(({ pod, labels }, i) => {
      const patch = new Patch(pod);
      for (const [key, value] of Object.entries(labels)) patch.set(['metadata', 'labels', key], value);
      patch.set(['metadata', 'name'], `${name}-${group * templates.length + i}`);
      patch.set(['metadata', 'ownerReferences'], ownerReferences);
      if (schedulingGroup) patch.set(['spec', 'schedulingGroup'], schedulingGroup);
      if (kind === LEADER_WORKER_SETS) patch.set(['metadata', 'labels', LWS_LABELS.index], String(group));
      return patch.object;
    }),
  );
}

const CONTROLLERS = new Map([
  ['Deployment.apps', 'replicaset'],
  ['ReplicaSet.apps', 'replicaset'],
  ['StatefulSet.apps', 'statefulset'],
  ['DaemonSet.apps', 'daemon-set'],
  ['ReplicationController', 'replication'],
  ['Job.batch', 'job'],
  ['CronJob.batch', 'job'],
  ['JobSet.jobset.x-k8s.io', 'job'],
  [kindKey(LEADER_WORKER_SETS), 'statefulset'],
]);

/** Who creates a workload's pods. An operator's account is up to whoever installed it. */
export function creatorOfPods(kind: WorkloadKind): User | undefined {
  const controller = CONTROLLERS.get(kindKey(kind));
  return controller === undefined
    ? undefined
    : {
        username: `system:serviceaccount:kube-system:${controller}-controller`,
        groups: ['system:serviceaccounts', 'system:serviceaccounts:kube-system', 'system:authenticated'],
      };
}

/**
 * Keeps the names of made objects distinct. A cluster adds a random suffix; here, two objects of one name
 * would count once.
 */
export class MadeNames {
  readonly #taken: Set<string>;

  constructor(inputs: readonly Input[]) {
    this.#taken = new Set(inputs.map(({ value }) => objectKey(refOf(value))));
  }

  unique(object: JsonObject): JsonObject {
    const ref = refOf(object);
    let { name } = ref;
    for (let i = 2; this.#taken.has(objectKey({ ...ref, name })); i++) name = `${ref.name}-${i}`;
    this.#taken.add(objectKey({ ...ref, name }));
    return name === ref.name ? object : withValue(object, ['metadata', 'name'], name);
  }

  free(object: JsonObject): void {
    this.#taken.delete(objectKey(refOf(object)));
  }
}
