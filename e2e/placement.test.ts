// Berth chooses each pod's node, and the stock scheduler, unconfigured, goes along with it.
import pMap from 'p-map';
import t from 'tap';
import { freeLabelsOf } from '../src/api/numa-report.ts';
import { addNode, simulatedNode, sliceOf } from '../src/sandbox/fleet.ts';
import {
  berth,
  deployment,
  draTemplate,
  gpus,
  inGroup,
  localityPolicy,
  pod,
  range,
} from '../test/builders.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { exampleProfile, queueOf } from './queueing.ts';
import { eventually, tally, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { running, released, expectReleased, expectUsed, told, end } = queueOf(world);
await Promise.all([world.priorityClass('placeholder', -10), world.priorityClass('urgent', 1000)]);
t.jobs = 8;

const FIXED_QUEUE = { nodePool: 'Fixed', whenExhausted: 'Queue' };
const MODEL = 'example.com/model';
const TWO_MODELS = {
  modelLabel: MODEL,
  models: [
    { name: 'new', labelValues: ['new'], limited: true },
    { name: 'old', labelValues: ['old'] },
  ],
};
const VOLCANO_GATE = 'scheduling.volcano.sh/queue-allocation-gate';

const each = (items, act) => pMap(items, act, { concurrency: 8 });
/** Sends a pod again after a 503, as its controller would: Berth gives that when a busy API server is slow to answer it. */
const createAll = (objects) =>
  each(objects, async (object) => {
    const { code, message } = await waitFor('an answer other than 503', async () => {
      const outcome = await world.create(object);
      return outcome.code !== 503 && outcome;
    });
    if (code !== 200) throw new Error(`${object.metadata.name}: ${code} ${message}`);
  });
const onHost = (name) => ({ nodeSelector: { 'kubernetes.io/hostname': name } });
const chosenFor = async (object) =>
  JSON.parse((await world.get(object)).metadata.annotations['berth.dev/placement']);

/** The pods of a namespace that are bound and have not ended, once there are at least this many. */
const bound = (ns, count) =>
  waitFor(`${count} pods of ${ns} to be bound`, async () => {
    const pods = (await running(ns)).filter(({ spec }) => spec.nodeName);
    return pods.length >= count && pods;
  });
const nodesOf = (pods) => tally(pods.map(({ spec }) => spec.nodeName));

/**
 * A profile, a team and nodes that no other test has, all named after `type`. `nodes` is a count, or each one's labels.
 * A node has 8 devices and 256 CPUs.
 */
async function fleetOf(type, { nodes, limits = { [type]: 1000 }, ...spec }) {
  const resource = `example.com/${type}`;
  const labels = Array.isArray(nodes) ? nodes : range(nodes).map(() => ({}));
  await each(labels, (own, i) => addNode(world.admin, simulatedNode(`${type}-${i}`, own, { [resource]: 8 })));
  await world.enforce(exampleProfile(type, spec));
  const ns = await world.team(type, limits);
  const asking = ({ count = 1, requests = {}, ...options } = {}) => ({
    requests: { [resource]: count, ...requests },
    ...options,
  });
  return { ns, resource, asking, podOf: (name, options?) => pod(ns, name, asking(options)) };
}

/** The scheduler spreads pods that ask for CPU. */
const WITH_CPU = { requests: { cpu: 8 } };

t.test('96 one-GPU pods take at most 14 of 300 nodes', async (t) => {
  const { ns, podOf } = await fleetOf('wide', { nodes: 300, ...FIXED_QUEUE });
  await createAll(range(96).map((i) => podOf(`p${i}`, WITH_CPU)));
  const used = Object.keys(nodesOf(await bound(ns, 96))).length;
  t.ok(used <= 14, `they took ${used}`);
});

for (const [type, profile, spec] of [
  ['deny', 'a Fixed profile that does not queue', { nodePool: 'Fixed' }],
  ['unset', 'a queue with no nodePool', { whenExhausted: 'Queue' }],
]) {
  t.test(`24 one-GPU pods take 3 of 8 nodes, under ${profile}`, async (t) => {
    const { ns, podOf } = await fleetOf(type, { nodes: 8, ...spec });
    await createAll(range(24).map((i) => podOf(`p${i}`, WITH_CPU)));
    t.strictSame(Object.values(nodesOf(await bound(ns, 24))), [8, 8, 8]);
  });
}

t.test('24 pods of one DRA device take 3 of 8 nodes', async (t) => {
  const driver = 'dra.example.com';
  const devices = range(8).map((i) => ({ name: `gpu-${i}` }));
  await world.apply({
    apiVersion: 'resource.k8s.io/v1',
    kind: 'DeviceClass',
    metadata: { name: driver },
    spec: { selectors: [{ cel: { expression: `device.driver == '${driver}'` } }] },
  });
  await each(range(8), async (i) => {
    await addNode(world.admin, simulatedNode(`dra-${i}`));
    await world.apply(sliceOf(`dra-${i}`, driver, devices));
  });
  const spec = { extendedResources: undefined, deviceClasses: [driver], drivers: [driver], ...FIXED_QUEUE };
  const { ns } = await fleetOf('dra', { nodes: 0, ...spec });
  await world.mustCreate(draTemplate(ns, 'one', [gpus(1, { className: driver })]));
  await createAll(range(24).map((i) => pod(ns, `p${i}`, { ...WITH_CPU, templates: ['one'] })));
  t.strictSame(Object.values(nodesOf(await bound(ns, 24))), [8, 8, 8]);
});

t.test(
  'a large pod starts under a steady stream of small ones, which go on starting elsewhere',
  async (t) => {
    const { ns, podOf } = await fleetOf('stream', { nodes: 3, ...FIXED_QUEUE });
    await createAll(range(24).map((i) => podOf(`old${i}`, WITH_CPU)));
    const old = await bound(ns, 24);
    const onEachNode = Object.keys(nodesOf(old)).map((node) =>
      old.filter(({ spec }) => spec.nodeName === node),
    );
    const large = podOf('large', { count: 8 });
    await world.mustCreate(large);
    await told(t, ns, 'large', /^waiting for nodes/);

    const started = async () =>
      (await bound(ns, 0)).filter(({ metadata }) => metadata.name.startsWith('new'));
    // In each lap a pod ends on every node, and as many come.
    for (const lap of range(8)) {
      await world.mustCreate(...range(3).map((i) => podOf(`new${lap}-${i}`, WITH_CPU)));
      await end('Succeeded', ...onEachNode.map((pods) => pods[lap]));
      await waitFor('two more to start', async () => (await started()).length >= 2 * (lap + 1));
    }
    const kept = await world.nodeOf(large);
    const stream = nodesOf(await started());
    t.strictSame([Object.values(stream), kept in stream], [[8, 8], false]);
  },
);

t.test(
  'a group waits whole, and evicts nobody, while an ungoverned pod has the CPU of one of its nodes',
  async (t) => {
    const {
      teams: [a, b],
      firm,
      borrower,
      settled,
    } = await poolOf(world, 'cpu', { shares: [32, 0], pool: 32, nodes: [8, 8, 8, 8], nodePool: 'Fixed' });
    const hog = pod('default', 'hog', { requests: { cpu: 200 }, nodeName: 'cpu-0' });
    await world.mustCreate(hog, borrower(b, 'loan', onHost('cpu-1')));
    await settled(b, 1);
    const requests = { 'example.com/cpu': 8, cpu: 128 };
    await world.mustCreate(...range(4).map((i) => firm(a, `g${i}`, { requests, metadata: inGroup('g', 4) })));
    await told(t, a, 'g0', /^waiting for nodes.*lacks cpu/);
    t.strictSame([await released(a), await released(b), await reclaimedIn(world, b)], [[], ['loan'], []]);

    await world.remove(hog);
    t.strictSame(Object.values(nodesOf(await bound(a, 4))), [1, 1, 1, 1]);
  },
);

t.test("a borrower of one GPU is evicted for an owner that needs the node's CPU", async (t) => {
  const {
    teams: [a, b],
    firm,
    borrower,
    settled,
  } = await poolOf(world, 'greedy', { shares: [8, 0], pool: 8, nodes: [8], nodePool: 'Fixed' });
  const withCpu = (cpu) => ({ requests: { 'example.com/greedy': 1, cpu } });
  await world.mustCreate(borrower(b, 'greedy', withCpu(200)), borrower(b, 'modest', withCpu(8)));
  await settled(b, 2);
  await world.mustCreate(firm(a, 'owner', withCpu(128)));
  await bound(a, 1);
  await eventually(t, () => reclaimedIn(world, b), ['greedy'], 'only the pod with the CPU is evicted');
  t.strictSame(await released(b), ['modest']);
});

for (const nodePool of ['Fixed', undefined]) {
  const type = (name) => `${name}-${nodePool ? 'fixed' : 'unset'}`;
  const under = `with nodePool ${nodePool ?? 'unset'}`;

  t.test(`${under}, a borrower of high priority waits, and the scheduler preempts no firm pod`, async (t) => {
    const {
      teams: [a, b],
      firm,
      borrower,
    } = await poolOf(world, type('rank'), { shares: [8, 0], pool: 16, nodes: [8], nodePool });
    const owner = firm(a, 'owner', { count: 6 });
    await world.mustCreate(owner);
    await bound(a, 1);
    await world.mustCreate(borrower(b, 'pushy', { count: 4, priorityClassName: 'urgent' }));
    await told(t, b, 'pushy', /^waiting for nodes/);
    t.strictSame([await released(a), await released(b)], [['owner'], []]);
    await end('Succeeded', owner);
    await bound(b, 1);
  });

  t.test(
    `${under}, the scheduler preempts a placeholder for a pod, once no other node has room`,
    async (t) => {
      const { ns, asking, podOf } = await fleetOf(type('warm'), {
        nodes: 2,
        whenExhausted: 'Queue',
        nodePool,
      });
      const options = { count: 8, priorityClassName: 'placeholder', terminationGracePeriodSeconds: 0 };
      const placeholder = pod('kube-system', ns, asking({ ...options, ...onHost(`${ns}-0`) }));
      await world.mustCreate(placeholder);
      await world.nodeOf(placeholder);
      const [first, second] = [podOf('first', { count: 6 }), podOf('second', { count: 6 })];
      await world.mustCreate(first);
      t.equal(await world.nodeOf(first), `${ns}-1`);
      t.ok(await world.get(placeholder), 'the placeholder stays');
      await world.mustCreate(second);
      t.equal(await world.nodeOf(second), `${ns}-0`);
      t.notOk(await world.get(placeholder), 'the placeholder has gone');
    },
  );

  t.test(`${under}, a pod that asks for what no node advertises is released when it has quota`, async (t) => {
    const name = type('slices');
    const spec = { nodes: 1, limits: { [name]: 1 }, whenExhausted: 'Queue', nodePool };
    const { ns, podOf } = await fleetOf(name, spec);
    // As for a scheduler extender that counts a GPU's memory and cores itself.
    const requests = { 'example.com/gpumem': 3000, 'example.com/gpucores': 25 };
    const [first, second] = [podOf('first', { requests }), podOf('second', { requests })];
    await world.mustCreate(first);
    await expectReleased(t, ns, 'first');
    t.match(await chosenFor(first), { unjudged: true });
    await world.mustCreate(second);
    await told(t, ns, 'second', /^waiting for room/);
    await world.remove(first);
    await expectReleased(t, ns, 'second');
  });
}

const gatesOn = async (object) => (await world.get(object)).spec.schedulingGates?.map(({ name }) => name);

t.test("Berth lifts its gate before Volcano's when the pod has quota, and charges the pod", async (t) => {
  const { ns, podOf } = await fleetOf('volcano', { nodes: 1, limits: { volcano: 1 }, ...FIXED_QUEUE });
  const [first, second] = ['first', 'second'].map((name) =>
    podOf(name, { schedulerName: 'volcano', gates: [VOLCANO_GATE] }),
  );
  await world.mustCreate(first);
  await eventually(t, () => gatesOn(first), [VOLCANO_GATE], "only Volcano's gate is left");
  await expectUsed(t, ns, 1, 'volcano');
  await world.mustCreate(second);
  await told(t, ns, 'second', /^waiting for room/);
  await world.remove(first);
  await eventually(t, () => gatesOn(second), [VOLCANO_GATE], 'the next gets the quota');
});

t.test('a waiting group keeps the 4 GPUs that it needs, and the other 24 are used', async (t) => {
  const { ns, podOf } = await fleetOf('keep', { nodes: 4, ...FIXED_QUEUE });
  const holders = range(4).map((i) => podOf(`holder${i}`, { requests: { cpu: 130 } }));
  await createAll(holders);
  await bound(ns, 4);
  const members = range(4).map((i) => podOf(`g${i}`, { requests: { cpu: 200 }, metadata: inGroup('g', 4) }));
  await world.mustCreate(...members);
  await told(t, ns, 'g0', /^waiting for nodes/);
  await createAll(range(24).map((i) => podOf(`small${i}`)));
  t.equal((await bound(ns, 28)).length, 28);
  await end('Succeeded', ...holders);
  t.equal(new Set(await Promise.all(members.map(world.nodeOf))).size, 4);
});

t.test("while a claimant's victim ends, another team's pod starts on a node that is free", async (t) => {
  const {
    teams: [a, b, c],
    firm,
    borrower,
    settled,
  } = await poolOf(world, 'slow', {
    shares: [8, 0, 8],
    pool: 16,
    nodes: [8, 8],
    hasKubelet: false,
    nodePool: 'Fixed',
  });
  const [victim, claimant] = [borrower(b, 'victim', { count: 8 }), firm(a, 'claimant', { count: 8 })];
  await world.mustCreate(victim, firm(c, 'early', { count: 4 }));
  await Promise.all([settled(b, 1), bound(c, 1)]);
  const freed = await world.nodeOf(victim);
  await world.mustCreate(claimant);
  await waitFor('the eviction', async () => (await world.get(victim)).metadata.deletionTimestamp);
  await world.mustCreate(firm(c, 'late', { count: 2 }));
  t.notOk(freed in nodesOf(await bound(c, 2)));
  t.strictSame(await released(a), []);
  await world.remove(victim);
  t.equal(await world.nodeOf(claimant), freed);
});

t.test('a group that could run on either of two models gets one', async (t) => {
  const models = ['new', 'old', 'new', 'old'];
  const { ns, podOf } = await fleetOf('model', {
    nodes: models.map((model) => ({ [MODEL]: model })),
    limits: { model: 100, 'model/new': 100 },
    ...FIXED_QUEUE,
    ...TWO_MODELS,
  });
  // The tightest fit for two of its pods is then one node of each model.
  await createAll(range(2).map((i) => podOf(`half${i}`, { count: 4, ...onHost(`model-${i}`) })));
  await bound(ns, 2);
  const members = range(3).map((i) => podOf(`g${i}`, { count: 4, ...WITH_CPU, metadata: inGroup('g', 3) }));
  await world.mustCreate(...members);
  const nodes = await Promise.all(members.map(world.nodeOf));
  t.equal(new Set(nodes.map((node) => models[node.at(-1)])).size, 1, nodes.join());
});

/** Starts a rollout of two replicas of 2 GPUs, in a team that has 5. */
async function rolloutOf(type, rollingUpdate) {
  const { ns, asking, podOf } = await fleetOf(type, { nodes: 1, limits: { [type]: 5 }, ...FIXED_QUEUE });
  const server = deployment(ns, 'server', 2, asking({ count: 2 }));
  server.spec.strategy = { rollingUpdate };
  await world.mustCreate(server);
  await waitFor('its replicas', async () => (await world.get(server)).status.availableReplicas === 2);
  await world.patch(server, { spec: { template: { metadata: { labels: { version: '2' } } } } });
  return { ns, podOf };
}

t.test('the surge pod of a rollout that cannot go on says so, and holds up no other pod', async (t) => {
  const { ns, podOf } = await rolloutOf('surge', { maxSurge: 1, maxUnavailable: 0 });
  const surge = await waitFor('the surge pod', async () =>
    (await world.pods(ns)).find(({ metadata }) => metadata.labels.version),
  );
  await told(t, ns, surge.metadata.name, /rollout/);
  await world.mustCreate(podOf('other'));
  t.ok(await world.nodeOf(podOf('other')));
  t.strictSame(await gatesOn(surge), ['berth.dev/quota']);
});

t.test('a rollout at the limit ends if its strategy lets an old pod go', async (t) => {
  const { ns, podOf } = await rolloutOf('roll', { maxSurge: 1, maxUnavailable: 1 });
  await world.mustCreate(podOf('other'));
  await eventually(
    t,
    async () => (await bound(ns, 0)).map(({ metadata }) => metadata.labels?.version ?? metadata.name).sort(),
    ['2', '2', 'other'],
    'both new replicas run, and the other pod',
  );
});

t.test('a pod whose node is cordoned right after its release goes elsewhere', async (t) => {
  const { podOf } = await fleetOf('cordon', { nodes: 2, ...FIXED_QUEUE });
  // Berth lifts its own gate before this one, which keeps the pod from the scheduler meanwhile.
  const unlucky = podOf('unlucky', { gates: [VOLCANO_GATE] });
  await world.mustCreate(unlucky);
  await eventually(t, () => gatesOn(unlucky), [VOLCANO_GATE], 'it is released');
  const { node } = await chosenFor(unlucky);
  t.match(node, /^cordon-/);
  await world.patch(
    { apiVersion: 'v1', kind: 'Node', metadata: { name: node } },
    { spec: { unschedulable: true } },
  );
  // The scheduler has seen the cordon once it refuses this pod.
  const witness = await waitFor('the scheduler to see the cordon', async () => {
    const { object } = await world.create(
      pod('default', '', { ...onHost(node), metadata: { generateName: 'witness-' } }),
    );
    const { status } = await waitFor('its verdict', async () => {
      const stored = await world.get(object);
      return stored.status.conditions && stored;
    });
    return status.conditions[0].reason === 'Unschedulable' && object;
  });
  await world.remove(witness);
  t.equal((await world.patch(unlucky, { spec: { schedulingGates: null } })).code, 200);
  t.not(await world.nodeOf(unlucky), node);
});

t.test("Berth's affinity composes with steering, the NUMA preference and the pod's own", async (t) => {
  // Each node but the last is the tighter fit, and is ruled out in one way.
  const { ns, resource, podOf } = await fleetOf('mix', {
    nodes: [
      { [MODEL]: 'new', zone: 'a' },
      { [MODEL]: 'old', zone: 'c' },
      { [MODEL]: 'old', zone: 'a' },
      { [MODEL]: 'old', zone: 'a' },
      { [MODEL]: 'old', zone: 'b' },
    ],
    limits: { mix: 100, 'mix/new': 4 },
    ...FIXED_QUEUE,
    ...TWO_MODELS,
  });
  const [noQuota, wrongZone, kept, unaligned, right] = range(5).map((i) => `mix-${i}`);
  await world.mustCreate(
    ...[noQuota, wrongZone, kept].map((node) => podOf(`on-${node}`, { count: 4, ...onHost(node) })),
    podOf(`on-${unaligned}`, { count: 6, ...onHost(unaligned) }),
  );
  await bound(ns, 4);
  await world.mustCreate(podOf('large', { count: 8, ...onHost(kept) }));
  await told(t, ns, 'large', /^waiting for nodes/);
  for (const [name, free] of [
    ...[noQuota, wrongZone, kept].map((node) => [node, [0, 4]]),
    [unaligned, [1, 1]],
    [right, [4, 4]],
  ]) {
    const report = {
      devices: free.map((count, numaNode) => ({ resource, numaNode, total: 4, free: count })),
      pods: [],
    };
    const annotations = { 'berth.dev/numa-devices': JSON.stringify(report) };
    await world.patch(simulatedNode(name), { metadata: { labels: freeLabelsOf(report), annotations } });
  }
  await world.enforce(localityPolicy({ devices: ['mix'], align: ['NUMA'] }, 'mix'));

  const inZone = (zone) => ({ key: 'zone', operator: 'In', values: [zone] });
  const liking = { weight: 5, preference: { matchExpressions: [{ key: 'disk', operator: 'Exists' }] } };
  const nodeAffinity = {
    requiredDuringSchedulingIgnoredDuringExecution: {
      nodeSelectorTerms: ['a', 'b'].map((zone) => ({ matchExpressions: [inZone(zone)] })),
    },
    preferredDuringSchedulingIgnoredDuringExecution: [liking],
  };
  for (const [way, ...flags] of [['client'], ['server', '--server-side']]) {
    const manifest = podOf(way, { count: 2, affinity: { nodeAffinity } });
    const apply = () => world.kubectl(['apply', ...flags, '-f', '-'], manifest);
    t.match(await apply(), { code: 0 });
    t.equal(await world.nodeOf(manifest), right, way);
    const { node } = await chosenFor(manifest);
    t.equal(node, right, 'Berth chose that node too');

    const { spec } = await world.get(manifest);
    const terms = spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
    const preferred = spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution;
    const byKey = ({ matchExpressions }) => Object.fromEntries(matchExpressions.map((one) => [one.key, one]));
    t.match(
      terms.map(byKey),
      ['a', 'b'].map((zone) => ({
        zone: inZone(zone),
        [MODEL]: {},
        'kubernetes.io/hostname': { operator: 'NotIn', values: [kept] },
      })),
      'each of its own terms is steered, and keeps off the kept node',
    );
    t.strictSame(preferred[0], liking);
    t.match(JSON.stringify(preferred), /berth.dev\/numa-0.*berth.dev\/numa-1/);
    t.ok(preferred.some(({ preference }) => preference.matchFields?.[0].values[0] === node));

    await eventually(t, async () => (await apply()).stderr, '', 'it can be applied again');
    t.strictSame((await world.get(manifest)).spec, spec);
  }
});

t.test('the scheduler leaves a booked node idle, but for a pod that will have gone in time', async (t) => {
  // Under Autoscaled, a pod is released though no open node has room, so only its terms keep it off.
  const { podOf } = await fleetOf('booked', { nodes: 2, whenExhausted: 'Queue', nodePool: 'Autoscaled' });
  const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();
  const reservation = berth('NodeReservation', 'repair', {
    profile: 'booked',
    start: inHours(1),
    end: inHours(2),
    nodeSelector: { matchLabels: { 'kubernetes.io/hostname': 'booked-0' } },
  });
  await world.apply(reservation);
  await eventually(t, async () => (await world.get(reservation)).status?.nodes, ['booked-0']);

  const [first, second] = ['first', 'second'].map((name) => podOf(name, { count: 8 }));
  await createAll([first]);
  t.equal(await world.nodeOf(first), 'booked-1');
  await createAll([second]);
  await eventually(t, async () => (await world.get(second)).status.conditions[0].reason, 'Unschedulable');

  const short = podOf('short', { count: 8, activeDeadlineSeconds: 600 });
  await createAll([short]);
  t.equal(await world.nodeOf(short), 'booked-0');
  t.equal((await chosenFor(short)).endsBy, Math.floor(Date.parse(reservation.spec.start) / 1000));
  await world.remove(reservation);
});
