// Whether an eviction can be carried out by suspending a workload.
import {
  controllerOf,
  metadataOf,
  stringMap,
  valueAt,
  type JsonObject,
  type Metadata,
  type StringMap,
} from '../../api/object.ts';
import { hasFinished, type Pod } from '../../api/pod.ts';
import { kindKey, parseTypeMeta, type TypeMeta } from '../../api/resource.ts';
import { isBatchJob, SUSPENDABLE_KINDS, type SuspendableKind } from '../../api/workload-marks.ts';
import { failsOnExitCodes, ignoresEvictions, withRuleFirst } from '../../terms/failure-rule.ts';
import { managersOf } from './field-managers.ts';

/** A Job is in a JobSet, which is in a TrainJob. */
export const MAX_OWNERS = 3;

const KUEUE = 'kueue.x-k8s.io/';

/** The values of `managedBy` that name a kind's own controller. */
const OWN_CONTROLLERS: unknown[] = [
  undefined,
  'kubernetes.io/job-controller',
  'jobset.sigs.k8s.io/jobset-controller',
  'kubeflow.org/training-operator',
  'kubeflow.org/mpi-operator',
  'trainer.kubeflow.org/trainjob-controller',
  'ray.io/kuberay-operator',
];

export function suspendableKindOf(type: TypeMeta): SuspendableKind | undefined {
  const key = kindKey(parseTypeMeta(type));
  return SUSPENDABLE_KINDS.find((kind) => kindKey(kind) === key);
}

/** The owner that would undo a suspension, or fail with it. A CronJob leaves its Jobs alone. */
export function managingOwnerOf(meta: Metadata) {
  const owner = controllerOf(meta);
  return owner && kindKey(parseTypeMeta(owner)) !== 'CronJob.batch' ? owner : undefined;
}

export const hasKueueKey = ({ labels, annotations }: Metadata): boolean =>
  Object.keys({ ...labels, ...annotations }).some((key) => key.startsWith(KUEUE));

export const isManagedByKueue = (kind: SuspendableKind, object: JsonObject): boolean =>
  hasKueueKey(metadataOf(object)) ||
  managersOf(object, kind.suspendFlag).some((one) => one.startsWith('kueue'));

/** Labels that every pod of a workload has. Returns `undefined` if there are none to go by. */
export function podLabelsOf(kind: SuspendableKind, object: JsonObject): StringMap | undefined {
  const { name } = metadataOf(object);
  if (isBatchJob(kind)) {
    const labels = stringMap.safeParse(valueAt(object, ['spec', 'selector', 'matchLabels'])).data ?? {};
    return Object.keys(labels).length > 0 ? labels : undefined;
  }
  if (kind.group === 'kubeflow.org') return { 'training.kubeflow.org/job-name': name };
  // A TrainJob's JobSet has the TrainJob's name.
  if (kind.group !== 'ray.io') return { 'jobset.sigs.k8s.io/jobset-name': name };
  const cluster = kind.kind === 'RayJob' ? valueAt(object, ['status', 'rayClusterName']) : name;
  return typeof cluster === 'string' && cluster !== '' ? { 'ray.io/cluster': cluster } : undefined;
}

/** Of the pods with those labels, those that the workload controls, itself or through a Job or a RayCluster. */
export function ownPodsOf(kind: SuspendableKind, object: JsonObject, labelled: readonly Pod[]): Pod[] {
  const { uid } = metadataOf(object);
  const between = isBatchJob(kind) ? undefined : kind.kind === 'RayJob' ? 'RayCluster' : 'Job';
  return labelled.filter(({ metadata }) => {
    const owner = controllerOf(metadata);
    return owner && (owner.uid === uid || owner.kind === between);
  });
}

export const isSuspended = (kind: SuspendableKind, object: unknown): boolean =>
  valueAt(object, kind.suspendFlag) === true;

export const isLive = (pod: Pod): boolean => !pod.metadata.deletionTimestamp && !hasFinished(pod);

/** Why Berth will not suspend this workload, whichever of its pods must go. */
export function whyNotSuspendable(kind: SuspendableKind, object: JsonObject): string | undefined {
  const meta = metadataOf(object);
  const owner = managingOwnerOf(meta);
  const managedBy = valueAt(object, [...kind.suspendFlag.slice(0, -1), 'managedBy']);
  if (owner) return `${owner.kind} ${owner.name} controls it`;
  if (isManagedByKueue(kind, object)) return 'Kueue manages it';
  if (!OWN_CONTROLLERS.includes(managedBy)) return `${String(managedBy)} manages it`;
  if (meta.deletionTimestamp || kind.hasEnded?.(object)) return 'it is ending';
  if (kind.kind === 'RayJob' && valueAt(object, ['spec', 'shutdownAfterJobFinishes']) !== true)
    return 'KubeRay suspends a RayJob only with shutdownAfterJobFinishes';
  return undefined;
}

/**
 * The Job controller counts no pod that it deletes for a suspension. But it still tries `FailJob` rules on that pod's
 * exit code, and only an eviction sets the condition by which an earlier rule can ignore the pod.
 */
function survivesOnlyEviction({ kind, object }: Workload): boolean {
  return (kind.runsJobs ? kind.podSets(object) : []).some(({ template }) => {
    const spec = valueAt(object, template.slice(0, -1));
    // The Jobs of any other kind got the rule when they were made.
    const hasRule = ignoresEvictions(spec) || (!isBatchJob(kind) && 'rules' in withRuleFirst(spec));
    return hasRule && failsOnExitCodes(spec);
  });
}

/** A Job has a rule for an eviction, and Ray makes a worker again. Kubeflow's operator can fail the whole job. */
const failsOnEviction = ({ kind, object }: Workload): boolean =>
  !kind.runsJobs && kind.podSets(object).some(({ template }) => kind.failsOnEviction?.(object, template));

export interface Workload {
  kind: SuspendableKind;
  object: JsonObject;
}

export interface Victims {
  /** The workloads between them and the one that is judged, such as a TrainJob's JobSet. */
  within?: readonly Workload[];
  uids: ReadonlySet<string>;
  /** Whether they are a group, so that the workload's other pods are of no use without them. */
  areGroup?: boolean;
  /** Whether a pod that is no victim has been given devices. */
  holdsDevices(pod: Pod): boolean;
}

/** Why these victims must go through the Eviction API. `pods` are all the workload's own. */
export function whyNotBySuspension(
  kind: SuspendableKind,
  object: JsonObject,
  pods: readonly Pod[],
  victims: Victims,
): string | undefined {
  const live = pods.filter(isLive);
  const isVictim = ({ metadata }: Pod) => victims.uids.has(metadata.uid);
  if (!live.some(isVictim) || pods.filter(isVictim).length < victims.uids.size)
    return 'the victims are not its live pods';
  if (
    live.some(({ spec }) => spec.nodeName) &&
    [{ kind, object }, ...(victims.within ?? [])].some(survivesOnlyEviction)
  )
    return 'its podFailurePolicy ignores an eviction, and could fail it for a suspension';
  // Whoever suspended it, its controller is about to delete every pod, and an eviction would only add a failure.
  if (isSuspended(kind, object)) return undefined;
  if (live.some((pod) => !isVictim(pod) && victims.holdsDevices(pod)))
    return 'it has other pods with devices';
  const hasOthersRunning = live.some((pod) => !isVictim(pod) && pod.spec.nodeName);
  if (hasOthersRunning && !victims.areGroup && !failsOnEviction({ kind, object }))
    return 'its other pods can run on without the victims';
  if (live.some(({ metadata }) => hasKueueKey(metadata))) return 'Kueue manages it';
  return whyNotSuspendable(kind, object);
}
