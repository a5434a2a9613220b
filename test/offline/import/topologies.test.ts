import t from 'tap';
import { simulatedNode } from '../../../src/sandbox/fleet.ts';
import { berth, GPU, namespace, range } from '../../builders.ts';
import { checked, foreign, granted, imported, noted, profiles } from './import-text.ts';

const HOST = 'kubernetes.io/hostname';
const BLOCK = 'example.com/topology-block';
const RACK = 'example.com/topology-rack';

const kueue = (kind, version = 'v1beta2') => foreign(`kueue.x-k8s.io/${version}`, kind);
const topology = (name, labels, version?) =>
  kueue('Topology', version)(name, { levels: labels.map((nodeLabel) => ({ nodeLabel })) });

/** A queue with a flavor for each of these names of Topologies. */
const queueOn = (names, resource = GPU) => [
  ...names.map((topologyName, i) =>
    kueue('ResourceFlavor')(`f${i}`, { nodeLabels: { pool: `p${i}` }, topologyName }),
  ),
  kueue('ClusterQueue')('q', {
    namespaceSelector: {},
    resourceGroups: [
      { flavors: names.map((_, i) => ({ name: `f${i}`, resources: [{ name: resource, nominalQuota: 4 }] })) },
    ],
  }),
  kueue('LocalQueue')('jobs', { clusterQueue: 'q' }, { namespace: 'a' }),
];
const levelsOf = (result) => profiles(result)[0].spec.topology;
const namesOf = (result) =>
  levelsOf(result)
    ?.map(({ name }) => name)
    .join(' ');

t.test(
  "a flavor's Topology, of any version, becomes the profile's levels, without the hostname",
  async (t) => {
    for (const version of ['v1alpha1', 'v1beta1', 'v1beta2']) {
      const result = imported(topology('dc', [BLOCK, RACK, HOST], version), ...queueOn(['dc']));
      t.strictSame(levelsOf(result), [
        { name: 'block', nodeLabel: BLOCK },
        { name: 'rack', nodeLabel: RACK },
      ]);
      t.match(noted(result), `which name a level: block for ${BLOCK}, rack for ${RACK}`);
      t.notMatch(noted(result), /topologyName|passed over/);
      await t.resolves(checked(result, namespace('a')));
    }
  },
);

t.test(
  'a level has the name that discover gives it, or one from its label that is valid and its own',
  async (t) => {
    const labels = [
      'topology.kubernetes.io/zone',
      'a.io/Data_Hall',
      'a.io/level-5',
      'cloud.google.com/gce-topology-subblock',
      'b.io/rack',
      'a.io/2nd',
      'oci.oraclecloud.com/rdma.local_block_id',
    ];
    const result = imported(topology('dc', labels), ...queueOn(['dc']));
    t.equal(namesOf(result), 'zone data-hall level-5 rack level-6 level-7 local-block');
    t.strictSame(levelsOf(result).at(-1).unknownValues, ['no-imds-data']);
  },
);

const dc = topology('dc', [BLOCK, RACK]);
const LEFT_OUT =
  /its Topology dc is not among the inputs, or was left out[^]*an object was left out: .*levels/;

for (const [what, topologies, used, names, note] of [
  [
    'two with the same levels',
    [dc, topology('b', [BLOCK, RACK, HOST])],
    ['dc', 'b'],
    'block rack',
    /Topology dc, b,/,
  ],
  [
    'one that goes deeper than another',
    [topology('b', [BLOCK]), dc],
    ['b', 'dc'],
    'block rack',
    /Topology b, dc,/,
  ],
  ['a flavor without one', [dc], [undefined, 'dc'], 'block rack', /hold for all its nodes/],
  [
    'two that differ',
    [dc, topology('b', [RACK])],
    ['dc', 'b'],
    undefined,
    /Topologies dc, b were not carried over, as they differ/,
  ],
  ['only the hostname', [topology('dc', [HOST])], ['dc'], undefined, /has only the node as a level/],
  [
    'one that no flavor names',
    [dc],
    [undefined],
    undefined,
    /Topology dc: not carried over, as no imported quota/,
  ],
  [
    'one that is missing',
    [],
    ['dc'],
    undefined,
    /ResourceFlavor f0: its Topology dc is not among the inputs/,
  ],
  ['no levels', [topology('dc', [])], ['dc'], undefined, LEFT_OUT],
  ['a bad label', [topology('dc', ['a rack'])], ['dc'], undefined, LEFT_OUT],
  ['a repeated label', [topology('dc', [RACK, RACK])], ['dc'], undefined, LEFT_OUT],
  [
    'a bad topologyName',
    [],
    [7, undefined],
    undefined,
    /ResourceFlavor f0: not carried over, .*spec.topologyName/,
  ],
  [
    'ten levels',
    [
      topology(
        'dc',
        range(10).map((i) => `l${i}`),
      ),
    ],
    ['dc'],
    'l0 l1 l2 l3 l4 l5 l6 l7',
    /at most 8 levels, so it lacks l8, l9/,
  ],
])
  t.test(`${what}: a note, and nothing else is lost`, async (t) => {
    const result = imported(...topologies, ...queueOn(used));
    t.equal(namesOf(result), names);
    t.match(noted(result), note);
    delete profiles(result)[0].spec.topology;
    t.strictSame(result.manifests, imported(...queueOn(used.map(() => undefined))).manifests);
  });

t.test('a Topology of a flavor of cpu has no profile to go in', async (t) => {
  const result = imported(dc, ...queueOn(['dc'], 'cpu'));
  t.strictSame([profiles(result), granted(result)], [[], { 'ClusterQueue q': { cpu: 4 } }]);
  t.match(noted(result), 'Topology dc: not carried over');
});

t.test(
  "Kueue's levels replace a profile's, which keep their names, unless the profile is in use",
  async (t) => {
    const own = [
      { name: 'row', nodeLabel: 'row' },
      { name: 'block', nodeLabel: RACK, unknownValues: ['none'] },
    ];
    const over = (whenExhausted) =>
      imported(
        berth('DeviceProfile', 'gpu', { extendedResources: [GPU], whenExhausted, topology: own }),
        dc,
        ...queueOn(['dc']),
      );
    t.strictSame(levelsOf(over('Warn')), [{ name: 'level-1', nodeLabel: BLOCK }, own[1]]);
    t.match(noted(over('Warn')), 'it does not have the levels row,');
    t.strictSame(profiles(over('Deny')), []);
    t.match(noted(over('Deny')), 'DeviceProfile gpu: the Topology dc was not carried over');
  },
);

t.test('without a Topology, the profile has the levels that discover finds', async (t) => {
  const node = simulatedNode('n1', { 'ib/torset': 't' }, { [GPU]: 8 });
  t.equal(namesOf(imported(node, ...queueOn([undefined]))), 'torset');
});
