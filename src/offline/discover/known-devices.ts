// What `berth discover` knows of the drivers and device plugins in common use.
import { DEVICE_PROFILES, type DeviceProfile } from '../../api/device-profile.ts';
import { NUMA_NODE } from '../../api/dra.ts';
import { level, LOCALITY_POLICIES } from '../../api/locality-policy.ts';
import type { JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { typeMetaOf } from '../../api/resource.ts';
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import { isNotADevice } from '../../devices/not-devices.ts';
import { Profile } from '../../devices/profile.ts';
import { groupShapeOf } from '../../locality/grouping.ts';
import { feasibilityOf } from '../../locality/levels.ts';
import { numaAttributeOf } from '../../locality/places.ts';
import { mergedWithImported } from './imported-profile.ts';
import { discoverLevels } from './levels.ts';
import { discoverModels } from './models.ts';

const DEVICE_FAMILIES = {
  gpu: {
    drivers: /^(gpu\.(nvidia|amd|intel)\.com|gaudi\.intel\.com)$/,
    resources: /^(nvidia\.com\/(gpu|mig-).*|amd\.com\/gpu|gpu\.intel\.com\/(i915|xe)|habana\.ai\/gaudi)$/,
  },
  nic: { drivers: /^dra\.net$/, resources: /rdma|sriov|infiniband|mlnx|hostdev|\/efa$/i },
};

/** `berth import` uses this name too, so that a cluster gets one profile for its GPUs. */
export const GPU_PROFILE = 'gpu';

export const isGpuResource = (name: string): boolean =>
  DEVICE_FAMILIES.gpu.resources.test(name) && !isNotADevice(name);

/** A driver's DeviceClass has the driver's name, and NVIDIA's has another for MIG slices. */
export const isGpuClass = (name: string): boolean =>
  DEVICE_FAMILIES.gpu.drivers.test(name) || name === 'mig.nvidia.com';

const distinctOrNone = <T>(items: Iterable<T>): T[] | undefined =>
  [...items].length > 0 ? [...new Set(items)] : undefined;

const MIG = 'nvidia.com/mig-';

/** A card can be partitioned at any time, and a slice whose name the profile lacks would be free. */
const withAnyMigSlice = (resources: string[]): string[] =>
  resources.some((one) => one.startsWith('nvidia.com/gpu') || one.startsWith(MIG))
    ? [...resources.filter((one) => !one.startsWith(MIG)), `${MIG}*`]
    : resources;

/** An imported profile keeps any levels that it has. */
function withLevels(
  manifest: JsonObject,
  nodes: readonly NodeInfo[],
  hasAutoscaler: boolean,
  notes: string[],
): JsonObject {
  const { topology, nodePool } = DEVICE_PROFILES.schema.parse(manifest).spec;
  const levels = topology || nodePool === 'Autoscaled' ? undefined : discoverLevels(nodes, notes);
  if (!levels) return manifest;
  if (hasAutoscaler && !nodePool)
    notes.push(
      'the cluster has a node autoscaler, so topology is not in force; set nodePool: Fixed if it adds no GPU nodes, and otherwise remove topology',
    );
  return withValue(manifest, ['spec', 'topology'], levels);
}

function profileOf(
  name: keyof typeof DEVICE_FAMILIES,
  inventory: Inventory,
  existing: readonly DeviceProfile[],
  hasAutoscaler: boolean,
  notes: string[],
) {
  const devices = inventory.matching([]).filter(({ driver }) => DEVICE_FAMILIES[name].drivers.test(driver));
  const nodes = [...inventory.nodes.values()];
  const offered = distinctOrNone(
    nodes.flatMap(({ resources }) =>
      resources.filter((one) => DEVICE_FAMILIES[name].resources.test(one) && !isNotADevice(one)),
    ),
  );
  const extendedResources = offered && withAnyMigSlice(offered);
  const drivers = distinctOrNone(devices.map(({ driver }) => driver));
  if (!extendedResources && !drivers) return [];

  const selectsOnlyThese = (className: string) =>
    distinctOrNone(inventory.select(className))?.every(({ driver }) => drivers?.includes(driver));
  const found = distinctOrNone([...inventory.classes.keys()].filter(selectsOnlyThese));
  if (drivers && !found)
    notes.push(
      `no DeviceClass was found for ${drivers.join(', ')}, so its name is a guess; check deviceClasses of the profile ${name}`,
    );
  const withDevices = nodes.filter(({ resources }) => resources.some((one) => offered?.includes(one)));
  const numaAttributes = devices.map(numaAttributeOf);
  const spec = {
    extendedResources,
    deviceClasses: found ?? drivers,
    drivers,
    quota: name === 'nic' ? 'None' : undefined,
    whenExhausted: 'Warn',
    numaAttribute: numaAttributes.includes(NUMA_NODE) ? NUMA_NODE : numaAttributes.find(Boolean),
    ...(name === 'gpu' && discoverModels(withDevices, devices, notes)),
  };
  const own = { ...typeMetaOf(DEVICE_PROFILES), metadata: { name }, spec };
  const merged = (name === GPU_PROFILE && mergedWithImported(own, existing, notes)) || own;
  const published = new Set(devices.map(({ node }) => node));
  const ownNodes = [...new Set([...withDevices, ...nodes.filter((node) => published.has(node.name))])];
  const manifest = name === GPU_PROFILE ? withLevels(merged, ownNodes, hasAutoscaler, notes) : merged;
  return [
    {
      family: name,
      isImported: merged !== own,
      manifest,
      profile: new Profile(DEVICE_PROFILES.schema.parse(manifest)),
      devices,
    },
  ];
}

/**
 * Profiles, and a policy with the levels that this hardware can meet. `notes` says what was guessed or left out, and
 * `keepsImport` whether a profile has the quota settings of an imported one among `existing`.
 */
export function discoverManifests(
  inventory: Inventory,
  existing: readonly DeviceProfile[] = [],
  hasAutoscaler = false,
): { manifests: JsonObject[]; notes: string[]; keepsImport: boolean } {
  const notes: string[] = [];
  const families = [
    ...profileOf('gpu', inventory, existing, hasAutoscaler, notes),
    ...profileOf('nic', inventory, existing, hasAutoscaler, notes),
  ];
  const others = [
    ...inventory
      .matching([])
      .map(({ driver }) => driver)
      .filter((one) => !families.some(({ profile }) => profile.listsDriver(one))),
    ...[...inventory.nodes.values()]
      .flatMap(({ resources }) => resources)
      .filter((one) => !families.some(({ profile }) => profile.listsResource(one))),
  ];
  if (others.length > 0)
    notes.push(`not known as GPUs or NICs, so left out: ${[...new Set(others)].join(', ')}`);

  const devices = families.map(({ profile }) => profile.name);
  const feasibilities = level.options.map((one) =>
    feasibilityOf(one, families, groupShapeOf(families.length === 1 ? [2] : [1, 1])),
  );
  const byPlugin = families.every(({ profile }) => profile.spec.extendedResources);
  const align = feasibilities
    .filter((feasibility) => feasibility.some || (byPlugin && feasibility.level === 'NUMA'))
    .map((feasibility) => feasibility.level);
  const hasGpus = families.some(({ family }) => family === GPU_PROFILE);
  const fitting = hasGpus && align.length > 0;
  if (hasGpus && !fitting)
    notes.push(`no LocalityPolicy fits: ${feasibilities.map(({ cause }) => cause).join('; ')}`);
  const policy = {
    ...typeMetaOf(LOCALITY_POLICIES),
    metadata: { name: families.length > 1 ? 'gpu-with-nic' : 'gpus-together' },
    spec: { devices, align, mode: 'Prefer' },
  };
  return {
    manifests: [...families.map(({ manifest }) => manifest), ...(fitting ? [policy] : [])],
    notes,
    keepsImport: families.some(({ isImported }) => isImported),
  };
}
