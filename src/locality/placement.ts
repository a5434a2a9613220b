import { z } from 'zod';
import { PCIE_ROOT, type DraClaim } from '../api/dra.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { parseJson, type Metadata } from '../api/object.ts';
import { isResultOf } from '../devices/dra-claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import type { Profile } from '../devices/profile.ts';
import { groupShapeOf, mayGroup, surelyGroups } from './grouping.ts';
import { numaNodesOf, placesOf } from './places.ts';

const ALIGNMENTS = ['PCIeRoot', 'NUMA', 'None', 'Unknown'] as const;
export type Alignment = (typeof ALIGNMENTS)[number];

const placedDevice = z.object({
  profile: z.string(),
  name: z.string(),
  model: z.string().optional(),
  numaNode: z.number().optional(),
  pcieRoot: z.string().optional(),
  /** Set only where the driver publishes more than one. The fields above then have the first. */
  numaNodes: z.array(z.number()).optional(),
  pcieRoots: z.array(z.string()).optional(),
});
export type PlacedDevice = z.infer<typeof placedDevice>;

/**
 * The value of `berth.dev/device-locality` under a LocalityPolicy. What is not known of a device is left out. Any other
 * pod's has only `node` and `topology`, and so is no placement of devices.
 */
const placement = z.object({
  node: z.string(),
  alignment: z.enum(ALIGNMENTS),
  devices: z.array(placedDevice),
  cpuNumaNodes: z.array(z.number()).optional(),
  topology: z.record(z.string(), z.string()).optional(),
});
export type Placement = z.infer<typeof placement>;

export const placementOf = (meta: Metadata): Placement | undefined =>
  parseJson(placement, meta.annotations?.[ANNOTATIONS.deviceLocality]);

/**
 * The best level at which all of a pod's devices form aligned device groups, going only by their published
 * attributes.
 */
export function alignmentOf(profiles: readonly string[], devices: readonly PlacedDevice[]): Alignment {
  const sides = profiles.map((name) => devices.filter(({ profile }) => profile === name));
  if (sides.some((side) => side.length === 0)) return 'Unknown';
  const shape = groupShapeOf(sides.map((side) => side.length));
  const roots = sides.map((side) =>
    side.map(({ pcieRoot, pcieRoots }) => pcieRoots ?? [pcieRoot ?? []].flat()),
  );
  const numa = sides.map((side) =>
    side.map(({ numaNode, numaNodes }) => numaNodes ?? [numaNode ?? []].flat()),
  );
  if (surelyGroups(shape, roots)) return 'PCIeRoot';
  if (surelyGroups(shape, numa)) return 'NUMA';
  // Devices on different NUMA nodes share no PCIe root either, whether or not it is published.
  return numa.flat().every(({ length }) => length > 0) && !mayGroup(shape, numa) ? 'None' : 'Unknown';
}

export function allocatedDevices(profile: Profile, claim: DraClaim, inventory: Inventory): PlacedDevice[] {
  const results = claim.status?.allocation?.devices.results ?? [];
  return results
    .filter((result) => isResultOf(profile, result, claim.spec.devices.requests, inventory))
    .map((result) => {
      const device = inventory.device(result);
      const numaNodes = device ? numaNodesOf(device, profile.spec.numaAttribute) : [];
      const pcieRoots = device ? placesOf(device, PCIE_ROOT) : [];
      return {
        profile: profile.name,
        name: result.device,
        model: device && profile.modelOfDevice(device)?.name,
        numaNode: numaNodes[0],
        pcieRoot: pcieRoots[0],
        ...(numaNodes.length > 1 && { numaNodes }),
        ...(pcieRoots.length > 1 && { pcieRoots }),
      };
    });
}
