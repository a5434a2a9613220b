// Idle devices are lent, and taken back by eviction.
import t from 'tap';
import { PODS } from '../src/api/resource.ts';
import { disruptionTarget } from '../src/controllers/queue/pod-removal.ts';
import { inGroup, job, range, TOGETHER } from '../test/builders.ts';
import { disruptionBudget, PREEMPTIBLE } from '../test/sharing/builders.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { queueOf, watchHolders } from './queueing.ts';
import { eventually, tally, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { running, released, expectReleased, told, end } = queueOf(world);
const holders = watchHolders(t, world);
const reclaimed = (ns) => reclaimedIn(world, ns);
const ending = async (ns) => (await world.pods(ns)).filter(({ metadata }) => metadata.deletionTimestamp);
t.jobs = 8;

t.test('a group takes back two whole nodes from a team that has borrowed all four', async (t) => {
  const {
    teams: [a, b],
    firm,
    borrower,
    settled,
  } = await poolOf(world, 'nodes', { shares: [16, 16], pool: 32, nodes: [8, 8, 8, 8], nodePool: 'Fixed' });
  await Promise.all(range(32).map((i) => world.mustCreate(borrower(b, `p${i}`))));
  await settled(b, 32);
  await eventually(
    t,
    async () => (await world.berth(['usage', b])).stdout,
    /Team\/nodes-b +nodes +16 +32 +16 /m,
    'usage shows the share, the use and what is borrowed',
  );

  const owners = range(2).map((i) => firm(a, `g${i}`, { count: 8, metadata: inGroup('g', 2) }));
  await world.mustCreate(...owners);
  const taken = await Promise.all(owners.map(world.nodeOf));
  const left = tally((await world.pods(b)).map(({ spec }) => spec.nodeName));
  t.strictSame([Object.values(left), taken.filter((node) => node in left)], [[8, 8], []]);
  await eventually(t, async () => (await reclaimed(b)).length, 16, 'each victim has an Event');
  t.equal(
    (await world.events(b, 'QuotaReclaimed'))[0].message,
    'evicted to return borrowed nodes to Cluster all: Team nodes-b was using more than its share, and another team needs the room',
  );
  t.ok((await world.metric('berth_evictions_total{reason="reclaim"}')) >= 16);
  t.ok((await world.metric('berth_evicted_device_seconds_total{resource_type="nodes"}')) >= 16);
  t.ok((await world.metric('berth_entitled_wait_seconds_count')) >= 1);
});

t.test("a firm pod evicts one pod of its own team's sweep", async (t) => {
  const {
    teams: [a],
    firm,
    borrower,
    settled,
  } = await poolOf(world, 'own', { shares: [4], pool: 4 });
  await world.mustCreate(...range(6).map((i) => borrower(a, `p${i}`)));
  await settled(a, 4);
  await world.mustCreate(firm(a, 'firm'));
  await world.nodeOf(firm(a, 'firm'));
  await eventually(t, async () => (await reclaimed(a)).length, 1, 'one victim');
  t.strictSame([(await released(a)).length, (await world.pods(a)).length], [4, 6]);
});

t.test('in a full pool, the next room goes to the team that is furthest below its share', async (t) => {
  const {
    teams: [sweep, small],
    borrower,
  } = await poolOf(world, 'order', { shares: [32, 32], pool: 12, sharing: { minRunTime: '1h' } });
  await world.mustCreate(...range(4).map((i) => borrower(small, `p${i}`)));
  await expectReleased(t, small, 'p0', 'p1', 'p2', 'p3');
  await world.mustCreate(...range(16).map((i) => borrower(sweep, `p${i}`)), borrower(small, 'next'));
  await told(t, small, 'next', /^waiting for room: Cluster all/);
  await end('Succeeded', (await running(sweep))[0]);
  await expectReleased(t, small, 'p0', 'p1', 'p2', 'p3', 'next');
  t.equal(holders.order(sweep).length, 8);
});

t.test(
  "a Job's group is evicted once, though its pods end one by one and are made again at once",
  async (t) => {
    const {
      teams: [a, b],
      firm,
      asking,
      settled,
    } = await poolOf(world, 'once', { shares: [3, 0], pool: 3, hasKubelet: false });
    const { warnings } = await world.create(
      job(b, 'j', 3, {
        ...asking(),
        // Berth suspends no Job that has a label of Kueue's.
        labels: { ...TOGETHER, ...PREEMPTIBLE, 'kueue.x-k8s.io/podset': 'main' },
        // With `Never` it would get the rule that ignores evictions, and replace no pod until that had ended.
        restartPolicy: 'OnFailure',
        spec: { backoffLimitPerIndex: 3 },
      }),
    );
    t.match(
      warnings.join(),
      /each eviction will count against its backoffLimit; set its restartPolicy to Never$/,
    );
    await settled(b, 3);
    await world.mustCreate(firm(a, 'owner', { count: 2 }));
    await eventually(
      t,
      async () => [(await ending(b)).length, (await world.pods(b)).length],
      [3, 6],
      'all are evicted, and replaced',
    );
    for (const victim of await ending(b)) {
      await world.remove(victim);
      await waitFor('it to go', async () => !(await world.get(victim)));
    }
    await expectReleased(t, a, 'owner');
    await told(t, b, 'j', /^waiting for room: Cluster all.*beyond the share of Team once-b/);
    t.strictSame([await released(b), holders.order(b).length, (await reclaimed(b)).length], [[], 3, 3]);
  },
);

for (const [type, maxUnavailable] of [
  ['none', 0],
  ['one', 1],
]) {
  t.test(`a PodDisruptionBudget that allows ${type} of a group of eight keeps it whole`, async (t) => {
    const {
      teams: [a, b, c],
      firm,
      borrower,
      settled,
    } = await poolOf(world, type, { shares: [9, 0, 0], pool: 9 });
    const budget = disruptionBudget(
      b,
      'keep',
      { 'berth.dev/group': 'g' },
      { minAvailable: 8 - maxUnavailable },
    );
    await world.mustCreate(
      borrower(c, 'bare'),
      ...range(8).map((i) => borrower(b, `g${i}`, { metadata: inGroup('g', 8) })),
      budget,
    );
    await Promise.all([settled(b, 8), settled(c, 1)]);
    await waitFor("the budget's status", async () => (await world.get(budget)).status.currentHealthy === 8);

    await world.mustCreate(firm(a, 'first'));
    await expectReleased(t, a, 'first');
    await expectReleased(t, c);
    await world.mustCreate(firm(a, 'second', { count: 2 }));
    await told(t, a, 'second', "protected by another namespace's PodDisruptionBudget, until");
    await eventually(
      t,
      () => world.metric(`berth_reclaim_blocked{consumer_kind="Team",consumer_name="${b}"}`),
      1,
      'the alert has its metric',
    );
    await world.mustCreate(borrower(b, 'more'));
    await told(t, b, 'more', /its team borrows no more while PodDisruptionBudget/);
    t.equal((await released(b)).length, 8);

    await world.remove(budget);
    await expectReleased(t, a, 'first', 'second');
    await expectReleased(t, b, 'more');
  });
}

for (const [type, how, labels, wanted] of [
  ['swept', 'one pod of a sweep is deleted', PREEMPTIBLE, 1],
  ['suspended', 'a group is suspended', { ...PREEMPTIBLE, ...TOGETHER }, 2],
  // Berth suspends no Job that has a label of Kueue's.
  ['deleted', 'a group is deleted', { ...PREEMPTIBLE, ...TOGETHER, 'kueue.x-k8s.io/podset': 'main' }, 2],
])
  t.test(
    `after maxProtectionTime, ${how} though its budget allows nothing, and the Job does not fail`,
    async (t) => {
      const {
        teams: [a, b],
        firm,
        asking,
        settled,
      } = await poolOf(world, type, { shares: [2, 0], pool: 2, sharing: { maxProtectionTime: '3s' } });
      const borrower = job(b, 'j', 2, { ...asking(), labels, spec: { backoffLimit: 0 } });
      const budget = disruptionBudget(b, 'keep', PREEMPTIBLE, { minAvailable: 2 });
      await world.mustCreate(borrower, budget);
      await settled(b, 2);
      await waitFor("the budget's status", async () => (await world.get(budget)).status.currentHealthy === 2);

      const [owner, askedAt] = [firm(a, 'owner', { count: wanted }), Date.now()];
      await world.mustCreate(owner);
      await world.nodeOf(owner);
      t.ok(Date.now() - askedAt >= 3000, 'the owner starts, once the budget has had its time');
      await eventually(t, async () => (await reclaimed(b)).length, wanted, 'each victim has an Event');
      t.match((await world.events(b, 'QuotaReclaimed'))[0].message, /PodDisruptionBudget was overridden/);
      t.ok((await world.metric('berth_disruption_budget_overrides_total')) >= wanted);

      // The Job controller notes a failure in the Job before it lets the pod go.
      const victims = await reclaimed(b);
      await waitFor(
        'the victims to go',
        async () => !(await world.pods(b)).some(({ metadata }) => victims.includes(metadata.name)),
      );
      const { failed, uncountedTerminatedPods, conditions = [] } = (await world.get(borrower)).status;
      t.strictSame(
        [failed, uncountedTerminatedPods, conditions.map((one) => one.type)],
        [undefined, {}, type === 'suspended' ? ['Suspended'] : []],
      );
    },
  );

t.test('Berth may set only one condition, of only a preemptible pod', async (t) => {
  const {
    teams: [a],
    firm,
    borrower,
  } = await poolOf(world, 'confined', { shares: [2], pool: 2 });
  const berth = await world.as(t, { namespace: 'berth-system', name: 'berth' });
  const [kept, lent] = [firm(a, 'kept'), borrower(a, 'lent')];
  await world.mustCreate(kept, lent);
  for (const one of [kept, lent])
    await waitFor('it to run', async () => (await world.get(one)).status.phase === 'Running');
  const outcome = (request) =>
    request.then(
      () => 'allowed',
      ({ message }) => message,
    );
  const patch = ({ metadata }, body, options = { query: { dryRun: 'All' } }) =>
    outcome(
      berth.admin.patch(PODS, { ...metadata, subresource: 'status' }, body, {
        isStrategic: true,
        ...options,
      }),
    );
  const marked = { status: { conditions: [disruptionTarget('a test', Date.now() - 120_000)] } };
  for (const [what, answer, expected] of [
    ['marking a firm pod', patch(kept, marked), /only a preemptible pod/],
    ['the phase', patch(lent, { status: { phase: 'Failed' } }), /only the condition/],
    ['a label', patch(lent, { metadata: { labels: { a: 'b' } } }), /only the condition/],
    [
      'another condition',
      patch(lent, { status: { conditions: [{ type: 'Ready', status: 'False' }] } }),
      /only the condition/,
    ],
    [
      'a pod of another uid',
      patch(lent, { ...marked, metadata: { uid: 'another' } }),
      /is invalid: metadata\.uid/,
    ],
  ])
    t.match(await answer, expected, what);

  t.equal(await patch(lent, marked, {}), 'allowed');
  await eventually(
    t,
    async () =>
      (await world.get(lent)).status.conditions.find(({ type }) => type === 'DisruptionTarget').status,
    'False',
    'Kubernetes takes back a condition that is two minutes old',
  );
});

t.test('a grace period of a week is cut to maxGracePeriod', async (t) => {
  const {
    teams: [a, b],
    firm,
    borrower,
  } = await poolOf(world, 'grace', { shares: [1, 0], pool: 1, hasKubelet: false });
  const slow = borrower(b, 'slow', { terminationGracePeriodSeconds: 604_800 });
  await world.mustCreate(slow);
  await world.nodeOf(slow);
  await world.mustCreate(firm(a, 'owner'));
  await eventually(
    t,
    async () => (await world.get(slow)).metadata.deletionGracePeriodSeconds,
    120,
    'two minutes',
  );
  t.strictSame(await released(a), []);
  await world.remove(slow);
  await expectReleased(t, a, 'owner');
});

t.test('nothing is evicted for a firm pod that no node could run', async (t) => {
  const {
    teams: [a, b],
    firm,
    borrower,
    settled,
  } = await poolOf(world, 'never', { shares: [8, 0], pool: 8, nodes: [4, 4], nodePool: 'Fixed' });
  await world.mustCreate(...range(8).map((i) => borrower(b, `p${i}`)));
  await settled(b, 8);
  await world.mustCreate(
    firm(a, 'large', { count: 8 }),
    firm(a, 'picky', { nodeSelector: { zone: 'none' } }),
    firm(a, 'small'),
  );
  await expectReleased(t, a, 'small');
  for (const name of ['large', 'picky']) await told(t, a, name, /no node/);
  t.equal((await released(b)).length, 7);
});

t.test('switching sharing off and on under running pods evicts nothing, and loses no charge', async (t) => {
  const {
    teams: [a],
    profile,
    borrower,
    settled,
  } = await poolOf(world, 'switch', { shares: [1], pool: 4 });
  await world.mustCreate(...range(3).map((i) => borrower(a, `p${i}`)));
  await settled(a, 3);
  const used = () => Promise.all([world.used(a, 'switch'), world.used('all', 'switch', 'Cluster')]);
  await eventually(t, used, [0, 3], 'only the pool pays');
  await world.enforce({ ...profile, spec: { ...profile.spec, sharing: undefined } });
  await eventually(t, used, [3, 3], 'the team pays for them as for firm pods');
  await world.enforce(profile);
  await eventually(t, used, [0, 3], 'they are loans again');
  t.strictSame([await released(a), await reclaimed(a)], [['p0', 'p1', 'p2'], []]);
});
