// TrainJob and InferenceService, whose controllers build pod templates from them and from a runtime.
import t from 'tap';
import { GPU, grant, namespace, plainProfile, TOGETHER } from '../../builders.ts';
import { check, custom, mistakesOf, templateOf, yamlOf } from '../check-text.ts';

const checked = (gpu, ...objects) =>
  check(yamlOf(namespace('a'), plainProfile(), grant('a', { gpu }), ...objects));
const podsIn = (results) =>
  results
    .filter(({ kind }) => kind === 'Pod')
    .map(({ name, verdict, charges }) => `${name} ${charges[0]?.amount ?? verdict}`);
/** Each pod with its GPUs, or its verdict if it has none. */
const podsOf = async (...objects) => podsIn(await checked(100, ...objects));
const warningsOf = async (gpu, ...objects) =>
  (await checked(gpu, ...objects)).flatMap(({ warnings }) => warnings);
const asking = (gpus) => ({ requests: { [GPU]: gpus }, limits: { [GPU]: gpus } });
const withMetadata = (object, metadata) => ({ ...object, metadata: { ...object.metadata, ...metadata } });

const TRAINER = 'trainer.kubeflow.org/v1alpha1';
const replicatedJob = (name, step, gpus = 0, more = {}) => ({
  name,
  ...more,
  template: {
    metadata: step && { labels: { 'trainer.kubeflow.org/trainjob-ancestor-step': step } },
    spec: {
      template: { spec: { containers: [{ name: 'node', image: 'x', resources: gpus ? asking(gpus) : {} }] } },
    },
  },
});
const trainingRuntime = (mlPolicy, replicatedJobs, kind = 'ClusterTrainingRuntime') =>
  custom(`${TRAINER} ${kind}`, { mlPolicy, template: { spec: { replicatedJobs } } }, 'r');
const torch = (gpus, kind?) =>
  trainingRuntime({ numNodes: 2, torch: {} }, [replicatedJob('node', 'trainer', gpus)], kind);
const trainJob = (trainer?, spec = {}) =>
  custom(`${TRAINER} TrainJob`, { runtimeRef: { name: 'r' }, trainer, ...spec });

t.test("a TrainJob's pods are those of its runtime, with its own number and resources", async (t) => {
  const mpi = (runLauncherAsNode) =>
    trainingRuntime({ numNodes: 1, mpi: { runLauncherAsNode } }, [
      replicatedJob('launcher', 'trainer'),
      replicatedJob('node', undefined, 1),
    ]);
  const fetchingFirst = trainingRuntime({ numNodes: 1 }, [
    replicatedJob('model', 'model-initializer'),
    replicatedJob('node', 'trainer', 4, { dependsOn: [{ name: 'model', status: 'Complete' }] }),
  ]);
  const threeOfEight = trainJob({ numNodes: 3, resourcesPerNode: asking(8) });
  const namespaced = trainJob(undefined, { runtimeRef: { name: 'r', kind: 'TrainingRuntime' } });
  for (const [what, objects, expected] of [
    ['the runtime alone, given later', [trainJob(), torch(4)], ['w-0 4', 'w-1 4']],
    ['its own', [torch(4), threeOfEight], ['w-0 8', 'w-1 8', 'w-2 8']],
    ['no runtime', [threeOfEight], ['w-0 8', 'w-1 8', 'w-2 8']],
    ['a namespaced runtime', [torch(4), torch(1, 'TrainingRuntime'), namespaced], ['w-0 1', 'w-1 1']],
    ['a launcher that is a node', [mpi(true), threeOfEight], ['w-0 8', 'w-1 8', 'w-2 8']],
    ['one that is not', [mpi(false), trainJob({ numNodes: 2 })], ['w-0 admitted', 'w-1 1', 'w-2 1']],
    ['training that waits for its model', [fetchingFirst, trainJob()], ['w-0 admitted', 'w-1 4']],
    ['suspended', [torch(4), trainJob(undefined, { suspend: true })], []],
  ])
    t.strictSame(await podsOf(...objects), expected, what);
});

t.test("a TrainJob's patch of its pods can make them a group", async (t) => {
  const metadata = { labels: TOGETHER };
  const replicatedJobs = [{ name: 'node', template: { spec: { template: { metadata } } } }];
  for (const spec of [
    {
      runtimePatches: [
        { manager: 'example.com/me', trainingRuntimeSpec: { template: { spec: { replicatedJobs } } } },
      ],
    },
    { podTemplateOverrides: [{ targetJobs: [{ name: 'node' }], metadata }] },
  ]) {
    const results = await checked(4, torch(4), trainJob(undefined, spec));
    t.strictSame(podsIn(results), ['w-0 queued', 'w-1 queued']);
    t.match(results[0].warnings, [
      '2 of the 2 pods of TrainJob w will wait in the queue until there is room for them all',
    ]);
  }
  t.strictSame(podsIn(await checked(4, torch(4), trainJob())), ['w-0 4', 'w-1 refused']);
});

const KSERVE = 'serving.kserve.io';
const model = (gpus?, runtime?) => ({
  modelFormat: { name: 'huggingface' },
  runtime,
  resources: gpus && asking(gpus),
});
const service = (predictor, spec = {}) =>
  custom(`${KSERVE}/v1beta1 InferenceService`, { predictor, ...spec });
const servingRuntime = (gpus, kind = 'ClusterServingRuntime', spec = {}) =>
  custom(
    `${KSERVE}/v1alpha1 ${kind}`,
    { containers: [{ name: 'kserve-container', image: 'x', resources: asking(gpus) }], ...spec },
    'r',
  );

t.test("an InferenceService's components are counted at their smallest", async (t) => {
  const { containers } = templateOf({ gpus: 1 }).spec;
  const annotated = (key, value) =>
    withMetadata(service({ minReplicas: 0, model: model(1) }), {
      annotations: { [`${KSERVE}/${key}`]: value },
    });
  for (const [what, objects, expected] of [
    ['minReplicas', [service({ minReplicas: 2, model: model(8) })], ['w-predictor-0 8', 'w-predictor-1 8']],
    ['one that may scale to none', [service({ minReplicas: 0, model: model(8) })], ['w-predictor-0 8']],
    ['an older field', [service({ triton: { resources: asking(2) } })], ['w-predictor-0 2']],
    [
      'every component',
      [
        service(
          { containers },
          { transformer: { containers }, explainer: { art: { type: 'SquareAttack', resources: asking(3) } } },
        ),
      ],
      ['w-predictor-0 1', 'w-transformer-0 1', 'w-explainer-0 3'],
    ],
    ["its runtime's", [servingRuntime(4), service({ model: model(undefined, 'r') })], ['w-predictor-0 4']],
    ['its own first', [servingRuntime(4), service({ model: model(2, 'r') })], ['w-predictor-0 2']],
    [
      "its namespace's runtime first",
      [servingRuntime(4), servingRuntime(1, 'ServingRuntime'), service({ model: model(undefined, 'r') })],
      ['w-predictor-0 1'],
    ],
    ['stopped', [annotated('stop', 'true')], []],
    ['none, with no autoscaler', [annotated('autoscalerClass', 'none')], []],
    ['in ModelMesh', [annotated('deploymentMode', 'ModelMesh')], []],
  ])
    t.strictSame(await podsOf(...objects), expected, what);
});

const spanning = (pipelineParallelSize, tensorParallelSize, head?, worker?, runtime?) =>
  service({
    model: model(head, runtime),
    workerSpec: {
      pipelineParallelSize,
      tensorParallelSize,
      containers: worker && [{ name: 'worker-container', resources: asking(worker) }],
    },
  });

t.test('the GPUs of a predictor that spans nodes are spread as KServe spreads them', async (t) => {
  const mp = servingRuntime(1, undefined, {
    annotations: { 'multinode/executor-backend': 'mp' },
    workerSpec: { pipelineParallelSize: 3, containers: [{ name: 'worker-container', image: 'x' }] },
  });
  for (const [what, objects, expected] of [
    ['no requests', [spanning(3, 1)], '1 1 1'],
    ['both', [spanning(2, 8, 8, 8)], '8 8'],
    ["only a worker's", [spanning(2, 5, undefined, 4)], '2 4 4'],
    ["only the head's", [spanning(2, 2, 2)], '2 1 1'],
    ['a head that is enough', [spanning(1, 4, 8, 2)], '4'],
    ["the runtime's size, without Ray", [mp, spanning(undefined, 4, undefined, undefined, 'r')], '4 4 4'],
  ])
    t.equal((await podsOf(...objects)).map((text) => text.split(' ')[1]).join(' '), expected, what);
});

t.test('a head and its workers are one group, and a transformer is another', async (t) => {
  const { spec, ...object } = withMetadata(spanning(2, 8, 8, 8), { labels: TOGETHER });
  const all = { ...object, spec: { ...spec, transformer: templateOf({ gpus: 1 }).spec } };
  t.strictSame(podsIn(await checked(15, all)), [
    'w-predictor-0 queued',
    'w-predictor-worker-0 queued',
    'w-transformer-0 1',
  ]);
  t.strictSame(podsIn(await checked(17, all)), [
    'w-predictor-0 8',
    'w-predictor-worker-0 8',
    'w-transformer-0 1',
  ]);
});

t.test('what may be missing from the count gets a warning, and nothing else does', async (t) => {
  for (const [objects, expected] of [
    [[torch(1), trainJob()], undefined],
    [[service({ model: model(1) })], undefined],
    [[service({ model: model(1, 'r') })], 'its runtime r is not among the inputs'],
    [
      [servingRuntime(4), service({ model: model() })],
      'it names no runtime, and its controller may choose r',
    ],
    [[service({ maxReplicas: 3, model: model(1) })], 'it is autoscaled'],
    [[torch(1), trainJob(undefined, { suspend: true })], 'it is suspended'],
  ])
    t.match(await warningsOf(100, ...objects), expected ? { length: 1, 0: expected } : { length: 0 });
});

t.test('in a dump, the Deployment that Knative made of a service is not counted twice', async (t) => {
  const made = withMetadata(custom('apps/v1 Deployment', { template: templateOf({ gpus: 1 }) }, 'w-00001'), {
    labels: { [`${KSERVE}/inferenceservice`]: 'w' },
    ownerReferences: [
      { apiVersion: 'serving.knative.dev/v1', kind: 'Revision', name: 'w', uid: 'r', controller: true },
    ],
  });
  t.strictSame(await podsOf(withMetadata(service({ model: model(1) }), { uid: 'u' }), made), [
    'w-predictor-0 1',
  ]);
  t.strictSame(await podsOf(made), ['w-00001-0 1']);
});

t.test('a mistake that would hide pods or devices is an error', async (t) => {
  const job = trainJob({ numNodes: 4, resourcesPerNode: { limits: { [GPU]: 8 } } });
  for (const [object, from, to, cause] of [
    [job, 'numNodes:', 'numNode:', 'spec.trainer.numNode: is not a known field; did you mean "numNodes"?'],
    [job, 'numNodes: 4', 'numNodes: "4"', 'spec.trainer.numNodes: must be a whole number, without quotes'],
    [job, 'numNodes: 4', 'numNodes: 2000000', 'the workloads make more than 100000 pods'],
    [job, 'limits:', 'limit:', 'spec.trainer.resourcesPerNode.limit: is not a known field'],
    [job, ': 8', ': eight', '"eight" is not a quantity'],
    [torch(1), 'resources:', 'resorces:', 'containers[0].resorces: is not a known field'],
    [spanning(2, 1), 'workerSpec:', 'workerspec:', 'spec.predictor.workerspec: is not a known field'],
  ])
    t.match(await mistakesOf(yamlOf(object).replace(from, to)), { length: 1, 0: cause }, to);
});
