// Loans leave booked nodes in time, and make way for the team that has booked them.
import t from 'tap';
import { noteJob } from '../../src/controllers/job-deadline-reader.ts';
import { nodes } from '../queue/placing.ts';
import { trainJob, trainPod } from '../queue/training.ts';
import { disruptionBudget, preemptible } from '../sharing/builders.ts';
import { firm, NOTHING } from '../sharing/in-memory-pool.ts';
import { bookedPool, booking, groupOf, loan, WEB, whole } from './booked-pool.ts';

t.test('loans are evicted in time, a group as a whole, and a firm pod never', async (t) => {
  const pool = bookedPool([...nodes(4), booking(['n0', 'n1'], { drainFrom: 10 })]);
  await pool.run([firm('a', 'firm'), preemptible('a', 'lone')], 'n0');
  await pool.run([preemptible('a', 'elsewhere')], 'n2');
  const pair = groupOf('g', 2, (name, metadata) => preemptible('b', name, { metadata }));
  await pool.submit(...pair);
  pool.start(pool.stored(pair[0]), 'n1');
  pool.start(pool.stored(pair[1]), 'n3');
  t.strictSame(await pool.until(58.4), NOTHING);
  pool.newEvents();
  t.strictSame((await pool.until(58.5)).evicted, ['g0', 'g1', 'lone']);
  t.strictSame(
    pool.newEvents().filter((event) => event.includes('lone')),
    [
      'Warning QuotaReclaimed Pod lone: evicted to clear the nodes that NodeReservation launch has booked from 2030-01-01T01:00:00Z',
    ],
  );
  t.strictSame(await pool.until(61), NOTHING);
});

t.test(
  'a loan that was there before keeps its minRunTime, and its budget for maxProtectionTime',
  async (t) => {
    const young = bookedPool([...nodes(1), booking(['n0'], { drainFrom: 5, start: 5 })], {
      sharing: { minRunTime: '10m' },
    });
    await young.runAsPlaced(loan('b', 'p'));
    t.strictSame([await young.until(9), (await young.until(10.1)).evicted], [NOTHING, ['p']]);

    const pool = bookedPool(
      [
        ...nodes(1),
        booking(['n0'], { drainFrom: 10 }),
        disruptionBudget('b', 'web', { app: 'web' }, { allowed: 0 }),
      ],
      {
        sharing: { maxProtectionTime: '10m' },
      },
    );
    await pool.runAsPlaced(loan('b', 'p', WEB));
    t.strictSame(await pool.until(68), NOTHING);
    t.ok(pool.stored(loan('b', 'p')));
    await pool.until(68.5);
    t.notOk(pool.stored(loan('b', 'p')));
  },
);

t.test('a budget that is made after a loan was let onto booked nodes delays nothing', async (t) => {
  const budget = disruptionBudget('b', 'web', { app: 'web' }, { allowed: 0 });
  const guest = loan('b', 'guest', WEB);
  for (const [what, options, minute, mayDelete] of [
    ['the start', {}, 58.5, true],
    ['its team', { team: 'a', start: 0 }, 1.1, true],
    ['unless Berth may not delete', {}, 58.5, false],
  ]) {
    const pool = bookedPool([...nodes(1), booking(['n0'], options)]);
    pool.evictionRight.mayDelete = mayDelete;
    await pool.runAsPlaced(guest);
    pool.cluster.store(budget);
    await pool.submit(whole('a', 'own'));
    await pool.until(minute);
    t.equal(pool.stored(guest) === undefined, mayDelete, what);
    if (mayDelete) t.match(pool.newEvents().join(), 'since it got that room only because none covered it');
  }
});

t.test("a loan is evicted in time whatever its Job's deadline, which can be raised", async (t) => {
  const job = {
    ...trainJob(1, { spec: { activeDeadlineSeconds: 59 * 60 } }),
    status: { startTime: '2030-01-01T00:00:00Z' },
  };
  const pool = bookedPool([...nodes(1), booking(['n0'], { drainFrom: 5 })]);
  const { ownerReferences } = trainPod('t').metadata;
  await pool.runAsPlaced(loan('a', 't', { metadata: { ownerReferences } }));
  noteJob(pool.view, pool.cluster.store(job));
  t.ok(pool.view.usage.pod({ namespace: 'a', name: 't' }).demand.jobDeadline);
  t.strictSame((await pool.until(58.5)).evicted, ['t']);
});

t.test('its team uses the nodes first, and a loan uses them last', async (t) => {
  for (const booked of ['n0', 'n1']) {
    const pool = bookedPool([...nodes(2), booking([booked], { team: 'a', start: 0 })]);
    t.notSame(await pool.place(preemptible('b', 'guest')), [booked]);
    t.strictSame(await pool.place(firm('a', 'own')), [booked]);
  }
});

t.test('its team evicts a loan that is within its share, after its minRunTime', async (t) => {
  for (const [what, own, shares] of [
    ['for a firm pod', whole('a', 'own'), [8, 8]],
    ['for one that borrows', loan('a', 'own'), [0, 16]],
  ]) {
    const pool = bookedPool([...nodes(1), booking(['n0'], { team: 'a', start: 0 })], { shares, pool: 16 });
    await pool.runAsPlaced(loan('b', 'guest'));
    t.strictSame(await pool.submit(own), NOTHING, what);
    t.strictSame(await pool.until(1.1), { evicted: ['guest'], released: ['own'] }, what);
  }
});

t.test('no loan takes the nodes at the start while their team waits', async (t) => {
  const pool = bookedPool([...nodes(1), booking(['n0'], { team: 'b' })], { shares: [16, 0], pool: 16 });
  await pool.until(59);
  await pool.submit(loan('a', 'guest'), loan('b', 'own'));
  t.strictSame(await pool.until(60), { evicted: [], released: ['own'] });
});
