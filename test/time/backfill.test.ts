// A later unit may use what is kept for a waiting one, where that cannot delay it.
import t from 'tap';
import { grant, namespace, range } from '../builders.ts';
import { nodes } from '../queue/placing.ts';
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

t.test(
  'a waiter with no estimate is passed if it cannot start before an earlier one that has one',
  async (t) => {
    const queue = timedQueue(...nodes(4), grant('a', { gpu: 8 }));
    await queue.submit(job('holder', 6, 60), job('large', 8, 5), job('endless', 8), job('after', 8, 5));
    t.equal(queue.startOf('after'), 'NoTimeLimit');
    t.strictSame(await queue.submit(job('long', 1, 61), job('short', 1, 30)), ['short']);
  },
);

t.test('on its own node, a unit is not held up by those that wait behind it there', async (t) => {
  const queue = timedQueue(...nodes(1));
  await queue.submit(job('holder', 4, 60), job('brief', 4, 10), job('large', 6, 60));
  await queue.submit(job('spare', 2), job('behind', 8, 60));
  queue.cluster.remove(queue.get('brief'));
  await queue.settle();
  t.strictSame(queue.waiting().sort(), ['behind', 'large']);
});
