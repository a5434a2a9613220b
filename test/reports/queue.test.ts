import t from 'tap';
import { renderUsage } from '../../src/cli/usage-tables.ts';
import { queuedEvent } from '../../src/reports/published-wait.ts';
import { gatedPod, publishedQueue } from '../../src/reports/queue.ts';
import { usageReport } from '../../src/reports/usage.ts';
import { berth, pod, range } from '../builders.ts';

const THEN = '2030-01-01T00:00:00Z';
const minutesLater = (minutes) => Date.parse(THEN) + minutes * 60_000;
const [A, B, POOL] = [
  { kind: 'Team', name: 'a' },
  { kind: 'Team', name: 'b' },
  { kind: 'Cluster', name: 'all' },
];
const row = (consumer, resourceType = 'gpu') => ({ consumer, resourceType, used: 0, limit: 8 });

const gated = (name, group?) => {
  const annotations = group && {
    'berth.dev/workload': JSON.stringify({ group: { kind: 'Job.batch', name: group } }),
  };
  return gatedPod.parse(pod('a', name, { gates: ['berth.dev/quota'], metadata: { uid: name, annotations } }));
};
const place = (name, more = {}) => ({
  kind: 'Pod',
  name,
  pods: 1,
  position: 1,
  cost: [{ consumers: [A], amounts: { gpu: 1 } }],
  ...more,
});
const entry = (name, more = {}) => ({
  ...place(name),
  amount: 1,
  code: 'LacksQuota',
  reason: 'summary',
  ...more,
});
const summary = (waiting, { profile = 'gpu', ...status } = {}) => ({
  ...berth('QuotaSummary', profile, {}, { namespace: 'a' }),
  status: {
    asOf: THEN,
    usage: [row(A, profile), row(POOL, profile)],
    waiting,
    waitingCount: waiting.length,
    ...status,
  },
});
let version = 0;
const event = (uid, published, { message = 'event', ...metadata } = {}) =>
  queuedEvent.parse({
    metadata: {
      namespace: 'a',
      resourceVersion: String(++version),
      creationTimestamp: THEN,
      annotations: published && {
        'berth.dev/reason': '{"code":"LacksNodes"}',
        'berth.dev/place': JSON.stringify(published),
      },
      ...metadata,
    },
    involvedObject: { uid },
    message,
  });

const queueOf = (inputs) =>
  publishedQueue({ summaries: [summary([])], events: [], now: minutesLater(0), ...inputs });
function linesOf(inputs) {
  const { waiting, unplaced } = queueOf(inputs);
  return [...waiting, ...unplaced].map(
    ({ kind, name, pods, position = '-', code = '-', reason, cost = [] }) => {
      const charges = cost.map(
        ({ account, amount }) => `${account.consumer.name}:${account.type}=${amount / 1000n}`,
      );
      return [kind, name, `x${pods}`, position, code, reason.split(':')[0], ...charges].join(' ');
    },
  );
}
const UNPUBLISHED = 'x1 - - no reason is published yet';
const TRAIN = { kind: 'Job', pods: 2 };

t.test('each gated pod is shown once, with what the leader published of it', async (t) => {
  for (const [what, inputs, expected] of [
    [
      'the summary comes before an Event, which gives the rest',
      {
        pods: [gated('q'), gated('p')],
        summaries: [summary([entry('p')])],
        events: [event('p', place('p')), event('q', place('q', { position: 51 }))],
      },
      ['Pod p x1 1 LacksQuota summary a:gpu=1', 'Pod q x1 51 LacksNodes event a:gpu=1'],
    ],
    [
      'the latest Event counts',
      {
        pods: [gated('p')],
        events: [event('p', place('p')), event('p', place('p'), { message: 'later' })].reverse(),
      },
      ['Pod p x1 1 LacksNodes later a:gpu=1'],
    ],
    [
      'a pod that was released since',
      { pods: [], summaries: [summary([entry('p')])], events: [event('q', place('q'))] },
      [],
    ],
    ['a new pod', { pods: [gated('p')] }, [`Pod p ${UNPUBLISHED}`]],
    [
      'an Event of an earlier pod of that name',
      { pods: [gated('p')], events: [event('old', place('p'))] },
      [`Pod p ${UNPUBLISHED}`],
    ],
    [
      'a pod whose cost is not known',
      { pods: [gated('p')], events: [event('p', place('p', { cost: [] }))] },
      ['Pod p x1 - LacksNodes event'],
    ],
    [
      'a group in a summary',
      { pods: [gated('p', 'train'), gated('q', 'train')], summaries: [summary([entry('train', TRAIN)])] },
      ['Job train x2 1 LacksQuota summary a:gpu=1'],
    ],
    [
      'a group whose Event is on one pod',
      { pods: [gated('p', 'train'), gated('q', 'train')], events: [event('p', place('train', TRAIN))] },
      ['Job train x2 1 LacksNodes event a:gpu=1'],
    ],
    [
      'a pod of a group that has started since',
      { pods: [gated('p', 'train')], events: [event('p', place('train', TRAIN)), event('p', place('p'))] },
      ['Pod p x1 1 LacksNodes event a:gpu=1'],
    ],
    [
      'a pod in the summaries of two profiles',
      { pods: [gated('p')], summaries: [summary([entry('p')]), summary([entry('p')], { profile: 'nic' })] },
      ['Pod p x1 1 LacksQuota summary a:gpu=1'],
    ],
    [
      'a reader who may not list pods',
      { summaries: [summary([entry('p')])] },
      ['Pod p x1 1 LacksQuota summary a:gpu=1'],
    ],
  ])
    t.strictSame(linesOf(inputs), expected, what);
});

t.test('what a leader of f309f1c wrote has no code, and a cost only in the totals', async (t) => {
  const ada = { kind: 'User', name: 'ada' };
  const old = entry('p', { cost: undefined, code: undefined });
  const usage = [A, { kind: 'User', name: '*' }, ada, { kind: 'User', name: 'bob' }].map((one) => row(one));
  t.strictSame(
    linesOf({
      pods: [gated('p'), gated('q')],
      summaries: [summary([{ ...old, users: [ada] }], { usage }), summary([old], { profile: 'nic' })],
      events: [event('q', undefined)],
    }),
    ['Pod p x1 1 - summary ada:gpu=1 a:gpu=1 a:nic=1 all:nic=1', 'Pod q x1 - - event'],
  );
});

t.test("a tenant's Event reaches no other namespace's pod or team, and breaks nothing", async (t) => {
  const costing = (consumers, amounts) => event('p', place('p', { cost: [{ consumers, amounts }] }));
  const manyTypes = Object.fromEntries(range(100).map((i) => [`t${i}`, 1]));
  for (const [what, written, expected] of [
    ['from another namespace', event('p', place('p'), { namespace: 'b' }), `Pod p ${UNPUBLISHED}`],
    ['under another name', event('p', place('other', TRAIN)), 'Pod p x1 1 LacksNodes event a:gpu=1'],
    ['for another team', costing([B, A, A], { gpu: 1 }), 'Pod p x1 1 LacksNodes event a:gpu=1'],
    ['with a bad amount', costing([A], { gpu: 'many' }), 'Pod p x1 - LacksNodes event'],
    ['with a huge cost', costing(Array(100).fill(A), manyTypes), 'Pod p x1 - LacksNodes event'],
    [
      'with no JSON',
      event('p', undefined, { annotations: { 'berth.dev/reason': '{', 'berth.dev/place': '[' } }),
      'Pod p x1 - - event',
    ],
  ])
    t.strictSame(linesOf({ pods: [gated('p')], events: [written] }), [expected], what);
});

t.test('the reader is told when what is shown may not be current', async (t) => {
  const notesOf = (inputs) =>
    queueOf({ pods: [gated('p')], summaries: [summary([entry('p')])], ...inputs }).notes.join();
  const renewed = event('p', place('p'), { creationTimestamp: '2030-01-01T00:30:00Z' });
  t.equal(notesOf({ hasLeader: true, now: minutesLater(40) }), '');
  t.equal(
    notesOf({ now: minutesLater(60), events: [renewed] }),
    '',
    'an old summary, whose Event is renewed',
  );
  t.match(
    notesOf({ now: minutesLater(60) }),
    `1 reason may be out of date: the oldest was last published at ${THEN}`,
  );
  t.match(notesOf({ hasLeader: false }), 'No replica of Berth is leading');
  t.match(notesOf({ summaries: undefined }), 'You may not list quotasummaries');
});

t.test('a pod with no published cost is in the report of each consumer that it may pay', async (t) => {
  const textOf = (scope, inputs = {}) => {
    const queue = queueOf({ pods: [gated('p')], ...inputs });
    const rest = { units: new Map(), quotaClaims: [], details: new Map(), unattributed: [], ungoverned: [] };
    return renderUsage(usageReport({ accounts: [row(A), row(B)], queue, ...rest }, scope));
  };
  const listed = /ALSO WAITING +PODS +WHY\nPod a\/p +1 +no reason is published yet/;
  t.match(textOf({ consumer: 'a' }), listed);
  t.match(textOf({ namespace: 'a' }), listed);
  t.notMatch(textOf({ consumer: 'b' }), listed);
  t.notMatch(textOf({ namespace: 'b' }), listed);
  t.match(textOf({ consumer: 'b' }, { summaries: [] }), listed, 'nothing says whom its namespace pays');
  t.match(textOf({}), 'What is queued leaves out 1 gated pod for which no cost is published, in a.');
});

t.test('the code of an obstacle comes from the summary, or from the Event', async (t) => {
  const annotations = {
    'berth.dev/reason': '{"code":"LacksQuota","obstacle":{"code":"NoVictims"}}',
    'berth.dev/place': JSON.stringify(place('q', { position: 2 })),
  };
  const { waiting } = queueOf({
    pods: [gated('p'), gated('q')],
    summaries: [summary([entry('p', { obstacle: 'MinRunTime' })])],
    events: [event('q', undefined, { annotations })],
  });
  t.strictSame(
    waiting.map(({ obstacle }) => obstacle),
    ['MinRunTime', 'NoVictims'],
  );
});

t.test('no two units of one line have the same position, whenever each was published', async (t) => {
  const [ours, theirs] = [A, B].map((consumer) => ({ consumer, resourceType: 'gpu' }));
  const later = { asOf: '2030-01-01T00:00:05Z' };
  const elsewhere = (namespace, waiting) => ({
    ...summary(waiting, later),
    metadata: { name: 'gpu', namespace },
  });
  const positionsOf = (inputs) => queueOf(inputs).waiting.map(({ name, position }) => `${name} ${position}`);
  t.strictSame(
    positionsOf({
      summaries: [
        elsewhere('a2', [entry('q', { line: ours, position: 2 }), entry('r', { line: ours, position: 3 })]),
        summary([entry('p', { line: ours, position: 2 })]),
        elsewhere('b', [entry('other-team', { line: theirs, position: 2 })]),
      ],
    }),
    ['p 2', 'other-team 2', 'q 3', 'r 4'],
  );
  const fromEvents = (line) =>
    positionsOf({
      pods: [gated('p'), gated('q')],
      events: ['p', 'q'].map((name) => event(name, place(name, { line, position: 51 }))),
    });
  t.strictSame(fromEvents(ours), ['p 51', 'q 52']);
  t.strictSame(
    fromEvents(theirs),
    ['p 51', 'q 51'],
    'an Event cannot join the line of a team that its namespace does not pay',
  );
});

t.test('an expected start is shown apart from the reason, and as due once it has passed', async (t) => {
  const [soon, late] = ['2030-01-01T00:10:00Z', '2030-01-01T03:30:00Z'];
  const inputs = {
    pods: ['p', 'q', 'r', 's'].map((name) => gated(name)),
    summaries: [
      summary([
        entry('p', { expectedStart: soon }),
        entry('q', { position: 2, noEstimate: 'NoTimeLimit' }),
        entry('s', { cost: [], expectedStart: late }),
      ]),
    ],
    events: [
      event('r', place('r', { position: 3, expectedStart: late }), {
        message: `event; it is expected to start at ${late}`,
      }),
    ],
  };
  const now = minutesLater(20);
  const report = usageReport(
    {
      accounts: [row(A)],
      units: new Map(),
      quotaClaims: [],
      details: new Map(),
      queue: queueOf({ ...inputs, now }),
      unattributed: [],
      ungoverned: [],
    },
    { namespace: 'a' },
  );
  t.strictSame(
    report.buckets[0].waiting.map(({ expectedStart, isDue, noEstimate }) => [
      expectedStart,
      isDue,
      noEstimate,
    ]),
    [
      [soon, true, undefined],
      [undefined, undefined, 'NoTimeLimit'],
      [late, undefined, undefined],
    ],
  );
  t.strictSame(renderUsage(report, 'a', now).replace(/ {2,}/g, '|').split('\n').slice(3), [
    'WAITING|POSITION|PODS|TYPE|AMOUNT|EXPECTED START|WHY',
    'Pod a/p|1|1|gpu|1|due|summary',
    'Pod a/q|2|1|gpu|1|-|summary',
    `Pod a/r|3|1|gpu|1|${late} (in 3h)|event`,
    '',
    'ALSO WAITING|PODS|EXPECTED START|WHY',
    `Pod a/s|1|${late} (in 3h)|summary`,
  ]);
});
