// Berth's arithmetic and CEL, against the API server's own. Also the client, on a real server.
import fc from 'fast-check';
import t from 'tap';
import { pod as podSchema } from '../src/api/pod.ts';
import { parseAmount } from '../src/api/quantity.ts';
import { LEASES } from '../src/api/resource.ts';
import { KubeClient } from '../src/kube/client.ts';
import { systemClock as clock } from '../src/kube/clock.ts';
import { loadConfig } from '../src/kube/config.ts';
import { LeaderElector } from '../src/kube/leader-election.ts';
import { eventHandlerStore, listAndWatch } from '../src/kube/reflector.ts';
import { podRequests } from '../src/quota/pod-requests.ts';
import { podSpec, SEEDED } from '../test/arbitraries.ts';
import { configMap, GPU, pod, range } from '../test/builders.ts';
import { EXPRESSIONS, SUBJECT } from '../test/cel/expressions.ts';
import { FaultProxy } from './proxy.ts';
import { eventually, waitFor, World } from './world.ts';

const world = await World.start(t, { replicas: 0, fleet: false });
const DRY_RUN = { query: { dryRun: 'All' } };

async function proxied(t) {
  const proxy = new FaultProxy();
  const { plane } = world.sandbox;
  const { token } = loadConfig({ kubeconfig: plane.kubeconfig }).getCurrentUser();
  const kubeconfig = plane.writeKubeconfig('proxied', token, [
    await proxy.listen(t, world.sandbox, plane.apiServers[0].url),
  ]);
  const client = new KubeClient(loadConfig({ kubeconfig }), 'cli');
  t.teardown(() => client.close());
  return { proxy, client };
}

t.test('quantities and the pod formula agree with native ResourceQuota on generated pods', async (t) => {
  const ns = await world.namespace('native');
  const names = ['cpu', 'memory', GPU];
  const quota = {
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { namespace: ns, name: 'q' },
    spec: { hard: Object.fromEntries(names.map((name) => [`requests.${name}`, '1E'])) },
  };
  await world.mustCreate(quota);
  await waitFor('the quota', async () => (await world.get(quota)).status.used);
  const totals = names.map(() => 0n);
  for (const [i, spec] of fc.sample(podSpec, { ...SEEDED, numRuns: 100 }).entries()) {
    // A quota on cpu and memory needs both in every container.
    for (const { resources } of [...spec.containers, ...spec.initContainers])
      Object.assign(resources.requests, { cpu: '0', memory: '0', ...resources.requests });
    const generated = pod(ns, `p${i}`, spec);
    await waitFor('the pod to be stored', async () => (await world.create(generated)).code === 200, {
      timeout: 5000,
    });
    const requests = podRequests(podSchema.parse(generated));
    for (const [j, name] of names.entries()) totals[j] += requests.get(name) ?? 0n;
    const used = async () => {
      const { status } = await world.get(quota);
      return names.map((name) => parseAmount(status.used[`requests.${name}`]));
    };
    await eventually(t, used, totals, `pod ${i}`, 5000);
  }
});

t.test('CEL agrees with a ValidatingAdmissionPolicy', async (t) => {
  const type = { apiVersion: 'admissionregistration.k8s.io/v1' };
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] },
  ];
  for (const [i, [source]] of EXPRESSIONS.entries()) {
    const metadata = { name: `e${i}` };
    // Both outcomes fail a validation, so that every policy is heard from.
    const validations = ['true', 'false'].map((message) => ({
      expression: `(${source.replaceAll('trigger', 'object')}) != ${message}`,
      message,
    }));
    await world.apply(
      {
        ...type,
        kind: 'ValidatingAdmissionPolicy',
        metadata,
        spec: { matchConstraints: { resourceRules }, validations },
      },
      {
        ...type,
        kind: 'ValidatingAdmissionPolicyBinding',
        metadata,
        spec: {
          policyName: metadata.name,
          validationActions: ['Warn'],
          matchResources: { objectSelector: { matchLabels: { which: metadata.name } } },
        },
      },
    );
  }
  for (const [i, [source, expected]] of EXPRESSIONS.entries()) {
    const subject = {
      ...SUBJECT,
      metadata: { ...SUBJECT.metadata, labels: { ...SUBJECT.metadata.labels, which: `e${i}` } },
    };
    const warning = await waitFor(
      'the policy',
      async () => (await world.create(subject, DRY_RUN)).warnings[0],
    );
    t.equal(/resulted in error/.test(warning) ? 'error' : warning.endsWith(': true'), expected, source);
  }
});

t.test('one replica leads, steps down when it cannot renew, and hands over when it stops', async (t) => {
  const installation = { namespace: 'default', name: 'election' };
  const { proxy, client } = await proxied(t);
  const log = [];
  const campaign = (identity, through) => {
    const stop = new AbortController();
    const lead = (signal) => (
      log.push(`+${identity}`),
      signal.addEventListener('abort', () => log.push(`-${identity}`))
    );
    const done = new LeaderElector({
      client: through,
      clock,
      installation,
      identity,
      leaseSeconds: 4,
      lead,
      onError() {},
    }).run(stop.signal);
    t.teardown(() => (stop.abort(), done));
    return () => (stop.abort(), done);
  };
  const stopA = campaign('a', client);
  await waitFor('a', () => log.length > 0);
  const stopB = campaign('b', world.admin);
  proxy.fault = () => 'hang';
  await eventually(t, () => log, ['+a', '-a', '+b'], 'never two at once');
  await stopA();
  await stopB();
  t.equal((await world.admin.get(LEASES, installation)).spec.holderIdentity, '');
});

t.test('list-and-watch pages, and recovers from a stall, a refusal and a restarted server', async (t) => {
  const ns = await world.namespace('reflected');
  const labelled = (name) => configMap(ns, name, {}, { labels: { reflected: 'yes' } });
  for (const batch of range(11))
    await Promise.all(range(50).map((i) => world.create(labelled(`m${batch}-${i}`))));
  const { proxy, client } = await proxied(t);
  const [seen, faults] = [new Set(), []];
  const sink = {
    ...eventHandlerStore(({ metadata }) => seen.add(metadata.name)),
    setWatchError: (fault) => faults.push(fault?.message),
  };
  const stop = new AbortController();
  const done = listAndWatch(client, await world.resourceOf(labelled('')), sink, {
    clock,
    signal: stop.signal,
    watchSeconds: 2,
    query: { labelSelector: 'reflected' },
  });
  t.teardown(() => (stop.abort(), done));
  const lists = () => proxy.requests.filter((line) => line.includes('limit=500')).length;
  const arrives = async (name) => {
    await waitFor(`${name} to be stored`, async () => (await world.create(labelled(name))).code === 200);
    await eventually(t, () => seen.has(name), true, name);
  };

  await eventually(t, () => [seen.size, lists()], [550, 2], 'two pages');
  proxy.stalled = /configmaps/;
  await world.mustCreate(labelled('during-stall'));
  const before = proxy.requests.length;
  await waitFor('the stalled watch to be given up', () => proxy.requests.length > before);
  t.notOk(seen.has('during-stall'));
  proxy.stalled = undefined;
  await arrives('after-stall');
  t.equal(lists(), 2, 'with no new list');

  proxy.fault = () => 500;
  await eventually(t, () => faults.at(-1), 'cannot watch configmaps: injected fault', 'a fault is reported');
  proxy.fault = (line) => (line.includes('watch=true') && lists() === 2 ? 410 : undefined);
  await eventually(t, () => [lists(), faults.at(-1)], [4, undefined], '410 brings a new list');

  const [server] = world.sandbox.plane.apiServers;
  await server.process.stop();
  server.process.start();
  await arrives('after-restart');
});
