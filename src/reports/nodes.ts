// The devices of each node in a few numbers, and where pods' devices ended up.
import { groupBy } from '../api/collections.ts';
import { hasFinished, type Pod } from '../api/pod.ts';
import { toUnits } from '../api/quantity.ts';
import { nameKey } from '../api/resource.ts';
import { modelLabelOf } from '../devices/pod-cost.ts';
import { placementOf, type Placement } from '../locality/placement.ts';
import { DraRoom } from '../devices/dra-room.ts';
import { podRequests } from '../quota/pod-requests.ts';
import type { Hardware, NodeTopology, TopologyDevice } from './topology.ts';

export interface DeviceCount {
  /** A model, a driver or an extended resource. */
  name: string;
  free: number;
  total: number;
}

export type DeviceState = 'Free' | 'In use' | 'Unhealthy' | 'Overlapped';

/** What the allocated DRA claims leave. */
export function draRoomOf({ inventory, draClaims }: Hardware): DraRoom {
  const room = new DraRoom(inventory);
  for (const result of draClaims.flatMap(({ status }) => status?.allocation?.devices.results ?? [])) {
    const device = result.adminAccess ? undefined : inventory.device(result);
    if (device) room.change({ device, consumed: new Map() }, 1);
  }
  return room;
}

/** A partition that nobody holds is overlapped while others have taken the part of the GPU that it needs. */
export function deviceStatesOf(hardware: Hardware): (node: string, device: TopologyDevice) => DeviceState {
  const [{ inventory }, room] = [hardware, draRoomOf(hardware)];
  const overlapped = new Set(
    inventory
      .matching([])
      .filter((device) => device.counters.size > 0 && !room.useOf(device, {}))
      .map(({ node = '(any node)', driver, name }) => `${node}/${driver}/${name}`),
  );
  return (node, { driver, name, healthy, heldBy }) => {
    if (heldBy.length > 0) return 'In use';
    if (!healthy) return 'Unhealthy';
    return overlapped.has(`${node}/${driver}/${name}`) ? 'Overlapped' : 'Free';
  };
}

/** Where no node agent reports, what is free follows from the requests of the node's pods. */
export function freeDevicesOf(hardware: Hardware): (node: NodeTopology) => DeviceCount[] {
  const { inventory, profiles, pods } = hardware;
  const stateOf = deviceStatesOf(hardware);
  const podsByNode = groupBy(
    pods.filter((pod) => !hasFinished(pod)),
    ({ spec }) => spec.nodeName,
  );
  return ({ node, numaNodes, unreported }) => {
    const nameOf = (resource: string) => {
      const profile = profiles.find((one) => one.listsResource(resource));
      return (
        profile?.modelOfResource(resource, modelLabelOf(profile, inventory.nodes.get(node)) ?? '')?.name ??
        resource
      );
    };
    const requests = (podsByNode.get(node) ?? []).map(podRequests);
    const all = [
      ...numaNodes.flatMap(({ pcieRoots, extendedResources }) => [
        ...pcieRoots
          .flatMap(({ devices }) => devices)
          .map((device) => ({
            name: device.model ?? device.driver,
            free: Number(stateOf(node, device) === 'Free'),
            total: 1,
          })),
        ...extendedResources.map(({ resource, free, total }) => ({ name: nameOf(resource), free, total })),
      ]),
      ...unreported.map((name) => {
        const total = toUnits(inventory.nodes.get(node)?.allocatable.get(name) ?? 0n);
        const used = toUnits(requests.reduce((sum, amounts) => sum + (amounts.get(name) ?? 0n), 0n));
        return { name: nameOf(name), free: Math.max(0, total - used), total };
      }),
    ];
    return [...groupBy(all, ({ name }) => name)].map(([name, same]) => ({
      name,
      free: same.reduce((sum, { free }) => sum + free, 0),
      total: same.reduce((sum, { total }) => sum + total, 0),
    }));
  };
}

export const placementsOf = (pods: readonly Pod[]): (Placement & { pod: string })[] =>
  pods.flatMap((one) => {
    const placement = hasFinished(one) ? undefined : placementOf(one.metadata);
    return placement ? { ...placement, pod: nameKey(one.metadata) } : [];
  });
