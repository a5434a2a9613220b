// Users as consumers.
import t from 'tap';
import { accountOf, bucketName } from '../../src/quota/account.ts';
import { grant, inGroup, plainProfile, pod, workloadPolicy } from '../builders.ts';
import { clusterWith, verdictOf } from '../cluster.ts';
import { asUser, USER_FROM_ANNOTATION, USER_THEN_TEAM } from '../metering/builders.ts';
import { queueWith } from '../queue/in-memory-queue.ts';
import { poolGrant, preemptible, sharingSpec, TEAM_THEN_POOL } from '../sharing/builders.ts';

const everyUser = (allowances) => grant('*', allowances, { kind: 'User', name: 'every-user' });
const objects = (spec = {}) => [
  plainProfile({ consumers: USER_THEN_TEAM, ...spec }),
  USER_FROM_ANNOTATION,
  grant('a', { gpu: 8 }),
  everyUser({ gpu: 2 }),
];
const podOf = (user, name, gpus = 2, more = {}) => pod('a', name, { gpus, metadata: asUser(user), ...more });

t.test('each user has a limit of their own, however alike their names', async (t) => {
  const cluster = clusterWith(...objects());
  const names = ['Some.User@example.org', 'some-user-example-org', 'oidc:12 34', 'oidc:12-34'];
  for (const [i, user] of names.entries())
    t.equal(verdictOf(await cluster.apply(podOf(user, `p${i}`))), 'ok', user);
  t.equal(new Set(names.map((name) => bucketName(accountOf({ kind: 'User', name }, 'gpu')))).size, 4);
  t.match(
    verdictOf(await cluster.apply(podOf(names[2], 'more', 1))),
    /^403 exceeded quota: User oidc:12 34, gpu: requested 1, used 2, limited 2/,
  );
});

t.test('a pod with no user pays only the other consumers', async (t) => {
  const { lineItems } = await clusterWith(...objects()).apply(pod('a', 'p', { gpus: 8 }));
  t.strictSame(
    lineItems[0].charges.map(({ account }) => account.consumer),
    [{ kind: 'Team', name: 'a' }],
  );
});

t.test("a pod's user is fixed when it is created", async (t) => {
  const cluster = clusterWith(...objects());
  const { object } = await cluster.apply(podOf('ada', 'p'));
  await cluster.apply({ ...object, metadata: { ...object.metadata, annotations: { user: 'bob' } } });
  cluster.remove(USER_FROM_ANNOTATION);
  t.equal(cluster.view.quota.tally(accountOf({ kind: 'User', name: 'ada' }, 'gpu')).total, 2000n);
});

t.test('a user that cannot be worked out refuses the pod, and names the policy', async (t) => {
  const strict = workloadPolicy('hub', { user: '{{ trigger.metadata.annotations.user }}' });
  t.match(
    verdictOf(await clusterWith(...objects(), strict).apply(pod('a', 'p', { gpus: 1 }))),
    /^422 .*WorkloadPolicy hub: spec.user: /,
  );
  for (const user of ['*', 'x'.repeat(254)])
    t.match(verdictOf(await clusterWith(...objects()).apply(podOf(user, 'p'))), /^422 .*spec.user: must/);
});

t.test('a profile is refused if a pod with no user would escape it', async (t) => {
  const [user, team, pool] = [USER_THEN_TEAM[0], ...TEAM_THEN_POOL];
  const verdictFor = async (spec) => verdictOf(await clusterWith().apply(plainProfile(spec)));
  t.match(
    await verdictFor({ consumers: [user] }),
    '422 spec.consumers: a pod that has no user would cost nobody anything',
  );
  t.match(
    await verdictFor(sharingSpec({}, { consumers: [team, user, pool] })),
    '422 spec.consumers[1]: with spec.sharing, a consumer that reads user must come before the team',
  );
  t.equal(await verdictFor(sharingSpec({}, { consumers: [user, team, pool] })), 'ok');
});

t.test('a profile warns if its users have no default', async (t) => {
  t.strictSame((await clusterWith().apply(objects()[0])).warnings, [
    'a User with no grant of its own can have no gpu; for a default, grant some to the User "*"',
  ]);
});

t.test('a user at their limit holds up nobody else in the team', async (t) => {
  const queue = queueWith(...objects({ whenExhausted: 'Queue' }));
  await queue.add(podOf('ada', 'first'), podOf('ada', 'second'), podOf('bob', 'third'));
  await queue.settle();
  t.strictSame(queue.waiting(), ['second']);
});

t.test("a user at their limit keeps none of the team's last room from the others", async (t) => {
  const queue = queueWith(...objects({ whenExhausted: 'Queue' }), grant('a', { gpu: 3 }));
  await queue.add(podOf('ada', 'first'), podOf('ada', 'second'), podOf('bob', 'third', 1));
  await queue.settle();
  t.strictSame(queue.waiting(), ['second']);
});

t.test("a user at their cap on borrowing keeps none of the pool's last room from the team", async (t) => {
  const queue = queueWith(
    ...objects(sharingSpec({}, { consumers: [USER_THEN_TEAM[0], ...TEAM_THEN_POOL] })),
    grant('a', { gpu: 0, 'gpu/preemptible': 8 }),
    everyUser({ 'gpu/preemptible': 2 }),
    poolGrant({ gpu: 3 }),
  );
  const loanOf = (user, name, gpus) => preemptible('a', name, { gpus, metadata: asUser(user) });
  await queue.add(loanOf('ada', 'first', 2), loanOf('ada', 'second', 2), loanOf('bob', 'third', 1));
  await queue.settle();
  t.strictSame(queue.waiting(), ['second']);
});

t.test("a group's claim and its pods count once for their user", async (t) => {
  const queue = queueWith(...objects({ whenExhausted: 'Queue' }));
  const { labels, annotations } = inGroup('g', 2);
  const metadata = { labels, annotations: { ...annotations, user: 'ada' } };
  await queue.add(
    ...['g0', 'g1'].map((name) => pod('a', name, { gpus: 1, metadata })),
    podOf('ada', 'more', 1),
  );
  await queue.settle();
  t.strictSame(
    [
      queue.waiting(),
      queue.claims(),
      queue.view.quota.tally(accountOf({ kind: 'User', name: 'ada' }, 'gpu')).total,
    ],
    [['more'], [2], 2000n],
  );
});
