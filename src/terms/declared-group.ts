// Which group a new pod belongs to, from its own labels and from its owners.
import { KSERVE_LABELS } from '../api/inference-service.ts';
import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import { controllerOf, type FieldProblem, type Metadata, type StringMap } from '../api/object.ts';
import { gangSizeOf, POD_GROUP, type PodGroup } from '../api/pod-group.ts';
import { kindKey, parseTypeMeta, typeMetaOf, type TypeMeta } from '../api/resource.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import {
  KUEUE_GROUP,
  KUEUE_GROUP_NAME,
  KUEUE_GROUP_SIZE,
  kueueGroupOf,
  LABELLED_GROUP,
  MAX_GROUP_SIZE,
  type GroupRef,
  type WorkloadRef,
} from '../api/terms.ts';
import { INFERENCE_SERVICES, LEADER_WORKER_SETS } from '../api/workload-kinds.ts';

const labelField = (key: string) => `metadata.labels[${key}]`;
export const annotationField = (key: string) => `metadata.annotations[${key}]`;

export function booleanLabelProblems({ labels }: Metadata, key: string): FieldProblem[] {
  const value = labels?.[key];
  return value === undefined || value === 'true' || value === 'false'
    ? []
    : [{ field: labelField(key), message: `must be "true" or "false", and is ${JSON.stringify(value)}` }];
}

/** What is wrong in the keys with which a pod, or a pod template, declares a group. */
export function groupKeyProblems(meta: Metadata): FieldProblem[] {
  const [name, size] = [meta.labels?.[LABELS.group], meta.annotations?.[ANNOTATIONS.groupSize]];
  const problems = booleanLabelProblems(meta, LABELS.together);
  if (name === '' || (name === undefined && size !== undefined))
    problems.push({
      field: labelField(LABELS.group),
      message: `must name the group whose size ${ANNOTATIONS.groupSize} gives`,
    });
  if (name !== undefined) problems.push(...sizeProblems(ANNOTATIONS.groupSize, size));
  const minSize = meta.annotations?.[ANNOTATIONS.groupMinSize];
  if (minSize !== undefined) problems.push(...sizeProblems(ANNOTATIONS.groupMinSize, minSize));
  return problems;
}

/** The minimum that a pod gives its group. `groupKeyProblems` checks that it is a number. */
export function declaredMinSize({ annotations }: Metadata): number | undefined {
  const text = annotations?.[ANNOTATIONS.groupMinSize];
  return text === undefined ? undefined : Number(text);
}

/** Why a pod's minimum does not suit its group. A workload's size can change, so its pods may give any minimum. */
export function minSizeProblems(meta: Metadata, group: Partial<GroupRef> | undefined): FieldProblem[] {
  const minSize = declaredMinSize(meta);
  if (minSize === undefined) return [];
  const problem = (message: string) => [{ field: annotationField(ANNOTATIONS.groupMinSize), message }];
  if (!group)
    return problem(
      `is only for a pod of a group; remove it, or add the label ${LABELS.together}: "true" or ${LABELS.group}`,
    );
  if (group.kind === POD_GROUP)
    return problem("is not for a pod of a gang, whose minimum is its PodGroup's minCount; remove it");
  return group.size !== undefined && minSize > group.size
    ? problem(`must be at most the size of the group, ${group.size}, and is ${minSize}`)
    : [];
}

/** Why a text is no number of pods of a group. */
export function sizeProblem(text: string): string | undefined {
  if (!/^[0-9]+$/.test(text) || Number(text) === 0)
    return `must be a positive whole number, and is ${JSON.stringify(text.slice(0, 40))}`;
  return Number(text) > MAX_GROUP_SIZE
    ? `must be at most ${MAX_GROUP_SIZE}, the largest group that Berth takes`
    : undefined;
}

function sizeProblems(key: string, text: string | undefined): FieldProblem[] {
  const message = text === undefined ? 'is required, to say how many pods the group has' : sizeProblem(text);
  return message === undefined ? [] : [{ field: annotationField(key), message }];
}

export function labelledGroupOf({ labels, annotations }: Metadata): GroupRef | undefined {
  const name = labels?.[LABELS.group];
  return name === undefined
    ? undefined
    : { kind: LABELLED_GROUP, name, size: Number(annotations?.[ANNOTATIONS.groupSize]) };
}

/** The Kueue pod group of a pod that asks to run together, or what is wrong with Kueue's keys. */
export function kueueGroupRefOf(meta: Metadata): GroupRef | FieldProblem | undefined {
  const name = kueueGroupOf(meta);
  if (name === undefined) return undefined;
  if (name.length > 253 || !DNS_SUBDOMAIN.test(name.toLowerCase().replaceAll('_', '-')))
    return { field: labelField(KUEUE_GROUP_NAME), message: 'is not a valid name for a group' };
  const size = meta.annotations?.[KUEUE_GROUP_SIZE];
  return sizeProblems(KUEUE_GROUP_SIZE, size)[0] ?? { kind: KUEUE_GROUP, name, size: Number(size) };
}

/** The group of the pods of a PodGroup, if that is a gang. */
export function gangOf({ metadata: { name, uid }, spec }: PodGroup): GroupRef | undefined {
  const size = gangSizeOf(spec);
  return size === undefined ? undefined : { kind: POD_GROUP, name, instance: uid, size };
}

const LWS = 'leaderworkerset.sigs.k8s.io';
export const LWS_LABELS = { name: `${LWS}/name`, index: `${LWS}/group-index`, key: `${LWS}/group-key` };
const JOBSET_ATTEMPT = 'jobset.sigs.k8s.io/restart-attempt';

/**
 * The object to read first for a pod's workload. A LeaderWorkerSet is found by label, as StatefulSets and pods lie
 * between. So is an InferenceService whose predictor spans nodes, as its head and its workers have a Deployment each.
 */
export function firstOwnerOf(meta: Metadata): (TypeMeta & { name: string; uid?: string }) | undefined {
  const name = meta.labels?.[LWS_LABELS.name];
  if (name !== undefined) return { ...typeMetaOf(LEADER_WORKER_SETS), name };
  const service = meta.labels?.[KSERVE_LABELS.generation] && meta.labels[KSERVE_LABELS.name];
  return service ? { ...typeMetaOf(INFERENCE_SERVICES), name: service } : controllerOf(meta);
}

/** What tells apart the groups of one workload that may run at once: replicas, or the two sides of a rollout. */
function replicaOf(labels: StringMap, kind: string): string | undefined {
  if (kind === kindKey(LEADER_WORKER_SETS)) return labels[LWS_LABELS.index] ?? labels[LWS_LABELS.key];
  return kind === kindKey(INFERENCE_SERVICES) ? labels[KSERVE_LABELS.generation] : undefined;
}

/** The group of a pod of this workload. Each restart of a JobSet is a run of its own. */
export function workloadGroupOf({ labels = {} }: Metadata, workload: WorkloadRef): GroupRef {
  const kind = kindKey(parseTypeMeta(workload));
  const replica = replicaOf(labels, kind);
  const attempt = labels[JOBSET_ATTEMPT];
  return {
    kind,
    name: replica === undefined ? workload.name : `${workload.name}-${replica}`,
    instance: attempt === undefined ? workload.uid : `${workload.uid}/${attempt}`,
    workload,
  };
}

/** Refuses `berth.dev/together` on a pod whose group cannot be worked out. */
export const togetherProblem = (cause: string): FieldProblem => ({
  field: labelField(LABELS.together),
  message: `${cause}; remove this label, or use the label ${LABELS.group} with the annotation ${ANNOTATIONS.groupSize}`,
});
