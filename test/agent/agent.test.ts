// What a real kubelet will not do on demand.
import t from 'tap';
import { readCpuTopology } from '../../src/agent/cpus.ts';
import { PodResourcesLookup } from '../../src/agent/lookup.ts';
import { reportOf } from '../../src/agent/node-report.ts';
import { placementFor } from '../../src/agent/pod-placement.ts';
import { REPLIES } from '../../src/agent/pod-resources.ts';
import { DEVICE_PROFILES } from '../../src/api/device-profile.ts';
import { pod as podSchema } from '../../src/api/pod.ts';
import { Profile } from '../../src/devices/profile.ts';
import { container, GPU, gpuProfile, MODEL_LABEL, pod, range } from '../builders.ts';

const P = { namespace: 'a', name: 'p' };
const gpu = (i, numaNode) => ({ resource: GPU, id: `gpu-${i}`, numaNodes: [numaNode] });
const holding = (...devices) => ({ ...P, devices, cpus: [] });
const started = (spec, metadata = {}) =>
  podSchema.parse({
    ...pod('a', 'p', { ...spec, metadata: { uid: 'u', ...metadata } }),
    status: { startTime: 'then' },
  });

t.test('any failure of Get falls back to List, and only a lasting one ends its use', async (t) => {
  const cases = [
    ['disabled', 2, 'PodResources API Get method disabled', true, false],
    ['unimplemented', 12, 'unknown method', true, false],
    ['an unheard-of error, for a pod that List has', 13, 'surprise', true, false],
    ['not found, for a pod that List has', 2, 'pod p in namespace a not found', true, false],
    ['a pod that is not there yet', 2, 'pod disabled in namespace a not found', false, true],
    ['the rate limit', 8, 'rejected by rate limit', true, true],
    ['a restarting kubelet', 14, 'no connection', true, true],
  ];
  for (const [what, code, message, listed, keepsGet] of cases) {
    const [lines, calls] = [[], { list: 0 }];
    const kubelet = {
      get: () => Promise.reject(Object.assign(new Error(message), { code })),
      list: async () => (calls.list++, listed ? [holding()] : []),
    };
    const lookup = new PodResourcesLookup(kubelet, { info: (line) => lines.push(line) });
    for (const round of range(10))
      t.equal((await lookup.find([P, P, P])).found.has('a/p'), listed, `${what}, round ${round}`);
    t.strictSame([lookup.usesGet, lines.length, calls.list], [keepsGet, keepsGet ? 0 : 1, 10], what);
  }
});

t.test('replies are merged by device, whatever their order', async (t) => {
  const entry = (id, ...nodes) => ({
    resourceName: GPU,
    deviceIds: [id],
    topology: nodes.length > 0 ? { nodes: nodes.map((ID) => ({ ID })) } : null,
  });
  t.strictSame(
    REPLIES.allocatable
      .parse({ devices: [entry('b', 0), entry('a'), entry('b', 1)] })
      .map(({ id, numaNodes }) => [id, numaNodes]),
    [
      ['a', []],
      ['b', [0, 1]],
    ],
  );
});

t.test('a report allows for what is hidden, and does not believe what is missing', async (t) => {
  const allocatable = [gpu(0, 0), gpu(1, 0), gpu(2, 1), gpu(3, 1)];

  const free = (pods, listed, more = {}) =>
    reportOf({ mayReturn: () => true, allocatable, pods, listed, ...more })?.devices.map((one) => one.free);
  const published = reportOf({
    mayReturn: () => true,
    allocatable,
    pods: [started({ gpus: 1 })],
    listed: [holding(gpu(2, 1))],
  });
  t.strictSame(published.pods, ['u']);
  const init = { initContainers: [container('init', { [GPU]: 2 })] };
  t.strictSame(
    free([started({ gpus: 1, ...init })], [holding(gpu(2, 1))]),
    [2, 0],
    'an init container, beside the others',
  );
  t.strictSame(free([started(init)], [holding()]), [0, 0], 'an init container that could be anywhere');
  t.equal(free([started({ gpus: 1 })], []), undefined, 'an empty List');
  t.equal(free([started({ gpus: 2 })], [holding(gpu(0, 0))]), undefined, 'a partial one');
  t.strictSame(
    free([started({ gpus: 1 })], [holding(gpu(2, 1))], { allocatable: [], published }),
    [2, 1],
    'a plugin that has yet to register',
  );
  t.strictSame(
    free([], [], { allocatable: [], published, mayReturn: () => false }),
    [],
    'a plugin that has gone',
  );
});

t.test("a placement merges DRA's devices, the kubelet's, and the NUMA nodes of pinned CPUs", async (t) => {
  const sysfs = t.testdir({
    devices: { system: { node: { online: '', node0: { cpu0: {}, cpulist: '' }, node1: { cpu7: {} } } } },
  });
  const nic = { profile: 'nic', name: 'nic-0', numaNode: 1, pcieRoot: 'pci0000:80' };
  const machine = {
    name: 'n',
    labels: { [MODEL_LABEL]: 'NVIDIA-H100-80GB-HBM3' },
    profiles: new Map([['gpu', new Profile(DEVICE_PROFILES.schema.parse(gpuProfile()))]]),
    numaNodeOfCpu: readCpuTopology(sysfs),
  };
  const after = (earlier) => {
    const annotated = started(
      { gpus: 1, claims: ['c'] },
      { annotations: { 'berth.dev/device-locality': JSON.stringify(earlier) } },
    );
    return JSON.parse(
      JSON.stringify(
        placementFor(
          annotated,
          { devices: { gpu: 1, nic: 1 } },
          { ...holding(gpu(2, 1)), cpus: [7] },
          machine,
        ),
      ),
    );
  };
  const expected = {
    node: 'n',
    alignment: 'NUMA',
    devices: [nic, { profile: 'gpu', name: 'gpu-2', model: 'h100', numaNode: 1 }],
    cpuNumaNodes: [1],
  };
  t.strictSame(after({ node: 'n', alignment: 'Unknown', devices: [nic] }), expected);
  t.strictSame(after(expected), expected, 'and a restarted agent writes the same');
  const topology = { block: 'b1', rack: 'r7' };
  t.equal(
    JSON.stringify(after({ node: 'n', alignment: 'Unknown', devices: [nic], topology })),
    JSON.stringify({ ...after(expected), topology }),
    'the domain stays, and comes last, as where the leader adds it',
  );
});
