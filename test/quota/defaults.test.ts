// Grants to `*`.
import t from 'tap';
import { FieldCompiler } from '../../src/cel/fields.ts';
import { usageStatusOf } from '../../src/ledger/usage-status.ts';
import { accountOf } from '../../src/quota/account.ts';
import { createCompilers } from '../../src/quota/compiled-policy.ts';
import { compileConsumer } from '../../src/quota/consumers.ts';
import { usageOf } from '../../src/reports/summary.ts';
import { grant, namespace, plainProfile, pod, registration } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';

const everyTeam = (gpu, spec = {}) => grant('*', { gpu }, { name: `default-${gpu}`, ...spec });
const DATES = { notBefore: '2029-12-31T00:00:00Z', notAfter: '2030-01-02T00:00:00Z' };
const deadline = (gpu, spec = {}) => grant('a', { gpu }, { name: 'deadline', ...DATES, ...spec });
const limitOf = ({ view }, name = 'a', kind = 'Team', type = 'gpu') =>
  Number(view.quota.limit(accountOf({ kind, name }, type)).amount) / 1000;

t.test(
  'a default applies to each consumer of its kind unless a grant of its own without a date replaces it',
  async (t) => {
    const cases = [
      ['a default', [everyTeam(2)], 2],
      ['defaults add up', [everyTeam(2), everyTeam(3)], 5],
      ['its own grant replaces it', [everyTeam(2), grant('a', { gpu: 1 })], 1],
      ['even a grant of nothing', [everyTeam(2), grant('a', { gpu: 0 })], 0],
      ['one for another type does not', [everyTeam(2), registration('maps'), grant('a', { maps: 1 })], 2],
      [
        'nor one that has expired',
        [everyTeam(2), grant('a', { gpu: 9 }, { notAfter: '2029-01-01T00:00:00Z' })],
        2,
      ],
      ["another kind's default", [everyTeam(2, { kind: 'User' })], 0],
    ];
    for (const [what, grants, limit] of cases)
      t.equal(limitOf(clusterWith(plainProfile(), ...grants)), limit, what);
  },
);

t.test('a grant with a date adds to the default, unless its amount is 0', async (t) => {
  const lasting = (gpu) => grant('a', { gpu }, { name: 'lasting' });
  const cases = [
    ['with both dates', [deadline(16)], 48],
    ['with only an end', [deadline(16, { notBefore: undefined })], 48],
    ['with only a start', [deadline(16, { notAfter: undefined })], 48],
    ['two of them', [deadline(16), deadline(1, { name: 'second' })], 49],
    ['on top of a default with a date', [deadline(16), everyTeam(2, DATES)], 50],
    ['beside a grant without a date, it adds to that alone', [deadline(16), lasting(4)], 20],
    ['an amount of 0 shuts the team out for a time', [deadline(0)], 0],
    ['and leaves its other grants', [deadline(0), deadline(16, { name: 'second' })], 16],
    ['but not before it starts', [deadline(0, { notBefore: '2030-01-01T12:00:00Z' })], 32],
  ];
  for (const [what, grants, limit] of cases)
    t.equal(limitOf(clusterWith(plainProfile(), everyTeam(32), ...grants)), limit, what);
});

t.test(
  'a limit rises and falls with the dates of its grants and of the default, with no event',
  async (t) => {
    const cluster = clusterWith(
      plainProfile(),
      everyTeam(32, { notAfter: '2030-01-03T00:00:00Z' }),
      deadline(16, { notBefore: '2030-01-02T00:00:00Z', notAfter: '2030-01-04T00:00:00Z' }),
    );
    const limits = [1, 2, 3, 4, 2].map((day) => {
      cluster.clock.time = Date.parse(`2030-01-0${day}T00:00:00Z`);
      return [limitOf(cluster), limitOf(cluster, 'b')].join();
    });
    t.strictSame(limits, ['32,32', '48,32', '16,0', '0,0', '48,32']);
  },
);

t.test('a limit follows an edit of its own grant, and of the default', async (t) => {
  const cluster = clusterWith(plainProfile(), everyTeam(32), deadline(16));
  const limits = [limitOf(cluster)];
  for (const edit of [
    everyTeam(8, { name: 'default-32' }),
    deadline(1),
    grant('b', { gpu: 1 }, { name: 'deadline' }),
  ]) {
    cluster.store(edit);
    limits.push(limitOf(cluster));
  }
  t.strictSame(limits, [48, 24, 9, 8]);
});

t.test('the webhook, the bucket and the summary agree on a default with a dated grant', async (t) => {
  const cluster = clusterWith(plainProfile(), everyTeam(32), deadline(16));
  const { view } = cluster;
  t.equal(verdictOf(await cluster.apply(pod('a', 'p', { gpus: 48 }))), 'ok');
  t.match(verdictOf(await cluster.apply(pod('a', 'q', { gpus: 1 }))), /requested 1, used 48, limited 48/);
  const account = accountOf({ kind: 'Team', name: 'a' }, 'gpu');
  const { limit, isDefault, grants } = usageStatusOf(view, account, 0n);
  t.strictSame(
    { limit, isDefault, grants },
    {
      limit: 48,
      isDefault: undefined,
      grants: [
        { name: 'deadline', amount: 16 },
        { name: 'default-32', amount: 32 },
      ],
    },
  );
  t.strictSame(usageOf(account, { quota: view.quota, now: view.clock.now() }), {
    consumer: account.consumer,
    resourceType: 'gpu',
    used: 48,
    limit: 48,
  });
});

t.test("a top-up adds to a default budget of hours, and to a user's default", async (t) => {
  const profile = plainProfile({
    consumers: [{ kind: 'User', name: '{{ user }}' }, ...plainProfile().spec.consumers],
    metering: { budget: { consumer: 'Team', period: 'Month' } },
  });
  const cluster = clusterWith(
    profile,
    grant('*', { 'gpu/hours': 1000 }, { name: 'every-team' }),
    grant('a', { 'gpu/hours': 200 }, DATES),
    everyTeam(2, { kind: 'User' }),
    grant('ada', { gpu: 1 }, { kind: 'User', ...DATES }),
  );
  t.equal(limitOf(cluster, 'a', 'Team', 'gpu/hours'), 1200);
  t.equal(limitOf(cluster, 'ada', 'User'), 3);
});

t.test('each consumer has the whole of a default to itself', async (t) => {
  const cluster = clusterWith(namespace('b'), plainProfile(), everyTeam(2));
  const verdicts = [];
  for (const [ns, name] of ['a1', 'b1', 'a2'])
    verdicts.push(verdictOf(await cluster.apply(pod(ns, name, { gpus: 2 }))));
  t.match(verdicts, ['ok', 'ok', /^403 exceeded quota: Team a, gpu: requested 2, used 2, limited 2/]);
});

t.test(
  'an admin is warned of a grant that takes a consumer below the default, and of a default that cuts some off',
  async (t) => {
    const cluster = () => clusterWith(plainProfile(), everyTeam(8), pod('a', 'p', { gpus: 4 }));
    t.strictSame((await cluster().apply(grant('a', { gpu: 5 }))).warnings, [
      'this replaces the default of Team a, gpu, and does not add to it: its limit falls from 8 to 5; to add to it, give the grant a notAfter',
    ]);
    t.strictSame((await cluster().apply(everyTeam(2, { name: 'default-8' }))).warnings, [
      'this cuts off Team a, gpu from new work: it uses 4, and its limit falls to 2',
    ]);
    t.strictSame((await cluster().apply(grant('a', { gpu: 9 }))).warnings, []);
  },
);

t.test('an edit of a dated grant warns only if it lowers the limit', async (t) => {
  const stored = [plainProfile(), everyTeam(32), deadline(16), pod('a', 'p', { gpus: 40 })];
  const replaces =
    'this replaces the default of Team a, gpu, and does not add to it: its limit falls from 48';
  const cases = [
    ['another is added', deadline(1, { name: 'second' }), []],
    [
      'it loses its dates',
      grant('a', { gpu: 16 }, { name: 'deadline' }),
      [`${replaces} to 16; to add to it, give the grant a notAfter`],
    ],
    ['it becomes 0', deadline(0), [`${replaces} to 0`]],
    [
      'it shrinks',
      deadline(4),
      ['this cuts off Team a, gpu from new work: it uses 40, and its limit falls to 36'],
    ],
    [
      'the default shrinks under it',
      everyTeam(8, { name: 'default-32' }),
      ['this cuts off Team a, gpu from new work: it uses 40, and its limit falls to 24'],
    ],
  ];
  for (const [what, edit, expected] of cases)
    t.strictSame((await clusterWith(...stored).apply(edit)).warnings, expected, what);
});

t.test("a tenant's object cannot earn a default", async (t) => {
  const render = compileConsumer(new FieldCompiler(createCompilers().object), 'spec.grant.consumer', {
    kind: 'Team',
    name: '{{ trigger }}',
  });
  t.throws(() => render({ trigger: '*' }), { message: 'must not give *, which stands for every Team' });
});
