import { getOrCreate } from '../../api/collections.ts';
import { devicesByNode, type Device } from '../../devices/device.ts';
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import type { DraNeed } from './dra-search.ts';
import type { NodeNeed } from './need.ts';

/** A pod's DRA requests on a node, with those for the extended resources that it has no device plugin for. */
export const draRequestsOn = ({ allocatable }: NodeInfo, { extended, dra }: NodeNeed): DraNeed[][] =>
  extended.every(({ resource }) => allocatable.get(resource))
    ? dra
    : [
        ...extended.flatMap(({ resource, throughDra }) => (allocatable.get(resource) ? [] : [throughDra])),
        ...dra,
      ];

/** The published devices that DRA requests may get, free or not. It remembers its answers, so it must not outlast a plan. */
export class Candidates {
  readonly #byNode = new Map<DraNeed, ReturnType<typeof devicesByNode>>();

  constructor(readonly inventory: Inventory) {}

  /** A device with no node of its own can be reached from any. */
  on(node: NodeInfo, need: DraNeed): readonly Device[] {
    const select = () => devicesByNode(this.inventory.select(need.className, need.expressions));
    const byNode = getOrCreate(this.#byNode, need, select);
    const [here = [], everywhere] = [byNode.get(node.name), byNode.get(undefined)];
    return everywhere ? [...here, ...everywhere] : here;
  }

  /** Those of all a pod's requests. Some may come twice. */
  allOn(node: NodeInfo, need: NodeNeed): Device[] {
    return draRequestsOn(node, need).flatMap((alternatives) =>
      alternatives.flatMap((one) => this.on(node, one)),
    );
  }
}
