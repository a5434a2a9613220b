// The nodes that take nobody's pods, and so have nothing free.
import { OUT_OF_SERVICE } from '../devices/inventory.ts';
import { reservationsByNode } from './reservations.ts';
import type { Hardware, NodeTopology } from './topology.ts';

export type Closure = 'Maintenance' | 'OutOfService';

/** An admin sets the last of these on a node that has been shut down. */
const TAKES_NO_PODS = [...OUT_OF_SERVICE, 'node.kubernetes.io/out-of-service'];

/** Gives why a node is closed, if it is. */
export function closuresOf({
  inventory,
  reservations = [],
}: Hardware): (node: string) => Closure | undefined {
  const maintenanceOf = reservationsByNode(reservations.filter((one) => one.phase === 'Active' && !one.for));
  return (node) => {
    if (maintenanceOf(node).length > 0) return 'Maintenance';
    const isDown = inventory.nodes.get(node)?.taints.some(({ key }) => TAKES_NO_PODS.includes(key));
    return isDown ? 'OutOfService' : undefined;
  };
}

export type NodeReport = NodeTopology & { closed?: Closure };

/** The node agent counts every device that no pod holds as free. */
export function withClosures(nodes: readonly NodeTopology[], hardware: Hardware): NodeReport[] {
  const closureOf = closuresOf(hardware);
  return nodes.map((node) => {
    const closed = closureOf(node.node);
    if (!closed) return node;
    const numaNodes = node.numaNodes.map((one) => ({
      ...one,
      extendedResources: one.extendedResources.map((count) => ({ ...count, free: 0 })),
    }));
    return { ...node, numaNodes, closed };
  });
}
