// What a budget of hours admits.
import t from 'tap';
import { QUOTA_GATE } from '../../src/api/keys.ts';
import { draClaim, gpus, grant, inGroup, job, MODEL_LABEL, pod, range, reservation } from '../builders.ts';
import { chargesOf, clusterWith, verdictOf } from '../cluster.ts';
import { apiError } from '../in-memory-leader.ts';
import { member, members, queueWith } from '../queue/in-memory-queue.ts';
import { meteredProfile, spentRecord } from './builders.ts';

const NOW = Date.parse('2030-01-01T00:00:00Z');
const BUDGET = { budget: { consumer: 'Team', period: 'Month' } };
const SPENT = 'Team a, gpu/hours: the budget of 100 is spent; it renews on 2030-02-01 (UTC)';
const objects = (hours, spec = {}) => [
  meteredProfile(BUDGET, spec),
  grant('a', { gpu: 8, 'gpu/hours': 100 }),
  spentRecord(hours, NOW),
];
const onePod = (name = 'p') => pod('a', name, { gpus: 1 });

t.test('a create is admitted, warned from 90%, and refused once the budget is spent', async (t) => {
  const answer = async (hours, spec?, object = onePod()) => {
    const result = await clusterWith(...objects(hours, spec)).apply(object);
    return [verdictOf(result), ...result.warnings];
  };
  const nearly = 'Team a, gpu/hours: 90% of the budget of 100 is spent; it renews on 2030-02-01 (UTC)';
  t.strictSame(await answer(89), ['ok']);
  t.strictSame(await answer(90), ['ok', nearly]);
  t.strictSame(await answer(90, {}, job('a', 'j', 1, { gpus: 1 })), ['ok', nearly], 'a Job is warned too');
  t.strictSame(await answer(100), [`403 exceeded quota: ${SPENT}`]);
  t.strictSame(await answer(100, { whenExhausted: 'Queue' }), ['ok', SPENT]);
  t.strictSame(await answer(100, { whenExhausted: 'Warn' }), [
    'ok',
    `exceeded quota: ${SPENT} (admitted, since whenExhausted is Warn)`,
  ]);
  t.strictSame(await answer(100, {}, pod('a', 'cpu')), ['ok'], 'a pod without devices');
});

t.test('a budget stays spent while the figures in the progress record are damaged', async (t) => {
  const cluster = clusterWith(...objects(100));
  const record = spentRecord(100, NOW);
  cluster.store({
    ...record,
    spec: { ...record.spec, progress: { ...record.spec.progress, spent: 'damaged' } },
  });
  t.equal(verdictOf(await cluster.apply(onePod())), `403 exceeded quota: ${SPENT}`);
});

t.test('a prepaid pod, a DRA claim and a gate lifted by hand are refused once hours are spent', async (t) => {
  const reserved = {
    ...reservation('a', 'r', { gpu: 1 }, 'p'),
    status: { conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }] },
  };
  t.match(verdictOf(await clusterWith(...objects(100), reserved).apply(onePod())), SPENT);
  t.match(verdictOf(await clusterWith(...objects(100)).apply(draClaim('a', 'c', [gpus(1)]))), SPENT);
  const gated = pod('a', 'p', { gpus: 1, gates: ['example.com/gate'] });
  t.match(verdictOf(await clusterWith(...objects(100), gated).apply(onePod())), SPENT);
});

t.test('a DRA claim from before the budget was spent starts no new pod', async (t) => {
  for (const whenExhausted of ['Deny', 'Queue']) {
    const cluster = clusterWith(...objects(100, { whenExhausted }), draClaim('a', 'kept', [gpus(1)]));
    t.match(verdictOf(await cluster.apply(pod('a', 'p', { claims: ['kept'] }))), SPENT, whenExhausted);
  }
});

t.test('a queued pod that names a DRA claim waits while the budget is spent', async (t) => {
  const queue = queueWith(...objects(100, { whenExhausted: 'Queue' }), draClaim('a', 'kept', [gpus(1)]));
  await queue.add(pod('a', 'p', { claims: ['kept'], gates: [QUOTA_GATE] }));
  await queue.settle();
  t.strictSame(queue.newEvents(), [`Normal QuotaQueued Pod p: waiting for hours: ${SPENT}`]);
  queue.cluster.store(spentRecord(0, NOW));
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('a group whose pods name a DRA claim waits if the budget is spent before it starts', async (t) => {
  const queue = queueWith(...objects(99, { whenExhausted: 'Queue' }), draClaim('a', 'kept', [gpus(1)]));
  const [first, second] = ['g0', 'g1'].map((name) =>
    pod('a', name, { claims: ['kept'], metadata: inGroup('g', 2) }),
  );
  await queue.add(first, second);
  queue.cluster.store(spentRecord(100, NOW));
  await queue.settle();
  t.strictSame(queue.waiting(), ['g0', 'g1']);
});

t.test('a group that was granted before the budget was spent starts whole', async (t) => {
  const queue = queueWith(...objects(99, { whenExhausted: 'Queue' }));
  await queue.add(...members('g', 2));
  queue.client.fault = (line) => (/pods.* g1$/.test(line) ? apiError(500) : undefined);
  await queue.settle();
  t.strictSame(queue.waiting(), ['g1']);
  queue.cluster.store(spentRecord(100, NOW));
  queue.client.fault = () => undefined;
  queue.changeLeader();
  await queue.settle();
  t.strictSame(queue.waiting(), []);
});

t.test('the pods that a group has beyond its size do not get past a spent budget', async (t) => {
  const queue = queueWith(
    ...objects(99, { whenExhausted: 'Queue' }),
    grant('a', { gpu: 2, 'gpu/hours': 100 }),
  );
  await queue.add(...range(4).map((i) => member('g', 2, `g${i}`)));
  await queue.settle();
  queue.cluster.store(spentRecord(100, NOW));
  queue.end('g0', 'Succeeded');
  await queue.settle();
  t.strictSame(queue.waiting(), ['g2', 'g3']);
});

t.test('a running pod can still be changed once the budget is spent', async (t) => {
  const running = onePod();
  const labelled = { ...running, metadata: { ...running.metadata, labels: { a: 'b' } } };
  t.equal(verdictOf(await clusterWith(...objects(100), running).apply(labelled)), 'ok');
});

t.test('what waits is released by a top-up, and when the budget renews', async (t) => {
  const queue = queueWith(...objects(100, { whenExhausted: 'Queue' }));
  await queue.add(onePod('first'));
  await queue.settle();
  t.strictSame(queue.newEvents(), [`Normal QuotaQueued Pod first: waiting for hours: ${SPENT}`]);
  await queue.add(grant('a', { 'gpu/hours': 1 }, { name: 'top-up', notAfter: '2030-01-02T00:00:00Z' }));
  await queue.settle();
  t.strictSame(queue.waiting(), []);

  await queue.after(86_400_000);
  await queue.add(onePod('second'));
  await queue.after(30 * 86_400_000 - 1000);
  t.strictSame(queue.waiting(), ['second']);
  await queue.after(1000);
  t.strictSame(queue.waiting(), []);
});

t.test('a bad time zone, price or budget is refused with its cause', async (t) => {
  const hoursModel = {
    modelLabel: MODEL_LABEL,
    models: [{ name: 'hours', limited: true, labelValues: ['x'] }],
  };
  const cases = [
    [
      meteredProfile({ timeZone: 'Europe/Pariss' }),
      'spec.metering.timeZone: "Europe/Pariss" is not an IANA time zone; did you mean "Europe/Paris"?',
    ],
    [meteredProfile({ timeZone: '+05:00' }), 'spec.metering.timeZone: "+05:00" is not an IANA time zone'],
    [
      meteredProfile({ hourlyPrice: '$2' }),
      'must be a number in quotes, such as "2.50", with no sign or currency',
    ],
    [
      meteredProfile({ budget: { consumer: 'Dept', period: 'Month' } }),
      'spec.metering.budget.consumer: no consumer has the kind "Dept"; choose from Team',
    ],
    [meteredProfile(BUDGET, hoursModel), 'spec.models[0].name: with spec.metering.budget, hours is reserved'],
    [meteredProfile({}, { quota: 'None' }), 'spec.metering: needs consumers to bill'],
  ];
  for (const [profile, message] of cases) t.match(verdictOf(await clusterWith().apply(profile)), message);

  const cluster = clusterWith(meteredProfile({}, hoursModel), grant('a', { gpu: 4, 'gpu/hours': 1 }));
  const { lineItems } = await cluster.apply(pod('a', 'p', { gpus: 1, nodeSelector: { [MODEL_LABEL]: 'x' } }));
  t.strictSame(
    chargesOf({ lineItems }),
    { gpu: 1, 'gpu/hours': 1 },
    'without a budget, a model named hours is a model',
  );
});

t.test('a grant of hours to a kind that has no budget gets a warning', async (t) => {
  const warningsFor = async (kind) =>
    (await clusterWith(...objects(0)).apply(grant('b', { 'gpu/hours': 5 }, { kind }))).warnings;
  t.strictSame(await warningsFor('User'), [
    'its gpu/hours limits nothing, as spec.metering.budget of that profile is for the kind Team',
  ]);
  t.strictSame(await warningsFor('Team'), []);
});
