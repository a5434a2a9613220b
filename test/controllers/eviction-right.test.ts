import t from 'tap';
import { EvictionRight } from '../../src/controllers/eviction-right.ts';
import { plainProfile, pod, reservation, workloadPolicy } from '../builders.ts';
import { apiError, leaderWith } from '../in-memory-leader.ts';

const REVIEW = 'create selfsubjectaccessreviews';
const ASKS = [REVIEW, REVIEW, REVIEW];
const LIMITED = workloadPolicy('limits', { maxPendingTime: '5m' });

function setUp(...objects) {
  const leader = leaderWith(plainProfile(), ...objects);
  const right = new EvictionRight(leader);
  return { ...leader, right, reconcile: () => leader.reconcile(right) };
}

t.test('Berth asks whether it may evict only while something may need evicting', async (t) => {
  const annotations = { 'berth.dev/workload': '{"maxPendingTime":"5m"}' };
  const limited = (spec) => pod('a', 'p', { gpus: 1, metadata: { annotations }, ...spec });
  const inGroup = { 'berth.dev/workload': '{"group":{"kind":"Job.batch","name":"train"}}' };
  const claim = reservation('a', 'g', { gpu: 1 });
  const closed = {
    ...claim,
    metadata: { ...claim.metadata, labels: { 'berth.dev/group-claim': 'true' } },
    status: { conditions: [{ type: 'Granted', status: 'False', reason: 'Closed' }] },
  };
  const cases = [
    ['a policy with maxPendingTime', LIMITED, ASKS],
    ['a policy without it', workloadPolicy('limits', { maxRunTime: '5m' }), []],
    ['an unbound pod that has outlived its policy', limited(), ASKS],
    ['a bound one', limited({ nodeName: 'n' }), []],
    ['a running member of a group', limited({ nodeName: 'n', metadata: { annotations: inGroup } }), ASKS],
    ['the closed claim of a group', closed, ASKS],
  ];
  for (const [what, object, expected] of cases) t.strictSame(await setUp(object).reconcile(), expected, what);
});

t.test('the right to create evictions is checked again every 10 s', async (t) => {
  const { start, right, client, clock, cluster } = setUp(LIMITED);
  start(right);
  await clock.advance();
  t.match(client.bodies[0].spec.resourceAttributes, {
    verb: 'create',
    resource: 'pods',
    subresource: 'eviction',
  });
  client.isAllowed = false;
  cluster.store(pod('a', 'p', { gpus: 1 }));
  await clock.advance(9999);
  t.strictSame([client.writes.splice(0), right.isGranted], [ASKS, true]);
  await clock.advance(1);
  t.strictSame([client.writes, right.isGranted], [[REVIEW], false]);
});

t.test('Berth may delete only if it may also set the condition, and evict', async (t) => {
  for (const [deniedVerbs, expected] of [
    [[], [true, true]],
    [['delete'], [true, false]],
    [['patch'], [true, false]],
    [['create'], [false, false]],
  ]) {
    const { reconcile, right, client } = setUp(LIMITED);
    client.deniedVerbs = deniedVerbs;
    await reconcile();
    t.strictSame([right.isGranted, right.mayDelete], expected, `without [${deniedVerbs}]`);
  }
});

t.test('a check that fails grants nothing, and is tried again at once', async (t) => {
  const { reconcile, right, client } = setUp(LIMITED);
  client.fault = () => apiError(500);
  await t.rejects(reconcile());
  t.equal(right.isGranted, undefined);
  client.fault = () => undefined;
  await reconcile();
  t.equal(right.isGranted, true);
});
