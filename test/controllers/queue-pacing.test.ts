import t from 'tap';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { grant, plainProfile, pod, range, workloadPolicy } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { members, queueWith, single, teamWith } from '../queue/in-memory-queue.ts';
import { firm, loans, poolWith } from '../sharing/in-memory-pool.ts';

/** Runs the queue until its first plan is over. `plans` has the time of each later one. */
async function running(...objects) {
  const leader = leaderWith(plainProfile(), simulatedNode('n'), ...objects);
  const queue = new QueueController(leader, { isGranted: true });
  leader.start(queue);
  await leader.clock.advance(100);
  const [plans, reconcile] = [[], queue.reconcile.bind(queue)];
  queue.reconcile = () => (plans.push(leader.clock.monotonic()), reconcile());
  return { ...leader, plans };
}

t.test('the queue is planned again at once only for a change that matters to it', async (t) => {
  for (const [what, object, expected] of [
    ['a pod without devices', pod('a', 'web'), []],
    ["a node's heartbeat", simulatedNode('n'), []],
    ['a pod with devices', pod('a', 'p', { gpus: 1 }), [100]],
    ['a new node', simulatedNode('m'), [100]],
    ['a grant', grant('a', { gpu: 1 }), [100]],
  ]) {
    const { cluster, clock, plans } = await running();
    cluster.store(object);
    await clock.advance(100);
    t.strictSame(plans, expected, what);
  }
});

t.test('with no change the queue is planned twice a second, until the last pod has gone', async (t) => {
  const only = pod('a', 'p', { gpus: 1 });
  const { cluster, clock, plans } = await running(only);
  await clock.advance(1100);
  cluster.remove(only);
  await clock.advance(60_000);
  t.strictSame(plans, [500, 1000, 1200]);
});

t.test('a costly plan may be put off until its next deadline, and for a minute if it has none', async (t) => {
  const latestOf = async ({ controller }) => (await controller().reconcile()).atLatest;

  const waiting = queueWith(...teamWith(1, simulatedNode('n')));
  await waiting.add(single('first'), single('second'));
  await waiting.settle();
  t.equal(await latestOf(waiting), 60_000, 'a pod waits for quota');

  const limited = queueWith(...teamWith(1, workloadPolicy('limits', { maxPendingTime: '45s' })));
  await limited.add(single('unbound'));
  await limited.settle();
  await limited.after(5000);
  t.equal(await latestOf(limited), 40_000, 'maxPendingTime');

  const failed = queueWith(...teamWith(2));
  await failed.add(...members('g', 2));
  await failed.settle();
  await failed.after(61_000);
  failed.end('g0', 'Failed');
  await failed.after(0);
  await failed.after(35_000);
  t.equal(await latestOf(failed), 25_000, "the room for a member's replacement");

  const pool = poolWith({ shares: [1, 0], pool: 1 });
  await pool.run(loans('b', 1));
  await pool.submit(firm('a', 'owner'));
  await pool.after(29_000);
  t.equal(await latestOf(pool), 30_000, 'minRunTime');
});

t.test(
  'a long queue rests while nothing changes, and its readers hear only of a plan that differs',
  async (t) => {
    const queue = queueWith(...teamWith(1));
    await queue.add(...range(101).map((i) => single(`p${i}`)));
    await queue.settle();
    await queue.after(5000);
    const controller = queue.controller();
    const { waiting } = controller;
    t.equal((await controller.reconcile()).requeueAfter, 60_000);
    t.equal(controller.waiting, waiting);
    queue.cluster.store(grant('a', { gpu: 0 }));
    await controller.reconcile();
    t.strictSame([controller.waiting.length, controller.waiting[0].reason.code], [100, 'ExceedsLimit']);
  },
);
