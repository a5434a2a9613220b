import t from 'tap';
import { planAtOnce } from '../../src/queue/planner.ts';
import { describeReason } from '../../src/queue/reason.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { gpuProfile, MODEL_LABEL, ON_A100, ON_H100, range } from '../builders.ts';
import { node, nodes, requiredOf, running } from '../queue/placing.ts';
import { LEVELS, racks } from '../queue/racks.ts';
import { disruptionBudget, preemptible } from '../sharing/builders.ts';
import { firm, NOTHING } from '../sharing/in-memory-pool.ts';
import { mayRunOn } from '../stock-scheduler.ts';
import { at, bookedPool, booking, groupOf } from './booked-pool.ts';

const whole = (ns, name, options = {}) => firm(ns, name, 8, options);
const loan = (ns, name, options = {}) => preemptible(ns, name, { gpus: 8, ...options });
const lasting = (minutes) => ({ activeDeadlineSeconds: minutes * 60 });
const WEB = { metadata: { labels: { app: 'web' } } };
const openTo = (pool, one, all) =>
  all.filter((each) => mayRunOn(pool.stored(one), each)).map(({ metadata }) => metadata.name);

t.test('who may use a booked node, and when', async (t) => {
  const forA = { team: 'a' };
  for (const [what, options, minute, one, expected] of [
    ['anybody before drainFrom', { drainFrom: 10 }, 9, whole('b', 'p'), 'n0'],
    ['no pod without a limit after it', { drainFrom: 10 }, 10, whole('b', 'p'), 'NodesReserved'],
    ['one that will have gone', {}, 0, whole('b', 'p', lasting(58)), 'n0'],
    ['not one whose binding and grace are too long', {}, 0, whole('b', 'p', lasting(59)), 'NodesReserved'],
    ['a loan that can have its minRunTime', {}, 56, loan('b', 'p'), 'n0'],
    ['not one that cannot', {}, 57, loan('b', 'p'), 'NodesReserved'],
    ['nor one with a PodDisruptionBudget', {}, 0, loan('b', 'p', WEB), 'NodesReserved'],
    ['not its own team before the start', forA, 59, whole('a', 'p'), 'NodesReserved'],
    ['its own team from then', forA, 60, whole('a', 'p'), 'n0'],
    ['no firm pod of another, however short', forA, 60, whole('b', 'p', lasting(1)), 'NodesReserved'],
    ["another's loan", forA, 60, loan('b', 'p'), 'n0'],
    ['no loan during maintenance', {}, 60, loan('b', 'p'), 'NodesReserved'],
    ['anybody after the end', {}, 120, whole('b', 'p'), 'n0'],
  ]) {
    const pool = bookedPool([
      ...nodes(1),
      booking(['n0'], options),
      disruptionBudget('b', 'web', { app: 'web' }),
    ]);
    await pool.until(minute);
    t.strictSame(await pool.place(one), [expected], what);
  }
});

t.test('a loan counts as firm where Berth may not evict', async (t) => {
  const pool = bookedPool([...nodes(1), booking(['n0'])]);
  pool.evictionRight.isGranted = false;
  t.strictSame(await pool.place(loan('b', 'p')), ['NodesReserved']);
});

t.test('a unit that needs closed nodes holds up nobody, and starts when they open', async (t) => {
  const pool = bookedPool([...nodes(2), booking(['n0'], { team: 'a' })]);
  const pair = (ns) => groupOf(ns, 2, (name, metadata) => whole(ns, name, { metadata }));
  await pool.place(...pair('b'), ...pair('a'));
  t.equal(
    describeReason(pool.waitOf('b0').reason),
    'waiting until 2030-01-01T02:00:00Z for nodes that NodeReservation launch has booked, since the others cannot hold it, and holds up no other pod',
  );
  t.strictSame([pool.waitOf('a0').start, pool.waitOf('b0').start], [{ at: at(60) }, { at: at(120) }]);
  t.strictSame(await pool.place(whole('b', 'later')), ['n1']);
  await pool.finish('b', 'later');
  t.strictSame((await pool.until(60)).released, ['a0', 'a1']);
  await pool.finish('a', 'a0', 'a1');
  t.strictSame((await pool.until(120)).released, ['b0', 'b1']);
});

t.test(
  'it waits for the first reservation whose end is enough, and is not told of one that is no help',
  async (t) => {
    const pool = bookedPool([
      ...nodes(3),
      node('small', { gpus: 1 }),
      ...['n0', 'n1', 'n2', 'small'].map((name, i) => booking([name], { name, end: [100, 110, 120, 90][i] })),
    ]);
    await pool.place(
      ...groupOf('g', 2, (name, metadata) => whole('a', name, { metadata })),
      firm('a', 'huge', 9),
    );
    t.strictSame(pool.waitOf('g0').reason, { code: 'NodesReserved', reservation: 'n1', until: at(110) });
    t.equal(pool.waitOf('huge').reason.code, 'NoNodeFits');
  },
);

t.test('where the nodes are only assumed to be fixed, such a unit is not released either', async (t) => {
  const pool = bookedPool([...nodes(1), booking(['n0'])], { nodePool: undefined });
  pool.view.inventory.showsNoAutoscaler = true;
  t.strictSame(await pool.place(whole('a', 'p')), ['NodesReserved']);
});

t.test('a waiter moves off a node that closes to it, and is told of idle booked ones', async (t) => {
  const pool = bookedPool([...nodes(2), booking(['n0'], { drainFrom: 10 })]);
  await pool.run([firm('a', 'small', 1)], 'n0');
  await pool.run([whole('a', 'large')], 'n1');
  await pool.place(whole('a', 'p'));
  t.strictSame(pool.waitOf('p').reason.kept.names, ['n0']);
  await pool.until(10);
  t.match(pool.waitOf('p').reason, { kept: { names: ['n1'] }, reservedBy: undefined });
  await pool.finish('a', 'small');
  t.match(
    describeReason(pool.waitOf('p').reason),
    '; nodes that have room are booked by NodeReservation launch',
  );
});

t.test('a short pod has a deadline on booked nodes, and elsewhere is kept off them', async (t) => {
  const all = nodes(2);
  const pool = bookedPool([...all, booking(['n1'])]);
  const pods = ['p', 'q'].map((name) => whole('a', name, lasting(10)));
  await pool.place(...pods);
  const [outside, inside] = pods.toSorted((a, b) => pool.outcomeOf(a).localeCompare(pool.outcomeOf(b)));
  t.strictSame([pool.noteOf(outside).endsBy, openTo(pool, outside, all)], [undefined, ['n0']]);
  t.match(pool.noteOf(inside), { node: 'n1', endsBy: at(60) / 1000 });
});

t.test('a group does not start so late that its pods would lose their right', async (t) => {
  for (const [minutes, expected] of [
    [57, /^n0,n0$/],
    [58, /^NodesReserved/],
  ]) {
    const pool = bookedPool([...nodes(1), booking(['n0'])]);
    const pods = groupOf('g', 2, (name, metadata) => firm('a', name, 1, { metadata, ...lasting(minutes) }));
    t.match((await pool.place(...pods)).join(), expected);
  }
});

t.test('a release keeps the scheduler off closed nodes', async (t) => {
  for (const [what, count, booked, spec, options] of [
    ['a few', 4, 2, {}, {}],
    ['more than can be named', 130, 125, {}, {}],
    ['all but one of many', 130, 129, {}, {}],
    ['a few of many', 300, 5, {}, {}],
    ['under Autoscaled', 4, 2, { nodePool: 'Autoscaled' }, {}],
    ['where there may be an autoscaler', 4, 2, { nodePool: undefined }, {}],
    ['for another scheduler', 4, 2, {}, { schedulerName: 'other' }],
  ]) {
    const closed = range(booked).map((i) => `n${count - 1 - i}`);
    const [all, one] = [nodes(count), whole('a', 'p', options)];
    const pool = bookedPool([...all, booking(closed)], spec);
    await pool.place(one);
    const open = openTo(pool, one, all);
    t.ok(open.length > 0 && !open.some((name) => closed.includes(name)), what);
    t.ok(requiredOf(pool.stored(one))[0].matchExpressions[0].values.length <= 100, what);
  }
});

t.test('and off one that is cordoned, which may not last', async (t) => {
  const pool = bookedPool([node('n0'), node('n1', { spec: { unschedulable: true } }), booking(['n1'])]);
  await pool.place(whole('a', 'p'));
  t.strictSame(openTo(pool, whole('a', 'p'), nodes(2)), ['n0']);
});

t.test("another scheduler's pod stays gated while all its nodes are closed", async (t) => {
  const pool = bookedPool([...nodes(1), booking(['n0'])]);
  t.strictSame(await pool.place(whole('a', 'p', { schedulerName: 'other' })), ['NodesReserved']);
});

t.test('a group takes a rack that is open, and waits for a model rather than mix two', async (t) => {
  const racked = bookedPool([...racks({ a1: 2, a2: 3 }), booking(['a1-0'])], { topology: LEVELS });
  const inOneRack = (name, metadata) =>
    whole('a', name, {
      metadata: {
        ...metadata,
        annotations: { ...metadata.annotations, 'berth.dev/require-topology': 'rack' },
      },
    });
  t.match((await racked.place(...groupOf('g', 2, inOneRack))).join(), /^a2-\d,a2-\d$/);

  const [h100, a100] = [ON_H100, ON_A100].map(({ nodeSelector }) => ({
    labels: { [MODEL_LABEL]: nodeSelector[MODEL_LABEL] },
  }));
  const limits = { gpu: 100, 'gpu/h100': 100 };
  const mixed = bookedPool([...nodes(2, h100), node('old', a100), booking(['n0'])], {
    profile: gpuProfile,
    shares: [limits],
    pool: limits,
  });
  const pair = groupOf('g', 2, (name, metadata) => whole('a', name, { metadata }));
  t.strictSame(await mixed.place(...pair), ['NodesReserved', 'NodesReserved']);
});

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

t.test('a replacement goes to another node once its own has closed', async (t) => {
  const pool = bookedPool([...nodes(3), booking(['n0', 'n1'], { drainFrom: 10 })]);
  const pair = groupOf('g', 2, (name, metadata) => whole('a', name, { metadata }));
  await pool.submit(...pair);
  for (const [i, one] of pair.entries()) pool.start(pool.stored(one), `n${i}`);
  await pool.until(11);
  pool.cluster.remove(pool.stored(pair[0]));
  t.strictSame(await pool.place(whole('a', 'again', { metadata: { ...pair[0].metadata, name: 'again' } })), [
    'n2',
  ]);
});

t.test('in a group that has the deadline, it takes its own node with the time that is left', async (t) => {
  const pool = bookedPool([...nodes(2), booking(['n0', 'n1'])]);
  const pair = groupOf('g', 2, (name, metadata) => whole('a', name, { metadata, ...lasting(50) }));
  await pool.runAsPlaced(...pair);
  const own = pool.outcomeOf(pair[0]);
  await pool.until(30);
  pool.cluster.remove(pool.stored(pair[0]));
  const again = whole('a', 'again', { metadata: { ...pair[0].metadata, name: 'again' }, ...lasting(50) });
  t.strictSame(await pool.place(again), [own]);
  t.equal(pool.stored(again).spec.activeDeadlineSeconds, 28.5 * 60);
});

t.test(
  'a waiter keeps no node that will have closed when it has room, unless it opens again first',
  async (t) => {
    for (const [otherEnds, kept, start] of [
      [90, 'n1', 90.5],
      [200, 'n0', 120],
    ]) {
      const pool = bookedPool([...nodes(2), booking(['n0'], { drainFrom: 10 })]);
      for (const [name, minutes] of [
        ['n0', 50],
        ['n1', otherEnds],
      ])
        pool.cluster.store(running(name, name, 8, lasting(minutes)));
      await pool.place(whole('a', 'p', lasting(30)));
      const wait = pool.waitOf('p');
      t.strictSame(wait.reason.kept.names, [kept]);
      t.ok(Math.abs(wait.start.at - at(start)) <= 60_000, new Date(wait.start.at).toISOString());
    }
  },
);

t.test('a plan is due again at each time that matters', async (t) => {
  const pool = bookedPool([...nodes(1), booking(['n0'], { drainFrom: 10 })]);
  await pool.runAsPlaced(loan('b', 'guest'));
  await pool.place(firm('b', 'short', 1, lasting(20)));
  const next = () => {
    const deadlines = [];
    planAtOnce(queueSnapshotOf(pool.view, { mayEvict: true, onDeadline: (one) => deadlines.push(one) }));
    return Math.min(...deadlines) / 60_000;
  };
  const seen = [];
  for (await pool.until(2); next() < Infinity; await pool.until(next())) seen.push(next());
  t.strictSame(seen, [10, 38.5, 58.5, 60, 120]);
});
