import { PassThrough } from 'node:stream';
import t from 'tap';
import { admit, admitUnidentified } from '../../src/admission/admit.ts';
import { parseReview } from '../../src/admission/review.ts';
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { POD } from '../../src/api/resource.ts';
import { Callers } from '../../src/server/callers.ts';
import { createHealth } from '../../src/server/health.ts';
import { createWebhook } from '../../src/server/webhook.ts';
import { View } from '../../src/state/view.ts';
import { FailureLog } from '../../src/telemetry/failure-log.ts';
import { createAgentMetrics, createMetrics, withoutTeams } from '../../src/telemetry/metrics.ts';
import { reviewOf } from '../admission/review.ts';
import { grant, plainProfile, pod, reservation } from '../builders.ts';
import { clusterWith, strictLog, verdictOf } from '../cluster.ts';
import { manualClock } from '../in-memory-leader.ts';
import { podAt } from './pods.ts';

const ADDRESS = '10.0.0.7';

/** Both ports of a replica. `authorizer` answers its SubjectAccessReviews. */
function replica({ listed = true } = {}) {
  const [clock, metrics, logged, asked, admitted] = [manualClock(), createMetrics(), [], [], []];
  const log = { ...strictLog, warn: (fields, message) => logged.push({ ...fields, message }) };
  const view = new View(DEFAULT_INSTALLATION, clock, log);
  const authorizer = { answer: async () => false };
  const client = {
    create: async (_, { spec }) => (asked.push(spec), { status: { allowed: await authorizer.answer() } }),
  };
  const failures = new FailureLog(log, metrics, clock);
  const callers = new Callers(['proxies'], { view, client, metrics, log, failures });
  const pods = view.kinds.add(POD);
  if (listed) pods.beginList().commit(pods.version);
  const webhook = createWebhook({
    admit: async (phase) => (admitted.push(phase), {}),
    whyRefused: (address) => callers.whyNoWebhook(address),
    isDraining: () => false,
    maxInFlight: 10,
    metrics,
    log,
  });
  const health = createHealth({
    whyNotReady: () => undefined,
    registry: metrics.registry,
    whyNoTeamMetrics: (address) => callers.whyNoTeamMetrics(address),
  });
  metrics.bucketLimit.set({ consumer_kind: 'Team', consumer_name: 'vision', resource_type: 'gpu' }, 8);
  const post = (url = '/validate', payload = reviewOf(pod('a', 'p')), remoteAddress = ADDRESS) =>
    webhook.inject({
      method: 'POST',
      url,
      payload,
      remoteAddress,
      headers: { 'content-type': 'application/json' },
    });
  const get = (url) => health.inject({ url, remoteAddress: ADDRESS });
  const seesTeams = async () => (await get('/metrics')).body.includes('vision');
  return { callers, clock, pods, webhook, authorizer, logged, asked, admitted, post, get, seesTeams };
}

t.test("only a tenant's pod is refused, and shown no team", async (t) => {
  const later = { created: '2030-01-02T00:00:00Z' };
  const tenant = podAt('a', 'p', [ADDRESS]);
  const cases = [
    ['no pod', [], true],
    ["a tenant's pod", [tenant], false],
    ["a pod on the host's network", [podAt('a', 'p', [ADDRESS], { hostNetwork: true })], true],
    ...['kube-system', 'berth-system', 'proxies'].map((ns) => [ns, [podAt(ns, 'p', [ADDRESS])], true]),
    ["a proxy that got a lost pod's address", [tenant, podAt('proxies', 'p', [ADDRESS], later)], true],
    ['a node that got it', [tenant, podAt('b', 'p', [ADDRESS], { ...later, hostNetwork: true })], true],
    [
      "a tenant that got a proxy's",
      [podAt('proxies', 'p', [ADDRESS]), podAt('a', 'p', [ADDRESS], later)],
      false,
    ],
    ['either of the two', [podAt('proxies', 'p', [ADDRESS]), tenant], false],
  ];
  for (const [what, showing, isServed] of cases) {
    const { pods, post, seesTeams } = replica();
    for (const one of showing) pods.upsert(one);
    t.strictSame([(await post()).statusCode, await seesTeams()], [isServed ? 200 : 403, isServed], what);
  }
});

t.test('a refusal comes before the body is read, on every path, and closes the connection', async (t) => {
  const { pods, post, admitted } = replica();
  pods.upsert(podAt('a', 'p', [ADDRESS]));
  for (const url of ['/validate', '/mutate', '/bind', '/require', '/advise', '/probe/fixed', '/other']) {
    const { statusCode, headers } = await post(url, '{not JSON');
    t.strictSame([statusCode, headers.connection], [403, 'close'], url);
  }
  t.strictSame(admitted, []);
});

t.test("a request that began before its pod's address was known is refused", async (t) => {
  const { pods, post, webhook, admitted } = replica();
  const body = new PassThrough();
  webhook.addHook('preParsing', async () => {
    pods.upsert(podAt('a', 'p', [ADDRESS]));
    body.end(JSON.stringify(reviewOf(pod('a', 'p'))));
  });
  t.strictSame([(await post('/validate', body)).statusCode, admitted], [403, []]);
});

t.test('a caller whose address is lost is refused', async (t) => {
  const { callers } = replica();
  t.equal(callers.whyNoWebhook(undefined), 'the connection is closed');
  t.equal(await callers.whyNoTeamMetrics(undefined), 'the connection is closed');
});

t.test('every refusal is counted, and each namespace is logged once a minute', async (t) => {
  const { pods, post, get, clock, logged } = replica();
  pods.upsert(podAt('a', 'p', [ADDRESS]));
  pods.upsert(podAt('b', 'q', ['10.0.0.8']));
  for (const address of [ADDRESS, ADDRESS, '10.0.0.8']) await post(undefined, undefined, address);
  await clock.advance(60_000);
  await post();
  t.strictSame(
    logged.map(({ pod }) => pod),
    ['a/p', 'b/q', 'a/p'],
  );
  t.match((await get('/metrics')).body, /{port="webhook"} 4\n.*{port="metrics"} 1\n/);
});

t.test("a tenant's pod still gets the probes and the other series, and is told what it lacks", async (t) => {
  const { pods, get } = replica();
  pods.upsert(podAt('a', 'p', [ADDRESS]));
  for (const url of ['/healthz', '/readyz']) t.equal((await get(url)).body, 'ok\n');
  t.match(
    (await get('/metrics')).body,
    /^# Series that name teams are left out: the ServiceAccount a\/default .*nonResourceURLs[^]*\nberth_leader 0/,
  );
});

t.test("a ServiceAccount's access is asked for twice a minute, and outlasts an outage", async (t) => {
  const { pods, seesTeams, authorizer, asked, clock } = replica();
  pods.upsert(podAt('monitoring', 'p', [ADDRESS], { serviceAccountName: 'prometheus' }));
  const after = async (answer) => {
    authorizer.answer = answer;
    await clock.advance(30_000);
    return seesTeams();
  };
  const outage = () => Promise.reject(new Error('no answer'));
  t.equal(await after(outage), false, 'nobody is let in on a guess');
  t.equal(await after(async () => true), true);
  t.strictSame(await Promise.all([seesTeams(), seesTeams()]), [true, true]);
  t.equal(asked.length, 2);
  t.strictSame(asked[1], {
    user: 'system:serviceaccount:monitoring:prometheus',
    groups: ['system:authenticated', 'system:serviceaccounts', 'system:serviceaccounts:monitoring'],
    nonResourceAttributes: { verb: 'get', path: '/metrics' },
  });
  t.equal(await after(outage), true);
  t.equal(await after(async () => false), false);
});

t.test('no label that every pod can read names a team, on a replica or the agent', async (t) => {
  const labels = [withoutTeams(createMetrics().registry), createAgentMetrics().registry]
    .flatMap((registry) => registry.getMetricsAsArray())
    .flatMap(({ labelNames }) => labelNames);
  const harmless =
    'alignment binary configuration emulation kind method min_compatibility outcome phase port reason resolution resource_type result task';
  t.strictSame([...new Set(labels)].sort(), harmless.split(' '));
});

t.test('until pods are listed, nobody sees a team', async (t) => {
  const { pods, seesTeams } = replica({ listed: false });
  t.equal(await seesTeams(), false);
  pods.beginList().commit(pods.version);
  t.equal(await seesTeams(), true);
});

t.test("until pods are listed, Berth only validates its own kinds, and quotes no team's limit", async (t) => {
  const why = replica({ listed: false }).callers.whyUnidentified;
  const { admissionDeps } = clusterWith(plainProfile(), grant('a', { gpu: 1 }));
  const answer = (object, phase = 'validate') =>
    admitUnidentified(phase, parseReview(reviewOf(object)), admissionDeps, 0, why);
  const waiting = 'waiting for the list of Pod objects';
  const granted = { conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }] };
  for (const object of [
    pod('a', 'p', { gpus: 2 }),
    { ...reservation('a', 'r', { gpu: 2 }), status: granted },
  ])
    t.equal(verdictOf(await answer(object)), `429 ${waiting}; retry`);
  t.strictSame(await answer(pod('a', 'p', { gpus: 2 }), 'advise'), {
    warnings: [`Berth passed over this request: ${waiting}`],
  });
  t.match(verdictOf(await answer(grant('a', { gpu: `${'9'.repeat(30)}E` }))), /^422 /);

  const doubtful = grant('a', { gpus: 1 });
  t.ok((await admit('validate', parseReview(reviewOf(doubtful)), admissionDeps, 0)).warnings.length > 0);
  t.strictSame(await answer(doubtful), { refusal: undefined });
});
