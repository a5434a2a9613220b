import t from 'tap';
import { withClosures } from '../../src/reports/closed-nodes.ts';
import { GPU } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { nodeAt } from '../racked-nodes.ts';

t.test('what the node agent reports is not free on a node that takes no pod', async (t) => {
  const names = ['open', 'repaired', 'cordoned'];
  const { view } = clusterWith(
    ...names.map((name) => nodeAt(name, 'b1/r1', { [GPU]: 8 }, { unschedulable: name === 'cordoned' })),
  );
  const numaNodes = [{ pcieRoots: [], extendedResources: [{ resource: GPU, total: 8, free: 8 }] }];
  const reports = withClosures(
    names.map((node) => ({ node, numaNodes })),
    { inventory: view.inventory, reservations: [{ phase: 'Active', nodes: ['repaired'] }] },
  );
  t.strictSame(
    reports.map(({ closed, numaNodes: [{ extendedResources }] }) => [closed, extendedResources[0].free]),
    [
      [undefined, 8],
      ['Maintenance', 0],
      ['OutOfService', 0],
    ],
  );
});
