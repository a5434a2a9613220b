// With no time known, a pod for another model passes a waiting one that would still fit.
import t from 'tap';
import { grant, namespace, ON_A100, ON_H100, range, withPriority, workloadPolicy } from '../builders.ts';
import { node } from '../queue/placing.ts';
import { job, withModels } from './timed-queue.ts';

const [h100, a100] = [ON_H100, ON_A100].map(
  (model) =>
    (name, gpus, more = {}) =>
      job(name, gpus, undefined, { ...model, ...more }),
);

t.test(
  'a pod for another model passes those that wait for one, if they would still fit the total',
  async (t) => {
    const queue = withModels({ gpu: 7, 'gpu/h100': 4 });
    await queue.submit(h100('holder', 4), ...range(12).map((i) => h100(`waiter${i}`, 4)));
    t.strictSame(await queue.submit(a100('first', 2), job('any', 1)), ['first', 'any']);
  },
);

t.test('it does not take the total that goes with the part of the model that is free', async (t) => {
  const queue = withModels({ gpu: 7, 'gpu/h100': 4 });
  await queue.submit(h100('holder', 2), a100('other', 2), h100('waiter', 4));
  t.strictSame(await queue.submit(a100('first', 1), a100('second', 1)), ['first']);
});

t.test('nor does it pass one that could use either', async (t) => {
  const queue = withModels({ gpu: 7, 'gpu/h100': 4 });
  await queue.submit(h100('holder', 4), a100('other', 1), job('waiter', 4));
  t.strictSame(await queue.submit(a100('later', 1)), []);
});

t.test("it passes one that waits for nodes, if its team's own pods hold those", async (t) => {
  for (const [ns, gpu, released] of [
    ['a', 16, ['later']],
    ['b', 8, []],
  ]) {
    const queue = withModels(
      { gpu, 'gpu/h100': 16 },
      namespace('b', { team: 'b' }),
      grant('b', { gpu: 8, 'gpu/h100': 8 }),
    );
    await queue.submit(h100('holder', 8, { ns }), h100('waiter', 8));
    t.strictSame(await queue.submit(a100('later', 4)), released, `held by team ${ns}`);
  }
});

t.test('a waiter that lacks only a model still keeps the total that goes with it', async (t) => {
  const queue = withModels({ gpu: 12, 'gpu/h100': 8 });
  await queue.submit(h100('holder', 4), h100('waiter', 8));
  t.strictSame(await queue.submit(a100('half', 4), a100('more', 1)), ['half']);
});

t.test('a team at its limit keeps no idle node for a waiter that was passed with no terms', async (t) => {
  const teamB = [namespace('b', { team: 'b' }), grant('b', { gpu: 8, 'gpu/h100': 8 })];
  const more = [node('a2', { labels: ON_A100.nodeSelector }), workloadPolicy('p', { maxPriority: 10 })];
  const queue = withModels({ gpu: 16, 'gpu/h100': 16 }, ...teamB, ...more);
  await queue.submit(h100('holder', 8), h100('waiter', 8), a100('passer', 4));
  await queue.submit(a100('urgent', 8, { metadata: withPriority(5) }));
  queue.cluster.remove(queue.get('holder'));
  t.strictSame(await queue.submit(h100('other', 8, { ns: 'b' })), ['other']);
});
