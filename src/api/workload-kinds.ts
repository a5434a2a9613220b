// What Berth knows of the kinds that create pods. It serves `together`, the warnings on apply, and `berth check`.
import {
  deploymentsOf,
  predictorDeploymentsOf,
  SERVING_RUNTIMES,
  servingRuntimesOf,
} from './inference-service.ts';
import { valueAt, type JsonObject, type Path, type StringMap } from './object.ts';
import { podGroupSpec, type PodGroupSpec } from './pod-group.ts';
import { RANK_LABELS } from './pod-rank.ts';
import { kindKey, parseTypeMeta, type Resource, type TypeMeta } from './resource.ts';
import { jobSetOf, TRAINING_RUNTIMES, trainingRuntimesOf } from './train-job.ts';
import {
  annotationOf,
  hasCondition,
  numberAt,
  pathsIn,
  textAt,
  type MadeWorkload,
  type NamedObject,
} from './workload-fields.ts';

/** Identical pods that a workload runs at once. `template` is the path of their PodTemplateSpec in the workload. */
export interface PodSet {
  count: number;
  template: Path;
}

/** Each pod set may need live reads and the evaluation of policies. Real workloads have a handful. */
export const MAX_POD_SETS = 128;

export const totalCount = (podSets: readonly { count: number }[]): number =>
  podSets.reduce((sum, { count }) => sum + count, 0);

export interface WorkloadKind extends Resource {
  /** The pods of one group: those that the workload wants now, without any that have succeeded for good. */
  podSets(object: JsonObject): PodSet[];
  /** The scheduler that its controller gives the pods of a template that names none. */
  schedulerName?(object: JsonObject): string;
  /** The labels with which its controller gives a pod its role and rank. It is pod `index` of pod set number `set`. */
  rankLabels?(object: JsonObject, pod: { template: Path; set: number; index: number }): StringMap;
  /** For a kind with no pod template of its own: the workloads that its controller builds from it and its runtime. */
  makes?(object: JsonObject, runtime?: JsonObject): MadeWorkload[];
  /** The objects that may be its runtime. The first that exists is. */
  runtimes?(object: JsonObject): NamedObject[];
  /** The workloads, made by its controller, whose pods are one group. */
  groupParts?(object: JsonObject): { resource: WorkloadKind; name: string }[];
  /** How many such groups it makes, if not one. */
  groupCount?(object: JsonObject): number;
  /** Whether it makes some pods only once others run, so that waiting for them all would never end. */
  isStaged?(object: JsonObject): boolean;
  /** Whether its size comes from a status that its controller has yet to write, so that `podSets` is only a guess. */
  isUncounted?(object: JsonObject): boolean;
  /** Whether it has completed or failed, or is about to, so that its controller makes no more pods. */
  hasEnded?(object: JsonObject): boolean;
  /** For an elastic workload: the fewest pods of `withDevices` with which it can run. It has `others` pods besides. */
  minCount?(object: JsonObject, withDevices: readonly PodSet[], others: number): number | undefined;
  /** The PodGroup that its controller makes for its pods, if it asks for one. */
  podGroup?(object: JsonObject): PodGroupSpec | undefined;
  /** The field that suspends it, if its controller then deletes its pods, and makes them again once that is unset. */
  suspendFlag?: Path;
  /** Set if the eviction of one pod of this template can fail it, or use up a retry. For a Job, its `podFailurePolicy` says. */
  failsOnEviction?(object: JsonObject, template: Path): { remedy?: string } | undefined;
  /** For a kind with one template: where that is, so that match conditions can look at it. */
  template?: Path;
  /** Whether each of its pod templates is that of a Job, whose `podFailurePolicy` is beside it. */
  runsJobs?: true;
  /** Whether each of its pods is of use without the others, as a server's replicas are. */
  hasIndependentPods?: true;
  /** Whether the Jobs that it makes belong to its own group. */
  ownsJobs?: true;
}

const hasAnnotation = (object: unknown, key: string) => annotationOf(object, key) !== undefined;
const unlessSuspended = (object: JsonObject, flag: Path, podSets: PodSet[]): PodSet[] =>
  valueAt(object, flag) === true ? podSets.map((podSet) => ({ ...podSet, count: 0 })) : podSets;

/** `type` is an apiVersion and a kind, such as `batch/v1 Job`. */
function workload(type: string, traits: Omit<WorkloadKind, keyof Resource>): WorkloadKind {
  const [apiVersion = '', kind = ''] = type.split(' ');
  return {
    ...parseTypeMeta({ apiVersion, kind }),
    plural: `${kind.toLowerCase()}s`,
    namespaced: true,
    ...traits,
  };
}

const oneTemplate = (count: (object: JsonObject) => number, template: Path = ['spec', 'template']) => ({
  template,
  podSets: (object: JsonObject) => [{ count: count(object), template }],
});

const replicated = {
  ...oneTemplate((object) => numberAt(object, ['spec', 'replicas'], 1)),
  hasIndependentPods: true,
} as const;

/** Counts the indexes in a Job's list such as `1,3-5`. */
const countIndexes = (list: unknown): number =>
  (typeof list === 'string' ? list.split(',').filter(Boolean) : []).reduce((sum, range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return sum + last - first + 1;
  }, 0);

/** The smaller of `parallelism` and the completions that remain. `job` is a Job, or a template of one. */
function jobPods(job: unknown): number {
  const parallelism = numberAt(job, ['spec', 'parallelism'], 1);
  const done =
    numberAt(job, ['status', 'succeeded'], 0) + countIndexes(valueAt(job, ['status', 'failedIndexes']));
  return Math.min(parallelism, numberAt(job, ['spec', 'completions'], parallelism) - done);
}

const unsuspendedJobPods = (job: unknown): number =>
  valueAt(job, ['spec', 'suspend']) === true ? 0 : jobPods(job);

/** In a Job's `scheduling`, a gang with no `minCount` is of its `parallelism`. */
function podGroupOfJob(job: unknown): PodGroupSpec | undefined {
  const spec = podGroupSpec.safeParse(valueAt(job, ['spec', 'scheduling'])).data;
  const gang = spec?.schedulingPolicy?.gang;
  if (!gang) return spec;
  const minCount = gang.minCount ?? Math.max(1, numberAt(job, ['spec', 'parallelism'], 1));
  return { ...spec, schedulingPolicy: { gang: { minCount } } };
}

const rankInJob: WorkloadKind['rankLabels'] = (object, { template, index }): StringMap =>
  valueAt(object, [...template.slice(0, -1), 'completionMode']) === 'Indexed'
    ? { [RANK_LABELS.jobIndex]: String(index) }
    : {};

const jobSet = workload('jobset.x-k8s.io/v1alpha2 JobSet', {
  rankLabels(object, { template, index }) {
    const podsPerJob = Math.max(1, jobPods(valueAt(object, template.slice(0, -2))));
    return {
      [RANK_LABELS.jobSetRole]: textAt(object, [...template.slice(0, -3), 'name']) ?? '',
      [RANK_LABELS.jobSetJob]: String(Math.floor(index / podsPerJob)),
      [RANK_LABELS.jobIndex]: String(index % podsPerJob),
    };
  },
  runsJobs: true,
  ownsJobs: true,
  suspendFlag: ['spec', 'suspend'],
  hasEnded: hasCondition('Completed', 'Failed'),
  podSets(object) {
    const statuses = new Map(
      pathsIn(object, ['status', 'replicatedJobsStatus']).map((path) => [
        valueAt(object, [...path, 'name']),
        valueAt(object, path),
      ]),
    );
    // A replicated Job may depend only on earlier ones, so one pass finds those that must wait for another to end.
    const [unfinished, later] = [new Set<unknown>(), new Set<unknown>()];
    const podSets = pathsIn(object, ['spec', 'replicatedJobs']).map((path) => {
      const name = valueAt(object, [...path, 'name']);
      const status = statuses.get(name);
      const jobs = numberAt(object, [...path, 'replicas'], 1) - numberAt(status, ['succeeded'], 0);
      const isLater = pathsIn(object, [...path, 'dependsOn']).some((dependency) =>
        (valueAt(object, [...dependency, 'status']) === 'Complete' ? unfinished : later).has(
          valueAt(object, [...dependency, 'name']),
        ),
      );
      if (jobs > 0) unfinished.add(name);
      if (isLater) later.add(name);
      return {
        // The controller overwrites each Job's `suspend` with the JobSet's own.
        count: isLater ? 0 : jobs * jobPods(valueAt(object, [...path, 'template'])),
        template: [...path, 'template', 'spec', 'template'],
      };
    });
    return unlessSuspended(object, ['spec', 'suspend'], podSets);
  },
  isStaged(object) {
    const jobs = pathsIn(object, ['spec', 'replicatedJobs']).map((path) => valueAt(object, path));
    return (
      valueAt(object, ['spec', 'startupPolicy', 'startupPolicyOrder']) === 'InOrder' ||
      jobs.some((job) => valueAt(job, ['dependsOn', 0]) !== undefined) ||
      [object, ...jobs.map((job) => valueAt(job, ['template']))].some((one) =>
        hasAnnotation(one, 'alpha.jobset.sigs.k8s.io/exclusive-topology'),
      )
    );
  },
});

export const LEADER_WORKER_SETS = workload('leaderworkerset.x-k8s.io/v1 LeaderWorkerSet', {
  podSets(object) {
    const at = (field: string) => ['spec', 'leaderWorkerTemplate', field];
    return [
      { count: 1, template: at(valueAt(object, at('leaderTemplate')) ? 'leaderTemplate' : 'workerTemplate') },
      { count: numberAt(object, at('size'), 1) - 1, template: at('workerTemplate') },
    ];
  },
  rankLabels: (_, { set, index }) => ({ [RANK_LABELS.lwsIndex]: String(set + index) }),
  groupCount: (object) => numberAt(object, ['spec', 'replicas'], 1),
  isStaged: (object) =>
    valueAt(object, ['spec', 'startupPolicy']) === 'LeaderReady' ||
    hasAnnotation(object, 'leaderworkerset.sigs.k8s.io/exclusive-topology'),
});

interface KubeflowTraits extends Partial<WorkloadKind> {
  /** The role whose `replicas` defaults to 0. That of any other defaults to 1. */
  emptyByDefault?: string;
  /** The label that its operator puts a pod's role in. */
  roleLabel?: string;
}

/** `roles` is the field of the spec that maps each role, such as `Worker`, to its replicas and template. */
const kubeflow = (
  type: string,
  roles: string,
  { emptyByDefault, roleLabel = RANK_LABELS.kubeflowRole, ...traits }: KubeflowTraits = {},
) =>
  workload(`kubeflow.org/${type}`, {
    // The operators count a pod that is being deleted as failed.
    failsOnEviction: () => ({}),
    ...traits,
    suspendFlag: ['spec', 'runPolicy', 'suspend'],
    hasEnded: hasCondition('Succeeded', 'Failed'),
    rankLabels: (_, { template, index }) => ({
      [roleLabel]: String(template.at(-2)).toLowerCase(),
      [RANK_LABELS.kubeflowIndex]: String(index),
    }),
    minCount(object, _, others) {
      // The size of a gang counts pods without devices too, but not a launcher that is made only after the workers.
      const gang = numberAt(object, ['spec', 'runPolicy', 'schedulingPolicy', 'minAvailable'], undefined);
      const ofGang = gang && Math.max(1, gang - (traits.isStaged?.(object) ? 0 : others));
      // This is the `--nnodes` of torchrun, among which is the master. One without devices may run something else.
      const nodes = numberAt(object, ['spec', 'elasticPolicy', 'minReplicas'], undefined);
      return Math.max(ofGang ?? 0, nodes ?? 0) || undefined;
    },
    podSets(object) {
      const podSets = pathsIn(object, ['spec', roles]).map((path) => {
        const succeeded = numberAt(object, ['status', 'replicaStatuses', ...path.slice(-1), 'succeeded'], 0);
        return {
          count: numberAt(object, [...path, 'replicas'], path.at(-1) === emptyByDefault ? 0 : 1) - succeeded,
          template: [...path, 'template'],
        };
      });
      return unlessSuspended(object, ['spec', 'runPolicy', 'suspend'], podSets);
    },
  });

/** `cluster` is the path of the RayCluster's spec in the object. */
const ray = (kind: string, cluster: Path, traits: Partial<WorkloadKind> = {}) =>
  workload(`ray.io/v1 ${kind}`, {
    suspendFlag: ['spec', 'suspend'],
    ...traits,
    rankLabels: (object, { template }) => ({
      [RANK_LABELS.rayRole]: textAt(object, [...template.slice(0, -1), 'groupName']) ?? 'headgroup',
    }),
    podSets(object) {
      // A RayJob may run on a cluster that exists already.
      if (!valueAt(object, cluster)) return [];
      const workers = pathsIn(object, [...cluster, 'workerGroupSpecs']).flatMap((path) => {
        const read = (field: string, fallback: number) => numberAt(object, [...path, field], fallback);
        const replicas = Math.min(
          Math.max(read('replicas', 0), read('minReplicas', 0)),
          read('maxReplicas', Infinity),
        );
        const podSet = { count: replicas * read('numOfHosts', 1), template: [...path, 'template'] };
        return unlessSuspended(object, [...path, 'suspend'], [podSet]);
      });
      const head = { count: 1, template: [...cluster, 'headGroupSpec', 'template'] };
      return unlessSuspended(object, ['spec', 'suspend'], [head, ...workers]);
    },
  });

const VOLCANO_END_PHASES: unknown[] = [
  'Completing',
  'Completed',
  'Terminating',
  'Terminated',
  'Aborting',
  'Aborted',
  'Failed',
];

const hasDependentTasks = (object: JsonObject) =>
  pathsIn(object, ['spec', 'tasks']).some((path) => valueAt(object, [...path, 'dependsOn']));

const volcanoJob = workload('batch.volcano.sh/v1alpha1 Job', {
  hasEnded: (object) => VOLCANO_END_PHASES.includes(valueAt(object, ['status', 'state', 'phase'])),
  minCount(object, withDevices, others) {
    const sumOfMinimums = (tasks: Path[]) =>
      tasks.reduce(
        (sum, task) =>
          sum + numberAt(object, [...task, 'minAvailable'], numberAt(object, [...task, 'replicas'], 0)),
        0,
      );
    const ofTasks = sumOfMinimums(pathsIn(object, ['spec', 'tasks']));
    const ofJob = numberAt(object, ['spec', 'minAvailable'], 0) || ofTasks;
    // Volcano holds each task to its own minimum only if the Job's covers them all.
    return Math.max(
      ofJob - (hasDependentTasks(object) ? 0 : others),
      ofJob >= ofTasks ? sumOfMinimums(withDevices.map(({ template }) => template.slice(0, -1))) : 0,
    );
  },
  podSets: (object) =>
    pathsIn(object, ['spec', 'tasks']).map((path) => {
      const task = String(valueAt(object, [...path, 'name']));
      const succeeded = numberAt(object, ['status', 'taskStatusCount', task, 'phase', 'Succeeded'], 0);
      return {
        count: numberAt(object, [...path, 'replicas'], 0) - succeeded,
        template: [...path, 'template'],
      };
    }),
  rankLabels: (object, { template, set, index }) => ({
    [RANK_LABELS.volcanoRole]: textAt(object, [...template.slice(0, -1), 'name']) ?? `default${set}`,
    [RANK_LABELS.volcanoIndex]: String(index),
  }),
  schedulerName: (object) => textAt(object, ['spec', 'schedulerName']) ?? 'volcano',
  isStaged: hasDependentTasks,
  failsOnEviction(object, template) {
    const policies = [['spec'], template.slice(0, -1)].flatMap((at) => pathsIn(object, [...at, 'policies']));
    const events = policies.flatMap((path) =>
      ['event', 'events'].flatMap((field) => valueAt(object, [...path, field])),
    );
    const event = ['PodEvicted', '*'].find((one) => events.includes(one));
    return event === undefined ? undefined : { remedy: `remove its policy for the event ${event}` };
  },
});

const deployment = workload('apps/v1 Deployment', replicated);

/** Its pods are a group as those of its JobSet. Trainer keeps that JobSet's `suspend` equal to its own. */
const trainJob = workload('trainer.kubeflow.org/v1alpha1 TrainJob', {
  podSets: () => [],
  makes: jobSetOf,
  runtimes: trainingRuntimesOf,
  suspendFlag: ['spec', 'suspend'],
  hasEnded: hasCondition('Complete', 'Failed'),
});

/** Only a predictor that spans nodes is a group of this kind. Any other component's is its ReplicaSet. */
export const INFERENCE_SERVICES = workload('serving.kserve.io/v1beta1 InferenceService', {
  podSets: () => [],
  makes: deploymentsOf,
  runtimes: servingRuntimesOf,
  groupParts: (object) => predictorDeploymentsOf(object).map((name) => ({ resource: deployment, name })),
  // A rollout makes some of the new pods only once others are ready.
  isStaged: () => true,
  hasIndependentPods: true,
});

/** The kinds that hold part of a workload's pod templates. */
export const RUNTIMES: readonly Resource[] = [...TRAINING_RUNTIMES, ...SERVING_RUNTIMES];

/** By kind key. */
export const WORKLOADS: ReadonlyMap<string, WorkloadKind> = new Map(
  [
    deployment,
    workload('apps/v1 ReplicaSet', replicated),
    workload('apps/v1 StatefulSet', {
      ...replicated,
      rankLabels: (_, { index }) => ({ [RANK_LABELS.ordinal]: String(index) }),
      isStaged: (object) => valueAt(object, ['spec', 'podManagementPolicy']) !== 'Parallel',
    }),
    // A DaemonSet's size depends on the nodes. Until its controller has counted them, one pod stands for it.
    workload('apps/v1 DaemonSet', {
      hasIndependentPods: true,
      ...oneTemplate((object) => numberAt(object, ['status', 'desiredNumberScheduled'], 0) || 1),
      isUncounted: (object) =>
        numberAt(object, ['status', 'observedGeneration'], 0) <
        numberAt(object, ['metadata', 'generation'], 0),
    }),
    workload('v1 ReplicationController', replicated),
    workload('batch/v1 Job', {
      runsJobs: true,
      suspendFlag: ['spec', 'suspend'],
      hasEnded: hasCondition('SuccessCriteriaMet', 'Complete', 'FailureTarget', 'Failed'),
      podGroup: podGroupOfJob,
      rankLabels: rankInJob,
      ...oneTemplate(unsuspendedJobPods),
    }),
    workload('batch/v1 CronJob', {
      runsJobs: true,
      rankLabels: rankInJob,
      podGroup: (object) => podGroupOfJob(valueAt(object, ['spec', 'jobTemplate'])),
      ...oneTemplate(
        (object) => unsuspendedJobPods(valueAt(object, ['spec', 'jobTemplate'])),
        ['spec', 'jobTemplate', 'spec', 'template'],
      ),
    }),
    jobSet,
    LEADER_WORKER_SETS,
    kubeflow('v1 PyTorchJob', 'pytorchReplicaSpecs', {
      failsOnEviction: (object, template) =>
        valueAt(object, [...template.slice(0, -1), 'restartPolicy']) === 'Never'
          ? { remedy: 'set its restartPolicy to OnFailure' }
          : undefined,
    }),
    kubeflow('v1 TFJob', 'tfReplicaSpecs'),
    kubeflow('v1 XGBoostJob', 'xgbReplicaSpecs'),
    kubeflow('v1 PaddleJob', 'paddleReplicaSpecs'),
    kubeflow('v1 JAXJob', 'jaxReplicaSpecs'),
    kubeflow('v2beta1 MPIJob', 'mpiReplicaSpecs', {
      emptyByDefault: 'Worker',
      roleLabel: RANK_LABELS.mpiRole,
      ownsJobs: true,
      isStaged: (object) => valueAt(object, ['spec', 'launcherCreationPolicy']) === 'WaitForWorkersReady',
    }),
    ray('RayCluster', ['spec']),
    ray('RayJob', ['spec', 'rayClusterSpec']),
    // KubeRay before 1.7 cannot suspend one, and an eviction does not fail it.
    ray('RayService', ['spec', 'rayClusterConfig'], { suspendFlag: undefined }),
    volcanoJob,
    trainJob,
    INFERENCE_SERVICES,
  ].map((kind) => [kindKey(kind), kind]),
);

/** The kind of an owner reference, in the API version that the reference uses. */
export function workloadKindOf(owner: TypeMeta): WorkloadKind | undefined {
  const type = parseTypeMeta(owner);
  const kind = WORKLOADS.get(kindKey(type));
  return kind && { ...kind, version: type.version };
}

/** The kinds that Kubernetes itself serves. */
export const BUILT_IN_WORKLOADS = [...WORKLOADS.values()].filter(({ group }) => !group.includes('.'));
