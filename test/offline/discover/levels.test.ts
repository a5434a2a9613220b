import t from 'tap';
import { inventoryOf, profilesIn } from '../../../src/offline/discover/inventory.ts';
import { discoverManifests } from '../../../src/offline/discover/known-devices.ts';
import { H100, pairedSlices, simulatedNode } from '../../../src/sandbox/fleet.ts';
import { berth, GPU, range } from '../../builders.ts';
import { plain } from '../check-text.ts';
import { inputsOf } from '../import/import-text.ts';

const BLOCK = 'cloud.google.com/gce-topology-block';
const RACK = 'cloud.google.com/gce-topology-subblock';
const CLIQUE = 'nvidia.com/gpu.clique';
const OCI = ['hpc_island_id', 'network_block_id', 'local_block_id'].map(
  (one) => `oci.oraclecloud.com/rdma.${one}`,
);
const tier = (n) => `fabric.topograph.run/tier-${n}`;

/** A GPU node for each row, which has a value for each key, or `-` for none. */
const nodes = (keys, ...rows) =>
  rows.map((row, i) => {
    const labels = row.split(' ').flatMap((value, at) => (value === '-' ? [] : [[keys[at], value]]));
    return simulatedNode(`n${i}`, Object.fromEntries(labels), { [GPU]: 8 });
  });

function discovered(objects, hasAutoscaler = false) {
  const inputs = inputsOf(...objects);
  const { manifests, notes } = plain(
    discoverManifests(inventoryOf(inputs), profilesIn(inputs), hasAutoscaler),
  );
  const { topology } = manifests[0].spec;
  return {
    topology,
    names: topology?.map(({ name }) => name).join(' '),
    labels: topology?.map(({ nodeLabel }) => nodeLabel),
    notes: notes.filter((note) => /topology|domain/.test(note)),
  };
}

const under = (prefix, ...names) => names.map((name) => prefix + name);

t.test('each family of labels gives its levels, widest first', async (t) => {
  for (const [names, keys] of [
    ['block rack', [BLOCK, RACK]],
    ['layer-1 layer-2 layer-3', under('topology.k8s.aws/network-node-layer-', 1, 2, 3)],
    ['island network-block local-block', OCI],
    ['torset', ['ib/torset']],
    ['fabric superpod leafgroup', under('backend.coreweave.cloud/', 'fabric', 'superpod', 'leafgroup')],
    [
      'fabric superpod leafgroup nvlink',
      [...under('ib.coreweave.cloud/', 'fabric', 'superpod', 'leafgroup'), 'ds.coreweave.com/nvlink.domain'],
    ],
    ['cluster tier-2 tier-1', under('topology.nebius.com/', 'gpu-cluster-id', 'tier-2', 'tier-1')],
    ['tier-10 tier-2 tier-0 nvlink', [...[10, 2, 0].map(tier), 'accelerator.topograph.run/domain']],
    ['core spine leaf nvlink', under('network.topology.nvidia.com/', 'core', 'spine', 'leaf', 'accelerator')],
    ['nvlink', [CLIQUE]],
  ]) {
    const all = nodes(keys.toSorted(), ...['a', 'a', 'b'].map((value) => keys.map(() => value).join(' ')));
    const found = discovered(all);
    t.strictSame([found.names, found.labels, found.notes], [names, keys, []], names);
  }
});

const GKE = [BLOCK, RACK, CLIQUE];
const CASES = [
  ['no known label', nodes(['example.com/rack', tier('x')], 'a a'), undefined],
  ['empty values', nodes([BLOCK, RACK], ' ', ' '), undefined],
  [
    'a label that names the host',
    nodes([BLOCK, RACK, 'cloud.google.com/gce-topology-host'], 'b r h1', 'b r h2'),
    'block rack',
  ],
  ['a level that no node has', nodes([BLOCK, RACK], '- r1', '- r2'), 'rack'],
  ['NVLink domains inside a rack', nodes(GKE, 'b r x', 'b r x', 'b r z'), 'block rack nvlink'],
  ['an NVLink domain over two racks', nodes(GKE, 'b r1 x', 'b r2 x', 'b r3 z'), 'block nvlink rack'],
  [
    'an NVLink domain over two blocks, whose racks have one name',
    nodes(GKE, 'b1 r x', 'b2 r x'),
    'nvlink block rack',
  ],
  [
    'NVLink domains that cross racks',
    nodes(GKE, 'b r1 x', 'b r2 x', 'b r2 z'),
    'block nvlink rack',
    /gpu.clique and \S+subblock overlap, and neither holds the other/,
  ],
  [
    'a node whose NVLink label is late',
    nodes(GKE, 'b r1 x', 'b r2 x', 'b r2 -'),
    'block nvlink rack',
    /^nvidia.com\/gpu.clique is missing or unknown on 1 of 3 GPU nodes \(n2\); each is a domain of its own from the level nvlink down$/,
  ],
  [
    'a rack without NVLink, beside an NVLink domain over two racks',
    nodes(GKE, 'b r1 x', 'b r2 x', 'c r1 -', 'c r1 -'),
    'block rack nvlink',
    /gpu.clique is the last level .*subblock therefore divides/,
    /on 2 of 4/,
  ],
  [
    'NVLink only on the nodes that lack the other labels',
    nodes(GKE, '- - x', '- - x', 'b r -'),
    'nvlink',
    /leaves out \S+-block, \S+-subblock:/,
    /on 1 of 3/,
  ],
  [
    'two labels for NVLink, of which one is finer',
    nodes(['accelerator.topograph.run/domain', CLIQUE], 'x x.1', 'x x.2'),
    'nvlink',
    /leaves out accelerator.topograph.run/,
  ],
  ['two families that are alike', nodes([tier(0), RACK], 't r', 't r'), 'rack', /leaves out \S+tier-0:/],
  [
    'two families, of which one is finer',
    nodes([tier(0), RACK], 't1 r', 't2 r'),
    'tier-0',
    /leaves out \S+subblock:/,
  ],
  [
    'two families, of which one is on more nodes',
    nodes([tier(0), RACK], 't r1', 't r2', 't -'),
    'tier-0',
    /leaves out \S+subblock:/,
  ],
  [
    'one node of a rack lacks its block',
    nodes(GKE, 'b r', 'b r', '- r'),
    'block rack',
    /-block is missing .* 1 of 3/,
  ],
  [
    'a whole rack lacks a wider level',
    nodes([tier(1), tier(0)], 's l1', '- l2', '- l2'),
    'tier-0',
    /leaves out \S+tier-1: whole domains of a narrower level lack it/,
  ],
  [
    'the same, where only that level tells two racks apart',
    nodes(GKE, 'b1 r1', 'b2 r1', '- r2', '- r2'),
    'block rack',
    /-block is missing .* 2 of 4/,
  ],
  [
    'a level that is unknown on every node',
    nodes(OCI, 'no-imds-data nb l', 'no-imds-data nb l'),
    'network-block local-block',
  ],
  [
    'ten levels',
    nodes([CLIQUE, ...range(9).map(tier)], 'x a a a a a a a a a', 'x a a a a a a a b b'),
    'nvlink tier-7 tier-5 tier-4 tier-3 tier-2 tier-1 tier-0',
    /leaves out \S+tier-8: a profile has at most 8 levels/,
    /leaves out \S+tier-6:/,
  ],
];

for (const [what, objects, names, ...notes] of CASES)
  t.test(what, async (t) => {
    const found = discovered(objects);
    t.strictSame([found.names, found.notes.length], [names, notes.length]);
    t.match(found.notes, notes);
  });

t.test("OCI's value for a place that it does not know is no domain", async (t) => {
  const { topology, notes } = discovered(nodes(OCI, 'i nb l', 'i nb no-imds-data'));
  t.strictSame(topology.at(-1), { name: 'local-block', nodeLabel: OCI[2], unknownValues: ['no-imds-data'] });
  t.match(notes, [/local_block_id is missing or unknown on 1 of 2 GPU nodes \(n1\)/]);
});

t.test('only the nodes with GPUs count, whether a device plugin or DRA offers them', async (t) => {
  const others = range(3).map((i) => simulatedNode(`cpu-${i}`, { [tier(0)]: 't' }, { 'rdma/ib': 1 }));
  const { names, notes } = discovered([
    ...others,
    simulatedNode('dra', { [RACK]: 'r' }),
    ...pairedSlices('dra', H100, 2),
  ]);
  t.strictSame([names, notes], ['rack', []]);
});

t.test('an autoscaler gets a note, and an imported profile keeps its own word', async (t) => {
  const racked = nodes(GKE, 'b r');
  const imported = (spec) =>
    berth(
      'DeviceProfile',
      'gpu',
      { extendedResources: [GPU], ...spec },
      { labels: { 'app.kubernetes.io/created-by': 'berth-import' } },
    );
  const outcome = (...objects) => {
    const { names, notes } = discovered(objects, true);
    return [
      names,
      notes.filter((note) => note.includes('has a node autoscaler, so topology is not in force')).length,
    ];
  };
  t.strictSame(outcome(...racked), ['block rack', 1]);
  t.strictSame(outcome(...nodes(GKE, '-')), [undefined, 0]);
  t.strictSame(outcome(...racked, imported({ nodePool: 'Fixed' })), ['block rack', 0]);
  t.strictSame(outcome(...racked, imported({ nodePool: 'Autoscaled' })), [undefined, 0]);
  t.strictSame(outcome(...racked, imported({ topology: [{ name: 'row', nodeLabel: 'row' }] })), ['row', 0]);
});
