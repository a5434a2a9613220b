// What is evicted for a group that needs a domain.
import t from 'tap';
import { inGroup } from '../builders.ts';
import { preemptible } from '../sharing/builders.ts';
import { firm, poolWith } from '../sharing/in-memory-pool.ts';
import {
  asking,
  changeNode,
  cordon,
  holders,
  IN_ONE_RACK,
  LEVELS,
  namesOf,
  racks,
  racksOf,
  rankedPod,
  rankedPods,
} from './racks.ts';
import { MINUTE, run, trainJob } from './training.ts';

const poolSharedAs = (shares, sizes, ...objects) =>
  poolWith({
    shares,
    pool: 100,
    nodePool: 'Fixed',
    topology: LEVELS,
    objects: [...racks(sizes), ...objects],
  });

const poolOf = (sizes, ...objects) => poolSharedAs([100, 0], sizes, ...objects);

/** Team b borrows so many GPUs of each node, in pods that are named after it. */
async function lend(pool, gpusByNode) {
  const pods = Object.entries(gpusByNode).map(([name, gpus]) =>
    preemptible('b', name, { gpus, nodeSelector: { 'kubernetes.io/hostname': name } }),
  );
  await pool.submit(...pods);
  for (const one of pods.map(pool.stored)) pool.start(one, one.metadata.name);
  await pool.age();
}

t.test('a reclaim chooses the rack that costs least, and evicts only there', async (t) => {
  const pool = poolOf({ a1: 3, a2: 3, a3: 3, a4: 2 }, trainJob(3), ...holders(['a3-0'], 1));
  await lend(pool, { 'a1-0': 8, 'a1-1': 1, 'a2-0': 2, 'a2-1': 2, 'a2-2': 2 });
  const { evicted } = await pool.submit(...rankedPods(3, IN_ONE_RACK));
  t.strictSame(evicted, ['a2-0', 'a2-1', 'a2-2']);
  t.strictSame(racksOf(pool, namesOf(3)), ['a2', 'a2', 'a2']);
});

t.test('nothing is evicted if no rack could be freed whole', async (t) => {
  const pool = poolOf({ a1: 2, a2: 2 }, trainJob(2), ...holders(['a1-0', 'a2-0'], 1));
  await lend(pool, { 'a1-1': 8, 'a2-1': 8 });
  t.strictSame((await pool.submit(...rankedPods(2, IN_ONE_RACK))).evicted, []);
});

t.test('it evicts for only the segments that have no room', async (t) => {
  const pool = poolOf({ a1: 3, a2: 2, a3: 2 }, trainJob(4));
  await lend(pool, { 'a2-0': 4, 'a3-0': 2 });
  const { evicted } = await pool.submit(...rankedPods(4, { 'segment-size': 2 }));
  t.strictSame(evicted, ['a3-0']);
  t.strictSame(racksOf(pool, namesOf(4)).sort(), ['a1', 'a1', 'a3', 'a3']);
});

t.test("a replacement reclaims in its group's rack, though another has a free node", async (t) => {
  const pool = poolOf({ a1: 3, a2: 1 }, trainJob(2));
  await run(pool, rankedPods(2, IN_ONE_RACK));
  await lend(pool, { 'a1-2': 8 });
  cordon(pool, 'a1-1');
  pool.cluster.remove(pool.get('t1'));
  t.strictSame((await pool.submit(rankedPod('again', 1, IN_ONE_RACK))).evicted, ['a1-2']);
});

t.test(
  'a pod that waits for its victim does not take a node of the rack that is kept for a group',
  async (t) => {
    const pool = poolSharedAs([16, 0, 16], { a1: 2, a2: 1 }, trainJob(2));
    const holder = { ...firm('c', 'holder', 8, { nodeName: 'a1-0' }), status: { phase: 'Running' } };
    pool.cluster.store(holder);
    await lend(pool, { 'a2-0': 8 });
    await pool.submit(...rankedPods(2, IN_ONE_RACK));
    const loan = pool.stored({ metadata: { namespace: 'b', name: 'a2-0' } });
    const deletionTimestamp = new Date(pool.clock.now() + 30_000).toISOString();
    pool.cluster.store({ ...loan, metadata: { ...loan.metadata, deletionTimestamp } });
    await pool.submit(firm('c', 'small', 2));
    await pool.after(1000);
    t.strictSame(pool.waiting(), ['small', 't0', 't1']);
  },
);

t.test('a group that needs no rack evicts in one, if that costs no more devices', async (t) => {
  for (const [lent, evicted] of [
    [{ 'a2-0': 4, 'a2-1': 4, 'a1-0': 8, 'b1-0': 4 }, ['a2-0', 'a2-1']],
    [{ 'a2-0': 4, 'a2-1': 5, 'a1-0': 8, 'b1-0': 4 }, ['a2-0', 'b1-0']],
  ]) {
    const pool = poolOf({ a1: 1, a2: 2, b1: 1 }, trainJob(2));
    const { 'b1-0': newest, ...older } = lent;
    await lend(pool, older);
    await lend(pool, { 'b1-0': newest });
    t.strictSame((await pool.submit(...rankedPods(2))).evicted, evicted);
  }
});

t.test(
  'a group that has had pods evicted from the rack that it prefers waits for them past its time',
  async (t) => {
    const pool = poolOf({ a1: 2, a2: 2 }, trainJob(2), ...holders(['a2-0']));
    pool.cluster.creationTimeOf = () => pool.clock.now();
    await lend(pool, { 'a1-0': 8 });
    const loan = pool.stored({ metadata: { namespace: 'b', name: 'a1-0' } });
    // The victim takes its grace period to end.
    const { remove } = pool.cluster;
    const deletionTimestamp = new Date(pool.clock.now() + 30_000).toISOString();
    pool.cluster.remove = () =>
      pool.cluster.store({ ...loan, metadata: { ...loan.metadata, deletionTimestamp } });
    const { evicted } = await pool.submit(
      ...rankedPods(2, { 'prefer-topology': 'rack', 'prefer-topology-for': '10s' }),
    );
    await pool.after(20_000);
    t.strictSame([evicted, pool.waiting()], [['a1-0'], namesOf(2)]);
    remove.call(pool.cluster, loan);
    await pool.after(1000);
    t.strictSame(racksOf(pool, namesOf(2)), ['a1', 'a1']);
  },
);

t.test(
  "a started group's member goes before a group that waits for its rack, though its room has lapsed",
  async (t) => {
    const pool = poolSharedAs([16, 0, 16], { a1: 2 }, trainJob(2));
    await run(pool, rankedPods(2, IN_ONE_RACK));
    cordon(pool, 'a1-1');
    pool.cluster.remove(pool.get('t1'));
    await pool.settle();
    await pool.after(20 * MINUTE);
    const { labels, annotations } = inGroup('g', 2);
    const metadata = { labels, annotations: { ...annotations, ...asking(IN_ONE_RACK) } };
    await pool.submit(
      firm('c', 'g0', 8, { metadata }),
      firm('c', 'g1', 8, { metadata }),
      rankedPod('again', 1, IN_ONE_RACK),
    );
    changeNode(pool, 'a1-1', {});
    await pool.settle();
    t.strictSame(pool.waiting(), ['g0', 'g1']);
  },
);
