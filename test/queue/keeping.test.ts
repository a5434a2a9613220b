// What a unit that waits for nodes keeps from those behind it.
import t from 'tap';
import { NO_MEMORY, plan } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { claimFrom } from '../../src/offline/check/made-objects.ts';
import { A100, deviceClasses, GPU_DRIVER, gpuDevice, sliceOf } from '../../src/sandbox/fleet.ts';
import { draClaim, draTemplate, gpus, grant, inGroup, namespace, pod, range } from '../builders.ts';
import { single } from './in-memory-queue.ts';
import { HOSTNAME, node, nodes, placingOn, replicaOf, requiredOf, running, ungoverned } from './placing.ts';

const avoids = (...values) => [{ matchExpressions: [{ key: HOSTNAME, operator: 'NotIn', values }] }];
const smalls = (on, count) => range(count).map((i) => running(`${on}-${i}`, on, 1));
const cpu = (count) => ({ requests: { cpu: String(count) } });

t.test('small pods are kept off the node that a large one waits for, which then starts', async (t) => {
  const queue = placingOn(...nodes(2), ...smalls('n0', 6), ...smalls('n1', 2));
  t.strictSame(await queue.submit(single('large', 8), ...range(3).map((i) => single(`s${i}`))), [
    'LacksNodes',
    'n0',
    'n0',
    'BehindForNodes',
  ]);
  t.strictSame(requiredOf(queue.get('s0')), avoids('n1'));
  for (const one of smalls('n1', 2)) queue.cluster.remove(one);
  await queue.settle();
  t.strictSame(['large', 's2'].map(queue.outcomeOf), ['n1', 'LacksNodes']);
});

t.test('a unit keeps only what it needs of a node', async (t) => {
  const [busy, hog] = [running('x', 'n', 1, cpu(90)), { ...cpu(20), metadata: inGroup('g', 4) }];
  const queue = placingOn(node('n'), busy);
  await queue.submit(...range(4).map((i) => single(`g${i}`, 1, hog)));
  t.strictSame(await queue.submit(single('three', 3), single('one')), ['n', 'BehindForNodes']);
});

t.test('the kept node stays the same, unless another would free sooner', async (t) => {
  const queue = placingOn(...nodes(3), ...smalls('n0', 4), ...smalls('n1', 3), ...smalls('n2', 5));
  await queue.submit(single('large', 8));
  const keptAfter = async (ended, probe) => {
    queue.cluster.remove(queue.get(ended));
    await queue.submit(single(probe));
    const [
      {
        matchExpressions: [{ values }],
      },
    ] = requiredOf(queue.get(probe));
    queue.cluster.remove(queue.get(probe));
    return values;
  };
  t.strictSame([await keptAfter('n0-0', 'p'), await keptAfter('n0-1', 'q')], [['n1'], ['n0']]);
});

t.test('a node where a pod without devices is in the way is kept only if there is no other', async (t) => {
  const queue = placingOn(...nodes(2), ungoverned('hog', 'n0', cpu(60)), ...smalls('n1', 3));
  t.strictSame(await queue.submit(single('large', 8, cpu(64)), single('small')), ['LacksNodes', 'n0']);
});

t.test('a pod of a higher priority takes a kept node only if no other has room', async (t) => {
  const queue = placingOn(...nodes(2), running('x', 'n0', 6), running('y', 'n1', 2), running('z', 'n1', 2));
  await queue.submit(single('large', 8));
  const urgent = (name, gpus) => single(name, gpus, { priority: 5, preemptionPolicy: 'Never' });
  t.strictSame(await queue.submit(urgent('p', 2)), ['n1']);
  t.strictSame(requiredOf(queue.get('p')), avoids('n0'));
  t.strictSame(await queue.submit(urgent('q', 2), urgent('r', 2)), ['n1', 'n0']);
});

t.test('a pod of another scheduler needs only quota, and is kept off kept nodes', async (t) => {
  const theirs = (name, spec = {}) => single(name, 8, { schedulerName: 'other', ...spec });
  const queue = placingOn(...nodes(2), ...smalls('n0', 6), ...smalls('n1', 2));
  const outcomes = await queue.submit(
    single('large', 8),
    theirs('p'),
    theirs('q', { nodeSelector: { [HOSTNAME]: 'n1' } }),
  );
  t.strictSame(
    [outcomes, requiredOf(queue.get('p'))],
    [['LacksNodes', 'released', 'BehindForNodes'], avoids('n1')],
  );
});

t.test("a Deployment's surge pod keeps nothing that only its own rollout can free", async (t) => {
  const old = range(2).map((i) => running(`old${i}`, 'n', 2, { metadata: replicaOf('web', 'old') }));
  const pods = [single('surge', 2, { metadata: replicaOf('web', 'new') }), single('other')];
  for (const [what, objects, expected] of [
    ['quota', [grant('a', { gpu: 5 }), node('n')], ['AwaitsOwnRollout', 'n']],
    ['a node', [node('n', { gpus: 5 })], ['AwaitsOwnRollout', 'n']],
    [
      'what another can free',
      [grant('a', { gpu: 8 }), node('n'), running('job', 'n', 3)],
      ['LacksQuota', 'BehindForQuota'],
    ],
  ])
    t.strictSame(await placingOn(...objects, ...old).submit(...pods), expected, what);

  const ending = { ...old[0], metadata: { ...old[0].metadata, deletionTimestamp: '2099-01-01T00:00:00Z' } };
  const queue = placingOn(grant('a', { gpu: 5 }), node('n'), ending, old[1]);
  t.strictSame(
    await queue.submit(single('surge', 3, { metadata: replicaOf('web', 'new') }), single('other')),
    ['LacksQuota', 'BehindForQuota'],
    'once an old pod is ending, its room is kept',
  );
});

/** Makes one plan for each place where it can pause, has the cluster change there, and checks what it releases. */
async function atEachPause(setUp, change, check) {
  for (let pause = 0, steps = Infinity; pause < steps; pause++) {
    const [queue, releases] = [await setUp(), []];
    steps = 0;
    for (const step of plan(queueSnapshotOf(queue.view, {}), NO_MEMORY)) {
      if (step?.type === 'release') releases.push(step);
      if (steps++ === pause) change(queue);
    }
    check(releases, `at pause ${pause}`);
  }
}

for (const [which, count] of [
  ['one of its pods', 3],
  ['its last pod', 1],
])
  t.test(`a node stays kept though ${which} ends while the plan is paused`, (t) =>
    atEachPause(
      async () => {
        const queue = placingOn(...nodes(2), ...smalls('n0', 8), ...smalls('n1', count));
        await queue.add(single('large', 8), single('small'));
        return queue;
      },
      (queue) => queue.cluster.remove(queue.get('n1-0')),
      (releases, when) =>
        t.notOk(
          releases.some(({ name }) => name === 'small'),
          when,
        ),
    ),
  );

t.test('a pod that is bound while the plan is paused is counted once', async (t) => {
  await atEachPause(
    async () => {
      const queue = placingOn(...nodes(2));
      await queue.submit(single('first', 3), single('second', 3));
      await queue.add(single('fits', 2), single('next', 2));
      return queue;
    },
    (queue) => queue.bindAsPlaced('first', 'second'),
    (releases, when) =>
      t.strictSame(
        releases.map(({ placement }) => placement.node),
        ['n0', 'n1'],
        when,
      ),
  );
});

t.test("a waiting pod's anti-affinity keeps no other namespace out of a zone", async (t) => {
  const everyone = { topologyKey: 'zone', namespaceSelector: {}, labelSelector: {} };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [everyone] } };
  for (const inItsWay of [ungoverned('web', 'n0'), running('job', 'n0', 1)]) {
    const queue = placingOn(
      ...nodes(2, { labels: { zone: 'z' } }),
      namespace('b'),
      grant('b', { gpu: 8 }),
      inItsWay,
    );
    await queue.add(single('shy', 1, { affinity }), pod('b', 'other', { gpus: 1 }));
    await queue.settle();
    t.strictSame(queue.waiting(), ['shy']);
  }
});

t.test('where a pod without devices is in its way, a unit keeps only devices', async (t) => {
  const queue = placingOn(node('n'), ungoverned('hog', 'n', cpu(80)));
  const pods = [single('blocked', 4, cpu(40)), single('fits', 4, cpu(16)), single('more')];
  t.strictSame(await queue.submit(...pods), ['LacksNodes', 'n', 'BehindForNodes']);
});

t.test(
  "another scheduler's pod that goes ahead of a waiting unit is not kept off its only node",
  async (t) => {
    const queue = placingOn(node('n'), running('x', 'n', 6));
    await queue.submit(single('large', 8));
    t.strictSame(await queue.submit(single('p', 4, { schedulerName: 'other', priority: 5 })), ['released']);
    t.equal(requiredOf(queue.get('p')), undefined);
  },
);

t.test('a node stays kept while the DRA claim of its last pod is still allocated', async (t) => {
  const slice = (name) =>
    sliceOf(
      name,
      GPU_DRIVER,
      range(2).map((i) => gpuDevice(`gpu-${i}`, A100)),
    );
  const allocatedOn = (pool, claim) => ({
    ...claim,
    status: {
      allocation: { devices: { results: [{ request: 'gpu', driver: GPU_DRIVER, pool, device: 'gpu-0' }] } },
    },
  });
  const [one, two] = [draTemplate('a', 'one', [gpus(1)]), draTemplate('a', 'two', [gpus(2)])];
  const queue = placingOn(...deviceClasses(), ...nodes(2, { gpus: 0 }), slice('n0'), slice('n1'), one, two);
  queue.cluster.store(running('busy', 'n0', undefined, { templates: ['one'] }));
  queue.cluster.store(allocatedOn('n0', claimFrom(one, queue.get('busy'), 'one')));
  queue.cluster.store(allocatedOn('n1', draClaim('a', 'left-over', [gpus(1)])));
  await queue.add(pod('a', 'large', { templates: ['two'] }));
  await queue.add(claimFrom(two, queue.get('large'), 'two'));
  t.match(queue.whyWaits('large'), /room is kept for it on n1$/);
});
