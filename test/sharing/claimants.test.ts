// What becomes of a unit that room is being made for, or cannot be.
import t from 'tap';
import { inGroup, range } from '../builders.ts';
import { apiError } from '../in-memory-leader.ts';
import { preemptible } from './builders.ts';
import { firm, loans, poolWith } from './in-memory-pool.ts';

for (const code of [403, 500])
  t.test(`a claimant whose release keeps meeting a ${code} has room made for it once`, async (t) => {
    const pool = poolWith({ shares: [1, 0], pool: 1 });
    await pool.run([preemptible('b', 'loan0')]);
    await pool.age();
    pool.client.fault = (line) => line.startsWith('patch pods owner') && apiError(code);
    const evicted = (await pool.submit(firm('a', 'owner'))).evicted;
    // The borrower's controller replaces its pod, which runs whenever it is released.
    for (let made = 0, elapsed = 0; elapsed < 600_000; elapsed += 5000) {
      const loan = pool.stored(preemptible('b', `loan${made}`));
      if (!loan) await pool.add(preemptible('b', `loan${++made}`));
      else if (!loan.spec.schedulingGates?.length && !loan.spec.nodeName) pool.start(loan);
      evicted.push(...(await pool.outcomeAfter(5000)).evicted);
    }
    t.strictSame(evicted, ['loan0']);
  });

t.test('a new leader that has yet to learn whether it may evict does not say that it may not', async (t) => {
  const pool = poolWith({ shares: [1, 0], pool: 1 });
  await pool.run(loans('b', 1));
  await pool.submit(firm('a', 'owner'));
  pool.newEvents();
  pool.evictionRight.isGranted = undefined;
  pool.changeLeader();
  await pool.after(500);
  t.strictSame(pool.newEvents(), []);
  pool.evictionRight.isGranted = true;
  await pool.after(10_000);
  t.notMatch(pool.newEvents().join(), /may not evict/);
  t.match(pool.reasonOf('owner'), /once they have had their minRunTime, by \S+T00:01:01Z$/);
});

t.test(
  "a unit that waits for its team's own limit is told of that, though the pool is full too",
  async (t) => {
    const pool = poolWith({ shares: [2, 0], pool: 2, cap: 2 });
    await pool.run([firm('a', 'running'), ...loans('b', 1)]);
    // The first pod of each group lacks only the pool's room, and the second its team's too.
    await pool.submit(
      ...range(2).map((i) => firm('a', `firm${i}`, 1, { metadata: inGroup('firm', 2) })),
      ...loans('b', 2, { metadata: inGroup('borrower', 2) }, 'borrower'),
    );
    t.strictSame(['firm', 'borrower'].map(pool.reasonOf), [
      'waiting for room: Team a, gpu: requested 2, used 1, limited 2',
      'waiting for room: Team b, gpu/preemptible: requested 2, used 1, limited 2',
    ]);
  },
);
