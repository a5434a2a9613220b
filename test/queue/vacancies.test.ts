// What a started group keeps for the pods that it lacks, and which of its pods have its place.
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { DEFAULT_INSTALLATION, usernameOf } from '../../src/api/names.ts';
import { grantedCondition, QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { NO_MEMORY, plan } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { inGroup, range, reservation, TOGETHER } from '../builders.ts';
import { PREEMPTIBLE } from '../sharing/builders.ts';
import { firm, loans, poolWith } from '../sharing/in-memory-pool.ts';
import { member, queueWith, single, teamWith } from './in-memory-queue.ts';
import { node, nodes, placingOn } from './placing.ts';
import { MINUTE, nodeOf, run, start, trainJob, trainPod, trainPods } from './training.ts';

/** A Job on both nodes, and a pod that has quota and waits for one. */
async function jobAndRival(...objects) {
  const queue = placingOn(...nodes(2), trainJob(2), ...objects);
  await run(queue, trainPods(2));
  await queue.submit(single('rival', 8, { priority: 100 }));
  return queue;
}

function terminate({ cluster, get, clock }, name, seconds) {
  const deletionTimestamp = new Date(clock.now() + seconds * 1000).toISOString();
  cluster.store({ ...get(name), metadata: { ...get(name).metadata, deletionTimestamp } });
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

t.test("a pod beyond its group's size waits its turn like any other", async (t) => {
  const cases = [
    ['declared', [], (name) => member('g', 1, name)],
    ['scaled up', [trainJob(1, { gpus: 1 })], (name) => trainPod(name, { gpus: 1 })],
  ];
  for (const [what, objects, podOf] of cases) {
    const queue = queueWith(...teamWith(2, ...objects));
    await run(queue, [podOf('first'), single('holder')]);
    queue.cluster.store(trainJob(2, { gpus: 1 }));
    await queue.add(single('earlier'), podOf('further'));
    await queue.settle();
    queue.end('holder', 'Succeeded');
    await queue.settle();
    t.strictSame(queue.waiting(), ['further'], what);
  }
});

const poolOf = (count, shares, ...objects) =>
  poolWith({ shares, pool: count * 8, nodePool: 'Fixed', objects: [...nodes(count), ...objects] });

async function lend(pool, count) {
  const pods = loans('b', count, { gpus: 8 });
  await pool.submit(...pods);
  for (const one of pods.map(pool.stored))
    pool.start(one, JSON.parse(one.metadata.annotations['berth.dev/placement']).node);
  await pool.age();
}

t.test('a replacement whose node has gone reclaims one, if its group could have', async (t) => {
  const cases = [
    ['firm', 16, {}, ['b0']],
    ['preemptible, within its share', 16, PREEMPTIBLE, ['b0']],
    ['beyond its share', 8, PREEMPTIBLE, []],
  ];
  for (const [what, share, labels, evicted] of cases) {
    const pool = poolOf(3, [share, 0], trainJob(2, { labels }));
    await run(pool, trainPods(2, { labels }));
    await lend(pool, 1);
    pool.cluster.store(node(nodeOf(pool, 't1'), { spec: { unschedulable: true } }));
    pool.cluster.remove(pool.get('t1'));
    t.strictSame((await pool.submit(trainPod('again', { labels }))).evicted, evicted, what);
  }
});

t.test('nothing is evicted for a replacement while the old pod is still ending', async (t) => {
  const pool = poolOf(3, [24, 0], trainJob(2));
  await run(pool, trainPods(2));
  await lend(pool, 1);
  terminate(pool, 't1', 30);
  t.strictSame((await pool.submit(trainPod('again'))).evicted, []);
  pool.cluster.remove(pool.get('t1'));
  t.strictSame(await pool.outcomeAfter(0), { evicted: [], released: ['again'] });
});

t.test('the nodes that a borrower keeps for a replacement do not keep an owner from its share', async (t) => {
  const pool = poolOf(
    2,
    [0, 16],
    trainJob(2, { labels: PREEMPTIBLE, spec: { managedBy: 'example.com/other' } }),
  );
  await run(pool, trainPods(2, { labels: PREEMPTIBLE }));
  await pool.age();
  pool.end('t1', 'Failed');
  const owners = range(2).map((i) => firm('b', `b${i}`, 8, { metadata: inGroup('g', 2) }));
  t.strictSame((await pool.submit(...owners)).evicted, ['t0']);
});

t.test(
  'a claim that has shrunk grows again with a late replacement, and keeps room for the next',
  async (t) => {
    const queue = placingOn(...nodes(2), trainJob(2));
    await run(queue, trainPods(2));
    queue.end('t1', 'Failed');
    await queue.settle();
    await queue.after(15 * MINUTE);
    t.strictSame(queue.claims(), [8]);
    await run(queue, [trainPod('late')]);
    queue.end('t0', 'Failed');
    await queue.submit(single('rival', 8));
    t.strictSame([queue.claims(), queue.waiting()], [[16], ['rival']]);
  },
);

t.test("the ledger judges the growth of a group's claim", async (t) => {
  const queue = queueWith(...teamWith(3));
  await run(queue, [member('g', 2, 'g0'), member('g', 2, 'g1')]);
  const claim = queue.stored(QUOTA_CLAIMS, [...queue.view.quotaClaims.ofGroups][0].name, 'a');
  const growTo = (amount) =>
    queue.cluster.apply(withValue(claim, ['spec', 'requests'], [{ resourceType: 'gpu', amount }]), {
      userInfo: { username: usernameOf(DEFAULT_INSTALLATION) },
    });
  t.match((await growTo(4)).refusal.status.message, /^exceeded quota/);
  t.equal((await growTo(3)).refusal, undefined);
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

t.test('a place that has been used up, or given up, takes no further pod past the line', async (t) => {
  const cases = {
    'a declared member succeeded': [(name) => member('g', 2, name), (queue) => queue.end('p1', 'Succeeded')],
    'the Job was scaled down': [
      (name) => trainPod(name, { gpus: 1 }),
      ({ cluster, get }) => (cluster.store(trainJob(1, { gpus: 1 })), cluster.remove(get('p1'))),
    ],
  };
  for (const [what, [podOf, leave]] of Object.entries(cases)) {
    const queue = queueWith(...teamWith(2, trainJob(2, { gpus: 1 })));
    await run(queue, ['p0', 'p1'].map(podOf));
    leave(queue);
    await run(queue, [single('holder')]);
    queue.cluster.store(trainJob(2, { gpus: 1 }));
    await queue.add(single('earlier'), podOf('further'));
    await queue.settle();
    queue.end('holder', 'Succeeded');
    await queue.settle();
    t.strictSame(queue.waiting(), ['further'], what);
  }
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

t.test('a new leader keeps the whole room of a declared member that it has not seen', async (t) => {
  const queue = queueWith(...teamWith(9));
  await run(
    queue,
    [1, 8].map((gpus) => single(`g${gpus}`, gpus, { metadata: inGroup('g', 2) })),
  );
  queue.end('g8', 'Failed');
  queue.changeLeader();
  await queue.settle();
  t.strictSame(queue.claims(), [9]);
});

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
