import t from 'tap';
import { topologyFindingsOf } from '../../src/operations/topology-check.ts';
import { plainProfile, range } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { LEVELS, nodeAt, runningJob } from '../racked-nodes.ts';

const findings = (spec, inEffect, ...objects) =>
  topologyFindingsOf(
    clusterWith(plainProfile({ topology: LEVELS, ...spec }), ...objects).view,
    new Map([
      ['gpu', inEffect && { inEffect, reason: inEffect === 'Fixed' ? 'NoAutoscalerSeen' : 'AutoscalerSeen' }],
    ]),
  ).map(({ status, message }) => `${status} ${message}`);

const LABELLED = 'ok every node of DeviceProfile gpu has a label for block, rack';

t.test('the nodes with devices that lack a label are named, up to ten', async (t) => {
  t.strictSame(findings({}, 'Fixed'), ['ok no node has devices of DeviceProfile gpu']);
  t.strictSame(findings({}, 'Fixed', nodeAt('n', 'b1/r1'), nodeAt('cpu', '', {})), [LABELLED]);
  const nodes = [
    nodeAt('a', '/r1'),
    nodeAt('b', 'b1/no-data'),
    ...range(12).map((i) => nodeAt(`n${11 - i}`, 'b1')),
  ];
  t.strictSame(findings({}, 'Fixed', ...nodes), [
    'warn 1 of the 14 nodes of DeviceProfile gpu has no label example.com/block: a',
    'warn 12 of the 14 nodes of DeviceProfile gpu have no label example.com/rack: n0, n1, n2, n3, n4, n5, n6, n7, n8, n9 and 2 more',
    'warn 1 of the 14 nodes of DeviceProfile gpu has an unknown value of example.com/rack: b',
  ]);
});

t.test('a topology that is not in force says why', async (t) => {
  for (const [spec, inEffect, cause] of [
    [{}, 'Fixed', undefined],
    [{}, undefined, undefined],
    [{ nodePool: 'Fixed' }, 'Unknown', undefined],
    [{}, 'Unknown', 'its node pool is taken as Unknown, and not as Fixed'],
    [{ nodePool: 'Autoscaled' }, undefined, 'its node pool is taken as Autoscaled, and not as Fixed'],
    [{ whenExhausted: 'Warn', nodePool: 'Fixed' }, undefined, 'the profile enforces no quota'],
  ]) {
    const status = spec.whenExhausted === 'Warn' ? 'ok' : 'warn';
    const expected = cause
      ? [`${status} the topology of DeviceProfile gpu is not in force, since ${cause}`]
      : [];
    t.strictSame(findings(spec, inEffect, nodeAt('n', 'b1/r1')), [...expected, LABELLED]);
  }
});

const splits = (inEffect, paths, pods) =>
  findings({}, inEffect, ...paths.map((path, i) => nodeAt(`n${i}`, path)), ...pods).filter(
    (line) => !line.includes('DeviceProfile'),
  );
const FOUR = ['n0', 'n1', 'n2', 'n3'];

t.test('a running group that is no longer in the domain that it requires is named', async (t) => {
  const [RACK, PAIRS] = [{ require: 'rack' }, { segmentSize: 2 }];
  const ofRack = 'requires one rack, and its nodes are now in 2:';
  for (const [what, request, paths, expected] of [
    ['whole', RACK, 'b1/r1 b1/r1 b1/r1 b1/r1'],
    ['one has moved', RACK, 'b1/r2 b1/r1 b1/r1 b1/r1', `${ofRack} n1, n2 and 1 more in b1/r1; n0 in b1/r2`],
    ['one has lost its label', RACK, 'b1/r1 b1', `${ofRack} n0 in b1/r1; n1 in no known rack`],
    [
      'the widest comes first',
      RACK,
      'b1/r1 b1/r2 b2/r1',
      'requires one block, and its nodes are now in 2: n0, n1 in b1; n2 in b2',
    ],
    ['nodes have been deleted', RACK, 'b1/r1'],
    ['only its block is required', { require: 'block', prefer: 'rack' }, 'b1/r1 b1/r2'],
    ['nothing is asked', undefined, 'b1/r1 b2/r2'],
    ['its level has gone', { require: 'row' }, 'b1/r1 b2/r2'],
    ['whole segments', PAIRS, 'b1/r1 b1/r1 b2/r1 b2/r1'],
    [
      'a split segment',
      PAIRS,
      'b1/r1 b1/r1 b1/r1 b2/r1',
      "requires each 2 pods in one rack, and one segment's nodes are now in 2: n2 in b1/r1; n3 in b2/r1",
    ],
  ])
    t.strictSame(
      splits('Fixed', paths.split(' '), runningJob('train', request, FOUR)),
      expected ? [`warn Job a/train ${expected}`] : [],
      what,
    );
});

t.test('only the live pods of one run count, and only where the topology is in force', async (t) => {
  const paths = ['b1/r1', 'b1/r2'];
  const job = (nodes, instance?, name = 'train') => runningJob(name, { require: 'rack' }, nodes, instance);
  const [first, second] = job(['n0', 'n1']);
  t.strictSame(splits('Unknown', paths, [first, second]), []);
  t.strictSame(splits('Fixed', paths, [first, { ...second, status: { phase: 'Failed' } }]), []);
  t.strictSame(splits('Fixed', paths, [...job(['n0'], '1'), ...job(['n1'], '2')]), []);
  const many = splits(
    'Fixed',
    paths,
    range(23).flatMap((i) => job(['n0', 'n1'], '1', `job${i}`)),
  );
  t.strictSame([many.length, many.at(-1)], [21, 'warn and 3 more']);
});

t.test('a segment is the one that its pods were released in, though their leader has ended', async (t) => {
  const workers = runningJob('train', { segmentSize: 2 }, ['n0', 'n1', 'n2']);
  for (const [i, { metadata }] of workers.entries())
    metadata.annotations['berth.dev/placement'] = JSON.stringify({ node: `n${i}`, position: i + 1 });
  t.strictSame(splits('Fixed', ['b1/r1', 'b1/r2', 'b1/r2'], workers), []);
});
