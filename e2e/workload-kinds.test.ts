// Berth reads a group's size from its workload. Built-in kinds run with their controllers; the rest have stand-in pods.
import t from 'tap';
import { addNode, simulatedNode } from '../src/sandbox/fleet.ts';
import { deployment, GPU, grant, job, plainProfile, pod, range, TOGETHER } from '../test/builders.ts';
import { addLargeNode, queueOf } from './queueing.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
await addLargeNode(world);
for (const i of range(4))
  await addNode(world.admin, simulatedNode(`daemon-${i}`, { pool: 'daemons' }, { [GPU]: 100 }));
await world.enforce(plainProfile({ tolerations: undefined }));
const { running } = queueOf(world);
t.jobs = 4;

const SIZE = 4;
const holding = async (ns) =>
  (await running(ns)).filter(({ spec }) => spec.containers[0].resources.limits).length;

/** A group of four one-GPU pods gets nothing from a limit of three, and all from a limit of four. */
async function expectWhole(t, ns) {
  const reasons = async () =>
    (await world.events(ns, 'QuotaQueued')).map(({ message }) => message).join('\n');
  await eventually(
    t,
    reasons,
    /^needs more than its limit.*requested 4, used 0, limited 3$/m,
    'it is priced whole',
  );
  t.equal(await holding(ns), 0);
  await world.apply(grant(ns, { gpu: SIZE }));
  await eventually(t, () => holding(ns), SIZE, 'all are released');
  await eventually(t, () => world.used(ns), SIZE, 'and count once');
}

function replicated(ns, change, podOptions = {}) {
  const { spec, ...object } = deployment(ns, 'w', SIZE, { gpus: 1, ...podOptions });
  Object.assign(spec.template.metadata.labels, TOGETHER);
  return { ...object, ...change, spec: { ...spec, ...change.spec } };
}

const BUILT_IN = {
  Job: (ns) => job(ns, 'w', 100, { gpus: 1, spec: { parallelism: SIZE, completionMode: 'NonIndexed' } }),
  Deployment: (ns) => replicated(ns, {}),
  ReplicationController: (ns) =>
    replicated(ns, { apiVersion: 'v1', kind: 'ReplicationController', spec: { selector: { app: 'w' } } }),
  StatefulSet: (ns) => replicated(ns, { kind: 'StatefulSet', spec: { podManagementPolicy: 'Parallel' } }),
  DaemonSet: (ns) =>
    replicated(
      ns,
      { kind: 'DaemonSet', spec: { replicas: undefined } },
      { nodeSelector: { pool: 'daemons' } },
    ),
};

for (const [kind, build] of Object.entries(BUILT_IN)) {
  t.test(`the pods of a ${kind} start together`, async (t) => {
    const ns = await world.team(kind.toLowerCase(), { gpu: SIZE - 1 });
    const { warnings } = await world.create(build(ns));
    // No one knows a DaemonSet's size when it is applied.
    if (kind !== 'DaemonSet')
      t.match(warnings.join(), /4 of the 4 pods of .* until there is room for them all/);
    await expectWhole(t, ns);
  });
}

t.test("the pods of a CronJob's Job start together", async (t) => {
  const ns = await world.team('cronjob', { gpu: SIZE - 1 });
  const { spec, ...object } = job(ns, 'w', SIZE, { gpus: 1 });
  const schedule = { schedule: '* * * * *', concurrencyPolicy: 'Forbid', suspend: true };
  const cronJob = { ...object, kind: 'CronJob', spec: { ...schedule, jobTemplate: { spec } } };
  await world.mustCreate(cronJob);
  // A missed run starts at once, so the test need not wait for the next minute.
  await world.patch(cronJob, { status: { lastScheduleTime: new Date(Date.now() - 120_000) } }, 'status');
  await world.patch(cronJob, { spec: { suspend: false } });
  await expectWhole(t, ns);
});

function crdOf(apiVersion, kind, scope = 'Namespaced') {
  const [group, version] = apiVersion.split('/');
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, annotations: { 'api-approved.kubernetes.io': 'unapproved' } },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: [{ name: version, served: true, storage: true, schema }],
    },
  };
}

const templateOf = (gpus?) => ({
  metadata: { labels: TOGETHER },
  spec: pod('', '', { gpus, restartPolicy: 'Never' }).spec,
});
const [template, withoutDevices] = [templateOf(1), templateOf()];
const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }) => [
  { apiVersion, kind, name, uid, controller: true },
];
const standIns = (owner, count, from = template, prefix = 'worker') =>
  range(count).map((i) => ({
    ...pod(owner.metadata.namespace, `${prefix}-${i}`, {
      metadata: { ...from.metadata, ownerReferences: ownedBy(owner) },
    }),
    spec: from.spec,
  }));
const jobSpec = (pods) => job('', '', pods, { gpus: 1 }).spec;
const jobOf = (owner, name, pods) => {
  const object = job(owner.metadata.namespace, name, pods, { gpus: 1 });
  return { ...object, metadata: { ...object.metadata, ownerReferences: ownedBy(owner) } };
};
const leaderAndWorkers = ({ metadata: { namespace, name } }, index, size) =>
  range(size).map((i) => {
    const labels = {
      ...TOGETHER,
      'leaderworkerset.sigs.k8s.io/name': name,
      'leaderworkerset.sigs.k8s.io/group-index': `${index}`,
    };
    return pod(namespace, `${name}-${index}-${i}`, { gpus: 1, metadata: { labels } });
  });

function servingDeployment(owner, part, replicas) {
  const { spec, metadata, ...type } = deployment(owner.metadata.namespace, `w-${part}`, replicas, {
    gpus: 1,
  });
  const labels = { ...TOGETHER, 'serving.kserve.io/inferenceservice': 'w', 'isvc.generation': '1' };
  Object.assign(spec.template.metadata.labels, labels);
  return { ...type, metadata: { ...metadata, ownerReferences: ownedBy(owner) }, spec };
}

/** For each kind: its spec, and the objects that its controller would make. */
const CUSTOM = {
  'jobset.x-k8s.io/v1alpha2 JobSet': {
    spec: {
      replicatedJobs: [
        { name: 'a', replicas: 2, template: { spec: jobSpec(1) } },
        // The JobSet's own `suspend` overrides this one.
        { name: 'b', template: { spec: { ...jobSpec(2), suspend: true } } },
      ],
    },
    children: (owner) => [jobOf(owner, 'a-0', 1), jobOf(owner, 'a-1', 1), jobOf(owner, 'b-0', 2)],
  },
  'leaderworkerset.x-k8s.io/v1 LeaderWorkerSet': {
    spec: { replicas: 2, leaderWorkerTemplate: { size: SIZE, workerTemplate: template } },
    // Each replica is a group of its own, so one of the two runs.
    children: (owner) => [0, 1].flatMap((index) => leaderAndWorkers(owner, index, SIZE)),
  },
  'kubeflow.org/v1 PyTorchJob': {
    spec: { pytorchReplicaSpecs: { Master: { template }, Worker: { replicas: 3, template } } },
    children: (owner) => standIns(owner, SIZE),
  },
  'kubeflow.org/v2beta1 MPIJob': {
    spec: { mpiReplicaSpecs: { Launcher: { replicas: 1, template }, Worker: { replicas: 3, template } } },
    children: (owner) => [...standIns(owner, 3), jobOf(owner, 'launcher', 1)],
  },
  'ray.io/v1 RayCluster': {
    spec: {
      headGroupSpec: { template: withoutDevices },
      workerGroupSpecs: [{ groupName: 'g', replicas: 2, numOfHosts: 2, template }],
    },
    children: (owner) => [...standIns(owner, 1, withoutDevices, 'head'), ...standIns(owner, SIZE)],
  },
  'batch.volcano.sh/v1alpha1 Job': {
    spec: { tasks: [1, 3].map((replicas) => ({ name: `t${replicas}`, replicas, template })) },
    children: (owner) => standIns(owner, SIZE),
  },
  'serving.kserve.io/v1beta1 InferenceService': {
    spec: {
      predictor: {
        labels: TOGETHER,
        model: { modelFormat: { name: 'huggingface' } },
        workerSpec: { pipelineParallelSize: SIZE },
      },
    },
    children: (owner) => [
      servingDeployment(owner, 'predictor', 1),
      servingDeployment(owner, 'predictor-worker', SIZE - 1),
    ],
  },
};

/** With no namespace, the kind is cluster-scoped. */
async function createCustom(ns, type, spec, metadata = {}) {
  const [apiVersion, kind] = type.split(' ');
  await world.apply(crdOf(apiVersion, kind, ns ? 'Namespaced' : 'Cluster'));
  const object = { apiVersion, kind, metadata: { namespace: ns, name: 'w', ...metadata }, spec };
  return waitFor(`${kind} to be served`, async () => {
    const result = await world.create(object);
    return result.object && result;
  });
}

for (const [i, [type, { spec, children }]] of Object.entries(CUSTOM).entries()) {
  t.test(`the pods of a ${type} start together, with its CRD installed after Berth`, async (t) => {
    const ns = await world.team(`custom-${i}`, { gpu: SIZE - 1 });
    const { object, warnings } = await createCustom(ns, type, spec);
    t.match(warnings.join(), /pods of .* will wait in the queue until there is room for them all/);
    await world.mustCreate(...children(object));
    await expectWhole(t, ns);
  });
}

t.test("a TrainJob is judged by its runtime, and its JobSet's pods start together", async (t) => {
  const ns = await world.team('trainjob', { gpu: SIZE - 1 });
  const labels = { 'trainer.kubeflow.org/trainjob-ancestor-step': 'trainer' };
  const jobs = (pods) => ({
    replicatedJobs: [{ name: 'node', template: { metadata: { labels }, spec: jobSpec(pods) } }],
  });
  await createCustom(undefined, 'trainer.kubeflow.org/v1alpha1 ClusterTrainingRuntime', {
    template: { spec: jobs(1) },
  });
  const spec = { runtimeRef: { name: 'w' }, trainer: { numNodes: SIZE } };
  const { object, warnings } = await createCustom(ns, 'trainer.kubeflow.org/v1alpha1 TrainJob', spec);
  t.match(warnings.join(), /4 of the 4 pods of TrainJob w .* until there is room for them all/);
  const jobSet = await createCustom(ns, 'jobset.x-k8s.io/v1alpha2 JobSet', jobs(SIZE), {
    ownerReferences: ownedBy(object),
  });
  await world.mustCreate(jobOf(jobSet.object, 'node-0', SIZE));
  await expectWhole(t, ns);
});

t.test("a RayService is judged on apply, and its RayCluster's pods start together", async (t) => {
  const ns = await world.team('rayservice', { gpu: SIZE - 1 });
  const { spec, children } = CUSTOM['ray.io/v1 RayCluster'];
  const { object, warnings } = await createCustom(ns, 'ray.io/v1 RayService', { rayClusterConfig: spec });
  t.match(warnings.join(), /4 of the 4 pods of RayService w .* until there is room for them all/);
  const cluster = await createCustom(ns, 'ray.io/v1 RayCluster', spec, { ownerReferences: ownedBy(object) });
  await world.mustCreate(...children(cluster.object));
  await expectWhole(t, ns);
});

t.test('an MPIJob that gives no number of workers has none, so its launcher waits for none', async (t) => {
  const ns = await world.team('launcher', { gpu: 1 });
  const mpiReplicaSpecs = { Launcher: { template }, Worker: { template } };
  const { object } = await createCustom(ns, 'kubeflow.org/v2beta1 MPIJob', { mpiReplicaSpecs });
  await world.mustCreate(jobOf(object, 'launcher', 1));
  await eventually(t, () => holding(ns), 1, 'it is released');
});

t.test(
  'a pod whose owner is unknown, absent or another of that name is refused with the remedy',
  async (t) => {
    const ns = await world.team('owners', { gpu: 1 });
    const { object: unknown } = await createCustom(ns, 'example.com/v1 Trainer', {});
    const { object: real } = await world.create(job(ns, 'w', 1, { gpus: 1, spec: { suspend: true } }));
    const earlier = { ...real, metadata: { ...real.metadata, uid: unknown.metadata.uid } };
    for (const [owner, cause] of [
      [unknown, /Berth does not know how many pods Trainer w/],
      [{ ...real, apiVersion: 'kubeflow.org/v1', kind: 'TFJob' }, /its owner TFJob w does not exist/],
      [earlier, /its owner Job w does not exist/],
    ]) {
      const { message } = await world.create(standIns(owner, 1)[0]);
      t.match(message, cause);
      t.match(message, /remove this label, or use the label berth.dev\/group/);
    }
  },
);
