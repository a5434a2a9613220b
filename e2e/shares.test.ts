// Departments, priority, and the rules among borrowers.
import t from 'tap';
import { QUOTA_SUMMARIES } from '../src/api/quota-summary.ts';
import { amounts, inGroup, range } from '../test/builders.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { queueOf } from './queueing.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { running, released, messages, expectReleased, told, end } = queueOf(world);
const expectCounts = (t, teams, counts, what) =>
  eventually(t, () => Promise.all(teams.map(async (ns) => (await released(ns)).length)), counts, what);
const reclaimCounts = (teams) => Promise.all(teams.map(async (ns) => (await reclaimedIn(world, ns)).length));
t.jobs = 8;

t.test('a department takes its share back from another, and lends it to its own teams first', async (t) => {
  const { teams, firm, borrower, settled } = await poolOf(world, 'tree', {
    shares: [2, 2, 2, 2],
    departments: ['x', 'x', 'y', 'y'],
    pool: 8,
  });
  const [a, b, c, d] = teams;
  const sweep = (ns, count) => range(count).map((i) => borrower(ns, `p${i}`));
  await world.mustCreate(...sweep(a, 2));
  await settled(a, 2);
  await world.mustCreate(...sweep(b, 8));
  await settled(b, 6);

  await world.mustCreate(...sweep(c, 6));
  await expectCounts(t, teams, [2, 2, 4, 0], "c has its department's share, which is twice its own");
  await told(t, c, 'p5', /^waiting for room: Cluster all/);
  await settled(c, 4);

  await world.mustCreate(firm(d, 'owner', { count: 2 }));
  await expectCounts(t, teams, [2, 2, 2, 1], 'd takes its share back from its sibling');
  await eventually(t, () => reclaimCounts(teams), [0, 4, 2, 0], 'nothing else was evicted');
});

t.test('a large borrower starts although small ones keep coming', async (t) => {
  const {
    teams: [, sweep, large],
    borrower,
    settled,
  } = await poolOf(world, 'large', { shares: [3, 0, 0], pool: 3 });
  await world.mustCreate(...range(3).map((i) => borrower(sweep, `p${i}`)));
  await settled(sweep, 3);
  await world.mustCreate(...range(3).map((i) => borrower(large, `g${i}`, { metadata: inGroup('g', 3) })));
  const [{ metadata }] = await world.pods(large);
  await waitFor(
    'the group to have waited for a minRunTime',
    () => Date.parse(metadata.creationTimestamp) + 2000 < Date.now(),
  );
  for (const [i, small] of (await running(sweep)).entries()) {
    await end('Succeeded', small);
    await world.mustCreate(borrower(sweep, `next${i}`));
    await told(t, sweep, `next${i}`, /^waiting/);
  }
  await expectReleased(t, large, 'g0', 'g1', 'g2');
  t.strictSame([await released(sweep), await reclaimedIn(world, sweep)], [[], []]);
});

const HOUR = 3_600_000;
const UNDER_DENY = { shares: [2, 1], pool: 3, whenExhausted: 'Deny' };

t.test('with keepFree, a notebook starts at once although every loan is young', async (t) => {
  const {
    teams: [a, b],
    firm,
    borrower,
  } = await poolOf(world, 'kept', {
    ...UNDER_DENY,
    sharing: { minRunTime: '1h', keepFree: amounts({ kept: 1 }) },
  });
  await world.mustCreate(...range(3).map((i) => borrower(b, `p${i}`)));
  await expectReleased(t, b, 'p0', 'p1');
  await told(t, b, 'p2', /free/);
  await world.mustCreate(firm(a, 'notebook'));
  await expectReleased(t, a, 'notebook');
  t.strictSame([await released(b), await reclaimedIn(world, b)], [['p0', 'p1'], []]);
});

t.test('without keepFree, it is told by when it will start', async (t) => {
  const {
    teams: [a, b],
    firm,
    borrower,
  } = await poolOf(world, 'young', { ...UNDER_DENY, sharing: { minRunTime: '1h' } });
  const loans = range(3).map((i) => borrower(b, `p${i}`));
  const began = Date.now();
  await world.mustCreate(...loans);
  await Promise.all(loans.map(world.nodeOf));
  await world.mustCreate(firm(a, 'notebook'));
  const time = /(?<=it is expected to start at )\S+Z/;
  await told(t, a, 'notebook', time);
  const said = Date.parse((await messages(a, 'notebook')).join().match(time)[0]);
  t.ok(
    said >= began - 1000 + HOUR && said <= Date.now() + HOUR + 121_000,
    'a minRunTime from the loans, and at most their grace more',
  );
  const summary = () => world.admin.get(QUOTA_SUMMARIES, { namespace: a, name: 'young' });
  const shown = async () => Date.parse((await summary())?.status.waiting[0]?.expectedStart);
  await eventually(t, shown, said, 'as its summary has it');
  t.strictSame(await released(a), []);
});

t.test("a pod with a priority evicts its own team's lowest, and no other team's", async (t) => {
  const {
    teams: [a, b],
    borrower,
    settled,
  } = await poolOf(world, 'rank', { shares: [2, 1], pool: 3 });
  const ranked = (ns, name, priority) =>
    borrower(ns, name, { metadata: { annotations: { 'berth.dev/priority': String(priority) } } });
  await world.mustCreate(ranked(a, 'low', 1), ranked(a, 'middle', 5), ranked(b, 'lowest', -10));
  await Promise.all([settled(a, 2), settled(b, 1)]);
  await world.mustCreate(ranked(a, 'high', 10));
  await expectReleased(t, a, 'high', 'middle');
  await eventually(t, () => reclaimedIn(world, a), ['low'], 'the victim has an Event');
  await told(t, a, 'low', /priority/, 'QuotaReclaimed');
  await world.mustCreate(ranked(a, 'equal', 5));
  await told(t, a, 'equal', /^waiting for room: Cluster all/);
  t.strictSame([await released(a), await released(b)], [['high', 'middle'], ['lowest']]);
});

t.test('with rebalanceAfter, old loans go to another borrower until the two are level', async (t) => {
  const {
    teams: [, early, late],
    borrower,
    settled,
  } = await poolOf(world, 'level', { shares: [4, 1, 1], pool: 6, sharing: { rebalanceAfter: '2s' } });
  await world.mustCreate(...range(6).map((i) => borrower(early, `p${i}`)));
  await settled(early, 6);
  await world.mustCreate(...range(5).map((i) => borrower(late, `p${i}`)));
  await expectCounts(t, [early, late], [3, 3], 'each has its share, and half of what is idle');
  await settled(late, 3);
  await eventually(t, () => reclaimCounts([early, late]), [3, 0], 'nothing else was evicted');
  t.equal(await world.metric('berth_evictions_total{reason="rebalance"}'), 2);
});
