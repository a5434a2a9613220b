import t from 'tap';
import { planAtOnce } from '../../src/queue/planner.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { GPU, grant, plainProfile, pod } from '../builders.ts';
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
      grant('a', { gpu: 16 }),
      node,
      pod('a', 'p', { gpus: 1, gates: ['berth.dev/quota'], ...podOptions }),
    );
    const [{ type, reason }] = planAtOnce(queueSnapshotOf(view, {})).steps;
    t.equal(reason?.code ?? type, expected ? 'release' : 'NoNodeFits', what);
  }
});
