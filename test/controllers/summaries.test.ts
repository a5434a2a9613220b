import t from 'tap';
import { QUOTA_SUMMARIES } from '../../src/api/quota-summary.ts';
import { SummaryWriter } from '../../src/controllers/summaries.ts';
import { RecentJobs } from '../../src/history/recent.ts';
import { accountOf } from '../../src/quota/account.ts';
import { publishedQueue } from '../../src/reports/queue.ts';
import { usageReport } from '../../src/reports/usage.ts';
import { grant, namespace, plainProfile, pod, range } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { incompleteGroup } from '../incomplete-groups.ts';
import { meteredProfile, spentRecord, USER_THEN_TEAM } from '../metering/builders.ts';
import { poolGrant, TEAM_THEN_POOL } from '../sharing/builders.ts';

const TEAMS = range(10).map((i) => `t${i}`);

const setUp = (...objects) => withOnly(poolGrant({ gpu: 64 }), ...objects);

async function withOnly(...objects) {
  const leader = leaderWith(
    plainProfile({ consumers: TEAM_THEN_POOL }),
    ...TEAMS.map((team) => namespace(team)),
    ...objects,
  );
  Object.assign(leader.client, { forEach: async () => '1', watch: () => new Promise(() => {}) });
  const queue = { waiting: [] };
  const history = {};
  const writer = new SummaryWriter(leader, queue, undefined, history);
  const statusIn = (ns) => leader.stored(QUOTA_SUMMARIES, 'gpu', ns)?.status;
  /** Gives how many summaries are written once some time has passed. */
  const after = async (delay) => (await leader.clock.advance(delay), (await leader.reconcile(writer)).length);
  await after(0);
  return { ...leader, leader, writer, queue, history, statusIn, after };
}

t.test('a summary is written only on a change, and at most every 5 s', async (t) => {
  const { cluster, statusIn, after } = await setUp(grant('t0', { gpu: 8 }));
  t.equal(await after(60_000), 0);
  cluster.store(pod('t0', 'first', { gpus: 2 }));
  t.strictSame([await after(0), statusIn('t0').brief], [1, 'Team t0 gpu: 2/8, Cluster all gpu: 2/64']);
  cluster.store(pod('t0', 'second', { gpus: 1 }));
  t.strictSame([await after(4000), await after(1000), statusIn('t0').usage[0].used], [0, 1, 3]);
});

t.test(
  'a change that came too soon is written later with no other event, and then no timer is left',
  async (t) => {
    const { cluster, clock, start, writer, statusIn } = await setUp(grant('t0', { gpu: 8 }));
    start(writer);
    cluster.store(pod('t0', 'first', { gpus: 2 }));
    await clock.advance(4000);
    t.equal(statusIn('t0').usage[0].used, 0);
    await clock.advance(2000);
    t.equal(statusIn('t0').usage[0].used, 2);
    await clock.advance(400_000);
    t.strictSame([statusIn('t1').usage[1].used, clock.timers.size], [2, 0]);
  },
);

t.test('a change in a pool that many share reaches their summaries slowly', async (t) => {
  const { cluster, statusIn, after } = await setUp();
  await after(10_000);
  cluster.store(pod('t0', 'p', { gpus: 2 }));
  t.strictSame([await after(0), await after(60_000), statusIn('t1').usage[1].used], [1, 0, 0]);
  const writes = [await after(300_000)];
  while (writes.at(-1) > 0) writes.push(await after(2000));
  t.strictSame([Math.max(...writes), statusIn('t1').usage[1].used], [1, 2]);
});

t.test('hours count as changed once they have moved by 1% of the budget, or run out', async (t) => {
  const budget = meteredProfile({ budget: { consumer: 'Team', period: 'Month' } });
  const { cluster, clock, statusIn, after } = await setUp(budget, grant('a', { 'gpu/hours': 1000 }));
  const shown = [];
  for (const hours of [9, 10, 995, 999, 1000]) {
    cluster.store(spentRecord(hours, clock.now()));
    await after(600_000);
    shown.push(statusIn('a').usage[1].used);
  }
  t.strictSame([shown, statusIn('a').usage[1].renews], [[0, 10, 995, 995, 1000], '2030-02-01T00:00:00Z']);
});

t.test('a summary goes when its namespace has no grant, usage or waiting pod', async (t) => {
  const { cluster, statusIn, after } = await setUp();
  cluster.remove(poolGrant({ gpu: 64 }));
  await after(10_000);
  t.equal(statusIn('t0'), undefined);
});

t.test('a long reason is cut, so that the summary can still be stored', async (t) => {
  const { queue, statusIn, after } = await setUp();
  const cost = [{ account: accountOf({ kind: 'Team', name: 't0' }, 'gpu'), amount: 1000n }];
  const reason = { code: 'OtherGates', gates: Array(50_000).fill('example.com/gate') };
  queue.waiting = [{ namespace: 't0', kind: 'Pod', name: 'p', pods: [{}], position: 1, cost, reason }];
  await after(10_000);
  t.equal(statusIn('t0').waiting[0].reason.length, 1024);
});

t.test("a summary lists 50 that wait, and no other namespace's PodDisruptionBudget", async (t) => {
  const { queue, statusIn, after } = await setUp();
  const budgets = [
    { namespace: 't1', name: 'secret.v2' },
    { namespace: 't0', name: 'own' },
  ];
  const cost = [{ account: accountOf({ kind: 'Team', name: 't0' }, 'gpu'), amount: 1000n }];
  queue.waiting = range(60).map((i) => ({
    namespace: 't0',
    kind: 'Job.batch',
    name: `j${i}`,
    pods: [{}],
    position: i + 1,
    cost,
    reason: { code: 'BehindForQuota', obstacle: { code: 'DisruptionBudgets', disruptionBudgets: budgets } },
  }));
  await after(10_000);
  const { waiting, waitingCount } = statusIn('t0');
  const reason =
    "waiting for room; the pods that borrow its room are protected by another namespace's PodDisruptionBudget, PodDisruptionBudget t0/own";
  t.strictSame(
    [waitingCount, waiting.length, waiting[0]],
    [
      60,
      50,
      {
        kind: 'Job',
        name: 'j0',
        pods: 1,
        position: 1,
        line: { consumer: { kind: 'Team', name: 't0' }, resourceType: 'gpu' },
        amount: 1,
        cost: [{ consumers: [{ kind: 'Team', name: 't0' }], amounts: { gpu: 1 } }],
        code: 'BehindForQuota',
        obstacle: 'DisruptionBudgets',
        cause: waiting[1].cause,
        reason,
      },
    ],
  );
});

t.test(
  'a new cause reaches a summary in seconds, even if only a digit differs, and new figures slowly',
  async (t) => {
    const { queue, statusIn, after } = await setUp();
    const cost = [{ account: accountOf({ kind: 'Team', name: 't0' }, 'gpu'), amount: 1000n }];
    const shownOf = async (reason) => {
      queue.waiting = [{ namespace: 't0', kind: 'Pod', name: 'p', pods: [{}], position: 1, cost, reason }];
      await after(10_000);
      return statusIn('t0').waiting[0].reason;
    };
    await shownOf({ code: 'AwaitsDraClaim', template: 'a100' });
    t.match(await shownOf({ code: 'AwaitsDraClaim', template: 'a30' }), 'a30');
    await shownOf({ code: 'LacksNodes', devices: '8 gpu', pods: 2 });
    t.match(await shownOf({ code: 'LacksNodes', devices: '8 gpu', pods: 3 }), '2 pods');
  },
);

t.test("what waits shows in its user's queue too, for someone who reads only the summary", async (t) => {
  const { queue, stored, after } = await setUp(
    plainProfile({ consumers: USER_THEN_TEAM }),
    grant('t0', { gpu: 8 }),
    grant('*', { gpu: 2 }, { name: 'users', kind: 'User' }),
  );
  const accounts = [
    { ofUser: true, ...accountOf({ kind: 'User', name: 'ada' }, 'gpu') },
    accountOf({ kind: 'Team', name: 't0' }, 'gpu'),
  ];
  const cost = accounts.map((account) => ({ account, amount: 1000n }));
  queue.waiting = [
    {
      namespace: 't0',
      kind: 'Pod',
      name: 'p',
      pods: [{ demand: { user: 'ada' } }],
      position: 1,
      cost,
      reason: { code: 'BehindForQuota' },
    },
  ];
  await after(10_000);
  const summary = stored(QUOTA_SUMMARIES, 'gpu', 't0');
  const { buckets } = usageReport({
    accounts: summary.status.usage,
    queue: publishedQueue({ summaries: [summary], now: 0 }),
    units: new Map(),
    quotaClaims: [],
    details: new Map(),
    unattributed: [],
    ungoverned: [],
  });
  t.strictSame(
    buckets.map(({ consumer, queued }) => `${consumer.name} ${queued}`),
    ['t0 1', '* 0', 'ada 1'],
  );
});

t.test('while pods wait and nothing changes, summaries are not worked out again', async (t) => {
  const { cluster, clock, start, writer, queue } = await setUp(grant('t0', { gpu: 8 }));
  queue.waiting = [{ namespace: 'elsewhere' }];
  start(writer);
  await clock.advance(2000);
  const passes = t.capture(writer, 'reconcile', writer.reconcile);
  const passesIn = async (delay) => (await clock.advance(delay), passes().length);
  t.equal(await passesIn(60_000), 0);
  cluster.store(namespace('new'));
  t.equal(await passesIn(2000), 2, 'a change brings one pass, and its write another');
});

t.test('a summary has each incomplete group, and is written again only when one changes', async (t) => {
  const { queue, statusIn, after } = await setUp();
  const writesFor = (...groups) => ((queue.incomplete = groups), after(10_000));
  const train = (more) =>
    incompleteGroup('t0', 'train', { takenBackFrom: Date.parse('2030-01-01T00:30:00.5Z'), ...more });
  t.equal(await writesFor(train()), 1);
  const [{ cause, ...shown }] = statusIn('t0').incomplete;
  t.strictSame(shown, {
    kind: 'Job',
    name: 'train',
    running: 2,
    minimum: 3,
    consumers: [{ kind: 'Team', name: 't0' }],
    code: 'PodFailing',
    pod: 'train-2',
    reason: '2 of the 3 pods that it needs are running: pod train-2 is in ImagePullBackOff',
    since: '2030-01-01T00:00:00Z',
    takenBackFrom: '2030-01-01T00:30:00Z',
  });
  t.equal(await writesFor(train()), 0, 'the same again');
  t.equal(
    await writesFor(train({ cause: { code: 'PodFailing', pod: 'train-2', reason: 'CrashLoopBackOff' } })),
    1,
  );
  t.not(statusIn('t0').incomplete[0].cause, cause);

  const gated = (pods) =>
    train({ cause: { code: 'PodGated', pod: 'p', reason: { code: 'LacksNodes', devices: '8 gpu', pods } } });
  t.strictSame(
    [await writesFor(gated(2)), await writesFor(gated(3)), await after(300_000)],
    [1, 0, 1],
    'figures come slowly',
  );
  t.strictSame([await writesFor(), statusIn('t0').incomplete, statusIn('t0').incompleteCount], [1, [], 0]);
});

t.test(
  'a summary lists 50 incomplete groups of its own profile, and nothing of another namespace',
  async (t) => {
    const { queue, statusIn, after } = await setUp();
    const disruptionBudget = { namespace: 'secret', name: 'secret' };
    const cause = { code: 'PodGated', pod: 'p', reason: { code: 'OwnDisruptionBudget', disruptionBudget } };
    queue.incomplete = [
      incompleteGroup('t0', 'other-profile', { accounts: [accountOf({ kind: 'Team', name: 't0' }, 'tpu')] }),
      ...range(60).map((i) => incompleteGroup('t0', `j${i}`, { cause })),
    ];
    await after(10_000);
    const { incomplete, incompleteCount } = statusIn('t0');
    t.strictSame(
      [incompleteCount, incomplete.length, incomplete[0].name, statusIn('t1').incompleteCount],
      [60, 50, 'j0', 0],
    );
    t.match(incomplete[0].reason, "another namespace's PodDisruptionBudget");
    t.notMatch(JSON.stringify(incomplete), 'secret');
  },
);

t.test('a summary without the fields for incomplete groups is left alone until there is one', async (t) => {
  const { leader, stored, cluster, queue } = await setUp();
  const { incomplete, incompleteCount, ...status } = stored(QUOTA_SUMMARIES, 'gpu', 't0').status;
  t.strictSame([incomplete, incompleteCount], [[], 0]);
  cluster.store({ ...stored(QUOTA_SUMMARIES, 'gpu', 't0'), status });
  leader.client.forEach = async (_, visit) => (
    ['a', ...TEAMS].forEach((ns) => visit(stored(QUOTA_SUMMARIES, 'gpu', ns))),
    '1'
  );
  const writer = new SummaryWriter(leader, queue);
  const writes = async () => (await leader.clock.advance(600_000), leader.reconcile(writer));
  t.strictSame(await writes(), []);
  queue.incomplete = [incompleteGroup('t0', 'train')];
  t.strictSame(await writes(), ['update quotasummaries gpu']);
});

t.test(
  'a new estimate reaches a summary in seconds, and one that follows the clock brings no write',
  async (t) => {
    const { queue, clock, statusIn, after } = await setUp();
    const cost = [{ account: accountOf({ kind: 'Team', name: 't0' }, 'gpu'), amount: 1000n }];
    const shownOf = async (start) => {
      const reason = { code: 'BehindForQuota' };
      queue.waiting = [
        { namespace: 't0', kind: 'Pod', name: 'p', pods: [{}], position: 1, cost, reason, start },
      ];
      const writes = await after(10_000);
      const [shown] = statusIn('t0').waiting;
      return [writes, shown.expectedStart ?? shown.noEstimate, shown.reason];
    };
    t.strictSame(await shownOf({ unknown: 'NoTimeLimit' }), [
      1,
      'NoTimeLimit',
      'waiting for room; no start estimate: it depends on a pod with no time limit',
    ]);
    for (const time of ['2030-01-01T02:00:00Z', '2030-01-01T01:00:00Z'])
      t.strictSame(await shownOf({ at: Date.parse(time) + 250 }), [1, time, 'waiting for room']);
    await clock.advance(2 * 3_600_000);
    t.strictSame(await shownOf({ at: clock.now() }), [0, '2030-01-01T01:00:00Z', 'waiting for room']);
  },
);

const ended = (name) => ({
  namespace: 't1',
  profile: 'gpu',
  kind: 'Pod',
  name,
  pods: 1,
  gpus: 1,
  preemptible: false,
  submitted: 0,
  ended: 1,
  outcome: 'Deleted',
});

t.test(
  'recent jobs keep a summary, at its usual rate, and outlast a leader that has yet to read them',
  async (t) => {
    const { history, statusIn, after } = await withOnly();
    const names = () => statusIn('t1').recent.map(({ name }) => name);
    history.recent = new RecentJobs();
    history.recent.add([ended('first')]);
    t.strictSame([await after(0), names(), statusIn('t0')], [1, ['first'], undefined]);
    history.recent.add([ended('second')]);
    t.strictSame([await after(4000), await after(1000), await after(60_000)], [0, 1, 0]);
    history.recent = undefined;
    t.strictSame([await after(60_000), names()], [0, ['second', 'first']]);
    history.recent = new RecentJobs();
    t.strictSame([await after(0), statusIn('t1')], [1, undefined]);
  },
);

t.test("a summary is not written again for the fields that an earlier release's CRD drops", async (t) => {
  const { client, history, after } = await withOnly();
  const { create } = client;
  client.create = (kind, object) =>
    create(kind, { ...object, status: { ...object.status, recent: undefined, devices: undefined } });
  history.recent = new RecentJobs();
  history.recent.add([ended('first')]);
  t.strictSame([await after(0), await after(60_000)], [1, 0]);
});
