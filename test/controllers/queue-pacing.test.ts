import t from 'tap';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { grant, plainProfile, pod } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';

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
