// The JobSet that Kubeflow Trainer makes of a TrainJob and its runtime, as far as that decides what its pods ask for.
import { valueAt, type JsonObject } from './object.ts';
import {
  numberAt,
  objectAt,
  objectsAt,
  patched,
  runtimeKind,
  textAt,
  type MadeWorkload,
  type NamedObject,
} from './workload-fields.ts';

export const TRAINING_RUNTIMES = [
  runtimeKind('trainer.kubeflow.org', 'ClusterTrainingRuntime', false),
  runtimeKind('trainer.kubeflow.org', 'TrainingRuntime', true),
];

export function trainingRuntimesOf(trainJob: JsonObject): NamedObject[] {
  const [name, kind = 'ClusterTrainingRuntime'] = ['name', 'kind'].map((field) =>
    textAt(trainJob, ['spec', 'runtimeRef', field]),
  );
  return TRAINING_RUNTIMES.flatMap((resource) => (name && resource.kind === kind ? { resource, name } : []));
}

/** The label on a runtime's Job that says which part of a TrainJob applies to it. */
const STEP = 'trainer.kubeflow.org/trainjob-ancestor-step';
/** The name of the container that trains, and of the Job of MPI's workers. */
const NODE = 'node';

const jobWithPods = (name: unknown, template: JsonObject): JsonObject => ({
  name,
  template: { spec: { template } },
});

/** Stands in for a runtime that cannot be read. Those that Trainer ships for one role are like it. */
const PLAIN_RUNTIME = {
  spec: {
    template: {
      spec: {
        replicatedJobs: [
          patched(jobWithPods(NODE, { spec: { containers: [{ name: NODE }] } }), {
            template: { metadata: { labels: { [STEP]: 'trainer' } } },
          }),
        ],
      },
    },
  },
};

/** Each patch is a pass over the JobSet while a request waits. A real TrainJob has one for each tool that manages it. */
const MAX_PATCHES = 16;

/** The TrainJob's patches of its JobSet: `runtimePatches`, or the `podTemplateOverrides` that came before them. */
const patchesOf = (trainJob: JsonObject): JsonObject[] =>
  [
    ...objectsAt(trainJob, ['spec', 'runtimePatches']).map((one) =>
      objectAt(one, ['trainingRuntimeSpec', 'template']),
    ),
    ...objectsAt(trainJob, ['spec', 'podTemplateOverrides']).map(({ targetJobs, metadata, spec }) => ({
      spec: {
        replicatedJobs: objectsAt(targetJobs, [])
          .slice(0, MAX_PATCHES)
          .map(({ name }) => jobWithPods(name, patched({}, { metadata, spec }))),
      },
    })),
  ].slice(0, MAX_PATCHES);

/** Gives one of the runtime's Jobs its number of pods, and their resources. */
function sized(job: JsonObject, trainer: JsonObject, mlPolicy: JsonObject): JsonObject {
  const isTrainer = valueAt(job, ['template', 'metadata', 'labels', STEP]) === 'trainer';
  const launcherIsNode = valueAt(mlPolicy, ['mpi', 'runLauncherAsNode']) === true;
  const ofRuntime = numberAt(job, ['template', 'spec', 'parallelism'], 1);
  // Under MPI the trainer's Job is the launcher, and the TrainJob's `numNodes` goes to the workers.
  const nodes = (mlPolicy.mpi ? job.name === NODE : isTrainer)
    ? numberAt(trainer, ['numNodes'], undefined)
    : undefined;
  const ofTrainJob = nodes !== undefined && launcherIsNode ? Math.max(nodes - 1, 1) : nodes;
  const count = ofTrainJob ?? (isTrainer ? numberAt(mlPolicy, ['numNodes'], ofRuntime) : ofRuntime);

  const trains = isTrainer || (launcherIsNode && job.name === NODE);
  const containers = objectsAt(job, ['template', 'spec', 'template', 'spec', 'containers']).flatMap(
    ({ name }) => (trains && name === NODE ? { name, resources: trainer.resourcesPerNode } : []),
  );
  return {
    ...patched(job, {
      replicas: isTrainer ? 1 : undefined,
      template: { spec: { parallelism: count, completions: count, template: { spec: { containers } } } },
    }),
    // Training usually waits for a dataset and a model to be fetched, and it is its pods that have to fit.
    dependsOn: undefined,
  };
}

export function jobSetOf(trainJob: JsonObject, runtime: JsonObject = PLAIN_RUNTIME): MadeWorkload[] {
  const template = objectAt(runtime, ['spec', 'template']);
  const names = new Set(objectsAt(template, ['spec', 'replicatedJobs']).map(({ name }) => name));
  const replicatedJobs = objectsAt(patchesOf(trainJob).reduce(patched, template), ['spec', 'replicatedJobs'])
    // A patch may be for a Job of a runtime that could not be read.
    .filter(({ name }) => names.has(name))
    .map((job) =>
      sized(job, objectAt(trainJob, ['spec', 'trainer']), objectAt(runtime, ['spec', 'mlPolicy'])),
    );
  const { name, namespace } = objectAt(trainJob, ['metadata']);
  const spec = { replicatedJobs, suspend: valueAt(trainJob, ['spec', 'suspend']) };
  return [
    {
      object: { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet', metadata: { name, namespace }, spec },
      from: ['spec'],
    },
  ];
}
