// The DRA features that Kubernetes 1.34 has behind feature gates, with the real scheduler.
import t from 'tap';
import { DRA_CLAIMS } from '../src/api/resource.ts';
import {
  addNode,
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  NIC_DRIVER,
  nicDevice,
  pairedSlices,
  simulatedNode,
  sliceOf,
} from '../src/sandbox/fleet.ts';
import { waitFor } from '../src/sandbox/processes.ts';
import {
  container,
  draClaim,
  draTemplate,
  GPU,
  gpuProfile,
  gpus,
  grant,
  localityPolicy,
  MODEL_LABEL,
  nicProfile,
  nics,
  pod,
  range,
  workloadPolicy,
} from '../test/builders.ts';
import {
  IN_FOUR_SHARES,
  IN_HALVES,
  share,
  sharedGpu,
  sharedNic,
  weightedProfile,
} from '../test/devices/shared-devices.ts';
import { queueOf } from './queueing.ts';
import { eventually, World } from './world.ts';

const GATES = ['DRAConsumableCapacity', 'DRAExtendedResource', 'DRAPartitionableDevices', 'DRADeviceTaints'];
const world = await World.start(t, {
  fleet: false,
  featureGates: GATES.map((gate) => `${gate}=true`).join(),
});
const { told, expectUsed } = queueOf(world);
const requiring = (name, align) =>
  localityPolicy({ mode: 'Require', align: [align], namespaceSelector: { matchLabels: { align } } }, name);
await world.apply(...deviceClasses());
await world.enforce(
  weightedProfile({ h100: 1 }, { nodePool: 'Fixed' }),
  nicProfile(),
  requiring('root', 'PCIeRoot'),
  requiring('numa', 'NUMA'),
  workloadPolicy('queued', {
    whenExhausted: 'Queue',
    namespaceSelector: { matchLabels: { queued: 'true' } },
  }),
);

const GI = 2 ** 30;
const DRY_RUN = { query: { dryRun: 'All' } };
const user = (ns, name, spec = {}) => pod(ns, name, { templates: ['t'], ...spec });
const dryRun = async (object) => {
  const { code, message = '' } = await world.create(object, DRY_RUN);
  return `${code} ${message}`.trim();
};
const devicesIn = async (ns) =>
  (await world.admin.list(DRA_CLAIMS, { namespace: ns }))
    .flatMap(({ status }) => status.allocation?.devices.results ?? [])
    .map(({ pool, device }) => (pool === ns ? device : `${pool}/${device}`))
    .sort();

await world.team('probe', { gpu: 0, 'gpu/h100': 100, 'gpu/memory': '100Ti' });
/** While Berth has seen no device, a request for All costs 32. */
const seesNoDevice = async () => /requested 32,/.test(await dryRun(draClaim('probe', 'c', [gpus('All')])));

/** Each test has a team and a node of one name, and no other test's devices are published while it runs. */
const test = (name, ns, { slices, allowances = {}, labels = {} }, body) =>
  t.test(name, async (t) => {
    for (const node of new Set(slices.map(({ spec }) => spec.nodeName)))
      await addNode(world.admin, simulatedNode(node, labelsOf(H100)));
    await world.apply(...slices);
    await world.team(ns, { gpu: 100, 'gpu/h100': 100, 'gpu/memory': '100Ti', ...allowances }, labels);
    await waitFor('Berth to see the devices', async () => !(await seesNoDevice()));
    try {
      await body(t, ns);
    } finally {
      await world.remove(...(await world.pods(ns)), ...slices);
      await waitFor('Berth to see them go', seesNoDevice);
    }
  });
const gpusOn = (node, ...devices) => sliceOf(node, GPU_DRIVER, devices);
const nicsOn = (node, ...devices) => sliceOf(node, NIC_DRIVER, devices);

test(
  'a share that takes no memory still pays for its part of the memory',
  'shares',
  {
    slices: [gpusOn('shares', sharedGpu('gpu-0'), sharedGpu('gpu-1'))],
    allowances: { 'gpu/memory': '80Gi' },
  },
  async (t, ns) => {
    await world.mustCreate(
      draTemplate(ns, 'all', [share({ shares: 4 })]),
      draTemplate(ns, 't', [share({ shares: 1 })]),
    );
    const whole = (name) => user(ns, name, { templates: ['all'] });
    await world.mustCreate(whole('first'));
    await world.nodeOf(whole('first'));
    await eventually(
      t,
      () => dryRun(whole('second')),
      /^403 .*gpu\/memory: requested 80Gi, used 80Gi, limited 80Gi/,
      'one fits',
    );
    await world.remove(whole('first'));
    await expectUsed(t, ns, 0);
    for (const i of range(4)) {
      await world.mustCreate(user(ns, `p${i}`));
      await world.nodeOf(user(ns, `p${i}`));
      await expectUsed(t, ns, (i + 1) * 20 * GI, 'gpu/memory');
    }
    await expectUsed(t, ns, 1);
  },
);

const IN_STEPS = {
  memory: { value: '80Gi', requestPolicy: { default: '10Gi', validRange: { min: '10Gi', step: '20Gi' } } },
};
for (const [ns, capacity, asked, rounded] of [
  ['values', IN_HALVES, '1Gi', 40],
  ['steps', IN_STEPS, '11Gi', 30],
])
  test(
    `a request is charged as the scheduler will round it, by ${ns}`,
    ns,
    { slices: [gpusOn(ns, sharedGpu('gpu-0', capacity))], allowances: { 'gpu/memory': '10Gi' } },
    async (t, ns) => {
      const claim = draClaim(ns, 'c', [share({ memory: asked })]);
      t.match(
        await dryRun(claim),
        `403 exceeded quota: Team ${ns}, gpu/memory: requested ${rounded}Gi, used 0, limited 10Gi`,
      );
      await world.enforce(grant(ns, { 'gpu/memory': `${rounded - 10}Gi` }, { name: `${ns}-more` }));
      await world.mustCreate(claim, pod(ns, 'p', { claims: ['c'] }));
      await world.nodeOf(pod(ns, 'p'));
      t.strictSame((await world.get(claim)).status.allocation.devices.results[0].consumedCapacity, {
        memory: `${rounded}Gi`,
      });
      await expectUsed(t, ns, rounded * GI, 'gpu/memory');
    },
  );

const ROOT = { root: 0 };
for (const [ns, count] of [
  ['pairs', 2],
  ['triples', 4],
])
  test(
    `${count} shareable GPUs that are paired with 2 NICs stay distinct`,
    ns,
    {
      slices: [
        gpusOn(ns, ...range(count).map((i) => sharedGpu(`gpu-${i}`, IN_FOUR_SHARES, ROOT))),
        nicsOn(ns, nicDevice('nic-0', ROOT), nicDevice('nic-1', ROOT)),
      ],
      labels: { align: 'PCIeRoot' },
    },
    async (t, ns) => {
      await world.mustCreate(draTemplate(ns, 't', [gpus(count), nics(2)]), user(ns, 'p'));
      await world.nodeOf(user(ns, 'p'));
      t.strictSame(await devicesIn(ns), [...range(count).map((i) => `gpu-${i}`), 'nic-0', 'nic-1']);
    },
  );

test(
  'two GPUs share the one NIC on their root',
  'one-nic',
  {
    slices: [
      nicsOn('one-nic', sharedNic('nic-0', ROOT)),
      gpusOn('one-nic', gpuDevice('gpu-0', H100, ROOT), gpuDevice('gpu-1', H100, ROOT)),
    ],
    labels: { align: 'PCIeRoot' },
  },
  async (t, ns) => {
    await world.mustCreate(draTemplate(ns, 't', [gpus(2), nics(2)]), user(ns, 'p'));
    await world.nodeOf(user(ns, 'p'));
    t.strictSame(await devicesIn(ns), ['gpu-0', 'gpu-1', 'nic-0', 'nic-0']);
  },
);

test(
  'Require passes over devices whose standard NUMA attribute is -1',
  'numa',
  {
    slices: [
      nicsOn('numa', nicDevice('nic-0', { numa: -1 }), nicDevice('nic-1', { numa: 1 })),
      gpusOn('numa', gpuDevice('gpu-0', H100, { numa: -1 }), gpuDevice('gpu-1', H100, { numa: 1 })),
    ],
    labels: { align: 'NUMA' },
  },
  async (t, ns) => {
    await world.mustCreate(draTemplate(ns, 't', [gpus(1), nics(1)]), user(ns, 'first'));
    await world.nodeOf(user(ns, 'first'));
    await world.mustCreate(user(ns, 'second'));
    // The queue would keep it from the scheduler, whose answer is the subject here.
    await world.patch(user(ns, 'second'), { spec: { schedulingGates: null } });
    await eventually(
      t,
      async () => (await world.condition(user(ns, 'second')))?.message,
      /cannot allocate all claims/,
      'the second waits',
    );
    t.strictSame(await devicesIn(ns), ['gpu-1', 'nic-1']);
  },
);

const SERVED = `deviceclass.resource.kubernetes.io/${GPU_DRIVER}`;
test(
  'extended resources that DRA serves are refused under Require, with the cause',
  'served',
  { slices: pairedSlices('served', H100, 4), labels: { align: 'PCIeRoot' } },
  async (t, ns) => {
    const requests = { [SERVED]: 1, [`deviceclass.resource.kubernetes.io/${NIC_DRIVER}`]: 1 };
    t.match(
      await dryRun(pod(ns, 'p', { requests })),
      /^422 LocalityPolicy root: cannot align gpu with nic: DRA serves /,
    );
  },
);

test(
  "the devices that DRA gives a pod's init containers are charged too",
  'init',
  { slices: pairedSlices('init', H100, 4), allowances: { gpu: 2 } },
  async (t, ns) => {
    await world.patch(deviceClasses()[0], { spec: { extendedResourceName: GPU } });
    const both = pod(ns, 'p', { gpus: 2, initContainers: [container('init', { [GPU]: 2 })] });
    await eventually(t, () => dryRun(both), /^403 .*gpu: requested 4, used 0, limited 2/, 'it pays for 4');
    await world.enforce(grant(ns, { gpu: 2 }, { name: 'init-more' }));
    await world.mustCreate(both);
    await world.nodeOf(both);
    t.equal((await devicesIn(ns)).length, 4);
    await expectUsed(t, ns, 4);
  },
);

const counters = (value) => ({ slices: { value } });
const partition = (name, slices) => ({
  ...gpuDevice(name, H100),
  consumesCounters: [{ counterSet: 'card', counters: counters(slices) }],
});
const card = gpusOn('parts', partition('left', '1'), partition('whole', '2'), partition('right', '1'));
card.spec.sharedCounters = [{ name: 'card', counters: counters('2') }];
test(
  'the queue knows that partitions overlap',
  'parts',
  { slices: [card], labels: { queued: 'true' } },
  async (t, ns) => {
    await world.mustCreate(draTemplate(ns, 't', [gpus(1)]));
    for (const name of ['a', 'b']) {
      await world.mustCreate(user(ns, name));
      await world.nodeOf(user(ns, name));
    }
    await world.mustCreate(user(ns, 'c'));
    await told(t, ns, 'c', '^waiting for nodes with free devices');
    await world.remove(user(ns, 'a'));
    t.equal(await world.nodeOf(user(ns, 'c')), ns);
  },
);

test(
  'the queue releases to a tainted device only what tolerates it',
  'taints',
  {
    slices: [
      gpusOn('taints', { ...gpuDevice('gpu-0', H100), taints: [{ key: 'ecc', effect: 'NoSchedule' }] }),
    ],
    labels: { queued: 'true' },
  },
  async (t, ns) => {
    const tolerant = user(ns, 'tolerant', { templates: ['tolerant'] });
    await world.mustCreate(
      draTemplate(ns, 't', [gpus(1)]),
      draTemplate(ns, 'tolerant', [gpus(1, { tolerations: [{ key: 'ecc', operator: 'Exists' }] })]),
      user(ns, 'p'),
      tolerant,
    );
    await told(t, ns, 'p', '^no nodes that it may use could ever hold it');
    t.equal(await world.nodeOf(tolerant), ns);
  },
);

t.test("a node whose label matches no model shows in the profile's status, and in doctor", async (t) => {
  const listed = async () =>
    (await world.get(gpuProfile())).status.conditions.find(({ type }) => type === 'ModelsListed');
  const node = simulatedNode('sliced', { [MODEL_LABEL]: 'NVIDIA-H100-80GB-HBM3-SHARED' }, { [GPU]: 32 });
  await addNode(world.admin, node);
  await eventually(t, async () => (await listed()).message, /"NVIDIA-H100-80GB-HBM3-SHARED"/, 'the status');
  t.match(await world.berth(['doctor']), { code: 0, stdout: /does not list every model[^]*HBM3-SHARED/ });
  await world.remove(node);
  await eventually(t, async () => (await listed()).status, 'True', 'once it has gone');
});
