// The nodes that a started group keeps for the pods that it lacks.
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { grantedCondition } from '../../src/api/quota-claim.ts';
import { NO_MEMORY, plan } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { A100, H100, labelsOf } from '../../src/sandbox/fleet.ts';
import { gpuProfile, grant, inGroup, reservation, TOGETHER } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import { node, nodes, placingOn } from './placing.ts';
import { MINUTE, nodeOf, run, start, trainJob, trainPod, trainPods, terminate } from './training.ts';

/** A Job on both nodes, and a pod that has quota and waits for one. */
async function jobAndRival(...objects) {
  const queue = placingOn(...nodes(2), trainJob(2), ...objects);
  await run(queue, trainPods(2));
  await queue.submit(single('rival', 8, { priority: 100 }));
  return queue;
}

t.test("a failed member's node is kept for 15 minutes", async (t) => {
  const reserved = {
    ...withValue(reservation('a', 'r', { gpu: 16 }), ['spec', 'resourceRef'], {
      kind: 'Job',
      apiGroup: 'batch',
      name: 'train',
    }),
    status: { conditions: [grantedCondition('reserved')] },
  };
  for (const [what, objects] of [
    ['by its claim', []],
    ['by a reservation', [reserved]],
  ]) {
    const queue = await jobAndRival(...objects);
    queue.end('t1', 'Failed');
    await queue.settle();
    await queue.after(15 * MINUTE - 1);
    t.strictSame([queue.waiting(), queue.claims()], [['rival'], objects.length > 0 ? [] : [16]], what);
    await queue.after(1);
    t.strictSame(queue.waiting(), []);
  }
});

t.test('a replacement gets the node that was kept, under a new leader too', async (t) => {
  for (const changesLeader of [false, true]) {
    const queue = await jobAndRival();
    const home = nodeOf(queue, 't1');
    queue.end('t1', 'Failed');
    await queue.settle();
    if (changesLeader) queue.changeLeader();
    await queue.after(10 * MINUTE);
    t.strictSame([await queue.submit(trainPod('again')), queue.waiting()], [[home], ['rival']]);
  }
});

t.test('its node is kept while a replacement is not ready', async (t) => {
  const queue = await jobAndRival();
  queue.end('t1', 'Failed');
  await queue.add(trainPod('again', { schedulingGates: [{ name: 'example.com/other' }] }));
  await queue.settle();
  t.strictSame(queue.waiting(), ['again', 'rival']);
});

t.test('a node is kept though its taint is one that only a webhook tolerates', async (t) => {
  const spec = { taints: [{ key: 'gpu', effect: 'NoSchedule' }] };
  const tolerations = [{ key: 'gpu', operator: 'Exists' }];
  const queue = placingOn(...nodes(2, { spec }), trainJob(2));
  await run(queue, trainPods(2, { tolerations }));
  queue.end('t1', 'Failed');
  await queue.add(single('rival', 8, { tolerations }));
  await queue.settle();
  t.strictSame(queue.waiting(), ['rival']);
});

t.test('a group that its pods declare keeps a node like that of the pod that left', async (t) => {
  const queue = placingOn(...nodes(2));
  const declared = (name) => single(name, 8, { metadata: inGroup('g', 2) });
  await run(queue, ['g0', 'g1'].map(declared));
  queue.end('g1', 'Failed');
  await queue.add(single('rival', 1));
  await queue.settle();
  t.strictSame([await queue.submit(declared('again')), queue.waiting()], [['n1'], ['rival']]);
});

t.test('a member that outlasts its grace period keeps the room for as long as it exists', async (t) => {
  const queue = await jobAndRival();
  terminate(queue, 't1', 30);
  for (let i = 0; i < 3; i++) {
    await queue.after(10 * MINUTE);
    queue.view.usage.tick();
  }
  queue.cluster.remove(queue.get('t1'));
  await queue.settle();
  await queue.after(14 * MINUTE);
  t.strictSame([queue.claims(), queue.waiting()], [[16], ['rival']]);
});

t.test('a pod that its workload no longer wants frees its room at once', async (t) => {
  for (const isScaledFirst of [true, false]) {
    const queue = await jobAndRival();
    if (isScaledFirst) queue.cluster.store(trainJob(1));
    queue.cluster.remove(queue.get('t1'));
    await queue.settle();
    if (!isScaledFirst) {
      t.strictSame(queue.waiting(), ['rival']);
      queue.cluster.store(trainJob(1));
      await queue.after(2001);
    }
    t.strictSame([queue.claims(), queue.waiting()], [[8], []]);
  }
});

t.test("a group whose node has gone keeps the next that frees, and not another group's", async (t) => {
  const other = (name) => single(name, 8, { metadata: inGroup('other', 2) });
  const queue = placingOn(...nodes(5), trainJob(2));
  await run(queue, trainPods(2));
  await run(queue, [other('o0'), other('o1'), single('lone', 8)]);
  const [lost, kept, next] = ['t1', 'o1', 'lone'].map((name) => nodeOf(queue, name));
  queue.cluster.store(node(lost, { spec: { unschedulable: true } }));
  for (const name of ['t1', 'o1']) queue.end(name, 'Failed');
  await queue.submit(single('rival', 8));
  queue.end('lone', 'Succeeded');
  await queue.settle();
  t.strictSame(await queue.submit(trainPod('again'), other('o2')), [next, kept]);
});

t.test('of two staged groups that each need most of the nodes, only one starts', async (t) => {
  const set = (name) => ({
    apiVersion: 'leaderworkerset.x-k8s.io/v1',
    kind: 'LeaderWorkerSet',
    metadata: { namespace: 'a', name },
    spec: {
      startupPolicy: 'LeaderReady',
      leaderWorkerTemplate: { size: 3, workerTemplate: { spec: single('worker', 8).spec } },
    },
  });
  const podOf = (name, i) => {
    const labels = {
      'leaderworkerset.sigs.k8s.io/name': name,
      'leaderworkerset.sigs.k8s.io/group-index': '0',
    };
    return single(`${name}${i}`, 8, { metadata: { labels: { ...TOGETHER, ...labels } } });
  };
  const queue = placingOn(...nodes(4), set('x'), set('y'));
  await queue.add(podOf('x', 0), podOf('y', 0));
  await queue.settle();
  start(queue, ['x0']);
  queue.changeLeader();
  await queue.after(5 * MINUTE);
  await queue.add(podOf('x', 1), podOf('x', 2));
  await queue.settle();
  t.strictSame(queue.waiting(), ['y0']);
});

t.test('a member that fails in the middle of a plan does not lose its node to that plan', async (t) => {
  const queue = placingOn(...nodes(2));
  await run(
    queue,
    ['g0', 'g1'].map((name) => single(name, 8, { metadata: inGroup('g', 2) })),
  );
  await queue.add(single('rival', 8));
  const planning = plan(queueSnapshotOf(queue.view, { workloads: new Map() }), NO_MEMORY);
  // Its first pause is after the upkeep of the group.
  planning.next();
  queue.end('g1', 'Failed');
  t.strictSame(
    [...planning].flatMap((step) => step?.type ?? []),
    ['wait'],
  );
});

t.test(
  'a replacement waits for a node that others will leave, and not for one of its own group',
  async (t) => {
    const queue = placingOn(...nodes(3), trainJob(2));
    await run(queue, trainPods(2));
    await run(queue, [single('x', 4), single('y', 4)]);
    queue.cluster.store(node(nodeOf(queue, 't1'), { spec: { unschedulable: true } }));
    queue.end('t1', 'Failed');
    for (const [pod, leaving] of [
      [single('small', 4), 'x'],
      [trainPod('again'), undefined],
    ]) {
      if (leaving) queue.end(leaving, 'Succeeded');
      await queue.add(pod);
      await queue.settle();
      t.ok(queue.waiting().includes('small'));
    }
    queue.end('y', 'Succeeded');
    await queue.settle();
    t.strictSame(queue.waiting(), ['small']);
  },
);

t.test('a member that is being drained has the first node that frees kept for it', async (t) => {
  const queue = placingOn(...nodes(4), trainJob(2));
  await run(queue, trainPods(2));
  await run(queue, [single('x', 8), single('y', 8)]);
  queue.cluster.store(node(nodeOf(queue, 't1'), { spec: { unschedulable: true } }));
  terminate(queue, 't1', 30);
  await queue.submit(single('rival', 8));
  queue.end('y', 'Succeeded');
  await queue.settle();
  t.strictSame(queue.waiting(), ['rival']);
});

t.test("the node that is kept in place of a lost one has the group's model", async (t) => {
  const ofModel = (name, card, spec = {}) => node(name, { labels: labelsOf(card), spec });
  const queue = placingOn(
    gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }),
    grant('a', { gpu: 100, 'gpu/h100': 100 }),
    ...['h0', 'h1'].map((name) => ofModel(name, H100)),
    trainJob(2),
  );
  await run(queue, trainPods(2));
  for (const one of [ofModel('a0', A100), ofModel('h2', H100)]) queue.cluster.store(one);
  queue.cluster.store(ofModel(nodeOf(queue, 't1'), H100, { unschedulable: true }));
  queue.end('t1', 'Failed');
  await queue.add(single('first', 8), single('second', 8));
  await queue.settle();
  t.strictSame([nodeOf(queue, 'first'), queue.waiting()], ['a0', ['second']]);
});
