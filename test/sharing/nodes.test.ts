// Reclaims where Berth chooses the nodes.
import t from 'tap';
import { inGroup, range } from '../builders.ts';
import { HOSTNAME, node, nodes, ownedBy, placementOf, requiredOf, ungoverned } from '../queue/placing.ts';
import { preemptible } from './builders.ts';
import { firm, loans, NOTHING, poolWith } from './in-memory-pool.ts';

const cpu = (count) => ({ requests: { cpu: String(count) } });
const fixedPool = (shares, pool, ...objects) => poolWith({ shares, pool, nodePool: 'Fixed', objects });
const SLOW = { terminationGracePeriodSeconds: 30 };
const evicted = (...names) => ({ evicted: names, released: [] });

t.test('a borrower that holds the CPU which an owner needs is evicted, and no other', async (t) => {
  const pool = fixedPool([8, 0], 8, node('n'));
  await pool.run([preemptible('b', 'hog', { ...cpu(80), ...SLOW }), preemptible('b', 'light', cpu(1))]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'p', 1, cpu(40))), evicted('hog'));
});

t.test('nothing is evicted for a pod that would still lack CPU', async (t) => {
  const pool = fixedPool([8, 0], 8, node('n'), ungoverned('hog', 'n', cpu(80)));
  await pool.run(loans('b', 8));
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'p', 8, cpu(40))), NOTHING);
  t.match(pool.reasonOf('p'), 'lacks cpu');
});

t.test('a group that lacks CPU says so, though a loan also leaves the pool short', async (t) => {
  const pool = fixedPool([16, 0], 16, ...nodes(2), ungoverned('hog', 'n0', cpu(80)));
  await pool.run(loans('b', 1), 'n1');
  await pool.age();
  const members = range(2).map((i) => firm('a', `g${i}`, 8, { ...cpu(40), metadata: inGroup('g', 2) }));
  t.strictSame(await pool.submit(...members), NOTHING);
  t.match(pool.reasonOf('g'), /^waiting for nodes.*lacks cpu/);
});

t.test("such a pod does not keep another team's owner from its share", async (t) => {
  const pool = fixedPool([1, 0, 7], 8, node('n'), ungoverned('hog', 'n', cpu(80)));
  await pool.run(loans('b', 8));
  await pool.age();
  await pool.submit(firm('a', 'blocked', 1, cpu(40)));
  t.equal((await pool.submit(firm('c', 'owner', 7, cpu(8)))).released.at(-1), 'owner');
});

t.test('while its victims end, a claimant holds up no other release, and then gets their node', async (t) => {
  const pool = fixedPool([8, 0, 4], 16, ...nodes(2));
  await pool.run([preemptible('b', 'loan', { gpus: 2, ...SLOW })], 'n0');
  await pool.run([firm('c', 'stays')], 'n1');
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'large', 8)), evicted('loan'));
  const [small, large] = [firm('c', 'small'), firm('a', 'large', 8)];
  t.strictSame((await pool.submit(small)).released.at(-1), 'small');
  t.strictSame(requiredOf(pool.stored(small)), [
    { matchExpressions: [{ key: HOSTNAME, operator: 'NotIn', values: ['n0'] }] },
  ]);
  pool.cluster.remove(preemptible('b', 'loan'));
  await pool.settle();
  t.equal(placementOf(pool.stored(large)).node, 'n0');
});

t.test('nothing is evicted for a pod that no node could hold, though nodePool is unset', async (t) => {
  const pool = poolWith({ shares: [16, 0], pool: 16, objects: nodes(2) });
  pool.view.inventory.showsNoAutoscaler = true;
  await pool.run(loans('b', 8), 'n0');
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'p', 16)), NOTHING);
  t.match(pool.reasonOf('p'), 'could hold it today');
});

t.test(
  'a loan is evicted though a DaemonSet owns it, or a placeholder has the rest of its node',
  async (t) => {
    for (const [options, ...objects] of [
      [{ metadata: ownedBy('DaemonSet', 'd') }],
      [{}, ungoverned('warm', 'n', { gpus: 4, priority: -10 })],
    ]) {
      const pool = fixedPool([8, 0], 8, node('n'), ...objects);
      await pool.run([preemptible('b', 'loan', options)]);
      await pool.age();
      t.match(await pool.submit(firm('a', 'p', 8)), { evicted: ['loan'], released: ['p'] });
    }
  },
);

t.test('a new leader puts no other pod on the node that is being freed', async (t) => {
  const pool = fixedPool([9, 0, 7], 16, ...nodes(2));
  await pool.run(loans('b', 8, SLOW), 'n0');
  await pool.run([firm('a', 'stays')], 'n1');
  await pool.age();
  await pool.submit(firm('a', 'large', 8));
  for (const one of loans('b', 2)) pool.cluster.remove(one);
  pool.changeLeader();
  await pool.submit(firm('c', 'small'));
  t.equal(placementOf(pool.stored(firm('c', 'small'))).node, 'n1');
});

t.test('a borrower of a high priority cannot have a firm pod preempted by being hard to judge', async (t) => {
  const onN0 = { nodeSelector: { [HOSTNAME]: 'n0' } };
  const offN0 = [{ matchExpressions: [{ key: HOSTNAME, operator: 'NotIn', values: ['n0'] }] }];
  for (const [spec, expected] of [
    [onN0, 'waits'],
    [{ ...onN0, metadata: { labels: { 'kueue.x-k8s.io/tas': 'true' } } }, 'waits'],
    [{ requests: { 'example.com/unknown': '1' } }, offN0],
    [{ ...onN0, tolerations: range(260).map((i) => ({ key: `k${i}`, operator: 'Exists' })) }, offN0],
  ]) {
    const pool = fixedPool([8, 0], 16, ...nodes(2));
    await pool.run([firm('a', 'firm', 8)], 'n0');
    const borrower = preemptible('b', 'p', { gpus: 8, priority: 1000, ...spec });
    const { released } = await pool.submit(borrower);
    t.strictSame(released.length > 0 ? requiredOf(pool.stored(borrower)) : 'waits', expected);
  }
});

/** Team b borrows the only node, team a takes it back for a pod that is then deleted unbound, and b borrows it again. */
function futileReclaims(spec = {}) {
  const pool = fixedPool([8, 0], 8, node('n'));
  let round = 0;
  async function lend() {
    await pool.run([preemptible('b', `loan${++round}`, { gpus: 8, ...SLOW })]);
    await pool.age();
  }
  /** Gives how many whole minutes passed before the loan was evicted, up to 30. */
  async function reclaim({ binds = false } = {}) {
    await lend();
    const one = firm('a', `p${round}`, 8, { metadata: ownedBy('Job', 'j'), ...spec });
    let [minutes, outcome] = [0, await pool.submit(one)];
    for (; outcome.evicted.length === 0 && minutes < 30; minutes++) outcome = await pool.outcomeAfter(60_000);
    const reason = pool.controller().waiting[0].reason.obstacle?.code;
    pool.cluster.remove(preemptible('b', `loan${round}`));
    await pool.settle();
    if (binds) pool.start(pool.stored(one));
    await pool.settle();
    pool.cluster.remove(one);
    await pool.settle();
    return reason ?? minutes;
  }
  return reclaim;
}

t.test("a team's reclaims that start nothing come ever further apart, until one does", async (t) => {
  const reclaim = futileReclaims();
  const waits = [];
  for (const binds of [false, false, false, true, false]) waits.push(await reclaim({ binds }));
  // Each loan has had its minute before the next pod comes.
  t.strictSame(waits, [0, 1, 3, 7, 0]);
});

t.test('room is made once for a pod that Berth cannot judge, until it has had a node', async (t) => {
  const reclaim = futileReclaims({ requests: { 'example.com/unknown': '1' } });
  t.strictSame(
    [await reclaim(), await reclaim({ binds: true }), await reclaim()],
    [0, 'UnjudgedReclaimedOnce', 0],
  );
});

t.test('a group that is never bound has no minRunTime, however often its pods are replaced', async (t) => {
  const pool = poolWith({ shares: [8, 0], pool: 8, sharing: { minRunTime: '1h' } });
  const member = (i) => preemptible('b', `g${i}`, { gpus: 4, metadata: inGroup('g', 2) });
  await pool.submit(member(0), member(1));
  for (const i of range(4)) {
    await pool.after(20_000);
    pool.cluster.remove(member(i));
    await pool.submit(member(i + 2));
  }
  t.strictSame((await pool.submit(firm('a', 'p', 8))).evicted, ['g4', 'g5']);
});

t.test(
  'a team that has many pods waiting for nodes does not hold up one that is further below its share',
  async (t) => {
    for (const [gpus, nodeSize, expected] of [
      [1, 100, ['next']],
      [1, 8, ['next']],
      [2, 8, ['waits0', 'next']],
    ]) {
      const pool = fixedPool([32, 32], 8, node('n', { gpus: nodeSize }));
      const running = range(8).map((i) => firm('a', `runs${i}`));
      await pool.run(running);
      await pool.submit(...range(4).map((i) => preemptible('a', `waits${i}`, { gpus })));
      await pool.submit(preemptible('b', 'next'));
      const released = [];
      for (const one of running.slice(0, 2 * gpus - 1)) {
        pool.cluster.remove(one);
        released.push(...(await pool.outcomeAfter(0)).released);
      }
      t.strictSame(released, expected);
    }
  },
);

t.test(
  "a team that is first in the order does not take, one by one, the devices that another's large pod waits for",
  async (t) => {
    const pool = fixedPool([32, 32], 64, node('n', { gpus: 4 }));
    const running = range(4).map((i) => firm('a', `runs${i}`));
    await pool.run(running);
    await pool.submit(firm('a', 'large', 4));
    const released = [];
    for (const [i, one] of running.entries()) {
      await pool.submit(firm('b', `small${i}`));
      pool.cluster.remove(one);
      released.push(...(await pool.outcomeAfter(0)).released);
    }
    t.strictSame(released, ['large']);
  },
);
