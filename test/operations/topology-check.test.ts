import t from 'tap';
import { topologyFindingsOf } from '../../src/operations/topology-check.ts';
import { plainProfile, range } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { LEVELS, nodeAt } from '../racked-nodes.ts';

const findings = (spec, inEffect, ...objects) =>
  topologyFindingsOf(
    clusterWith(plainProfile({ topology: LEVELS, ...spec }), ...objects).view,
    new Map([['gpu', inEffect]]),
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
    const expected = cause ? [`warn the topology of DeviceProfile gpu is not in force, since ${cause}`] : [];
    t.strictSame(findings(spec, inEffect, nodeAt('n', 'b1/r1')), [...expected, LABELLED]);
  }
});
