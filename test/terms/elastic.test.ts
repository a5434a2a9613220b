// Elastic groups and maxIncompleteTime: from a pod's keys, a policy or a workload to what the queue reads.
import t from 'tap';
import { readWorkload } from '../../src/admission/read-workload.ts';
import { grant, inGroup, plainProfile, pod, TOGETHER, workloadPolicy } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';

const MIN_SIZE = 'berth.dev/group-min-size';
const FIELD = `metadata.annotations[${MIN_SIZE}]`;
const NO_GROUP = `${FIELD}: is only for a pod of a group; remove it, or add the label berth.dev/together: "true" or berth.dev/group`;

const setUp = (...more) => clusterWith(plainProfile(), grant('a', { gpu: 2 }), ...more);
const withMin = (metadata, min) => ({
  ...metadata,
  annotations: { ...metadata.annotations, [MIN_SIZE]: String(min) },
});
const gpuPod = (metadata) => pod('a', 'p', { gpus: 1, metadata });
const termsIn = ({ object }) => JSON.parse(object.metadata.annotations?.['berth.dev/workload'] ?? 'null');
const inKueueGroup = {
  labels: { ...TOGETHER, 'kueue.x-k8s.io/pod-group-name': 'k' },
  annotations: { 'kueue.x-k8s.io/pod-group-total-count': '4' },
};

const template = (gpus, metadata = { labels: TOGETHER }) => ({
  metadata,
  spec: pod('a', '', { gpus, restartPolicy: 'Never' }).spec,
});
function workload(type, spec, status = undefined) {
  const [apiVersion, kind] = type.split(' ');
  return { apiVersion, kind, metadata: { name: 'w', namespace: 'a', uid: 'uid' }, spec, status };
}
const jobOf = (parallelism, metadata) =>
  workload('batch/v1 Job', { parallelism, template: template(1, metadata) });
const role = (replicas, gpus) => ({ replicas, template: template(gpus) });
const pytorch = (spec, roles = {}) =>
  workload('kubeflow.org/v1 PyTorchJob', { ...spec, pytorchReplicaSpecs: { ...roles, Worker: role(4, 1) } });
const gang = (minAvailable) => ({ runPolicy: { schedulingPolicy: { minAvailable } } });
const mpi = (spec) =>
  workload('kubeflow.org/v2beta1 MPIJob', {
    ...spec,
    mpiReplicaSpecs: { Launcher: role(1, 0), Worker: role(4, 1) },
  });
const volcano = (minAvailable, ofServers = undefined, ofWorkers = undefined) =>
  workload('batch.volcano.sh/v1alpha1 Job', {
    minAvailable,
    tasks: [
      { name: 'ps', minAvailable: ofServers, ...role(2, 0) },
      { name: 'worker', minAvailable: ofWorkers, ...role(4, 1) },
    ],
  });
const read = (object) =>
  readWorkload(setUp(object).admissionDeps, 'a', {
    apiVersion: object.apiVersion,
    kind: object.kind,
    name: 'w',
    uid: 'uid',
  });

t.test('the minimum is written into the terms of every kind of group', async (t) => {
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'w', uid: 'uid', controller: true }];
  for (const metadata of [inGroup('g', 4), inKueueGroup, { labels: TOGETHER, ownerReferences }]) {
    const { group } = termsIn(await setUp(jobOf(4)).apply(gpuPod(withMin(metadata, 2))));
    t.equal(group.minSize, 2, group.kind);
  }
});

t.test('a minimum that cannot be met is refused on a pod, and named on its workload', async (t) => {
  for (const [metadata, expected] of [
    [withMin(inGroup('g', 4), 'two'), `${FIELD}: must be a positive whole number, and is "two"`],
    [withMin({ labels: TOGETHER }, 0), `${FIELD}: must be a positive whole number, and is "0"`],
    [withMin(inGroup('g', 4), 5), `${FIELD}: must be at most the size of the group, 4, and is 5`],
    [withMin(inKueueGroup, 5), `${FIELD}: must be at most the size of the group, 4, and is 5`],
    [withMin({}, 2), NO_GROUP],
  ]) {
    t.equal(verdictOf(await setUp().apply(gpuPod(metadata))), `422 ${expected}`);
    t.strictSame((await setUp().apply(jobOf(4, metadata))).warnings, [
      `its pods will be refused: spec.template.${expected}`,
    ]);
  }
});

t.test("a pod's minimum is restored if it is edited", async (t) => {
  const cluster = setUp();
  const { object } = await cluster.apply(gpuPod(withMin(inGroup('g', 4), 2)));
  const edited = await cluster.apply({ ...object, metadata: withMin(object.metadata, 1) });
  t.equal(edited.object.metadata.annotations[MIN_SIZE], '2');
});

t.test("a workload's own minimum is counted in pods that use devices", async (t) => {
  const elastic = { elasticPolicy: { minReplicas: 2, maxReplicas: 4 } };
  for (const [what, object, expected] of [
    ['none', pytorch({}), undefined],
    ['workers alone', pytorch(elastic), 2],
    ['a master with devices', pytorch(elastic, { Master: role(1, 1) }), 2],
    ['a master without', pytorch(elastic, { Master: role(1, 0) }), 2],
    ['all of them', pytorch({ elasticPolicy: { minReplicas: 4 } }), undefined],
    ['the larger of two', pytorch({ ...elastic, ...gang(3) }), 3],
    ['a gang with its launcher', mpi(gang(3)), 2],
    ['a gang of every pod', mpi(gang(5)), undefined],
    ['a gang that its launcher fills', mpi(gang(1)), 1],
    [
      'a launcher that comes last',
      mpi({ ...gang(4), launcherCreationPolicy: 'WaitForWorkersReady' }),
      undefined,
    ],
    ["Volcano's default", volcano(undefined), undefined],
    ["Volcano's Job", volcano(5), 3],
    ["Volcano's tasks", volcano(undefined, 1, 3), 3],
    ['tasks that the Job does not cover', volcano(3, 1, 3), 1],
  ])
    t.equal((await read(object)).minSize, expected, what);
});

t.test('the warning on apply judges an elastic group by its minimum', async (t) => {
  const warningsOf = async (object, ...more) => (await setUp(...more).apply(object)).warnings;
  const from = (minReplicas) => pytorch({ elasticPolicy: { minReplicas } });
  const waits = '4 of the 4 pods of PyTorchJob w will wait in the queue until there is room for';
  const startsWithTwo = (kind) =>
    `2 of the 4 pods of ${kind} w will wait in the queue, and the rest start without them: Team a, gpu: requested 4, used 0, limited 2`;
  t.strictSame(await warningsOf(from(2)), [startsWithTwo('PyTorchJob')]);
  t.strictSame(await warningsOf(jobOf(4, withMin({ labels: TOGETHER }, 1))), [startsWithTwo('Job')]);
  t.strictSame(await warningsOf(jobOf(4, withMin(inGroup('g', 4), 2))), [startsWithTwo('Job')]);
  t.strictSame(await warningsOf(from(2), pod('a', 'p', { gpus: 1 })), [
    `${waits} 2 of them: Team a, gpu: requested 2, used 1, limited 2`,
  ]);
  t.strictSame(await warningsOf(from(3)), [
    `${waits} 3 of them: Team a, gpu: requested 3, used 0, limited 2; that is more than the limit, so ask for less or raise the grant`,
  ]);
  t.strictSame(await warningsOf(jobOf(2, withMin({ labels: TOGETHER }, 3))), [
    `${MIN_SIZE} is 3, and Job w runs only 2 pods that use devices at once, so it starts with all of them`,
  ]);
});

t.test('a workload that has ended wants no pods', async (t) => {
  const wanted = async (object) => (await read(object)).podSets.map(({ count }) => count);
  const having = (object, type, status = 'True') => ({
    ...object,
    status: { conditions: [{ type, status }] },
  });
  const plain = jobOf(4);
  const jobSet = workload('jobset.x-k8s.io/v1alpha2 JobSet', {
    replicatedJobs: [{ name: 'j', template: { spec: plain.spec } }],
  });
  for (const [object, expected] of [
    ...['Complete', 'Failed', 'FailureTarget', 'SuccessCriteriaMet'].map((type) => [having(plain, type), 0]),
    [having(plain, 'Failed', 'False'), 4],
    [{ ...plain, metadata: { ...plain.metadata, deletionTimestamp: '2027-01-01T00:00:00Z' } }, 0],
    [having(jobSet, 'Completed'), 0],
    [having(jobSet, 'Suspended', 'False'), 4],
    [having(pytorch({}), 'Succeeded'), 0],
    [having(pytorch({}), 'Restarting'), 4],
    [{ ...volcano(), status: { state: { phase: 'Aborted' } } }, 0],
    [{ ...volcano(), status: { state: { phase: 'Restarting' } } }, 4],
  ])
    t.strictSame(await wanted(object), [expected], `${object.kind} ${JSON.stringify(object.status)}`);
});

t.test('maxIncompleteTime is checked, and is a term only of the pods of a group', async (t) => {
  t.match(
    verdictOf(await setUp().apply(workloadPolicy('p', { maxIncompleteTime: '1d' }))),
    /^422 spec.maxIncompleteTime: "1d" is not a duration/,
  );
  const cluster = () => setUp(workloadPolicy('p', { maxIncompleteTime: '1h' }));
  t.has(termsIn(await cluster().apply(gpuPod(inGroup('g', 2)))), { maxIncompleteTime: '1h', policy: 'p' });
  t.equal(termsIn(await cluster().apply(gpuPod({}))), null);
});
