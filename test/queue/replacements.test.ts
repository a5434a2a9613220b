// A pod that comes after the rest of its group must not wait for pods that will never come.
import t from 'tap';
import { WORKLOADS } from '../../src/api/workload-kinds.ts';
import { claimFrom } from '../../src/offline/check/made-objects.ts';
import {
  draTemplate,
  gpuProfile,
  gpus,
  grant,
  inGroup,
  job,
  pod,
  range,
  reservation,
  workloadPolicy,
} from '../builders.ts';
import { fleet } from '../cluster.ts';
import { member, members, queueWith, single, teamWith } from './in-memory-queue.ts';

const ofJob = {
  ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: 'job', controller: true }],
};
const labelled = (name, size) => single(name, 1, { metadata: { ...inGroup('g', size), ...ofJob } });

t.test('pods from before a WorkloadPolicy count toward the size of their group', async (t) => {
  const train = job('a', 'train', 3, { gpus: 1, labels: {} });
  train.metadata.uid = 'job';
  const queue = queueWith(...teamWith(3, train));
  await queue.add(single('old', 1, { metadata: ofJob }));
  await queue.settle();
  await queue.add(workloadPolicy('all', { together: true }), single('new0', 1, { metadata: ofJob }));
  await queue.settle();
  t.strictSame(queue.waiting(), ['new0']);
  await queue.add(single('new1', 1, { metadata: ofJob }));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[2], []]);
});

t.test("the retry of a group's last pod starts alone, and a whole new wave does not", async (t) => {
  for (const [last, waiting] of [
    ['Failed', []],
    ['Succeeded', ['next']],
  ]) {
    const queue = queueWith(...teamWith(3));
    await queue.add(...range(3).map((i) => labelled(`p${i}`, 3)));
    await queue.settle();
    for (const [i, phase] of ['Succeeded', 'Succeeded', last].entries()) queue.end(`p${i}`, phase);
    await queue.settle();
    await queue.add(labelled('next', 3));
    await queue.settle();
    t.strictSame(queue.waiting(), waiting, last);
  }
});

t.test('a replacement may have the time limits of a policy that has changed', async (t) => {
  const queue = queueWith(...teamWith(2, workloadPolicy('limits', { maxPendingTime: '15m' })));
  await queue.add(...members('g', 2));
  await queue.settle();
  queue.end('g0', 'Failed');
  await queue.add(workloadPolicy('limits', { maxPendingTime: '30m' }), member('g', 2, 'again'));
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('a new leader keeps room for every replacement, and not only the first', async (t) => {
  const queue = queueWith(...teamWith(3));
  await queue.add(...members('g', 3));
  await queue.settle();
  for (const name of ['g0', 'g1']) queue.end(name, 'Failed');
  queue.changeLeader();
  await queue.settle();
  for (const pod of [member('g', 3, 'first'), single('outsider'), member('g', 3, 'second')]) {
    await queue.add(pod);
    await queue.settle();
  }
  t.strictSame(queue.waiting(), ['outsider']);
});

t.test('a reservation that names one member takes no pod out of the group claim', async (t) => {
  const queue = queueWith(...teamWith(3, reservation('a', 'r', { gpu: 1 }, 'g0')));
  await queue.add(...members('g', 2));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[2], []]);
});

t.test('a JobSet does not count the Jobs that wait for another to complete', async (t) => {
  const stage = (name, dependsOn?) => ({ name, replicas: 2, dependsOn, template: { spec: {} } });
  const replicatedJobs = [
    stage('train'),
    stage('evaluate', [{ name: 'train', status: 'Complete' }]),
    stage('report', [{ name: 'evaluate', status: 'Ready' }]),
  ];
  const counts = (succeeded) =>
    WORKLOADS.get('JobSet.jobset.x-k8s.io')
      .podSets({ spec: { replicatedJobs }, status: { replicatedJobsStatus: [{ name: 'train', succeeded }] } })
      .map(({ count }) => count);
  t.strictSame(
    [counts(1), counts(2)],
    [
      [1, 0, 0],
      [0, 2, 2],
    ],
  );
});

t.test(
  'a group keeps its claim while the view has its pods bound, and their DRA claims still deferred',
  async (t) => {
    const template = draTemplate('a', 'one', [gpus(1)]);
    const queue = queueWith(
      gpuProfile({ whenExhausted: 'Queue' }),
      grant('a', { gpu: 2, 'gpu/h100': 2 }),
      ...fleet(),
      template,
    );
    await queue.add(
      ...['g0', 'g1'].map((name) => pod('a', name, { templates: ['one'], metadata: inGroup('g', 2) })),
    );
    const deferred = [];
    for (const name of ['g0', 'g1'])
      deferred.push((await queue.cluster.apply(claimFrom(template, queue.get(name), 'one'))).object);
    await queue.settle();
    await queue.after(61_000);
    for (const name of ['g0', 'g1']) queue.bind(name);
    for (const claim of deferred) queue.cluster.store(claim);
    await queue.settle();
    t.strictSame([queue.waiting(), queue.claims()], [[], [2]]);
  },
);
