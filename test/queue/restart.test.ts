// A group that loses all its pods at once.
import t from 'tap';
import { describeIncomplete } from '../../src/queue/incomplete-group.ts';
import { inGroup, range, TOGETHER, workloadPolicy } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { PREEMPTIBLE } from '../sharing/builders.ts';
import { loans, poolWith } from '../sharing/in-memory-pool.ts';
import { single } from './in-memory-queue.ts';
import { node, nodes, placementOf, placingOn } from './placing.ts';
import { MINUTE, nodeOf, run, trainJob, trainPod, trainPods } from './training.ts';

const again = (options = {}) => range(2).map((i) => trainPod(`again${i}`, options));

/** A group has both nodes, a pod of a higher priority waits for one, and then the group's pods fail. */
async function crashed(workload = trainJob(2), pods = trainPods(2), beforehand = undefined) {
  const queue = placingOn(...nodes(2), workload);
  await run(queue, pods);
  await queue.submit(single('rival', 8, { priority: 100 }));
  await queue.after(MINUTE);
  beforehand?.(queue);
  for (const { metadata } of pods) queue.end(metadata.name, 'Failed');
  await queue.settle();
  return queue;
}

t.test('it keeps its nodes, and its new pods start together', async (t) => {
  for (const changesLeader of [false, true]) {
    const queue = await crashed();
    if (changesLeader) queue.changeLeader();
    await queue.settle();
    await queue.after(10 * MINUTE);
    t.match(
      queue.controller().incomplete.map((one) => describeIncomplete(one)),
      [/^0 of the 2 pods/],
    );
    for (const [pod, waiting] of [
      [again()[0], ['again0', 'rival']],
      [again()[1], ['rival']],
    ]) {
      await queue.add(pod);
      await queue.settle();
      t.strictSame([queue.claims(), queue.waiting()], [[16], waiting]);
    }
  }
});

t.test('it keeps them for 15 minutes, though its pods have been deleted', async (t) => {
  const queue = await crashed();
  for (const name of ['t0', 't1']) queue.cluster.remove(queue.get(name));
  await queue.after(15 * MINUTE - 1);
  t.strictSame(queue.waiting(), ['rival']);
  await queue.after(1);
  t.strictSame([queue.claims(), queue.waiting()], [[], []]);
});

const SET = {
  apiVersion: 'leaderworkerset.x-k8s.io/v1',
  kind: 'LeaderWorkerSet',
  metadata: { namespace: 'a', name: 'set' },
  spec: {
    replicas: 2,
    leaderWorkerTemplate: { size: 2, workerTemplate: { spec: single('worker', 8).spec } },
  },
};

t.test('it keeps nothing if', async (t) => {
  const labels = {
    ...TOGETHER,
    'leaderworkerset.sigs.k8s.io/name': 'set',
    'leaderworkerset.sigs.k8s.io/group-index': '1',
  };
  const ofSet = range(2).map((i) => single(`s${i}`, 8, { metadata: { labels } }));
  const declared = range(2).map((i) => single(`g${i}`, 8, { metadata: inGroup('g', 2) }));
  const cases = {
    'its Job is suspended': [
      undefined,
      undefined,
      ({ cluster }) => cluster.store(trainJob(2, { spec: { suspend: true } })),
    ],
    'its Job is deleted': [undefined, undefined, ({ cluster }) => cluster.remove(trainJob(2))],
    'it is a replica that is scaled away': [
      SET,
      ofSet,
      ({ cluster }) => cluster.store({ ...SET, spec: { ...SET.spec, replicas: 1 } }),
    ],
    'it has no workload': [undefined, declared],
  };
  for (const [what, given] of Object.entries(cases)) {
    const queue = await crashed(...given);
    t.strictSame([queue.claims(), queue.waiting()], [[], []], what);
  }
  t.strictSame((await crashed(SET, ofSet)).waiting(), ['rival'], 'but a replica that is still wanted does');
});

t.test('none of its new pods starts while one lacks a node', async (t) => {
  const queue = await crashed();
  queue.cluster.store(node('n1', { spec: { unschedulable: true } }));
  await queue.add(...again());
  await queue.settle();
  t.strictSame(queue.waiting(), ['again0', 'again1', 'rival']);
  queue.cluster.store(node('spare'));
  await queue.settle();
  t.strictSame(queue.waiting(), ['rival']);
});

t.test('one whose new pods need more than it kept queues again', async (t) => {
  const queue = await crashed(trainJob(2, { gpus: 4 }), trainPods(2, { gpus: 4 }), ({ cluster }) =>
    range(2).map((i) => cluster.store(node(`more${i}`))),
  );
  await queue.add(...again());
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[16], []]);
});

t.test("a JobSet's next attempt gets the room of the last", async (t) => {
  const { metadata, spec } = trainJob(2);
  const jobSet = {
    apiVersion: 'jobset.x-k8s.io/v1alpha2',
    kind: 'JobSet',
    metadata: { namespace: 'a', name: 'set', uid: 'set' },
    spec: { replicatedJobs: [{ name: 'workers', replicas: 1, template: { spec } }] },
  };
  const owner = { apiVersion: jobSet.apiVersion, kind: 'JobSet', name: 'set', uid: 'set', controller: true };
  const attempt = (n) => ({ labels: { 'jobset.sigs.k8s.io/restart-attempt': String(n) } });
  const queue = placingOn(...nodes(2), jobSet, {
    ...trainJob(2),
    metadata: { ...metadata, ownerReferences: [owner] },
  });
  await run(queue, trainPods(2, attempt(0)));
  await queue.submit(single('rival', 8, { priority: 100 }));
  for (const name of ['t0', 't1']) queue.cluster.remove(queue.get(name));
  await queue.add(...again(attempt(1)));
  await queue.settle();
  t.strictSame([queue.claims(), queue.waiting()], [[16], ['rival']]);
});

t.test(
  'under sharing a firm one reclaims for the node that it lost, and a preemptible one queues again',
  async (t) => {
    for (const [labels, claims] of [
      [{}, [16]],
      [PREEMPTIBLE, []],
    ]) {
      const objects = [...nodes(3), trainJob(2, { labels })];
      const pool = poolWith({ shares: [16, 0], pool: 24, nodePool: 'Fixed', objects });
      await run(pool, trainPods(2, { labels }));
      const [loan] = loans('b', 1, { gpus: 8 });
      await pool.submit(loan);
      pool.start(pool.stored(loan), placementOf(pool.stored(loan)).node);
      await pool.age();
      pool.cluster.store(node(nodeOf(pool, 't1'), { spec: { unschedulable: true } }));
      for (const name of ['t0', 't1']) pool.end(name, 'Failed');
      await pool.settle();
      t.strictSame(pool.claims(), claims);
      t.strictSame(await pool.submit(...again({ labels })), {
        evicted: ['b0'],
        released: ['again0', 'again1'],
      });
    }
  },
);

t.test('a read of its workload that fails takes nothing from it, under a new leader too', async (t) => {
  for (const changesLeader of [false, true]) {
    const queue = await crashed();
    queue.client.fault = (line) => (line.startsWith('get jobs') ? apiError(500) : undefined);
    if (changesLeader) queue.changeLeader();
    await queue.settle();
    await queue.after(3000);
    t.strictSame(queue.claims(), [16]);
  }
});

t.test("an InferenceService's old generation keeps nothing from its new one", async (t) => {
  const labelsOf = (generation) => ({
    ...TOGETHER,
    'serving.kserve.io/inferenceservice': 'm',
    'isvc.generation': generation,
  });
  const deployments = (generation) =>
    ['m-predictor', 'm-predictor-worker'].map((name) => ({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace: 'a', name },
      spec: { template: { metadata: { labels: labelsOf(generation) }, spec: single('p', 8).spec } },
    }));
  const podsOf = (generation) =>
    ['head', 'worker'].map((name) =>
      single(name + generation, 8, { metadata: { labels: labelsOf(generation) } }),
    );
  const service = {
    apiVersion: 'serving.kserve.io/v1beta1',
    kind: 'InferenceService',
    metadata: { namespace: 'a', name: 'm' },
    spec: { predictor: { workerSpec: {} } },
  };
  const queue = placingOn(...nodes(2), service, ...deployments('1'));
  await run(queue, podsOf('1'));
  for (const one of deployments('2')) queue.cluster.store(one);
  for (const name of ['head1', 'worker1']) queue.cluster.remove(queue.get(name));
  await queue.add(...podsOf('2'));
  await queue.after(2001);
  t.strictSame([queue.claims(), queue.waiting()], [[16], []]);
});

t.test('a group that runs out its maxRunTime gives way', async (t) => {
  const queue = placingOn(...nodes(2), trainJob(2), workloadPolicy('limit', { maxRunTime: '1h' }));
  await run(queue, trainPods(2));
  await queue.submit(single('rival', 8));
  await queue.after(60 * MINUTE);
  queue.end('t0', 'Failed');
  await queue.add(again()[0]);
  await queue.settle();
  t.strictSame(queue.waiting(), ['again0']);
});
