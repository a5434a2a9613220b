// Which pods a reclaim evicts.
import t from 'tap';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, inGroup, nicProfile } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { disruptionBudget, preemptible, PREEMPTIBLE, TEAM_THEN_POOL } from './builders.ts';
import { firm, loans, NOTHING, poolWith } from './in-memory-pool.ts';

const node = (name, count) => simulatedNode(name, {}, { [GPU]: count });

t.test(
  'victims come from the team that is furthest above its share, and leave it no lower than that',
  async (t) => {
    const pool = poolWith({ shares: [4, 2, 2], pool: 8 });
    await pool.run(loans('c', 3));
    for (const one of loans('b', 5)) await pool.run([one]);
    await pool.age();
    t.strictSame(await pool.submit(firm('a', 'first', 2)), { evicted: ['b3', 'b4'], released: ['first'] });
    const { evicted } = await pool.submit(firm('a', 'second', 2));
    t.strictSame(
      evicted.map(([team]) => team),
      ['b', 'c'],
    );
  },
);

t.test('the lowest priority goes first, and then the newest', async (t) => {
  const pool = poolWith({ shares: [3, 0], pool: 3 });
  for (const [name, priority] of [
    ['old', 0],
    ['new', 0],
    ['dear', 9],
  ])
    await pool.run([preemptible('b', name, { priority })]);
  await pool.age();
  for (const [i, victim] of ['new', 'old', 'dear'].entries())
    t.strictSame((await pool.submit(firm('a', `a${i}`))).evicted, [victim]);
});

t.test('a small victim is spared once a large one must go anyway', async (t) => {
  const pool = poolWith({ shares: [4, 0], pool: 5 });
  await pool.run([preemptible('b', 'large', { gpus: 4 })]);
  await pool.run([preemptible('b', 'small')]);
  await pool.age();
  t.strictSame((await pool.submit(firm('a', 'owner', 4))).evicted, ['large']);
});

t.test('nothing is evicted if that could not make enough room', async (t) => {
  const pool = poolWith({ shares: [4, 3], pool: 4 });
  await pool.run([firm('b', 'firm', 3), preemptible('b', 'loan')]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner', 2)), NOTHING);
  t.match(pool.reasonOf('owner'), /; evicting what other teams have borrowed would not make enough room$/);
});

t.test('a loan has its minRunTime, and goes when that has passed', async (t) => {
  const pool = poolWith({ shares: [1, 0], pool: 1 });
  await pool.run(loans('b', 1));
  t.strictSame(await pool.submit(firm('a', 'owner')), NOTHING);
  t.match(pool.reasonOf('owner'), /evicted once they have had their minRunTime, by \S+T00:01:01Z$/);
  t.strictSame(await pool.outcomeAfter(55_000), NOTHING);
  t.strictSame(await pool.outcomeAfter(6000), { evicted: ['b0'], released: ['owner'] });
});

t.test('a borrower evicts nothing', async (t) => {
  const pool = poolWith({ shares: [0, 0], pool: 2 });
  await pool.run(loans('b', 2));
  await pool.age();
  t.strictSame(await pool.submit(preemptible('a', 'late', { priority: 1000 })), NOTHING);
});

t.test('while victims end, no more go and their room is kept, through a change of leader', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 4 });
  const slow = loans('b', 4, { terminationGracePeriodSeconds: 100 });
  for (const one of slow) await pool.run([one]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner', 2), preemptible('b', 'next')), {
    evicted: ['b2', 'b3'],
    released: [],
  });
  pool.cluster.remove(pool.stored(slow[3]));
  pool.changeLeader();
  t.strictSame(await pool.outcomeAfter(10_000), NOTHING);
  pool.cluster.remove(pool.stored(slow[2]));
  t.strictSame(await pool.outcomeAfter(0), { evicted: [], released: ['owner'] });
});

t.test('under Fixed, victims free one node, though the pool has room', async (t) => {
  const pool = poolWith({
    shares: [4, 0],
    pool: 100,
    nodePool: 'Fixed',
    objects: [node('n0', 4), node('n1', 4)],
  });
  await pool.run(loans('b', 2, {}, 'few'), 'n0');
  await pool.run(loans('b', 3, {}, 'many'), 'n1');
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner', 4), preemptible('b', 'next')), {
    evicted: ['few0', 'few1'],
    released: ['next', 'owner'],
  });
});

t.test('a team whose released pod finds no node has nothing more evicted for it', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 2 });
  await pool.run(loans('b', 2));
  await pool.age();
  t.match(await pool.submit(firm('a', 'unplaceable')), { released: ['unplaceable'] });
  await pool.after(61_000);
  t.strictSame(await pool.submit(firm('a', 'again')), NOTHING);
});

t.test('victims are counted together against a PodDisruptionBudget', async (t) => {
  const budget = disruptionBudget('b', 'keep', PREEMPTIBLE, { allowed: 1 });
  const pool = poolWith({ shares: [2, 0], pool: 2, objects: [budget] });
  await pool.run(loans('b', 2));
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner', 2)), NOTHING);
  t.match(
    pool.reasonOf('owner'),
    /protected by PodDisruptionBudget b\/keep, until \S+T00:31:03Z at the latest$/,
  );
});

t.test('a victim whose eviction is refused is passed over', async (t) => {
  const pool = poolWith({ shares: [1, 0], pool: 2 });
  for (const one of loans('b', 2)) await pool.run([one]);
  await pool.age();
  pool.client.fault = (line) => (line.includes('eviction b1') ? apiError(403) : undefined);
  await pool.submit(firm('a', 'owner'));
  await pool.after(5000);
  t.strictSame([loans('b', 2).map((one) => !!pool.stored(one)), pool.waiting()], [[false, true], []]);
});

t.test('without the right to evict, nothing is, and the reason says so', async (t) => {
  const pool = poolWith({ shares: [1, 0], pool: 1 });
  pool.evictionRight.isGranted = false;
  await pool.run(loans('b', 1));
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner')), NOTHING);
  t.match(pool.reasonOf('owner'), /Berth may not evict/);
});

t.test('a node is freed if any order of victims can do it while their team is above its share', async (t) => {
  const cases = [
    ['the large one alone', { share: 3, oldestFirst: [3, 1], wanted: 7 }, ['b0']],
    ['the small one first', { share: 2, oldestFirst: [1, 3], wanted: 8 }, ['b0', 'b1']],
    ['one small one, and not both', { share: 3, oldestFirst: [3, 1, 1], wanted: 7 }, ['b0', 'b2']],
    ['no order', { share: 3, oldestFirst: [3, 1], wanted: 8 }, []],
  ];
  for (const [what, { share, oldestFirst, wanted }, victims] of cases) {
    const pool = poolWith({ shares: [8, share], pool: 16, nodePool: 'Fixed', objects: [node('n', 8)] });
    for (const [i, gpus] of oldestFirst.entries()) await pool.run([preemptible('b', `b${i}`, { gpus })]);
    await pool.age();
    t.strictSame((await pool.submit(firm('a', 'owner', wanted))).evicted, victims, what);
  }
});

t.test("a team that may evict nothing keeps no node from another team's reclaim", async (t) => {
  const pool = poolWith({ shares: [8, 0, 2], pool: 16, nodePool: 'Fixed', objects: [node('n', 4)] });
  await pool.submit(firm('a', 'unplaceable'));
  await pool.after(61_000);
  await pool.run([firm('c', 'holder'), ...loans('b', 3)]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'waiting')), NOTHING);
  t.match(await pool.submit(firm('c', 'owner')), { evicted: { length: 1 }, released: ['owner'] });
});

t.test('a member that uses only devices that are not lent starts and goes with its group', async (t) => {
  const nics = nicProfile({ quota: 'Enforced', consumers: TEAM_THEN_POOL.slice(0, 1) });
  const pool = poolWith({ shares: [1, { nic: 1 }], pool: 1, objects: [nics] });
  const metadata = inGroup('g', 2);
  const launcher = preemptible('b', 'launcher', { gpus: undefined, requests: { 'rdma/ib': '1' }, metadata });
  t.strictSame((await pool.cluster.apply(launcher, { dryRun: true })).warnings ?? [], []);
  await pool.run([launcher, preemptible('b', 'worker', { metadata })]);
  await pool.age();
  t.strictSame((await pool.submit(firm('a', 'owner'))).evicted, ['launcher', 'worker']);
});

t.test('a firm group of the same name does not shield a loan that has a week to end', async (t) => {
  const pool = poolWith({ shares: [4, 1], pool: 5 });
  const [metadata, week] = [inGroup('g', 1), 604_800];
  const loan = preemptible('b', 'loan', { gpus: 4, metadata, terminationGracePeriodSeconds: week });
  await pool.run([loan]);
  const running = pool.stored(loan);
  const deletionTimestamp = new Date(pool.clock.now() + week * 1000).toISOString();
  pool.cluster.store({ ...running, metadata: { ...running.metadata, deletionTimestamp } });
  await pool.age();
  await pool.run([firm('b', 'shield', 1, { metadata })]);
  t.strictSame((await pool.submit(firm('a', 'owner', 4))).evicted, ['loan']);
  pool.cluster.remove(pool.stored(loan));
  t.strictSame(await pool.outcomeAfter(0), { evicted: [], released: ['owner'] });
  t.strictSame(pool.claims(), [1], "the firm group's claim stays");
});

t.test('a pod is told that nothing is evicted for it while its team has a stuck pod', async (t) => {
  const pool = poolWith({ shares: [2, 0], pool: 2 });
  await pool.run(loans('b', 2));
  await pool.age();
  await pool.submit(firm('a', 'unplaceable'));
  await pool.after(61_000);
  await pool.submit(firm('a', 'again'));
  t.match(
    pool.newEvents().at(-1),
    /again: waiting for room: .*; its team has a released pod that has had no node/,
  );
});

t.test('a unit is told if the API server refuses to evict its only victim', async (t) => {
  const pool = poolWith({ shares: [1, 0], pool: 1 });
  await pool.run(loans('b', 1));
  await pool.age();
  pool.client.fault = (line) => line.startsWith('create pods/eviction') && apiError(403);
  await pool.submit(firm('a', 'owner'));
  await pool.after(6000);
  t.match(pool.newEvents().at(-1), /owner: waiting for room: .*; the API server refused to evict/);
});

t.test('a unit that waits for a minRunTime is told if a disruption budget is in the way too', async (t) => {
  const labels = { keep: 'true' };
  const pool = poolWith({
    shares: [1, 0],
    pool: 1,
    objects: [disruptionBudget('b', 'keep', labels, { allowed: 0 })],
  });
  await pool.run(loans('b', 1, { metadata: { labels } }));
  await pool.submit(firm('a', 'owner'));
  t.match(pool.reasonOf('owner'), /minRunTime, by \S+, unless their PodDisruptionBudget delays that$/);
  await pool.age();
  t.strictSame(
    pool.warnings.map(({ message, name }) => `${message}: ${name}`),
    ['a PodDisruptionBudget blocks a reclaim: b/keep'],
    'the log then names it, once',
  );
});
