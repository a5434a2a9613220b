// Which devices of a profile a node has.
import { devicesByNode, type Device } from './device.ts';
import type { Inventory, NodeInfo } from './inventory.ts';
import type { Profile } from './profile.ts';

/** Those that a device plugin serves there. */
export const extendedResourcesOn = (profile: Profile, { resources }: NodeInfo): string[] =>
  resources.filter((resource) => profile.listsResource(resource));

export function draDevicesOn(profile: Profile, { name }: NodeInfo, inventory: Inventory): Device[] {
  const here = (devices: readonly Device[]) => devicesByNode(devices).get(name) ?? [];
  const ofDrivers = here(inventory.matching([])).filter(({ driver }) => profile.listsDriver(driver));
  const ofClasses = (profile.spec.deviceClasses ?? []).flatMap((one) => here(inventory.select(one)));
  return [...new Set([...ofDrivers, ...ofClasses])];
}

export const hasDevicesOf = (profile: Profile, node: NodeInfo, inventory: Inventory): boolean =>
  extendedResourcesOn(profile, node).length > 0 || draDevicesOn(profile, node, inventory).length > 0;

export const nodesWithDevicesOf = (profile: Profile, inventory: Inventory): NodeInfo[] =>
  [...inventory.nodes.values()].filter((node) => hasDevicesOf(profile, node, inventory));
