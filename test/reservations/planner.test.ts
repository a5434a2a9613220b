import t from 'tap';
import { claimFrom } from '../../src/offline/check/made-objects.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { describeReason } from '../../src/queue/reason.ts';
import {
  A100,
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  simulatedNode,
  sliceOf,
} from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import {
  draTemplate,
  gpuProfile,
  gpus,
  inGroup,
  MODEL_LABEL,
  ON_A100,
  ON_H100,
  pod,
  range,
} from '../builders.ts';
import { merged } from '../in-memory-leader.ts';
import { node, nodes, requiredOf, running } from '../queue/placing.ts';
import { LEVELS, racks } from '../queue/racks.ts';
import { disruptionBudget } from '../sharing/builders.ts';
import { firm } from '../sharing/in-memory-pool.ts';
import { mayRunOn } from '../../src/offline/simulate/scheduler.ts';
import { at, bookedPool, booking, groupOf, lasting, loan, WEB, whole } from './booked-pool.ts';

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
    'waiting for nodes that NodeReservation launch has booked, since it cannot run without them, and holds up no other pod',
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

t.test('a group has only the rights that all its pods have', async (t) => {
  for (const [what, make, other] of [
    ['one has no limit', whole, {}],
    ['one has a longer limit', whole, lasting(600)],
    ['a PodDisruptionBudget covers one', loan, WEB],
  ]) {
    const pool = bookedPool([...nodes(2), booking(['n0']), disruptionBudget('b', 'web', { app: 'web' })]);
    const pair = groupOf('g', 2, (name, metadata) =>
      make('b', name, merged({ metadata }, name === 'g0' ? other : lasting(10))),
    );
    t.strictSame(await pool.place(...pair), ['NodesReserved', 'NodesReserved'], what);
  }
});

t.test("a replacement's own deadline does not pass to the rest of its group", async (t) => {
  const pool = bookedPool([...nodes(2), booking(['n0'], { drainFrom: 10 })]);
  const member = (name, options = {}) => whole('a', name, { metadata: inGroup('g', 2), ...options });
  await pool.submit(member('g0', lasting(10)), member('g1'));
  for (const i of range(2)) pool.start(pool.stored(member(`g${i}`)), `n${i}`);
  await pool.until(11);
  pool.cluster.remove(pool.stored(member('g0')));
  await pool.runAsPlaced(member('short', lasting(10)));
  pool.cluster.remove(pool.stored(member('g1')));
  t.strictSame(await pool.place(member('long')), ['n1']);
  t.equal(pool.stored(member('long')).spec.activeDeadlineSeconds, undefined);
});

t.test("a reservation's deadline is not called a backfill", async (t) => {
  const pool = bookedPool([...nodes(1), booking(['n0'])]);
  await pool.place(whole('a', 'p', lasting(10)));
  t.strictSame(pool.newEvents(), [
    'Normal OnBookedNodes Pod p: May use nodes that NodeReservation launch has booked; it must have gone by 2030-01-01T01:00:00Z',
  ]);
  t.strictSame((await pool.metrics.backfills.get()).values, []);
});

t.test("an older reservation's team has its nodes, though a younger one drains them", async (t) => {
  const [first, later] = [
    booking(['n0'], { team: 'a' }),
    booking(['n0', 'n1'], { name: 'later', start: 600, end: 700 }),
  ];
  for (const [reservations, start, outcome] of [
    [[first, later], 60, 'n0'],
    [[later, first], 700, 'NodesReserved'],
  ]) {
    const pool = bookedPool([...nodes(2), ...reservations]);
    const [own, second] = [whole('a', 'own'), whole('a', 'second')];
    await pool.place(own, second);
    t.strictSame(pool.waitOf('own').start, { at: at(start) });
    await pool.until(60);
    t.equal(pool.outcomeOf(own), outcome);
    t.ok(pool.waitOf('second'), 'the other node stays closed');
  }
});

t.test(
  'the expected start allows for the pods on the nodes, and for a reservation that follows',
  async (t) => {
    const next = (start) => booking(['n0'], { name: 'next', drainFrom: 100, start, end: 300 });
    for (const [what, objects, options, expected] of [
      ['a pod with no limit', [running('held', 'n0', 8)], {}, { unknown: 'NoTimeLimit' }],
      ['one that leaves room', [running('held', 'n0', 4)], {}, { at: at(120) }],
      ['one that ends later', [running('held', 'n0', 8, lasting(200))], {}, { at: at(200.5) }],
      ['a second reservation', [next(120)], {}, { at: at(300) }],
      ['a gap before it that is long enough', [next(200)], lasting(70), { at: at(120) }],
      [
        'a pod that uses up the gap',
        [next(200), running('held', 'n0', 8, lasting(150))],
        lasting(70),
        { at: at(300) },
      ],
    ]) {
      const pool = bookedPool([...nodes(1), booking(['n0']), ...objects]);
      t.strictSame(await pool.place(firm('b', 'p', 4, options)), ['NodesReserved']);
      t.strictSame(pool.waitOf('p').start, expected, what);
    }
  },
);

t.test('a pod whose devices are in a DRA claim keeps off booked nodes', async (t) => {
  const all = ['n0', 'n1'].map((name) => simulatedNode(name, { 'kubernetes.io/hostname': name }, {}));
  const slices = ['n0', 'n1'].map((name) => sliceOf(name, GPU_DRIVER, [gpuDevice('gpu-0', A100)]));
  const [template, one] = [draTemplate('a', 'one', [gpus(1)]), pod('a', 'p', { templates: ['one'] })];
  for (const [booked, outcome] of [
    [['n0'], 'n1'],
    [['n1'], 'n0'],
    [['n0', 'n1'], 'NodesReserved'],
  ]) {
    const pool = bookedPool([...deviceClasses(), ...all, ...slices, template, booking(booked)], {
      profile: gpuProfile,
    });
    await pool.add(one);
    await pool.submit(claimFrom(template, pool.stored(one), 'one'));
    t.equal(pool.outcomeOf(one), outcome);
    if (booked.length === 1) t.strictSame(openTo(pool, one, all), [outcome]);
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
  pool.cluster.remove(booking([]));
  pool.cluster.remove(pool.stored(pair[1]));
  const last = merged(again, { metadata: { name: 'last' } });
  await pool.place(last);
  t.equal(pool.stored(last).spec.activeDeadlineSeconds, 28.5 * 60, 'the deadline outlasts its reservation');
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
