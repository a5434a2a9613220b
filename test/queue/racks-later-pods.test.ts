// Where a started group's replacements and later stages go.
import t from 'tap';
import { grant, range, TOGETHER } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import {
  asking,
  changeNode,
  cordon,
  holders,
  IN_ONE_RACK,
  namesOf,
  RACK,
  racked,
  rackOf,
  racks,
  racksOf,
  rankedPod,
  rankedPods,
} from './racks.ts';
import { MINUTE, nodeOf, run, start, trainJob, trainPod } from './training.ts';

async function running(sizes, count, keys, ...objects) {
  const queue = racked(sizes, trainJob(count), ...objects);
  await run(queue, rankedPods(count, keys));
  return queue;
}

function drain(queue, name) {
  cordon(queue, nodeOf(queue, name));
  queue.cluster.remove(queue.get(name));
}

t.test(
  "a replacement goes to its group's rack if it can, then to its block, and else anywhere",
  async (t) => {
    for (const [busy, expected] of [
      [[], 'a1-3'],
      [['a1-3'], 'a2-0'],
      [['a1-3', 'a2-0', 'a2-1'], 'b1-0'],
    ]) {
      const queue = await running({ a1: 4, a2: 2, b1: 1 }, 3, {});
      for (const pod of holders(busy)) queue.cluster.store(pod);
      drain(queue, 't1');
      t.strictSame(await queue.submit(rankedPod('again', 1)), [expected]);
    }
  },
);

t.test('a replacement waits for the rack that its group requires, and keeps a node there', async (t) => {
  for (const changesLeader of [false, true]) {
    const queue = await running({ a1: 4, a2: 2 }, 3, IN_ONE_RACK, ...holders(['a1-3']));
    drain(queue, 't1');
    if (changesLeader) queue.changeLeader();
    await queue.add(rankedPod('again', 1, IN_ONE_RACK));
    await queue.settle();
    t.match(
      queue.whyWaits('again'),
      'waiting for a node with 8 nvidia.com/gpu free in rack a/r1, which its group requires; room is kept for it on a1-3',
    );
    t.strictSame(await queue.submit(single('other', 8)), ['a2-0']);
    queue.end('on-a1-3', 'Succeeded');
    await queue.settle();
    t.equal(nodeOf(queue, 'again'), 'a1-3');
  }
});

t.test('replacements take the nodes of their own ranks, in whatever order they come', async (t) => {
  const queue = await running({ a1: 4 }, 4, {});
  for (const name of ['t0', 't3']) queue.end(name, 'Failed');
  await queue.settle();
  t.strictSame(await queue.submit(rankedPod('last', 3)), ['a1-3']);
});

const SEGMENTS = { 'segment-size': 2 };

t.test("a replacement joins its own segment's rack, with an index or without", async (t) => {
  for (const podOf of [
    (name, i) => rankedPod(name, i, SEGMENTS),
    (name) => trainPod(name, { annotations: asking(SEGMENTS) }),
  ]) {
    const queue = racked({ a1: 3, a2: 4 }, trainJob(4), ...holders(['a2-2', 'a2-3']));
    await run(queue, namesOf(4).map(podOf));
    for (const name of ['on-a2-2', 'on-a2-3']) queue.end(name, 'Succeeded');
    for (const [gone, again] of [
      ['t3', 'a'],
      ['a', 'b'],
    ]) {
      drain(queue, gone);
      await run(queue, [podOf(again, 3)]);
      t.equal(rackOf(nodeOf(queue, again)), 'a2');
    }
  }
});

t.test('a segment whose rack has failed moves whole, to a rack that holds all of it', async (t) => {
  const queue = await running({ a1: 2, a2: 2, a3: 1, b1: 2 }, 4, SEGMENTS);
  drain(queue, 't2');
  drain(queue, 't3');
  await run(queue, [rankedPod('u3', 3, SEGMENTS)]);
  await queue.submit(single('other', 8), single('another', 8));
  await run(queue, [rankedPod('u2', 2, SEGMENTS)]);
  t.strictSame([racksOf(queue, ['u2', 'u3', 'other']), queue.waiting()], [['b1', 'b1', 'a3'], ['another']]);
});

t.test('a group that restarts keeps its rack, and takes another if that has lost a node', async (t) => {
  for (const [losesNode, rack] of [
    [false, 'a1'],
    [true, 'a2'],
  ]) {
    const queue = await running({ a1: 2, a2: 3 }, 2, IN_ONE_RACK);
    if (losesNode) cordon(queue, 'a1-0');
    for (const name of namesOf(2)) queue.end(name, 'Failed');
    await queue.settle();
    const again = range(2).map((i) => rankedPod(`u${i}`, i, IN_ONE_RACK));
    t.strictSame((await queue.submit(...again)).map(rackOf), [rack, rack]);
  }
});

t.test(
  'a label that changes evicts nothing, and a replacement goes where most of its group is',
  async (t) => {
    for (const [changed, expected] of [
      [['a1-0'], 'a1-4'],
      [['a1-0', 'a1-1', 'a1-2', 'a1-3'], 'a2-0'],
    ]) {
      const queue = await running({ a1: 5, a2: 1 }, 4, IN_ONE_RACK);
      for (const name of changed) changeNode(queue, name, { labels: { [RACK]: 'r2' } });
      t.notMatch((await queue.after(60 * MINUTE)).join(), /evict|jobs/);
      drain(queue, 't3');
      t.strictSame(await queue.submit(rankedPod('again', 3, IN_ONE_RACK)), [expected]);
    }
  },
);

t.test('a released pod whose rack changes its label before it is bound is taken back', async (t) => {
  const queue = racked({ a1: 2 }, trainJob(2));
  await queue.submit(...rankedPods(2, IN_ONE_RACK));
  start(queue, ['t0']);
  for (const name of ['a1-0', 'a1-1']) changeNode(queue, name, { labels: { [RACK]: 'r9' } });
  await queue.settle();
  t.match((await queue.after(61_000)).join(), 'create pods/eviction t1');
});

t.test(
  "a later stage's pods get the segments that were kept for them, in whatever order they come",
  async (t) => {
    const annotations = asking({ 'segment-size': 2, 'require-topology': 'block' });
    const set = {
      apiVersion: 'leaderworkerset.x-k8s.io/v1',
      kind: 'LeaderWorkerSet',
      metadata: { namespace: 'a', name: 'x' },
      spec: {
        startupPolicy: 'LeaderReady',
        leaderWorkerTemplate: {
          size: 4,
          workerTemplate: { metadata: { annotations }, spec: single('worker', 8).spec },
        },
      },
    };
    const podOf = (i) => {
      const own = { name: 'x', 'group-index': '0', 'worker-index': String(i) };
      const labels = Object.fromEntries(
        Object.entries(own).map(([key, value]) => [`leaderworkerset.sigs.k8s.io/${key}`, value]),
      );
      return single(`t${i}`, 8, { metadata: { labels: { ...TOGETHER, ...labels }, annotations } });
    };
    for (const changesLeader of [false, true]) {
      const queue = racked({ a1: 1, a2: 3, b1: 2, b2: 2 }, set);
      await run(queue, [podOf(0)]);
      if (changesLeader) queue.changeLeader();
      await queue.submit(...racks({ a1: 5 }).map((_, i) => single(`other${i}`, 8)));
      for (const i of [3, 1, 2]) {
        await queue.add(podOf(i));
        await queue.settle();
      }
      t.strictSame([racksOf(queue, namesOf(4)), queue.waiting()], [['b1', 'b1', 'b2', 'b2'], ['other4']]);
    }
  },
);

t.test("an elastic group's pods that its rack could never hold say so, and keep nothing", async (t) => {
  const queue = racked({ a1: 2, a2: 2 }, trainJob(4), grant('a', { gpu: 32 }));
  await queue.submit(...rankedPods(4, { ...IN_ONE_RACK, 'group-min-size': 2 }));
  start(queue, ['t0', 't1']);
  t.strictSame(await queue.submit(single('other', 8)), ['a2-0']);
  t.equal(
    queue.whyWaits('t2'),
    "no node could hold it beside its group's other pods in rack a/r1, which its group requires, so it holds up no other pod",
  );
});

t.test("a new leader knows a worker's segment while the master is missing", async (t) => {
  const podOf = (name, role, index) =>
    trainPod(name, {
      labels: {
        'training.kubeflow.org/replica-type': role,
        'training.kubeflow.org/replica-index': String(index),
      },
      annotations: asking(SEGMENTS),
    });
  const queue = racked({ a1: 2, a2: 2 }, trainJob(4));
  await run(queue, [podOf('m', 'master', 0), ...range(3).map((i) => podOf(`w${i}`, 'worker', i))]);
  for (const name of ['m', 'w1']) queue.cluster.remove(queue.get(name));
  queue.changeLeader();
  t.strictSame(await queue.submit(podOf('again', 'worker', 1)), ['a2-0']);
});
