// Berth chooses a group's racks, and the stock scheduler, unconfigured, puts it there.
import pMap from 'p-map';
import t from 'tap';
import { DRA_CLAIMS } from '../src/api/resource.ts';
import { addNode, deviceClasses, H100, pairedSlices, simulatedNode } from '../src/sandbox/fleet.ts';
import {
  draTemplate,
  gpus,
  job,
  localityPolicy,
  nicProfile,
  nics,
  plainProfile,
  range,
} from '../test/builders.ts';
import { placementOf } from '../test/queue/placing.ts';
import { annotationsFor, labelsAt, topologyWith } from '../test/racks/domains.ts';
import { poolOf, reclaimedIn } from './lending.ts';
import { nameOf, queueOf } from './queueing.ts';
import { eventually, tally, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { running, released, told } = queueOf(world);
t.jobs = 6;

const LEVELS = ['block', 'rack'];
const IN_RACKS = { nodePool: 'Fixed', topology: topologyWith(LEVELS) };

/** By node: its block and its rack, as in `b1/r2`. */
const racks = new Map();
const rackOf = ({ spec }) => racks.get(spec.nodeName);

/** `sizes` has each rack's number of nodes. They are dealt in turn, so that a node's name says nothing of its rack. */
async function addRacks(type, sizes, devices) {
  const dealt = range(Math.max(...Object.values(sizes))).flatMap((i) =>
    Object.keys(sizes).filter((rack) => i < sizes[rack]),
  );
  const add = async (rack, i) => {
    racks.set(`${type}-${i}`, rack);
    await addNode(world.admin, simulatedNode(`${type}-${i}`, labelsAt(LEVELS, rack.split('/')), devices));
    return `${type}-${i}`;
  };
  return pMap(dealt, add, { concurrency: 8 });
}

function jobAsking(request, ...args) {
  const made = job(...args);
  Object.assign(made.spec.template.metadata, { annotations: annotationsFor(request) });
  return made;
}

/** Nodes of 8 devices for one test alone, with an owner and a borrower. Each pod takes a whole node. */
async function clusterOf(type, sizes) {
  const nodes = await addRacks(type, sizes, { [`example.com/${type}`]: 8 });
  const pool = await poolOf(world, type, { ...IN_RACKS, nodes: [], shares: [1000, 0], pool: 1000 });
  const [ns, guest] = pool.teams;
  const nodesIn = (rack) => nodes.filter((name) => racks.get(name) === rack);
  const on = (node) => ({ count: 8, nodeSelector: { 'kubernetes.io/hostname': node } });
  return {
    ...{ ns, guest, nodesIn, settled: pool.settled },
    jobOf: (name, size, request = {}) => jobAsking(request, ns, name, size, pool.asking({ count: 8 })),
    firmOn: (node) => pool.firm(ns, `on-${node}`, on(node)),
    loanOn: (node) => pool.borrower(guest, `on-${node}`, on(node)),
  };
}

const rankOf = ({ metadata }) => Number(metadata.labels['batch.kubernetes.io/job-completion-index']);

/** A Job's pods in the order of their ranks, once all are bound. */
const boundPods = ({ metadata: { namespace, name }, spec: { parallelism } }) =>
  waitFor(`the pods of ${name} to be bound`, async () => {
    const pods = (await running(namespace)).filter(
      ({ metadata, spec }) =>
        metadata.labels?.['job-name'] === name && spec.nodeName && !metadata.deletionTimestamp,
    );
    return pods.length === parallelism && pods.sort((a, b) => rankOf(a) - rankOf(b));
  });

async function occupy(...pods) {
  await world.mustCreate(...pods);
  await Promise.all(pods.map(world.nodeOf));
}

const numberOf = ({ spec }) => Number(spec.nodeName.split('-').at(-1));
const localityOf = ({ metadata }) => JSON.parse(metadata.annotations['berth.dev/device-locality'] ?? '{}');

t.test(
  'six Jobs of four nodes each get one rack, with no annotation, and their ranks in order',
  async (t) => {
    const sizes = {
      'b1/r1': 5,
      'b1/r2': 3,
      'b1/r3': 8,
      'b2/r1': 3,
      'b2/r2': 4,
      'b2/r3': 6,
      'b3/r1': 2,
      'b3/r2': 7,
    };
    const { jobOf } = await clusterOf('six', sizes);
    const jobs = range(6).map((i) => jobOf(`train${i}`, 4));
    await world.mustCreate(...jobs);
    const groups = [];
    for (const one of jobs) groups.push(await boundPods(one));

    for (const pods of groups) {
      const [block, rack] = rackOf(pods[0]).split('/');
      t.strictSame(pods.map(rackOf), Array(4).fill(`${block}/${rack}`));
      t.strictSame(
        pods.map(({ spec }) => spec.nodeName),
        pods.map((one) => placementOf(one).node),
        'each pod is on the node that Berth chose',
      );
      t.strictSame(
        pods.map(numberOf),
        pods.map(numberOf).sort((a, b) => a - b),
        'neighbouring ranks are on neighbouring nodes',
      );
      t.strictSame(
        pods.map((one) => localityOf(one).topology),
        Array(4).fill({ block, rack }),
        'each pod is told its domain',
      );
    }
    t.strictSame(tally(groups.map(([first]) => rackOf(first))), {
      'b1/r1': 1,
      'b1/r3': 2,
      'b2/r2': 1,
      'b2/r3': 1,
      'b3/r2': 1,
    });
  },
);

t.test(
  'a Job that requires a block waits for the rack that it prefers, but only as long as it says',
  async (t) => {
    const { ns, jobOf, nodesIn, firmOn } = await clusterOf('wait', { 'b1/r1': 3, 'b1/r2': 1, 'b2/r1': 2 });
    const asking = (name, waitFor) => jobOf(name, 3, { require: 'block', prefer: 'rack', waitFor });
    const hog = firmOn(nodesIn('b1/r1')[0]);
    await occupy(hog);

    const [hasty, madeAt] = [asking('hasty', 4000), Date.now()];
    await world.mustCreate(hasty);
    t.strictSame(tally((await boundPods(hasty)).map(rackOf)), { 'b1/r1': 2, 'b1/r2': 1 });
    t.ok(Date.now() - madeAt >= 4000, 'it waited first');
    await world.kubectl(['delete', 'job/hasty', '-n', ns, '--wait=false']);
    await waitFor('its pods to go', async () => (await world.pods(ns)).length === 1);

    const patient = asking('patient', 3_600_000);
    await world.mustCreate(patient);
    await told(t, ns, 'patient', /^waiting for .*\brack\b/);
    t.strictSame(await released(ns), [hog.metadata.name]);
    await world.remove(hog);
    t.strictSame(tally((await boundPods(patient)).map(rackOf)), { 'b1/r1': 3 });
  },
);

t.test('each segment is in one rack, though the Job then needs a further rack', async (t) => {
  const { jobOf } = await clusterOf('segments', {
    'b1/r1': 3,
    'b1/r2': 3,
    'b1/r3': 2,
    'b2/r1': 3,
    'b2/r2': 1,
  });
  const train = jobOf('train', 6, { segmentSize: 2 });
  await world.mustCreate(train);
  t.strictSame((await boundPods(train)).map(rackOf), ['b1/r1', 'b1/r1', 'b1/r2', 'b1/r2', 'b1/r3', 'b1/r3']);
});

t.test('a Job with DRA claims gets the rack where each of its GPUs can have a NIC beside it', async (t) => {
  const nodes = await addRacks('dra', { 'b1/r1': 2, 'b1/r2': 1, 'b2/r1': 3 }, {});
  // The rack of two would be the tightest fit, but one of its nodes has its NICs on other PCIe roots than its GPUs.
  const slicesOf = (node) => {
    const [gpuSlice, nicSlice] = pairedSlices(node, H100, 4);
    gpuSlice.spec.devices.splice(2);
    nicSlice.spec.devices.splice(node === nodes[0] ? 2 : 4);
    return [gpuSlice, nicSlice];
  };
  await world.apply(...deviceClasses(), ...nodes.flatMap(slicesOf));
  await world.enforce(
    plainProfile({ ...IN_RACKS, whenExhausted: 'Queue' }),
    nicProfile(),
    localityPolicy({
      mode: 'Require',
      align: ['PCIeRoot'],
      namespaceSelector: { matchLabels: { team: 'dra' } },
    }),
  );
  const ns = await world.team('dra', { gpu: 100 });
  const train = jobAsking({ require: 'rack' }, ns, 'train', 2, { templates: ['pairs'] });
  await world.mustCreate(draTemplate(ns, 'pairs', [gpus(2), nics(2)]), train);

  const pods = await boundPods(train);
  t.strictSame(pods.map(rackOf), ['b2/r1', 'b2/r1']);
  for (const one of pods)
    t.match(localityOf(one), { alignment: 'PCIeRoot', topology: { block: 'b2', rack: 'r1' } });
  t.strictSame(
    (await world.admin.list(DRA_CLAIMS, { namespace: ns })).map(({ status }) =>
      status.allocation.devices.results.map(({ device }) => device).sort(),
    ),
    Array(2).fill(['gpu-0', 'gpu-1', 'nic-0', 'nic-1']),
  );
});

t.test("a drained member's replacement waits for its own rack, while others are idle", async (t) => {
  const { ns, jobOf, nodesIn, firmOn } = await clusterOf('drain', { 'b1/r1': 1, 'b1/r2': 1, 'b2/r1': 3 });
  const [spare] = nodesIn('b2/r1');
  await occupy(firmOn(spare));
  const train = jobOf('train', 2, { require: 'rack' });
  await world.mustCreate(train);
  const [lost, other] = await boundPods(train);

  const { code, stderr } = await world.kubectl(['drain', lost.spec.nodeName]);
  t.equal(code, 0, stderr);
  await told(t, ns, 'train', /waiting for .*\brack\b/, 'GroupIncomplete');
  await world.remove(firmOn(spare));
  const [replacement, survivor] = await boundPods(train);
  t.strictSame([replacement.spec.nodeName, survivor.metadata.uid], [spare, other.metadata.uid]);
});

t.test('a reclaim frees one rack, and leaves the borrowers of the others', async (t) => {
  const { guest, jobOf, nodesIn, firmOn, loanOn, settled } = await clusterOf('reclaim', {
    'b1/r1': 3,
    'b1/r2': 2,
    'b2/r1': 3,
    'b2/r2': 3,
  });
  // Three nodes are idle, but each in another rack. The first two racks can never be freed, and the third costs most.
  const [[firm, lent], [small], dear, cheap] = ['b1/r1', 'b1/r2', 'b2/r1', 'b2/r2'].map(nodesIn);
  const [spared, victims] = [[lent, small, ...dear].map(loanOn), cheap.slice(1).map(loanOn)];
  await occupy(firmOn(firm), ...spared, ...victims);
  await settled(guest, 7);

  const train = jobOf('train', 3, { require: 'rack' });
  await world.mustCreate(train);
  t.strictSame(tally((await boundPods(train)).map(rackOf)), { 'b2/r2': 3 });
  await eventually(t, () => reclaimedIn(world, guest), victims.map(nameOf).sort(), 'only that rack is freed');
  t.strictSame(await released(guest), spared.map(nameOf).sort());
});
