// Locality for DRA, with the real scheduler.
import fc from 'fast-check';
import t from 'tap';
import { DRA_CLAIMS, NODES } from '../src/api/resource.ts';
import {
  addNode,
  deviceClasses,
  H100,
  NIC_DRIVER,
  nicDevice,
  pairedSlices,
  simulatedNode,
  sliceOf,
} from '../src/sandbox/fleet.ts';
import { readExample } from '../src/sandbox/manifests.ts';
import { SEEDED } from '../test/arbitraries.ts';
import {
  berth,
  draClaim,
  draTemplate,
  gpuProfile,
  gpus,
  localityPolicy,
  nicProfile,
  nics,
  plainProfile,
  pod,
  range,
} from '../test/builders.ts';
import { clusterWith } from '../test/cluster.ts';
import { claimCase, claimFor } from '../test/locality/generated-claims.ts';
import { DRANET_NUMA, gb200, p4d } from '../test/locality/machines.ts';
import { LEVELS, nodeAt } from '../test/racked-nodes.ts';
import { BERTH, eventually, run, waitFor, World } from './world.ts';

const PROFILES = [gpuProfile({ quota: 'None' }), nicProfile()];
const modes = ['Prefer', 'Require'].map((mode) =>
  localityPolicy({ mode, namespaceSelector: { matchLabels: { mode } } }, mode.toLowerCase()),
);

async function start(t, options = {}) {
  const world = await World.start(t, { fleet: false, ...options });
  await addNode(world.admin, simulatedNode('n', {}, { 'nvidia.com/gpu': 1 }));
  await world.apply(...deviceClasses(), ...pairedSlices('n', H100, 8));
  await world.enforce(...PROFILES, ...modes);
  for (const mode of ['Prefer', 'Require', 'None'])
    await world.namespace(mode.toLowerCase(), { team: 'a', mode });
  return world;
}

let names = 0;
async function ask(world, ns, requests) {
  const name = `p${names++}`;
  await world.mustCreate(draTemplate(ns, name, requests));
  return world.create(pod(ns, name, { templates: [name] }));
}

/** Runs a pod, gives its allocation and its annotation, and removes it. */
async function place(world, ns, requests, whileRunning = async () => {}) {
  const { object, warnings, message } = await ask(world, ns, requests);
  if (!object) throw new Error(message);
  await world.nodeOf(object);
  const { annotations = {} } = (await world.get(object)).metadata;
  const [claim] = await world.admin.list(DRA_CLAIMS, { namespace: ns });
  await whileRunning(object);
  await world.remove(object);
  await waitFor(
    'its DRA claim to go',
    async () => (await world.admin.list(DRA_CLAIMS, { namespace: ns })).length === 0,
  );
  const results = claim.status.allocation.devices.results
    .map(({ request, device }) => `${request}:${device}`)
    .join(' ');
  return {
    warnings,
    claim,
    results,
    placement: JSON.parse(annotations['berth.dev/device-locality'] ?? 'null'),
  };
}

const world = await start(t);
/** Replaces the node's devices. It also edits a profile, because by the time that is Ready Berth has seen the slices. */
async function become(slices, numaAttribute = DRANET_NUMA) {
  await world.apply(...slices);
  await world.enforce(
    nicProfile({ numaAttribute, tolerations: [{ key: `machine-${names++}`, operator: 'Exists' }] }),
  );
}

t.test('4 GPUs and 4 NICs make 4 aligned pairs, and none without Berth', async (t) => {
  const four = [gpus(4), nics(4)];
  const without = await place(world, 'none', four);
  t.strictSame(
    [without.results, without.placement],
    ['gpu:gpu-0 gpu:gpu-1 gpu:gpu-2 gpu:gpu-3 nic:nic-7 nic:nic-6 nic:nic-5 nic:nic-4', null],
  );
  for (const ns of ['prefer', 'require']) {
    const { results, placement, warnings } = await place(world, ns, four);
    t.equal(
      results,
      range(4)
        .map((i) => `gpu-${i}/pcie:gpu-${i} nic-${i}:nic-${i}`)
        .join(' '),
    );
    t.strictSame(
      [warnings, placement.node, placement.alignment, placement.devices.length],
      [[], 'n', 'PCIeRoot', 8],
    );
    t.strictSame(placement.devices[0], {
      profile: 'gpu',
      name: 'gpu-0',
      model: 'h100',
      numaNode: 0,
      pcieRoot: 'pci0000:10',
    });
  }
  t.equal(await world.metric('berth_placements_total{alignment="PCIeRoot"}'), 2);
});

t.test('berth topology shows what is free, and who holds the rest', async (t) => {
  await place(world, 'prefer', [gpus(1), nics(1)], async ({ metadata: { name } }) => {
    const { stdout } = await world.berth(['topology', 'n']);
    t.match(
      stdout,
      `n\n├─ NUMA 0\n│  ├─ pci0000:10\n│  │  ├─ gpu-0  h100  held by prefer/${name}\n│  │  └─ nic-0  dra.net  held by prefer/${name}\n│  ├─ pci0000:20\n│  │  ├─ gpu-1  h100  free\n`,
    );
    const { nodes } = JSON.parse((await world.berth(['topology', '-o', 'json'])).stdout);
    t.strictSame(
      nodes[0].numaNodes.map(({ numaNode, pcieRoots }) => [numaNode, pcieRoots.length]),
      [
        [0, 4],
        [1, 4],
      ],
    );
  });
  t.match(await world.berth(['topology', 'm']), {
    code: 1,
    stderr: 'error: there is no node named "m"; did you mean "n"?\n',
  });
});

t.test('Require refuses 5 GPUs on one NUMA node of 4', async (t) => {
  const policy = localityPolicy({ devices: ['gpu'], align: ['NUMA'], mode: 'Require' }, 'a-alone');
  await world.enforce(policy);
  t.match(await ask(world, 'none', [gpus(5)]), {
    code: 422,
    message:
      /^LocalityPolicy a-alone: cannot align gpu: template p\d+: NUMA: no published node has 5 gpu on one NUMA node$/,
  });
  t.equal((await place(world, 'none', [gpus(4)])).placement.alignment, 'NUMA');
  await world.remove(policy);
});

t.test('the pods of the locality examples are bound with the annotations that they promise', async (t) => {
  await world.namespace('speech');
  for (const file of ['locality-pairs.yaml', 'locality-downward-api.yaml', 'locality-nri-plugins.yaml']) {
    const objects = readExample(file);
    await world.enforce(...objects.slice(0, -1));
    await world.mustCreate(objects.at(-1));
    await world.nodeOf(objects.at(-1));
    const { annotations } = (await world.get(objects.at(-1))).metadata;
    if (file.includes('nri'))
      t.equal(annotations['strict.topologyhints.resource-policy.nri.io/container.main'], 'true');
    else t.match(annotations['berth.dev/device-locality'], '"alignment":"PCIeRoot"', file);
    await world.remove(objects.at(-1));
  }
  await world.remove(localityPolicy({}, 'gpu-with-nic'), localityPolicy({}, 'cpu-strict'));
  await eventually(t, () => world.admin.list(DRA_CLAIMS), [], 'their DRA claims go');
});

t.test('4 GPUs and 2 NICs on a machine with two GPUs to a root make two groups', async (t) => {
  await become(p4d('n'));
  const { results, placement } = await place(world, 'prefer', [gpus(4), nics(2)]);
  t.strictSame(
    [results, placement.alignment],
    [
      'gpu-0/pcie:gpu-0 gpu-0/pcie:gpu-1 nic-0:nic-3 gpu-1/pcie:gpu-2 gpu-1/pcie:gpu-3 nic-1:nic-2',
      'PCIeRoot',
    ],
  );
});

t.test(
  'where nothing can be met, Prefer schedules and reports the truth, and Require names the missing attribute',
  async (t) => {
    await become(gb200('n'));
    const cause = 'NUMA: no gpu device publishes resource.kubernetes.io/numaNode';
    const { warnings, placement } = await place(world, 'prefer', [gpus(4), nics(4)]);
    t.match([warnings, placement.alignment], [[cause], 'Unknown']);
    t.match(await ask(world, 'require', [gpus(4), nics(4)]), { code: 422, message: cause });
  },
);

t.test('drivers that name NUMA differently get no NUMA constraint, and each device its node', async (t) => {
  const ownName = range(8).map((i) =>
    nicDevice(`nic-${i}`, { root: i, numa: i >> 2, numaAttribute: DRANET_NUMA }),
  );
  await become([pairedSlices('n', H100, 8)[0], sliceOf('n', NIC_DRIVER, ownName)]);
  const { claim, placement } = await place(world, 'prefer', [gpus(1), nics(1)]);
  t.strictSame(
    claim.spec.devices.constraints.map(({ matchAttribute }) => matchAttribute),
    ['resource.kubernetes.io/pcieRoot'],
  );
  t.strictSame(
    placement.devices.map(({ numaNode }) => numaNode),
    [0, 0],
  );
});

t.test('the API server accepts every generated DRA claim as Berth rewrites it', async (t) => {
  for (const { policy, hardware, requests, devices } of fc.sample(claimCase, { ...SEEDED, numRuns: 100 })) {
    const cluster = clusterWith(
      ...PROFILES,
      localityPolicy(policy),
      ...deviceClasses(),
      ...hardware,
      draTemplate('a', 't', requests, devices),
    );
    const { object } = await cluster.apply(
      claimFor(cluster.store(pod('a', 'p', { templates: ['t'] })), 't', requests, devices),
    );
    const { message } = await world.create(
      { ...draClaim('default', 'c', []), spec: object.spec },
      { query: { dryRun: 'All' } },
    );
    t.equal(message, undefined);
  }
});

t.test("a pod is bound with its node's domain, and topology and doctor show the racks", async (t) => {
  await world.remove(...modes);
  await become(pairedSlices('n', H100, 8));
  await world.admin.patch(
    NODES,
    { name: 'n' },
    { metadata: { labels: nodeAt('n', 'b1/r7').metadata.labels } },
  );
  await addNode(world.admin, nodeAt('m', 'b2'));
  await world.enforce(plainProfile({ topology: LEVELS, nodePool: 'Autoscaled' }));
  const ns = await world.team('racked', { gpu: 8 });
  await world.mustCreate(draTemplate(ns, 'one', [gpus(1)]));
  const inRack = { node: 'n', topology: { block: 'b1', rack: 'r7' } };
  const inBlock = { node: 'm', topology: { block: 'b2' } };
  for (const [name, options, expected, isPatched] of [
    ['plugin', { gpus: 2 }, inBlock, false],
    ['dra', { templates: ['one'] }, inRack, false],
    ['named', { gpus: 1, nodeName: 'm' }, inBlock, true],
  ]) {
    const object = pod(ns, name, options);
    await world.mustCreate(object);
    const { annotations, managedFields } = await waitFor('its annotation', async () => {
      const { metadata } = await world.get(object);
      return metadata.annotations?.['berth.dev/device-locality'] && metadata;
    });
    // What a Binding brings has no field manager, unlike the leader's patch.
    t.strictSame(
      [
        JSON.parse(annotations['berth.dev/device-locality']),
        JSON.stringify(managedFields).includes('device-locality'),
      ],
      [expected, isPatched],
      name,
    );
  }

  const shown = async (...args) => (await world.berth(['topology', ...args])).stdout.replace(/ +/g, ' ');
  const header = 'DOMAIN FREE NODES FREE DEVICES\nDeviceProfile gpu 0 of 2 13 of 17\n';
  t.equal(
    await shown('--summary', '--domain', 'b1'),
    `${header}└─ block b1 0 of 1 8 of 9\n └─ rack r7 0 of 1 8 of 9\n`,
  );
  t.match(
    await shown('m'),
    `m\n└─ nvidia.com/gpu no data; run the node agent here to see what is free\n\n${header}└─ block b2 0 of 1 5 of 8\n`,
  );
  const { nodes, profiles } = JSON.parse(await shown('--domain', 'b2', '-o', 'json'));
  t.strictSame([nodes.map(({ node }) => node), profiles[0].domains[0].unlabelled.nodeNames], [['m'], ['m']]);
  t.match(await world.berth(['topology', '--domain', 'r7']), {
    code: 1,
    stderr: 'error: there is no domain "r7"; give its whole path, such as "b1/r7"\n',
  });

  const rbac = (kind, more) => ({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind,
    metadata: { name: 'hardware' },
    ...more,
  });
  const resources = ['nodes', 'resourceslices', 'resourceclaims', 'deviceprofiles'];
  await world.apply(
    rbac('ClusterRole', { rules: [{ apiGroups: ['*'], resources, verbs: ['list'] }] }),
    rbac('ClusterRoleBinding', {
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'hardware' },
      subjects: [{ kind: 'ServiceAccount', namespace: ns, name: 'default' }],
    }),
  );
  const kubeconfig = await world.kubeconfigOf({ namespace: ns, name: 'default' });
  const limited = await waitFor('the role to apply', async () => {
    const result = await run([...BERTH, 'topology', 'm', `--kubeconfig=${kubeconfig}`]);
    return result.code === 0 && result;
  });
  t.match(
    limited,
    { stdout: /^m\n.*\n$/, stderr: 'warning: the domains are left out: not permitted to list pods' },
    'whoever may not list pods still sees the nodes',
  );
  t.match(limited.stderr, /warning: bookings are left out, .*: not permitted to list nodereservations/);

  const [start, end] = ['2020-01-01T00:00:00Z', '2100-01-01T00:00:00Z'];
  const nodeSelector = { matchLabels: { 'example.com/block': 'b2' } };
  const repair = berth('NodeReservation', 'repair', { profile: 'gpu', start, end, nodeSelector });
  await world.mustCreate(repair);
  await waitFor('its nodes', async () => (await world.get(repair)).status?.nodes?.length);
  t.strictSame((await shown('m')).trimEnd().split('\n'), [
    'm under maintenance',
    `NodeReservation repair: booked for maintenance now, until ${end}`,
    '└─ nvidia.com/gpu under maintenance',
    '',
    'DOMAIN FREE NODES FREE DEVICES BOOKED NODES',
    'DeviceProfile gpu 0 of 2 8 of 17 1',
    '└─ block b2 0 of 1 0 of 8 1',
    ' └─ (no rack) 0 of 1 0 of 8 1',
    'In no rack, for want of a known example.com/rack: m',
    '',
    'RESERVATION FOR PHASE START END NODES',
    `repair maintenance Active ${start} ${end} m`,
  ]);
  t.notMatch(await shown('--domain', 'b1'), 'repair');
  await world.remove(repair);

  const { stdout } = await world.berth(['doctor']);
  t.match(
    stdout,
    'warn  topology: the topology of DeviceProfile gpu is not in force, since its node pool is taken as Autoscaled',
  );
  t.match(stdout, 'warn  topology: 1 of the 2 nodes of DeviceProfile gpu has no label example.com/rack: m\n');
});

t.test(
  'with prioritized lists turned off, Require uses plain constraints and Prefer only reports',
  async (t) => {
    const plain = await start(t, { featureGates: 'DRAPrioritizedList=false' });
    const required = await place(plain, 'require', [gpus(2), nics(2)]);
    t.ok(required.claim.spec.devices.requests.every(({ exactly }) => exactly));
    t.match(required.placement.alignment, /NUMA|PCIeRoot/);
    const preferred = await place(plain, 'prefer', [gpus(2), nics(2)]);
    t.match([preferred.warnings, preferred.placement.alignment], [[/prioritized lists turned off/], 'None']);
  },
);
