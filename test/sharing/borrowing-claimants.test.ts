// A unit that evicts although it is beyond its team's share must take nothing from an owner by that.
import t from 'tap';
import { planAtOnce } from '../../src/queue/planner.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { berth, grant } from '../builders.ts';
import { node, ungoverned } from '../queue/placing.ts';
import { preemptible, TEAM_THEN_POOL } from './builders.ts';
import { firm, loans, NOTHING, poolWith, swap, withPriority } from './in-memory-pool.ts';

const SLOW = { terminationGracePeriodSeconds: 30 };

t.test('it does not take the room that is kept for an owner while its victim still runs', async (t) => {
  const objects = [node('n'), ungoverned('hog', 'n', { requests: { cpu: '80' } })];
  const pool = poolWith({ shares: [1, 2], pool: 3, nodePool: 'Fixed', objects });
  await pool.run(loans('a', 1));
  await pool.age();
  await pool.add(
    firm('b', 'owner', 2, { requests: { cpu: '40' } }),
    preemptible('a', 'urgent', withPriority(5)),
  );
  const plan = (memory?) => planAtOnce(queueSnapshotOf(pool.view, { mayEvict: true }), memory);
  const actionsOf = ({ steps }) => steps.map(({ type }) => type).filter((type) => type !== 'wait');
  const first = plan();
  t.strictSame([first, plan(first.memory)].map(actionsOf), [['reclaim'], ['reclaim']]);
});

t.test(
  "room that is coming anyway does not put a unit within its department's share before an owner",
  async (t) => {
    const pool = poolWith({ shares: [0, 0, 1], departments: { ab: 1, c: 1 }, pool: 1 });
    const [ending] = loans('b', 1, SLOW);
    await pool.run([ending]);
    const stored = pool.stored(ending);
    const deletionTimestamp = new Date(pool.clock.now() + 30_000).toISOString();
    pool.cluster.store({ ...stored, metadata: { ...stored.metadata, deletionTimestamp } });
    await pool.submit(preemptible('a', 'sibling'));
    await pool.submit(firm('c', 'owner'));
    pool.cluster.remove(pool.stored(ending));
    t.strictSame(await pool.outcomeAfter(0), swap([], 'owner'));
  },
);

t.test(
  'an owner does not take over a victim whose eviction has been sent, and has yet to be seen',
  async (t) => {
    const pool = poolWith({ shares: [0, 0, 1, 0], departments: { ab: 1, c: 1, d: 0 }, pool: 1 });
    await pool.run(loans('d', 1));
    await pool.age();
    await pool.add(preemptible('a', 'sibling'));
    const first = planAtOnce(queueSnapshotOf(pool.view, { mayEvict: true }));
    const inFlight = new Map(
      first.steps.filter(({ type }) => type === 'reclaim').map((one) => [one.key, one]),
    );
    await pool.add(firm('c', 'owner'));
    const { steps } = planAtOnce(
      queueSnapshotOf(pool.view, { mayEvict: true, progress: { inFlight } }),
      first.memory,
    );
    t.strictSame(
      steps.filter(({ reason }) => reason?.code === 'Reclaiming').map(({ name }) => name),
      ['sibling'],
    );
  },
);

t.test("a user's cap is no reason to evict what that user runs in another team", async (t) => {
  const objects = [
    berth('WorkloadPolicy', 'users', { user: 'ada' }),
    grant('ada', { gpu: 1, 'gpu/preemptible': 1 }, { kind: 'User' }),
  ];
  const consumers = [{ kind: 'User', name: '{{ user }}' }, ...TEAM_THEN_POOL];
  for (const size of [1, 2]) {
    const pool = poolWith({ shares: [1, 0], pool: size, consumers, objects });
    await pool.run(loans('b', 1));
    await pool.age();
    t.strictSame(
      await pool.submit(preemptible('a', 'urgent', withPriority(5))),
      NOTHING,
      `a pool of ${size}`,
    );
    t.match(pool.reasonOf('urgent'), 'User ada, gpu/preemptible');
  }
});

t.test('the room that it has made is its own, though another borrower is first in the order', async (t) => {
  const pool = poolWith({ shares: [0, 0], pool: 2 });
  const victims = [preemptible('a', 'quick'), preemptible('a', 'slow', SLOW)];
  await pool.run(victims);
  await pool.age();
  t.strictSame(
    await pool.submit(preemptible('a', 'urgent', withPriority(5, { gpus: 2 }))),
    swap(['quick', 'slow']),
  );
  t.strictSame(await pool.submit(...loans('b', 1)), NOTHING);
  pool.cluster.remove(pool.stored(victims[1]));
  t.strictSame(await pool.outcomeAfter(0), swap([], 'urgent'));
});

t.test('it keeps that room while a victim ends, though an owner has taken some of it', async (t) => {
  const pool = poolWith({ shares: [0, 0, 1], pool: 3 });
  await pool.run([preemptible('a', 'quick'), preemptible('a', 'slow', SLOW)]);
  await pool.age();
  t.strictSame(
    await pool.submit(preemptible('a', 'urgent', withPriority(5, { gpus: 3 }))),
    swap(['quick', 'slow']),
  );
  // As if an earlier leader's release had landed late.
  pool.start(firm('c', 'owner'));
  t.strictSame(await pool.submit(...loans('b', 1)), NOTHING);
  t.match(pool.waitOf('urgent'), { obstacle: { code: 'AwaitsVictims' } });
});

t.test('until its victim is seen to end, it does not start in room that an owner wants', async (t) => {
  const pool = poolWith({ shares: [0, 1, 1], pool: 2 });
  await pool.run([preemptible('a', 'low'), firm('c', 'brief')]);
  await pool.age();
  await pool.add(preemptible('a', 'urgent', withPriority(5)));
  const first = planAtOnce(queueSnapshotOf(pool.view, { mayEvict: true }));
  const inFlight = new Map(first.steps.filter(({ type }) => type === 'reclaim').map((one) => [one.key, one]));
  pool.cluster.remove(pool.stored(firm('c', 'brief')));
  await pool.add(firm('b', 'owner'));
  const { steps } = planAtOnce(
    queueSnapshotOf(pool.view, { mayEvict: true, progress: { inFlight } }),
    first.memory,
  );
  t.strictSame(
    [inFlight.size, steps.filter(({ type }) => type === 'release').map(({ name }) => name)],
    [1, []],
  );
});
