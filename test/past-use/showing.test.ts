// The tree of shares and past use, as `berth usage`, summaries and metrics show them.
import t from 'tap';
import { PAST_USE_RECORDS } from '../../src/api/past-use-record.ts';
import { QUOTA_SUMMARIES } from '../../src/api/quota-summary.ts';
import { renderShares } from '../../src/cli/share-table.ts';
import { consumerMetricsController } from '../../src/controllers/consumer-metrics.ts';
import { PastUseKeeper } from '../../src/controllers/past-use-keeper.ts';
import { SummaryWriter } from '../../src/controllers/summaries.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { publishedQueue } from '../../src/reports/queue.ts';
import { sharesOfProfile, sharesOfSummary } from '../../src/reports/share-inputs.ts';
import { usageOf } from '../../src/reports/summary.ts';
import { accountsOfNamespace } from '../../src/reports/usage-inputs.ts';
import { usageReport } from '../../src/reports/usage.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { grant, namespace, pod, range } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { poolGrant, preemptible } from '../sharing/builders.ts';
import { HOUR, recordOf, tree } from './builders.ts';

const share = (name, gpu, kind = 'Team') => grant(name, { gpu, 'gpu/preemptible': 100 }, { kind });

async function leading(...objects) {
  const leader = leaderWith(
    ...tree({ keepFree: [{ resourceType: 'gpu', amount: 2 }] }),
    share('a', 2),
    share('b', 6),
    share('c', 8),
    share('x', 8, 'Department'),
    share('y', 8, 'Department'),
    ...objects,
  );
  const { view, clock, client, stored } = leader;
  Object.assign(client, { forEach: async () => '1', watch: () => new Promise(() => {}) });
  const [keeper, queue] = [new PastUseKeeper(leader), { waiting: [] }];
  leader.start(
    keeper,
    new SummaryWriter(leader, queue, keeper),
    consumerMetricsController(leader, queue, keeper),
  );
  await clock.advance();
  const reportOf = (inputs, scope?) =>
    usageReport(
      {
        queue: publishedQueue({ summaries: [], now: 0 }),
        units: new Map(),
        quotaClaims: [],
        details: new Map(),
        unattributed: [],
        ungoverned: [],
        ...inputs,
      },
      scope,
    );
  return {
    ...leader,
    keeper,
    summaryIn: (ns) => stored(QUOTA_SUMMARIES, 'gpu', ns),
    asAdmin(scope = {}, { mayReadRecords = true, mayReadProfiles = true } = {}) {
      const [now, policy] = [clock.now(), view.policies.profileOwning('gpu')];
      const all = new Map(
        view.contexts
          .all()
          .flatMap(accountsOfNamespace)
          .map((one) => [one.key, one]),
      );
      const accounts = [...all.values()].map((account) => usageOf(account, { quota: view.quota, now }));
      const records = mayReadRecords ? [stored(PAST_USE_RECORDS, 'gpu') ?? []].flat() : undefined;
      const shares = sharesOfProfile(policy, { parents: view.pools.of(policy), records, accounts, now });
      const paidInto = scope.namespace && accountsOfNamespace(view.contexts.of(scope.namespace));
      return reportOf({ accounts, sharingProfiles: mayReadProfiles ? [shares] : [], paidInto }, scope);
    },
    asViewerOf(ns) {
      const summary = stored(QUOTA_SUMMARIES, 'gpu', ns);
      return reportOf({
        accounts: summary.status.usage,
        sharingProfiles: [sharesOfSummary(summary, clock.now())],
      });
    },
  };
}

const IN_USE = [
  pod('a', 'firm', { gpus: 1 }),
  preemptible('a', 'loan', { gpus: 3 }),
  pod('c', 'firm', { gpus: 2 }),
];
const rowsOf = ({ shares }) =>
  renderShares(shares)
    .split('\n')
    .filter((line) => line.includes('  gpu '))
    .map((line) => line.replace(/(\w|\)|-|%) {2,}/g, '$1 | '));
const namesIn = (shares) =>
  shares.flatMap(({ consumer, children = [] }) => [consumer.name, ...namesIn(children)]);

// A device that is held for one half-life of an hour gives 0.721 hours, and minRunTime is a second.
t.test('an admin sees every level, with the figures of both orders', async (t) => {
  const { clock, asAdmin } = await leading(...IN_USE, recordOf({ b: 24 }));
  await clock.advance(HOUR);
  t.strictSame(rowsOf(asAdmin()), [
    'Cluster/all | gpu | 16 (2 kept free) | 6 | - | - | - | -',
    '├─ Department/x | gpu | 8 | 4 | 0 | 2.88h | 2 (50%) | 2 (0.361h)',
    '│  ├─ Team/a | gpu | 2 | 4 | 2 | 2.88h | 2 (200%) | 1 (1.44h)',
    '│  └─ Team/b | gpu | 6 | 0 | 0 | 12h | 1 (0%) | 2 (2h)',
    '└─ Department/y | gpu | 8 | 2 | 0 | 1.44h | 1 (25%) | 1 (0.18h)',
    '   └─ Team/c | gpu | 8 | 2 | 0 | 1.44h | 1 (25%) | 1 (0.18h)',
  ]);
  t.strictSame(asAdmin().shares[0].children[0].children[0], {
    consumer: { kind: 'Team', name: 'a' },
    resourceType: 'gpu',
    unit: 'Count',
    share: 2,
    use: 4,
    borrowed: 2,
    entitledOrder: { figure: 2, place: 2 },
    pastHours: 2.885,
    borrowingOrder: { figure: 1.443, place: 1 },
  });
});

t.test('a consumer or a namespace narrows the tree, and keeps its place among all', async (t) => {
  const { clock, asAdmin } = await leading(...IN_USE);
  await clock.advance(2000);
  for (const [scope, expected] of [
    [{ consumer: 'a' }, ['all', 'x', 'a']],
    [{ consumer: 'department/x' }, ['all', 'x', 'a', 'b']],
    [{ namespace: 'c' }, ['all', 'y', 'c']],
    [{ namespace: 'a', consumer: 'x' }, ['all', 'x', 'a']],
    [{ consumer: 'nobody' }, []],
  ])
    t.strictSame(namesIn(asAdmin(scope).shares), expected, JSON.stringify(scope));
  t.match(rowsOf(asAdmin({ consumer: 'a' }))[2], '2 (200%)');
});

t.test('equals share a place, and a share of 0 counts as a thousandth of a device', async (t) => {
  const { clock, asAdmin } = await leading(
    ...['d', 'e'].map((name) => namespace(name, { team: name, department: 'x' })),
    preemptible('d', 'loan'),
    recordOf({ e: 1 }),
  );
  await clock.advance(2000);
  t.strictSame(
    rowsOf(asAdmin({ consumer: 'x' }))
      .slice(2)
      .map((row) => row.split(' | ').slice(-2)),
    [
      ['1 (0%)', '1 (0h)'],
      ['1 (0%)', '1 (0h)'],
      ['4 (no share)', '3 (0.833h)'],
      ['1 (0%)', '4 (1000h)'],
    ],
  );
});

t.test('a use that is newer than the record is not shown as no use, and the record is dated', async (t) => {
  const { clock, cluster, asAdmin } = await leading();
  await clock.advance(2000);
  cluster.store(preemptible('a', 'loan', { gpus: 3 }));
  await clock.advance(60_000);
  const pastUses = () =>
    rowsOf(asAdmin({ consumer: 'x' }))
      .slice(1, 4)
      .map((row) => row.split(' | ')[5]);
  t.strictSame(pastUses(), ['not yet', 'not yet', '0h']);
  t.match(
    renderShares(asAdmin().shares),
    /Past use of gpu is estimated from the record of 2030-01-01T00:00:0\dZ\./,
  );
  await clock.advance(5 * 60_000);
  t.strictSame(pastUses(), ['0.29h', '0.29h', '0h']);
  t.match(asAdmin().shares[0].pastUseAsOf, '2030-01-01T00:05:0');
});

t.test('what a reader may not know is left out, and never shown as 0', async (t) => {
  const { clock, asAdmin } = await leading(...IN_USE);
  await clock.advance(2000);
  t.equal(
    rowsOf(asAdmin({ consumer: 'a' }, { mayReadRecords: false }))[2],
    '   └─ Team/a | gpu | 2 | 4 | 2 | - | 2 (200%) | -',
  );
  t.strictSame(rowsOf(asAdmin({ consumer: 'a' }, { mayReadProfiles: false })), [
    'Team/a | gpu | 2 | 4 | 2 | - | - | -',
  ]);
});

for (const [hours, first, shareOfA = 2] of [
  [{ a: 2, b: 5 }, 'b'],
  [{ a: 2, b: 7 }, 'a'],
  [{ a: 0.01, b: 50 }, 'b', 0],
  [{ a: 0.01, b: 70 }, 'a', 0],
])
  t.test(
    `the team that is shown as the next borrower is the planner's: ${first}, with a share of ${shareOfA} for a`,
    async (t) => {
      const full = [
        ...(shareOfA > 0 ? [preemptible('a', 'own', { gpus: shareOfA })] : []),
        preemptible('b', 'own', { gpus: 6 }),
      ];
      const { clock, cluster, view, keeper, asAdmin } = await leading(
        ...full,
        recordOf(hours),
        share('a', shareOfA),
        poolGrant({ gpu: 9 + shareOfA }),
      );
      for (const ns of ['a', 'b']) await cluster.apply(preemptible(ns, 'more'));
      await clock.advance(2000);
      const { steps } = planAtOnce(queueSnapshotOf(view, { workloads: new Map(), pastUse: keeper.of }));
      const teams = asAdmin().shares[0].children[0].children;
      t.strictSame(
        [
          steps.filter(({ type }) => type === 'release').map(({ namespace: ns }) => ns),
          teams
            .filter(({ borrowingOrder }) => borrowingOrder.place === 1)
            .map(({ consumer }) => consumer.name),
        ],
        [[first], [first]],
      );
    },
  );

t.test('a viewer sees their own team and department, up to date, and no other', async (t) => {
  const { clock, asViewerOf, summaryIn } = await leading(...IN_USE, recordOf({ b: 24 }));
  await clock.advance(HOUR - 1);
  const { asOf, usage } = summaryIn('a').status;
  t.strictSame(
    [asOf, [...new Set(usage.map(({ consumer }) => consumer.name))]],
    ['2030-01-01T00:00:00Z', ['a', 'x', 'all']],
  );
  t.strictSame(rowsOf(asViewerOf('a')), [
    'Cluster/all | gpu | 16 (2 kept free) | 6 | - | - | - | -',
    '└─ Department/x | gpu | 8 | 4 | 0 | 2.88h | 50% | 0.361h',
    '   └─ Team/a | gpu | 2 | 4 | 2 | 2.88h | 200% | 1.44h',
  ]);
  t.notMatch(JSON.stringify(asViewerOf('a').buckets), 'pastHours');
});

t.test("a summary's past use is written again each hour, until it has settled", async (t) => {
  const { clock, client, summaryIn } = await leading(pod('c', 'firm', { gpus: 8 }));
  await clock.advance(HOUR / 2);
  const shown = [];
  for (let hour = 0; hour < 8; hour++) {
    client.writes.length = 0;
    await clock.advance(HOUR);
    const writes = client.writes.filter((line) => line.includes('quotasummaries')).length;
    shown.push([writes, summaryIn('c').status.usage[0].pastHours.toFixed(1)]);
  }
  t.strictSame(shown.slice(0, 3), [
    [1, '5.8'],
    [1, '8.7'],
    [1, '10.1'],
  ]);
  t.strictSame(
    shown.slice(-2).map(([writes]) => writes),
    [0, 0],
  );
  t.match(summaryIn('c').status.usage[1], {
    consumer: { kind: 'Department' },
    use: 8,
    pastHours: summaryIn('c').status.usage[0].pastHours,
  });
});

t.test('past use alone rewrites only 60 summaries in an hour', async (t) => {
  const many = range(80).map((i) => namespace(`c${i}`, { team: 'c', department: 'y' }));
  const { clock, client } = await leading(...many, pod('c', 'firm', { gpus: 8 }));
  await clock.advance(HOUR - 1);
  client.writes.length = 0;
  await clock.advance(HOUR);
  t.equal(client.writes.filter((line) => line.includes('quotasummaries')).length, 60);
});

t.test('the gauges have teams alone, so that they can be summed', async (t) => {
  const { clock, metrics } = await leading(preemptible('a', 'loan', { gpus: 10 }));
  await clock.advance(HOUR + 2 * 60_000);
  const seriesOf = async (gauge) =>
    (await gauge.get()).values.map(({ labels, value }) => [labels.consumer_name, Math.round(value)]);
  t.strictSame(
    [await seriesOf(metrics.borrowed), await seriesOf(metrics.pastHours)],
    [[['a', 8]], [['a', 7]]],
  );
});
