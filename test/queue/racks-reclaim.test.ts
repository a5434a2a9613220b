// What is evicted for a group that needs a domain.
import t from 'tap';
import { preemptible } from '../sharing/builders.ts';
import { firm, poolWith } from '../sharing/in-memory-pool.ts';
import {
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
import { run, trainJob } from './training.ts';

const poolOf = (sizes, ...objects) =>
  poolWith({
    shares: [100, 0],
    pool: 100,
    nodePool: 'Fixed',
    topology: LEVELS,
    objects: [...racks(sizes), ...objects],
  });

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
    const pool = poolWith({
      shares: [16, 0, 16],
      pool: 100,
      nodePool: 'Fixed',
      topology: LEVELS,
      objects: [...racks({ a1: 2, a2: 1 }), trainJob(2)],
    });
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
