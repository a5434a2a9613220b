// A later unit may use what is kept for a waiting one, where that cannot delay it.
import t from 'tap';
import { gpuProfile, grant, MODEL_LABEL, namespace, ON_A100, ON_H100, range } from '../builders.ts';
import { node, nodes } from '../queue/placing.ts';
import { groupOf, inMinutes, job, timedQueue } from './timed-queue.ts';

const TEAM_B = [namespace('b', { team: 'b' }), grant('b', { gpu: 100 })];

for (const [scarce, objects] of [
  ['quota', [...nodes(4), grant('a', { gpu: 8 })]],
  ['nodes', nodes(1)],
  ['both', [...nodes(1), grant('a', { gpu: 8 })]],
]) {
  t.test(`only a job that will have gone by the waiter's start passes it (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('holder', 4, 60), job('whole', 8, 60));
    t.strictSame(await queue.submit(job('endless', 1), job('long', 1, 60), job('short', 1, 59)), ['short']);
    t.strictSame([inMinutes(queue.noteOf('short').endsBy * 1000), queue.startOf('whole')], [60, 60]);
    await queue.later(30);
    t.strictSame(await queue.submit(job('late', 1, 59), job('shorter', 1, 29)), ['shorter']);
  });

  t.test(`nothing passes a waiter whose start is not known (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('holder', 4), job('whole', 8, 60));
    t.strictSame(await queue.submit(job('short', 1, 1)), []);
  });

  t.test(`jobs with no limit may have what will be spare, and no more (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('holder', 4, 60), job('large', 6, 60));
    t.strictSame(await queue.submit(...range(4).map((i) => job(`endless${i}`, 1))), ['endless0', 'endless1']);
    t.equal(queue.startOf('large'), 60);
  });

  t.test(`that must be spare for the second waiter too (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('holder', 4, 60), job('large', 6, 60), job('whole', 8, 60));
    t.strictSame(await queue.submit(job('endless', 1), job('between', 1, 100)), ['between']);
    t.strictSame(['large', 'whole'].map(queue.startOf), [60, 121]);
  });

  t.test(`a group is backfilled whole, by its longest pod (${scarce})`, async (t) => {
    const queue = timedQueue(...objects);
    await queue.submit(job('holder', 4, 60), job('whole', 8, 60));
    const uneven = [groupOf('u', 2, 1, 10)[0], groupOf('u', 2, 1, 90)[1]];
    t.strictSame(await queue.submit(...uneven, ...groupOf('g', 2, 2, 30)), ['g0', 'g1']);
  });
}

t.test('what is spare of the quota is not taken on the node that the waiter is to have', async (t) => {
  const queue = timedQueue(...nodes(2), ...TEAM_B, grant('a', { gpu: 10 }));
  await queue.submit(job('other', 8, undefined, { ns: 'b' }), job('holder', 4, 60), job('whole', 8, 60));
  t.strictSame(await queue.submit(job('endless', 2)), []);
});

t.test('a unit that lacks quota keeps no node from another team', async (t) => {
  const queue = timedQueue(...nodes(2), ...TEAM_B, grant('a', { gpu: 8 }));
  await queue.submit(job('holder', 4, 60), job('whole', 8, 60));
  t.strictSame(await queue.submit(job('other', 8, undefined, { ns: 'b' })), ['other']);
});

t.test('a waiter whose quota has been backfilled still keeps its node', async (t) => {
  const queue = timedQueue(...nodes(1), ...TEAM_B, grant('a', { gpu: 8 }));
  await queue.submit(job('holder', 4, 60, { ns: 'b' }), job('whole', 8, 60));
  t.strictSame(await queue.submit(job('short', 1, 30)), ['short']);
  t.strictSame(await queue.submit(job('endless', 1, undefined, { ns: 'b' })), []);
  t.equal(queue.startOf('whole'), 60);
});

const on = ({ nodeSelector }) => ({ labels: { [MODEL_LABEL]: nodeSelector[MODEL_LABEL] } });
const withModels = (limits, ...more) =>
  timedQueue(
    gpuProfile({ whenExhausted: 'Queue', nodePool: 'Fixed' }),
    grant('a', limits),
    node('h', on(ON_H100)),
    node('a', on(ON_A100)),
    ...more,
  );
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
