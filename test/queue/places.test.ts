// Which pods of a started group have its place in the line, and what its claim holds for them.
import t from 'tap';
import { withValue } from '../../src/api/patch.ts';
import { DEFAULT_INSTALLATION, usernameOf } from '../../src/api/names.ts';
import { QUOTA_CLAIMS } from '../../src/api/quota-claim.ts';
import { inGroup } from '../builders.ts';
import { member, queueWith, single, teamWith } from './in-memory-queue.ts';
import { nodes, placingOn } from './placing.ts';
import { rankedPod } from './racks.ts';
import { MINUTE, run, start, trainJob, trainPod, trainPods } from './training.ts';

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

t.test('a further pod takes the place of a member that a scale-down has deleted', async (t) => {
  const queue = placingOn(...nodes(3), trainJob(3));
  await queue.submit(...['t0', 't1', 't3', 't2'].map((name) => trainPod(name)));
  start(queue, ['t0', 't1']);
  queue.cluster.remove(queue.get('t3'));
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('of more pods than its size, a group starts with the lowest indexes', async (t) => {
  const queue = placingOn(...nodes(3), trainJob(3));
  await queue.submit(...[0, 1, 3, 2].map((i) => rankedPod(`t${i}`, i)));
  t.strictSame(queue.waiting(), ['t3']);
});
