// Which nodes could hold a pod if they were empty.
import { getOrCreate } from '../../api/collections.ts';
import { IMPLICIT_RESOURCE_PREFIX } from '../../api/dra.ts';
import { tolerates } from '../../api/pod.ts';
import type { HardwareCache, Inventory, NodeInfo } from '../../devices/inventory.ts';
import { mayRunOn } from '../../devices/pod-cost.ts';
import { NodeDevices } from './devices.ts';
import type { NodeNeed } from './need.ts';

/** Says whether a pod may run on a node at all. Its answers are cached until the hardware changes, so it may read nothing else. What depends on a node's pods belongs in `NodeDevices.find`. */
type NodeFilter = (need: NodeNeed, node: NodeInfo, inventory: Inventory) => boolean;

const matchesSelectorAndAffinity: NodeFilter = ({ constraints }, node) => mayRunOn(constraints, node);

const toleratesTaints: NodeFilter = ({ constraints: { tolerations } }, { taints }) =>
  taints.every((taint) => tolerations?.some((toleration) => tolerates(toleration, taint)));

/** Devices are counted apart, since DRA may serve them. */
const isLargeEnough: NodeFilter = ({ constraints, extended }, { allocatable }, { classes }) =>
  [...constraints.requests].every(
    ([resource, amount]) =>
      amount <= (allocatable.get(resource) ?? 0n) ||
      extended.some((one) => one.resource === resource) ||
      resource.startsWith(IMPLICIT_RESOURCE_PREFIX) ||
      [...classes.values()].some(({ extendedResourceName }) => extendedResourceName === resource),
  );

const FILTERS = [matchesSelectorAndAffinity, toleratesTaints, isLargeEnough];

export const allowsNode: NodeFilter = (need, node, inventory) =>
  FILTERS.every((filter) => filter(need, node, inventory));

const ELIGIBLE: HardwareCache<NodeInfo[]> = new WeakMap();

/** The nodes that pass every filter, and have enough devices. */
export function eligibleNodes(need: NodeNeed, inventory: Inventory): NodeInfo[] {
  // DRA selectors are evaluated some time after the hardware changes, so their revisions are part of the key.
  const results = need.dra
    .flat()
    .map(({ className, expressions }) => inventory.selection(className, expressions)?.revision);
  return inventory.cached(ELIGIBLE, `${results.join()} ${need.signature}`, () => {
    const empty = new NodeDevices(inventory);
    return [...inventory.nodes.values()].filter(
      (node) => empty.find(need, node) && allowsNode(need, node, inventory),
    );
  });
}

const NAMES = new WeakMap<readonly NodeInfo[], Set<string>>();

export function eligibleNames(need: NodeNeed, inventory: Inventory): ReadonlySet<string> {
  const eligible = eligibleNodes(need, inventory);
  return getOrCreate(NAMES, eligible, () => new Set(eligible.map(({ name }) => name)));
}
