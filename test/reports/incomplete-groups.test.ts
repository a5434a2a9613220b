// What `usage`, the dashboard, `doctor` and the metric make of the incomplete groups that the leader has found.
import t from 'tap';
import { BUCKETS } from '../../src/api/allowance-bucket.ts';
import { renderUsage } from '../../src/cli/usage-tables.ts';
import { consumerMetricsController } from '../../src/controllers/consumer-metrics.ts';
import { PastUseKeeper } from '../../src/controllers/past-use-keeper.ts';
import { overviewOf, teamViewOf } from '../../src/dashboard/usage-views.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { checkGroups } from '../../src/operations/group-check.ts';
import { Sources } from '../../src/operations/sources.ts';
import { UsageReader } from '../../src/operations/usage.ts';
import { accountOf } from '../../src/quota/account.ts';
import { publishedGroupOf } from '../../src/reports/published-group.ts';
import { berth, range } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';
import { incompleteGroup } from '../incomplete-groups.ts';

const THEN = '2030-01-01T00:00:00Z';
const minutesLater = (minutes) => Date.parse(THEN) + minutes * 60_000;
const WORDS = '2 of the 3 pods that it needs are running: pod train-2 is in ImagePullBackOff';
const train = (more?) => incompleteGroup('a', 'train', more);

const summary = (namespace, groups, { profile = 'gpu', ...status } = {}) => ({
  ...berth('QuotaSummary', profile, {}, { namespace }),
  status: {
    asOf: THEN,
    brief: '',
    usage: [{ consumer: { kind: 'Team', name: namespace }, resourceType: profile, used: 3, limit: 8 }],
    waiting: [],
    waitingCount: 0,
    incomplete: groups?.map(publishedGroupOf),
    incompleteCount: groups?.length,
    ...status,
  },
});

/** `objects` has the list of each kind, or the code that its list fails with. */
const clientOf = (objects) => ({
  getPath: async () => ({ resources: [{ name: BUCKETS.plural, kind: BUCKETS.kind, namespaced: false }] }),
  get: async () => objects.Lease,
  async forEach({ kind, group, plural }, visit, { namespace = undefined } = {}) {
    const found = objects[kind] ?? [];
    if (!Array.isArray(found)) throw new ApiError({ verb: 'list', group, resource: plural }, found, 'no');
    found.filter(({ metadata }) => (namespace ?? metadata.namespace) === metadata.namespace).forEach(visit);
    return '1';
  },
});

function reportOf(objects, { consumer = undefined, namespace = undefined } = {}) {
  const [client, warn] = [clientOf(objects), () => {}];
  return new UsageReader(client, warn, new Sources(client, warn), namespace).report(consumer);
}

t.test(
  'with only the view role, usage and the dashboard show the same words, though nothing waits',
  async (t) => {
    const QuotaSummary = [summary('a', [train({ takenBackFrom: minutesLater(30) })])];
    const report = await reportOf({ AllowanceBucket: 403, QuotaSummary }, { namespace: 'a' });
    t.strictSame(renderUsage(report, 'a', minutesLater(4)).replace(/ {2,}/g, ' | ').split('\n').slice(-2), [
      'INCOMPLETE | FOR | CAN BE TAKEN BACK FROM | WHY',
      `Job a/train | 4m | 2030-01-01T00:30:00Z | ${WORDS}`,
    ]);
    for (const { incomplete } of [report, overviewOf(report, [], undefined), teamViewOf(report)])
      t.match(incomplete, [
        { namespace: 'a', name: 'train', code: 'PodFailing', pod: 'train-2', reason: WORDS },
      ]);
  },
);

t.test('a report has each group in its scope once, oldest first', async (t) => {
  const QuotaSummary = [
    summary('a', [train({ running: 1 })], { profile: 'nic', asOf: '2030-01-01T00:00:05Z' }),
    summary('a', [train()]),
    summary('b', [incompleteGroup('b', 'older', { since: minutesLater(-1) })]),
    summary('written-by-f309f1c', undefined),
  ];
  for (const [scope, expected] of [
    [{}, ['older 2', 'train 1']],
    [{ consumer: 'Team/a' }, ['train 1']],
    [{ consumer: 'b' }, ['older 2']],
    [{ consumer: 'c' }, []],
  ]) {
    const { incomplete } = await reportOf({ QuotaSummary }, scope);
    t.strictSame(
      incomplete.map(({ name, running }) => `${name} ${running}`),
      expected,
      JSON.stringify(scope),
    );
  }
});

t.test('a reader is told if the incomplete groups may not be current, or all there are', async (t) => {
  const Lease = { metadata: { name: 'berth' }, spec: {} };
  for (const [objects, expected] of [
    [{ QuotaSummary: [summary('a', [train()])] }, /^$/],
    [{ QuotaSummary: [summary('a', [train()])], Lease }, /^No replica of Berth is leading/],
    [
      { QuotaSummary: [summary('a', [train()], { incompleteCount: 51 })] },
      /^Only the oldest incomplete groups of a /,
    ],
    [{ QuotaSummary: 403 }, /incomplete groups are not shown/],
  ])
    t.match((await reportOf(objects)).notes.join(), expected);
});

const findingsOf = (groups, minutes, status?) =>
  checkGroups(clientOf({ QuotaSummary: [summary('a', groups, status)] }), minutesLater(minutes));

t.test('doctor names the group, the pod and the cause, and says what to do', async (t) => {
  t.strictSame(await findingsOf([train({ takenBackFrom: minutesLater(30) })], 0), [
    {
      status: 'warn',
      message: `Job a/train has been incomplete since ${THEN}: ${WORDS}`,
      remedy:
        "the pod's Events and logs say why; a wrong pod template is mended by deleting the workload and creating it again; run kubectl describe pod -n a train-2; Berth can take the group back from 2030-01-01T00:30:00Z",
    },
  ]);
  const later = {
    ...publishedGroupOf(train({ cause: { code: 'PodsMissing', count: 1 } })),
    code: 'constructor',
  };
  t.equal(
    (await findingsOf([], 0, { incomplete: [later] }))[0].remedy,
    'run kubectl get events -n a',
    'an unknown code',
  );
});

t.test('doctor warns of a group that is only starting once that has taken 15 minutes', async (t) => {
  const starting = [train({ cause: { code: 'PodStarting', pod: 'p' } })];
  t.match(await findingsOf(starting, 14), [{ status: 'ok', message: /pod p is still starting/ }]);
  t.match(await findingsOf(starting, 15), [{ status: 'warn', remedy: /image pull/ }]);
  t.match(await findingsOf(undefined, 0), [{ status: 'ok', message: /^no summary reports/ }]);

  const many = await findingsOf([...starting, ...range(30).map((i) => incompleteGroup('a', `z${i}`))], 0);
  t.strictSame(
    [many.length, many.filter(({ status }) => status === 'ok'), many.at(-1).message],
    [21, [], 'and 11 more'],
  );
});

t.test('the metric counts a group once, for its team, until it is whole or the Lease is lost', async (t) => {
  const leader = leaderWith();
  const [user, project, team, pool] = ['User', 'Project', 'Team', 'Cluster'].map((kind) =>
    accountOf({ kind, name: 'x' }, 'gpu'),
  );
  const ada = { ...user, ofUser: true };
  const queue = {
    incomplete: [
      train({ accounts: [ada, team, pool] }),
      train({ accounts: [project, { ...pool, shared: { shares: [team], pool: pool.key } }] }),
      train({ accounts: [ada], cause: { code: 'PodsMissing', count: 1 } }),
    ],
  };
  const controller = consumerMetricsController(leader, queue, new PastUseKeeper(leader));
  const series = async () =>
    (await leader.metrics.incompleteGroups.get()).values.map(
      ({ labels, value }) => `${Object.values(labels)} ${value}`,
    );
  await leader.reconcile(controller);
  t.strictSame(await series(), ['Team,x,PodFailing 2', 'Namespace,a,PodsMissing 1']);
  queue.incomplete = queue.incomplete.slice(0, 1);
  await leader.reconcile(controller);
  t.strictSame(await series(), ['Team,x,PodFailing 1']);
  leader.resign();
  t.strictSame(await series(), []);
});
