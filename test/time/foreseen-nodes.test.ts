// Estimates rest on which nodes each unit ahead will get.
import t from 'tap';
import { grant, namespace, ON_A100, ON_H100 } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { HOSTNAME, node, nodes } from '../queue/placing.ts';
import { booking } from '../reservations/booked-pool.ts';
import { groupOf, job, timedQueue, withModels } from './timed-queue.ts';

const TWO_TEAMS = [grant('a', { gpu: 8 }), namespace('b', { team: 'b' }), grant('b', { gpu: 8 })];
const onNode = (name, ns = 'a') => ({ nodeSelector: { [HOSTNAME]: name }, ns });

t.test(
  'an older unit that will have its quota by then gets the node before one that has kept it',
  async (t) => {
    const queue = timedQueue(...nodes(1), ...TWO_TEAMS);
    await queue.submit(job('holder', 8, 60), job('older', 4, 100), job('newer', 8, 10, { ns: 'b' }));
    t.strictSame(['older', 'newer'].map(queue.startOf), [60, 161]);
  },
);

t.test('and before one whose own start is not known', async (t) => {
  const queue = timedQueue(node('big'), node('small', { gpus: 4 }), ...TWO_TEAMS, grant('b', { gpu: 16 }));
  await queue.submit(job('endless', 4, undefined, onNode('big', 'b')), job('holder', 1, 60, onNode('small')));
  await queue.submit(...groupOf('older', 2, 4, 10), ...groupOf('newer', 3, 4, 10, { ns: 'b' }));
  t.strictSame(['older', 'newer'].map(queue.startOf), [60, 'NoTimeLimit']);
});

t.test('a later unit that has its quota first does not wait for one that still lacks it', async (t) => {
  const queue = timedQueue(...nodes(2), ...TWO_TEAMS);
  await queue.submit(job('holder', 6, 60, onNode('n0')), job('first', 8, 5, onNode('n1', 'b')));
  await queue.submit(job('older', 8, 5, onNode('n1')), job('newer', 8, 5, onNode('n1', 'b')));
  t.strictSame(['older', 'newer'].map(queue.startOf), [60, 5]);
});

t.test('a group that can use either model waits for the one that frees first', async (t) => {
  for (const [soon, other] of [
    [ON_H100, ON_A100],
    [ON_A100, ON_H100],
  ])
    for (const minutes of [120, undefined]) {
      const queue = withModels({ gpu: 99, 'gpu/h100': 99 });
      await queue.submit(job('soon', 8, 60, soon), job('other', 8, minutes, other));
      await queue.submit(...groupOf('g', 2, 4, 10), job('behind', 8, 10, soon));
      t.strictSame(['g', 'behind'].map(queue.startOf), [60, 71]);
    }
});

t.test('a group does not move to a node that frees, if that would not start it sooner', async (t) => {
  const queue = timedQueue(node('big'), node('small', { gpus: 4 }));
  await queue.submit(job('long', 8, 60), job('brief', 4, 120));
  await queue.submit(...groupOf('g', 2, 4, 10));
  queue.cluster.remove(queue.get('brief'));
  await queue.settle();
  t.strictSame([await queue.submit(job('endless', 4)), queue.startOf('g')], [['endless'], 60]);
});

t.test("a waiter keeps its estimate and its node while a group's claim outlasts its pods", async (t) => {
  const queue = timedQueue(...nodes(1), ...TWO_TEAMS);
  await queue.submit(...groupOf('g', 2, 4, 60), job('older', 8), job('newer', 8, undefined, { ns: 'b' }));
  await queue.later(60);
  for (const name of ['g0', 'g1']) queue.cluster.remove(queue.get(name));
  queue.client.fault = (line) => line.startsWith('delete resourceclaims') && apiError(500);
  await queue.settle();
  t.equal(queue.startOf('older'), 60);
  queue.client.fault = () => undefined;
  await queue.later(1);
  t.strictSame(queue.waiting(), ['newer']);
});

t.test('a group leaves a foreseen node that has since been booked', async (t) => {
  const queue = timedQueue(...nodes(3));
  await queue.submit(job('h0', 8, 54, onNode('n0')), job('h1', 8, 54, onNode('n1')), job('h2', 4, 70));
  await queue.submit(...groupOf('g', 2, 8, 100));
  t.equal(queue.startOf('g'), 54);
  queue.cluster.store(booking(['n0'], { drainFrom: 50, start: 55, end: 600 }));
  t.strictSame([await queue.submit(job('endless', 4)), queue.startOf('g')], [[], 70]);
});

t.test(
  'a pod that waits for a node with no known end is told when it can have the other model',
  async (t) => {
    const queue = withModels({ gpu: 99, 'gpu/h100': 8 });
    await queue.submit(job('limited', 8, 60, ON_H100), job('endless', 8, undefined, ON_A100), job('any', 4));
    t.equal(queue.startOf('any'), 60);
  },
);

t.test('a pod that only one model has a node for keeps the quota of that model', async (t) => {
  const queue = withModels({ gpu: 99, 'gpu/h100': 8 }, node('a', { gpus: 4, labels: ON_A100.nodeSelector }));
  await queue.submit(
    ...groupOf('g', 2, 2, undefined, ON_H100),
    job('any', 8, 5),
    job('later', 2, 60, ON_H100),
  );
  for (const name of ['g0', 'g1']) queue.cluster.remove(queue.get(name));
  await queue.settle();
  t.strictSame(queue.waiting(), ['later']);
});
