// A borrower may use what is kept for an owner, since the owner can take it back.
import t from 'tap';
import { node, placementOf } from '../queue/placing.ts';
import { disruptionBudget, preemptible } from '../sharing/builders.ts';
import { firm, loans, NOTHING, poolWith, swap } from '../sharing/in-memory-pool.ts';
import { job } from './timed-queue.ts';

/** Team a's pod needs the whole node, on which team c has a firm pod. */
async function withOwnerWaiting({ shares = [4, 0, 1], minutes = undefined, objects = [] } = {}) {
  const pool = poolWith({
    shares,
    pool: 6,
    nodePool: 'Fixed',
    objects: [node('n', { gpus: 4 }), node('small', { gpus: 1 }), ...objects],
  });
  await pool.run([job('holder', 1, minutes, { ns: 'c' })]);
  await pool.submit(firm('a', 'owner', 4));
  await pool.outcomeAfter(2000);
  return pool;
}

t.test('it runs until the owner could start, and has had its minRunTime', async (t) => {
  const [pool, loan] = [await withOwnerWaiting(), preemptible('b', 'loan', { gpus: 2 })];
  await pool.run([loan]);
  t.equal(placementOf(pool.stored(loan)).yields, true);
  t.strictSame(await pool.finish('c', 'holder'), NOTHING);
  t.strictSame(
    await pool.submit(preemptible('b', 'late', { gpus: 2 })),
    NOTHING,
    'no other comes in meanwhile',
  );
  t.strictSame(await pool.outcomeAfter(61_000), swap(['loan'], 'owner'));
});

t.test('the owner may evict it though its team has since come within its share', async (t) => {
  const pool = await withOwnerWaiting({ shares: [4, 2, 1] });
  pool.start(firm('b', 'own'), 'small');
  await pool.run(loans('b', 1, { gpus: 2 }));
  await pool.age();
  await pool.finish('b', 'own');
  t.strictSame((await pool.finish('c', 'holder')).evicted, ['b0']);
});

t.test('a pod that a PodDisruptionBudget covers is not backfilled', async (t) => {
  const pool = await withOwnerWaiting({ objects: [disruptionBudget('b', 'keep', {}, { allowed: 5 })] });
  t.strictSame(await pool.submit(preemptible('b', 'loan', { gpus: 2 })), NOTHING);
});

t.test('nor is one that could not be evicted by a start that is known', async (t) => {
  for (const [minutes, released] of [
    [2, []],
    [60, ['loan']],
  ]) {
    const pool = await withOwnerWaiting({ minutes });
    t.strictSame(
      (await pool.submit(preemptible('b', 'loan', { gpus: 2 }))).released,
      released,
      `${minutes} minutes`,
    );
  }
});

t.test('a PodDisruptionBudget that is made after a backfill does not delay the owner', async (t) => {
  const objects = [node('n', { gpus: 4 }), node('small', { gpus: 1 })];
  const pool = poolWith({ shares: [4, 0, 1], pool: 6, nodePool: 'Fixed', objects });
  await pool.run([firm('c', 'holder')]);
  await pool.submit(firm('a', 'owner', 4));
  await pool.outcomeAfter(2000);
  await pool.run([preemptible('b', 'loan', { gpus: 2, metadata: { labels: { app: 'x' } } })]);
  pool.cluster.store(disruptionBudget('b', 'keep', { app: 'x' }, { allowed: 0 }));
  t.strictSame(await pool.finish('c', 'holder'), NOTHING, 'it still has its minRunTime');
  t.strictSame((await pool.outcomeAfter(60_000)).released, ['owner']);
});
