// The agent, on two real kubelets. Each has 2 GPUs on NUMA node 0 and a NIC on each NUMA node: room for two pairs, but one aligned.
import { readFileSync } from 'node:fs';
import t from 'tap';
import { AGENT_RULES, agentPolicy } from '../../src/agent/permissions.ts';
import { agentOf, DEFAULT_INSTALLATION, usernameOf } from '../../src/api/names.ts';
import { NODES } from '../../src/api/resource.ts';
import { systemClock as clock } from '../../src/kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../../src/kube/reflector.ts';
import { grantRules } from '../../src/sandbox/installation.ts';
import { container, GPU, localityPolicy, nicProfile, plainProfile, pod, range } from '../../test/builders.ts';
import { BERTH, eventually, tally, waitFor, World } from '../world.ts';
import { RealKubelet, whyNoKubelet } from './real-kubelet.ts';

const NIC = 'rdma/ib';
const ACCOUNT = agentOf(DEFAULT_INSTALLATION);
const skip = process.env.CI ? undefined : whyNoKubelet();
const world = skip ? undefined : await World.start(t, { fleet: false, tools: ['kubelet'] });

const plain = (ns, name, spec = {}) =>
  pod(ns, name, { automountServiceAccountToken: false, terminationGracePeriodSeconds: 1, ...spec });
const pair = (ns, name, node?) =>
  plain(ns, name, {
    gpus: 1,
    requests: { [NIC]: 1 },
    ...(node && { nodeSelector: { 'kubernetes.io/hostname': node } }),
  });

async function startNode(name, featureGates) {
  const kubelet = await new RealKubelet(world, name, { [GPU]: [0, 0], [NIC]: [0, 1] }).start(t, featureGates);
  // The token is bound to a pod on that node, as a DaemonSet's is.
  const { object } = await world.create(
    plain(ACCOUNT.namespace, `agent-${name}`, { nodeName: name, serviceAccountName: ACCOUNT.name }),
  );
  const owner = { apiVersion: 'v1', kind: 'Pod', name: object.metadata.name, uid: object.metadata.uid };
  const flags = [
    `--node-name=${name}`,
    `--kubelet-socket=${kubelet.socket}`,
    `--sysfs=${kubelet.dir}/sys`,
    `--kubeconfig=${await world.kubeconfigOf(ACCOUNT, owner)}`,
  ];
  const port = await world.sandbox.processes.freePort();
  const agent = world.sandbox.processes.start(`agent-${name}`, [
    ...BERTH,
    'agent',
    ...flags,
    '--address=127.0.0.1',
    `--metrics-port=${port}`,
  ]);
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  await agent.until('be ready', async () => (await get('/readyz')).ok);
  return { name, kubelet, agent, owner, get, metrics: async () => (await get('/metrics')).text() };
}

async function setUp() {
  const type = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name: ACCOUNT.name } };
  await world.apply(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: ACCOUNT },
    ...grantRules(ACCOUNT, { name: ACCOUNT.name }, AGENT_RULES),
    { ...type, kind: 'ValidatingAdmissionPolicy', spec: agentPolicy(usernameOf(ACCOUNT)) },
    {
      ...type,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName: ACCOUNT.name, validationActions: ['Deny'] },
    },
  );
  await world.enforce(
    plainProfile({ quota: 'None' }),
    nicProfile(),
    localityPolicy({ mode: 'Require', namespaceSelector: { matchLabels: { team: 'aligned' } } }),
  );
  for (const ns of ['aligned', 'careless']) await world.namespace(ns);
  return Promise.all([
    startNode('with-get', {}),
    startNode('without-get', { KubeletPodResourcesGet: false }),
  ]);
}
const [withGet, withoutGet] = skip ? [] : await setUp();

/** Free devices: GPUs on NUMA node 0, and NICs on 0 and 1. */
const freeIn = ({ metadata }) =>
  JSON.parse(metadata.annotations?.['berth.dev/numa-devices'] ?? '{}')
    .devices?.map(({ free }) => free)
    .join();
const free = async ({ name }) => freeIn(await world.admin.get(NODES, { name }));
const placement = async (object) =>
  JSON.parse((await world.get(object)).metadata.annotations['berth.dev/device-locality'] ?? 'null');
const phases = async (ns) => tally((await world.pods(ns)).map(({ status }) => status.reason ?? status.phase));

async function clear(t, ns) {
  await world.kubectl(['delete', 'pods', '--all', '-n', ns]);
  await eventually(
    t,
    () => Promise.all([withGet, withoutGet].map(free)),
    ['2,1,1', '2,1,1'],
    'every device is free',
  );
}

async function annotates(t, node, name) {
  const object = pair('aligned', name, node.name);
  await world.mustCreate(object);
  await eventually(t, async () => (await placement(object))?.alignment, 'NUMA', 'the annotation');
  t.match(await placement(object), {
    node: node.name,
    devices: [
      { profile: 'gpu', name: /^gpu-[01]$/, numaNode: 0 },
      { profile: 'nic', name: 'ib-0', numaNode: 0 },
    ],
  });
  await eventually(t, () => free(node), '1,0,1', 'the node');
}

const test = (name, body) => t.test(name, { skip }, body);

test('with Get on, a pod gets its annotation, and berth topology shows its node', async (t) => {
  await annotates(t, withGet, 'p');
  t.match(await withGet.metrics(), /berth_agent_kubelet_calls_total{method="Get",result="ok"} 1\n/);
  t.notMatch(withGet.agent.log, /Get/);
  t.match(
    (await world.berth(['topology', withGet.name])).stdout,
    '├─ NUMA 0\n│  ├─ nvidia.com/gpu  1 of 2 free  held by aligned/p\n',
  );
  await clear(t, 'aligned');
});

test('with Get disabled, early and later pods get their annotations, and exactly one log line says so', async (t) => {
  for (const name of ['early', 'later']) {
    await annotates(t, withoutGet, name);
    await clear(t, 'aligned');
  }
  t.match(
    withoutGet.agent.log.split('\n').filter((line) => line.includes('Get')),
    { length: 1, 0: /PodResources API Get method disabled/ },
  );
  t.match(await withoutGet.metrics(), /method="Get",result="error"} 1\n[^]*\nberth_agent_uses_get 0\n/);
});

test('devices that only an init container asked for are not counted as free', async (t) => {
  await world.mustCreate(
    plain('careless', 'p', {
      nodeName: withGet.name,
      gpus: 1,
      initContainers: [container('init', { [GPU]: 2 })],
    }),
  );
  await eventually(t, () => phases('careless'), { Running: 1 }, 'it runs');
  await eventually(t, () => free(withGet), '0,1,1', 'both GPUs are held');
  await clear(t, 'careless');
});

test('a kubelet restart publishes no wrong data, and the agent recovers', async (t) => {
  await annotates(t, withGet, 'survivor');
  const seen = new Set();
  const stop = new AbortController();
  const query = { fieldSelector: `metadata.name=${withGet.name}` };
  const watch = listAndWatch(
    world.admin,
    NODES,
    eventHandlerStore((node) => seen.add(freeIn(node))),
    { clock, signal: stop.signal, query },
  );
  const isReady = async () => (await withGet.get('/readyz')).ok;
  const lists = async () => Number(/method="List",result="ok"} (\d+)/.exec(await withGet.metrics())[1]);
  const moreRounds = async () => {
    const before = await lists();
    await waitFor('more rounds', async () => (await lists()) > before + 1);
  };
  await withGet.kubelet.stop();
  await eventually(t, isReady, false, 'it is unready while the kubelet is down');
  withGet.kubelet.process.start();
  await moreRounds();
  await withGet.kubelet.registerPlugins();
  await moreRounds();
  stop.abort();
  await watch;
  t.strictSame([...seen], ['1,0,1']);
  await clear(t, 'aligned');
  await annotates(t, withGet, 'after');
  t.match(await withGet.metrics(), /^berth_agent_uses_get 1$/m);
  await clear(t, 'aligned');
});

test('on two fragmented nodes, pods fail with TopologyAffinityError without the policy, and none do with it', async (t) => {
  const send = (ns) => Promise.all(range(4).map((i) => world.mustCreate(pair(ns, `p${i}`))));
  await send('careless');
  await eventually(
    t,
    () => phases('careless'),
    { Running: 2, TopologyAffinityError: 2 },
    'without the policy',
  );
  await clear(t, 'careless');

  await send('aligned');
  const refusals = async () =>
    (await world.pods('aligned')).filter(({ status }) =>
      /has no NUMA node with/.test(status.conditions?.[0].message),
    ).length;
  await eventually(
    t,
    async () => [await phases('aligned'), await refusals()],
    [{ Running: 2, Pending: 2 }, 2],
    'with it, two wait and say why',
  );
  const [first] = (await world.pods('aligned')).filter(({ spec }) => spec.nodeName);
  await world.kubectl(['delete', 'pod', '-n', 'aligned', first.metadata.name]);
  await eventually(
    t,
    () => phases('aligned'),
    { Running: 2, Pending: 1 },
    'and one runs when a NUMA node has room',
  );
  t.match(await world.create(plain('aligned', 'wide', { gpus: 2, requests: { [NIC]: 2 } })), {
    code: 422,
    message: /no node has 2 nvidia.com\/gpu and 2 rdma\/ib on one NUMA node/,
  });
});

test("the agent can change only its own node and that node's pods, and only Berth's keys", async (t) => {
  const agent = await world.as(t, ACCOUNT, withGet.owner);
  const node = (name) => ({ apiVersion: 'v1', kind: 'Node', metadata: { name } });
  const podOn = (name) => plain(ACCOUNT.namespace, `agent-${name}`);
  const annotate = (key) => ({ metadata: { annotations: { [key]: '{}' } } });
  const [elsewhere, keys] = [/only its own node/, /only Berth's own labels and annotations/];
  const cases = [
    [node('without-get'), annotate('berth.dev/numa-devices'), elsewhere],
    [podOn('without-get'), annotate('berth.dev/device-locality'), elsewhere],
    [node('with-get'), annotate('example.com/x'), keys],
    [node('with-get'), { metadata: { labels: { 'kubernetes.io/os': null } } }, keys],
    [node('with-get'), { spec: { unschedulable: true } }, keys],
    [podOn('with-get'), annotate('berth.dev/locality'), keys],
    [podOn('with-get'), { metadata: { finalizers: ['example.com/x'] } }, keys],
    [podOn('with-get'), [{ op: 'replace', path: '/spec/containers/0/image', value: 'other' }], keys],
  ];
  for (const [object, change, message] of cases)
    t.match(await agent.patch(object, change), { code: 403, message }, JSON.stringify(change));
  t.equal((await agent.patch(podOn('with-get'), annotate('berth.dev/device-locality'))).code, 200);
});

test('the agent uses under 150 MB', async (t) => {
  const peak =
    Number(/VmHWM:\s+(\d+) kB/.exec(readFileSync(`/proc/${withGet.agent.pid}/status`, 'utf8'))[1]) * 1024;
  t.ok(peak < 150e6, `its peak was ${Math.round(peak / 1e6)} MB`);
});
