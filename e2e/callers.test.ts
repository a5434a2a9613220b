// Who may call a replica. Pods get addresses in 127.0.0.0/8, and the test calls the replica's own ports from those.
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { Agent, request as httpsRequest } from 'node:https';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS } from '../src/api/resource.ts';
import { grantRules } from '../src/sandbox/installation.ts';
import { reviewOf } from '../test/admission/review.ts';
import { plainProfile, pod } from '../test/builders.ts';
import { runningAt } from '../test/server/pods.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false, flags: ['--trusted-namespace=proxies'] });
const [replica] = world.sandbox.replicas;
await world.enforce(plainProfile());
await world.team('vision', { gpu: 2 });
for (const ns of ['tenant', 'proxies', 'monitoring']) await world.namespace(ns, {});
await world.usedOnceShown('vision');

async function runPod(ns, name, address, spec = {}) {
  const object = pod(ns, name, spec);
  await world.mustCreate(object);
  await world.patch(object, { status: runningAt([address]) }, 'status');
  return object;
}

async function answerTo(request, body?) {
  const [response] = await once(request.end(body), 'response');
  return { code: response.statusCode, body: await text(response), isReused: request.reusedSocket };
}

/** Sends the review of a pod of Team vision, as the API server would. */
const review = (localAddress, gpus = 3, agent = false) =>
  answerTo(
    httpsRequest(`https://127.0.0.1:${replica.port}/validate`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      rejectUnauthorized: false,
      localAddress,
      agent,
    }),
    JSON.stringify(reviewOf(pod('vision', 'p', { gpus, metadata: { uid: 'p' } }))),
  );
const get = (localAddress, path = '/metrics') =>
  answerTo(httpRequest(new URL(path, replica.metricsUrl), { localAddress, agent: false }));
const untilRefused = (address) => waitFor('a refusal', async () => (await review(address)).code === 403);
const USAGE = /exceeded quota.*requested 3, used 0, limited 2/;
const SERIES = /^berth_bucket_limit{.*consumer_name="vision".*} 2$/m;

await t.test("a tenant's pod can neither call the webhook nor read another team's series", async (t) => {
  const agent = new Agent({ keepAlive: true });
  t.teardown(() => agent.destroy());
  t.match((await review('127.0.1.1', 3, agent)).body, USAGE, 'an address that is no pod is answered');
  await runPod('tenant', 'curious', '127.0.1.1');
  await untilRefused('127.0.1.1');

  t.match(await review('127.0.1.1', 2, agent), { code: 403, isReused: true, body: /trustedNamespaces/ });
  t.strictSame((await world.bucket('vision')).status.holds ?? [], []);
  const scrape = await get('127.0.1.1');
  t.match(scrape, { code: 200, body: /^berth_refused_callers_total{port="webhook"} 2$/m });
  t.notMatch(scrape.body, /vision/);
  t.match(await get('127.0.1.1', '/readyz'), { code: 200 });
  t.equal(replica.process.log.match(/"pod":"tenant\/curious".*refused a call from a pod/g).length, 1);
});

await t.test('proxies and nodes are served, and so is a Prometheus that sends no token', async (t) => {
  const account = { namespace: 'monitoring', name: 'default' };
  await world.apply(
    ...grantRules(account, { name: 'scrape' }, [{ nonResourceURLs: ['/metrics'], verbs: ['get'] }]),
  );
  const prometheus = await world.as(t, account);
  await waitFor('the role to apply', async () => {
    const attributes = { nonResourceAttributes: { verb: 'get', path: '/metrics' } };
    const kind = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview' };
    return (await prometheus.create({ ...kind, metadata: {}, spec: attributes })).object.status.allowed;
  });
  await world.namespace('kube-system', {});
  await runPod('kube-system', 'konnectivity', '127.0.2.1');
  await runPod('proxies', 'tunnel', '127.0.2.2');
  await runPod('tenant', 'on-the-host', '127.0.2.3', { hostNetwork: true });
  await runPod('monitoring', 'prometheus', '127.0.2.4');
  // Events come in order, so once the last pod is known, all are.
  await untilRefused('127.0.2.4');

  for (const address of ['127.0.2.1', '127.0.2.2', '127.0.2.3']) {
    t.match((await review(address)).body, USAGE, address);
    t.match((await get(address)).body, SERIES, address);
  }
  t.match((await get('127.0.2.4')).body, SERIES);
});

await t.test('a pod that has finished or is deleted gives up its address', async (t) => {
  const finishing = await runPod('tenant', 'finishing', '127.0.3.1');
  const deleted = await runPod('tenant', 'deleted', '127.0.3.2');
  await untilRefused('127.0.3.2');
  await world.patch(finishing, { status: { phase: 'Succeeded' } }, 'status');
  await world.remove(deleted);
  for (const address of ['127.0.3.1', '127.0.3.2'])
    await eventually(t, async () => (await review(address)).body, USAGE, address);
});

await t.test(
  'doctor names the value when the API server calls through a pod that is not trusted',
  async (t) => {
    const sockets = new Set();
    const tunnel = createServer((client) => {
      const backend = connect({ host: '127.0.0.1', port: replica.port, localAddress: '127.0.4.1' });
      for (const socket of [client, backend]) sockets.add(socket.on('error', () => socket.destroy()));
      client.pipe(backend).pipe(client);
    });
    await once(tunnel.listen(0, '127.0.0.1'), 'listening');
    t.teardown(() => (tunnel.close(), sockets.forEach((socket) => socket.destroy())));
    const proxy = await runPod('monitoring', 'proxy', '127.0.4.1');
    await untilRefused('127.0.4.1');
    for (const kind of [MUTATING_CONFIGURATIONS, VALIDATING_CONFIGURATIONS]) {
      const { webhooks } = await world.admin.get(kind, { name: 'berth' });
      const value = webhooks[0].clientConfig.url.replace(/:\d+/, `:${tunnel.address().port}`);
      await world.admin.patch(kind, { name: 'berth' }, [
        { op: 'replace', path: '/webhooks/0/clientConfig/url', value },
      ]);
    }
    const doctor = async () => (await world.berth(['doctor'])).stdout;
    await eventually(
      t,
      doctor,
      /fail +webhook: .*a pod in the namespace monitoring.*\n +run helm upgrade with that namespace in trustedNamespaces/,
      'it is refused',
    );
    t.equal((await world.create(pod('vision', 'ungoverned'))).code, 200);

    await world.remove(proxy);
    await runPod('kube-system', 'proxy', '127.0.4.1');
    await eventually(t, doctor, /ok +webhook: the API server reaches Berth/, 'from kube-system it is not');
  },
);
