import { groupBy } from '../api/collections.ts';
import { PCIE_ROOT, type DraClaim } from '../api/dra.ts';
import { hasFinished, type Pod } from '../api/pod.ts';
import { nameKey } from '../api/resource.ts';
import { attributeText, type Device } from '../devices/device.ts';
import type { Inventory } from '../devices/inventory.ts';
import type { Profile } from '../devices/profile.ts';
import { placementOf } from '../locality/placement.ts';
import { numaAttributeOf, numaNodesOf, placesOf } from '../locality/places.ts';
import type { ReservationReport } from './reservations.ts';

export interface TopologyDevice {
  name: string;
  driver: string;
  model?: string;
  healthy: boolean;
  /** Pods, as `namespace/name`, or the DRA claim where no pod has reserved it. Empty for a free device. */
  heldBy: string[];
}

export interface NumaTopology {
  numaNode?: number;
  pcieRoots: { pcieRoot?: string; devices: TopologyDevice[] }[];
  /** Device-plugin devices, which the agent reports only as counts. */
  extendedResources: { resource: string; total: number; free: number; heldBy: string[] }[];
}

export interface NodeTopology {
  node: string;
  numaNodes: NumaTopology[];
  /** Device-plugin resources that no node agent has reported on. */
  unreported: string[];
}

export interface Hardware {
  inventory: Inventory;
  profiles: readonly Profile[];
  draClaims: readonly DraClaim[];
  pods: readonly Pod[];
  /** Absent where they were not read. */
  reservations?: readonly ReservationReport[];
}

const byKey = <T>([a]: [unknown, T], [b]: [unknown, T]) =>
  Number(a === undefined) - Number(b === undefined) ||
  String(a).localeCompare(String(b), 'en', { numeric: true });
const sorted = <T, K>(items: Iterable<T>, keyOf: (item: T) => K) => [...groupBy(items, keyOf)].sort(byKey);

export function holdersOf(draClaims: readonly DraClaim[]): (device: Device) => string[] {
  const held = draClaims.flatMap(({ metadata: { namespace, name }, status }) => {
    const users = status?.reservedFor?.map((user) => `${namespace}/${user.name}`) ?? [
      `DRA claim ${namespace}/${name}`,
    ];
    const results = status?.allocation?.devices.results.filter(({ adminAccess }) => !adminAccess) ?? [];
    return results.map(({ driver, pool, device }) => ({ key: `${driver}/${pool}/${device}`, users }));
  });
  const byDevice = groupBy(held, ({ key }) => key);
  return ({ driver, pool, name }: Device) =>
    byDevice.get(`${driver}/${pool}/${name}`)?.flatMap(({ users }) => users) ?? [];
}

/** Each node that has devices, as a tree of NUMA nodes and PCIe roots. */
export function topologyOf({ inventory, profiles, draClaims, pods }: Hardware): NodeTopology[] {
  const heldBy = holdersOf(draClaims);
  const profileOf = (device: Device) => profiles.find((profile) => profile.listsDriver(device.driver));
  const numaOf = (device: Device) =>
    numaNodesOf(device, profileOf(device)?.spec.numaAttribute ?? '')[0] ??
    numaNodesOf(device, numaAttributeOf(device) ?? '')[0];
  const rootOf = (device: Device) => placesOf(device, PCIE_ROOT)[0];
  const describe = (device: Device): TopologyDevice => {
    const { name, driver, taints } = device;
    // A MIG device has the product name of its whole GPU.
    const product = ['productName', 'profile']
      .flatMap((one) => attributeText(device, `${driver}/${one}`) ?? [])
      .join(' ');
    const model = profileOf(device)?.modelOfDevice(device)?.name ?? (product || undefined);
    return { name, driver, model, healthy: taints.length === 0, heldBy: heldBy(device) };
  };
  const devicesByNode = groupBy(inventory.matching([]), (device) => device.node);
  const podsByNode = groupBy(
    pods.filter((pod) => !hasFinished(pod)),
    (pod) => pod.spec.nodeName,
  );
  const names = new Set([
    ...devicesByNode.keys(),
    ...[...inventory.nodes.values()].filter(({ resources }) => resources.length > 0).map(({ name }) => name),
  ]);

  return sorted(names, (name) => name).map(([node]) => {
    const devices = devicesByNode.get(node) ?? [];
    const reported = inventory.reports.get(node ?? '')?.devices ?? [];
    // A PCIe root belongs to one NUMA node, so a device without a NUMA attribute is shown under that of
    // another device on its root.
    const roots = sorted(devices, (device) => rootOf(device) ?? numaOf(device)).map(([, some]) => ({
      numaNode: some.map(numaOf).find((numaNode) => numaNode !== undefined),
      root: {
        pcieRoot: rootOf(some[0]),
        devices: sorted(some, ({ name }) => name).flatMap(([, same]) => same.map(describe)),
      },
    }));
    const holders = (resource: string, numaNode: number | undefined) =>
      (podsByNode.get(node) ?? [])
        .filter(({ metadata }) =>
          placementOf(metadata)?.devices.some(
            (one) =>
              one.numaNode === numaNode &&
              profiles.some((profile) => profile.name === one.profile && profile.listsResource(resource)),
          ),
        )
        .map(({ metadata }) => nameKey(metadata));
    const numaNodes = sorted([...roots, ...reported], ({ numaNode }) => numaNode).map(([numaNode]) => ({
      numaNode,
      pcieRoots: roots.filter((one) => one.numaNode === numaNode).map(({ root }) => root),
      extendedResources: reported
        .filter((one) => one.numaNode === numaNode)
        .map(({ resource, total, free }) => ({ resource, total, free, heldBy: holders(resource, numaNode) })),
    }));
    const unreported =
      inventory.nodes
        .get(node ?? '')
        ?.resources.filter((name) => !reported.some(({ resource }) => resource === name)) ?? [];
    return { node: node ?? '(any node)', numaNodes, unreported };
  });
}
