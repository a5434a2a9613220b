// What is evicted for a started group's replacement, and what for an owner whose nodes such a group keeps.
import t from 'tap';
import { grant, inGroup, range } from '../builders.ts';
import { PREEMPTIBLE } from '../sharing/builders.ts';
import { firm, loans, poolWith } from '../sharing/in-memory-pool.ts';
import { node, nodes } from './placing.ts';
import { nodeOf, run, start, trainJob, trainPod, trainPods, terminate } from './training.ts';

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

t.test("an elastic group that starts with its minimum does not pause its team's reclaims", async (t) => {
  const annotations = { 'berth.dev/group-min-size': '2' };
  const pool = poolOf(3, [16, 0], trainJob(3));
  await lend(pool, 3);
  await pool.submit(...trainPods(3, { annotations }));
  start(pool, ['t0', 't1']);
  await pool.after(1000);
  await pool.after(61_000);
  pool.cluster.store(grant('a', { gpu: 24 }));
  t.equal((await pool.outcomeAfter(0)).evicted.length, 1);
});
