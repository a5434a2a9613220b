// Order, entitlement and reclaim in a tree of shares.
import t from 'tap';
import { inGroup, range } from '../builders.ts';
import { nodes } from '../queue/placing.ts';
import { preemptible } from './builders.ts';
import { firm, loans, NOTHING, poolWith, swap } from './in-memory-pool.ts';

/** Teams a and b are one department, and c and d another. */
const twoDepartments = (each, options = {}) =>
  poolWith({
    shares: [each, each, each, each],
    departments: { ab: 2 * each, cd: 2 * each },
    pool: 4 * each,
    ...options,
  });
const teamsOf = (names) => names.map((name) => name[0]).join('');

t.test('a department that comes back gets its whole share, though only one of its teams does', async (t) => {
  const pool = twoDepartments(2);
  await pool.run(loans('c', 8));
  await pool.age();
  const { evicted, released } = await pool.submit(...loans('a', 6));
  t.strictSame([teamsOf(evicted), teamsOf(released)], ['cccc', 'aaaa']);
  t.match(pool.reasonOf('a5'), 'beyond the share of Team a');
  t.strictSame(await pool.submit(...loans('c', 4, {}, 'again')), NOTHING);
});

t.test("a department's idle GPUs go to its own teams first", async (t) => {
  const pool = twoDepartments(2);
  await pool.run([...loans('a', 3), ...loans('c', 2), ...loans('d', 2), firm('b', 'ends')]);
  await pool.submit(preemptible('c', 'other'), preemptible('a', 'own'));
  t.strictSame(await pool.finish('b', 'ends'), swap([], 'own'));
});

t.test("a unit that is within only its department's share says so while it waits", async (t) => {
  const pool = twoDepartments(1);
  await pool.run([...loans('a', 1), ...loans('c', 3)]);
  await pool.submit(preemptible('a', 'next'));
  t.match(pool.reasonOf('next'), /minRunTime.*beyond its team's share, and within that of Department ab$/);
});

t.test("a team whose sibling's loans fill its department reclaims from that sibling", async (t) => {
  for (const owner of [firm('a', 'owner'), preemptible('a', 'owner')]) {
    const pool = twoDepartments(2);
    await pool.run([...loans('b', 4), ...loans('c', 4)]);
    await pool.age();
    t.equal(teamsOf((await pool.submit(owner)).evicted), 'b');
  }
});

t.test('one whose department has room reclaims from another, and spares its sibling', async (t) => {
  const pool = twoDepartments(2);
  await pool.run([
    ...loans('b', 3),
    preemptible('c', 'c', { gpus: 2 }),
    preemptible('d', 'd0'),
    preemptible('d', 'd1', { gpus: 2 }),
  ]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner')), swap(['d0'], 'owner'));
});

t.test('a department at its share loses nothing to another, though one of its teams borrows', async (t) => {
  const pool = twoDepartments(2, { pool: 6 });
  await pool.run([...loans('c', 4), ...loans('b', 2)]);
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner')), NOTHING);
});

t.test("a sibling's loans make room under the department's cap on preemptible pods", async (t) => {
  const departments = { ab: { gpu: 4, 'gpu/preemptible': 4 }, cd: 4 };
  const pool = twoDepartments(2, { departments });
  await pool.run(loans('b', 4));
  t.strictSame(await pool.submit(preemptible('a', 'owner')), NOTHING);
  t.match(pool.reasonOf('owner'), /Department ab, gpu\/preemptible.*minRunTime/);
  t.strictSame(
    await pool.submit(...loans('c', 4)),
    swap([], 'c0', 'c1', 'c2', 'c3'),
    'it keeps none of the pool',
  );
  const { evicted, released } = await pool.outcomeAfter(61_000);
  t.strictSame([teamsOf(evicted), released], ['b', ['owner']]);
});

t.test("a sibling's scattered loans go, so that the department may take a node from another", async (t) => {
  const pool = twoDepartments(8, {
    nodePool: 'Fixed',
    objects: nodes(4),
    shares: [8, 0, 8, 8],
    departments: { ab: 8, cd: 16 },
  });
  for (const i of range(3))
    await pool.run([preemptible('b', `b${i}`), firm(i < 2 ? 'c' : 'd', `firm${i}`, 4)], `n${i}`);
  await pool.run([preemptible('d', 'whole', { gpus: 8 })], 'n3');
  await pool.age();
  t.strictSame(await pool.submit(firm('a', 'owner', 8)), swap(['b0', 'b1', 'b2', 'whole'], 'owner'));
});

t.test("a team that queues beyond its own limit keeps none of its department's from a sibling", async (t) => {
  const pool = twoDepartments(2);
  await pool.run([firm('a', 'runs', 2), firm('b', 'half')]);
  t.strictSame(await pool.submit(firm('a', 'waits', 2), firm('b', 'fits')), swap([], 'fits'));
});

t.test("a team within its share loses a pod for its department's only where no loan would do", async (t) => {
  for (const [share, outcome] of [
    [0, NOTHING],
    [1, swap(['c0'], 'owner')],
  ]) {
    const pool = poolWith({ shares: [1, 0, 1, share], departments: { ab: 1, cd: 1 }, pool: 2 });
    await pool.run(loans('c', 1));
    await pool.age();
    await pool.run(loans('d', 1));
    t.strictSame(
      await pool.submit(firm('a', 'owner')),
      outcome,
      `d has a young pod, and a share of ${share}`,
    );
  }
});

t.test("a firm pod evicts its own team's loans where those fill its share", async (t) => {
  const pool = poolWith({ shares: [2, 1], pool: 6 });
  await pool.run([...loans('a', 2), ...loans('b', 4)]);
  await pool.age();
  t.equal(teamsOf((await pool.submit(firm('a', 'owner'))).evicted), 'a');
});

t.test("a group within its department's share reclaims for all its pods", async (t) => {
  const pool = twoDepartments(1);
  await pool.run(loans('c', 4));
  await pool.age();
  const { evicted, released } = await pool.submit(...loans('a', 2, { metadata: inGroup('g', 2) }));
  t.strictSame([teamsOf(evicted), released], ['cc', ['a0', 'a1']]);
});

t.test('the order descends the tree, so a department with more teams gets no more', async (t) => {
  const pool = poolWith({
    shares: [0, 0, 0, 0],
    departments: { abc: 0, d: 0 },
    pool: 6,
    sharing: { halfLife: '0s' },
  });
  const { released } = await pool.submit(...[...'abcd'].flatMap((team) => loans(team, 4)));
  t.equal(teamsOf(released.sort()), 'abcddd');
});
