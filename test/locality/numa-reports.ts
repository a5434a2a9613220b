// What a node agent reports of device-plugin devices.
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU } from '../builders.ts';

export const NIC = 'rdma/ib';

/** Each NUMA node has two GPUs and two NICs, and is given as how many of each are free. */
export const report = (...numaNodes) => ({
  devices: numaNodes.flatMap((counts, numaNode) =>
    [GPU, NIC].map((resource, i) => ({ resource, numaNode, total: 2, free: counts[i] })),
  ),
  pods: [],
});

/** The node `n`, on which one more pair of a GPU and a NIC fits. */
export function nodeWithOnePair() {
  const node = simulatedNode('n', {}, { [GPU]: 4, [NIC]: 4 });
  node.metadata.annotations = { 'berth.dev/numa-devices': JSON.stringify(report([1, 1], [1, 0])) };
  return node;
}
