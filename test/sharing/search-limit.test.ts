// A team with more entitled units than one plan searches for.
import t from 'tap';
import { planAtOnce } from '../../src/queue/planner.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { GPU, range } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { firm, loans, poolWith } from './in-memory-pool.ts';

const on = (name) => ({ nodeSelector: { 'kubernetes.io/hostname': name } });
const HOSTS = range(100).map((i) => `n${i}`);

/** Team c's firm pods fill every host, and team b borrows the node `lent`. A pod of team a waits for each host. */
async function withHopelessUnits(limit) {
  const pool = poolWith({
    shares: [200, 0, 200],
    pool: limit,
    nodePool: 'Fixed',
    objects: [...HOSTS, 'lent'].map((name) => simulatedNode(name, {}, { [GPU]: 1 })),
  });
  for (const name of HOSTS) pool.cluster.store(firm('c', name, 1, { nodeName: name }));
  await pool.run(loans('b', 1), 'lent');
  await pool.age();
  await pool.add(...HOSTS.map((name) => firm('a', `on-${name}`, 1, on(name))));
  return pool;
}

const planOf = ({ view }, memory?) => planAtOnce(queueSnapshotOf(view, { mayEvict: true }), memory);

for (const [state, limit] of [
  ['has room', 400],
  ['is full', 101],
])
  t.test(
    `a unit that evictions can help is served behind 100 that they cannot, when the pool ${state}`,
    async (t) => {
      const pool = await withHopelessUnits(limit);
      const outcomes = [await pool.submit(firm('a', 'last', 1, on('lent'))), await pool.outcomeAfter(10_000)];
      t.strictSame(
        outcomes.flatMap(({ evicted }) => evicted),
        ['b0'],
      );
    },
  );

t.test('once a unit has been searched for, its reason stands still', async (t) => {
  const pool = await withHopelessUnits(400);
  let memory;
  const obstacles = range(10).map(() => {
    const { steps, memory: next } = planOf(pool, memory);
    memory = next;
    return steps.at(-1).reason.obstacle.code;
  });
  t.strictSame(obstacles, [...Array(3).fill('AwaitsSearch'), ...Array(7).fill('NoVictims')]);
});

t.test(
  'the front of the line is searched for in every plan, and so gets a loan that has just matured',
  async (t) => {
    const pool = poolWith({ shares: [1000, 0], pool: 1 });
    await pool.run(loans('b', 1));
    const others = range(40).map((i) => firm('a', `low${i}`, 1, { nodeSelector: { own: `v${i}` } }));
    await pool.add(firm('a', 'urgent', 1, { priority: 1000 }), ...others);
    const { memory } = planOf(pool);
    await pool.clock.advance(61_000);
    t.strictSame(
      planOf(pool, memory).steps.flatMap(({ claimant }) => claimant?.name ?? []),
      ['urgent'],
    );
  },
);

t.test('units whose release was refused do not use up the searches of their team', async (t) => {
  const pool = poolWith({ shares: [100, 0], pool: 33 });
  await pool.run(loans('b', 33));
  await pool.age();
  pool.client.fault = (line) => line.startsWith('patch pods bad') && apiError(403);
  await pool.submit(...range(32).map((i) => firm('a', `bad${i}`)));
  for (const one of loans('b', 32, {}, 'again')) pool.start(one);
  await pool.age();
  // Those reclaims started nothing, so the team's next must wait for two minutes.
  await pool.age();
  await pool.add(firm('a', 'good'));
  const evicted = [];
  for (const delay of [0, 20_000, 20_000]) evicted.push(...(await pool.outcomeAfter(delay)).evicted);
  t.equal(evicted.length, 1);
});
