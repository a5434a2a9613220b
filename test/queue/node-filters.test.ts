import t from 'tap';
import { eligibleNodes } from '../../src/queue/nodes/filters.ts';
import { nodeNeedOf } from '../../src/queue/nodes/need.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, plainProfile, pod } from '../builders.ts';
import { clusterWith } from '../cluster.ts';

const TAINT = { key: 'example.com/drain', effect: 'NoSchedule' };

t.test('a node is eligible if it passes every filter, and has the devices', async (t) => {
  for (const [what, podOptions, nodeSpec, expected] of [
    ['a plain pod', {}, {}, true],
    ['too many devices', { gpus: 9 }, {}, false],
    ['a selector that matches', { nodeSelector: { zone: 'a' } }, {}, true],
    ['one that does not', { nodeSelector: { zone: 'b' } }, {}, false],
    ['a taint', {}, { taints: [TAINT] }, false],
    ['a tolerated taint', { tolerations: [{ ...TAINT, operator: 'Exists' }] }, { taints: [TAINT] }, true],
    ['a cordon', {}, { unschedulable: true }, false],
    ['more CPU than the node has', { requests: { cpu: '257' } }, {}, false],
  ]) {
    const node = { ...simulatedNode('n', { zone: 'a' }, { [GPU]: 8 }), spec: nodeSpec };
    const { view } = clusterWith(
      plainProfile({ nodePool: 'Fixed' }),
      node,
      pod('a', 'p', { gpus: 1, ...podOptions }),
    );
    const need = nodeNeedOf([...view.usage.unbound], view.contexts.of('a'));
    t.equal(eligibleNodes(need, view.inventory).length > 0, expected, what);
  }
});
