import { z } from 'zod';
import { PCIE_ROOT, type DraClaim } from '../api/dra.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { parseJson, type Metadata } from '../api/object.ts';
import { attributeText, type Device } from '../devices/device.ts';
import { isResultOf } from '../devices/dra-claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import type { Profile } from '../devices/profile.ts';
import { canGroup, groupShapeOf } from './grouping.ts';

const ALIGNMENTS = ['PCIeRoot', 'NUMA', 'None', 'Unknown'] as const;
export type Alignment = (typeof ALIGNMENTS)[number];

const placedDevice = z.object({
  profile: z.string(),
  name: z.string(),
  model: z.string().optional(),
  numaNode: z.number().optional(),
  pcieRoot: z.string().optional(),
});
export type PlacedDevice = z.infer<typeof placedDevice>;

/** The value of `berth.dev/device-locality`. What is not known of a device is left out. */
const placement = z.object({
  node: z.string(),
  alignment: z.enum(ALIGNMENTS),
  devices: z.array(placedDevice),
  cpuNumaNodes: z.array(z.number()).optional(),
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
  const groupedBy = (field: 'pcieRoot' | 'numaNode') =>
    canGroup(
      shape,
      sides.map((side) => side.map((device) => device[field])),
    );
  if (groupedBy('pcieRoot')) return 'PCIeRoot';
  if (groupedBy('numaNode')) return 'NUMA';
  // Devices on different NUMA nodes share no PCIe root either, whether or not it is published.
  return sides.flat().every(({ numaNode }) => numaNode !== undefined) ? 'None' : 'Unknown';
}

/**
 * A device's NUMA node, or `undefined` if it is unknown. Drivers publish -1 when the kernel does not know.
 */
export function numaNodeOf(device: Device, attribute: string): number | undefined {
  const text = attributeText(device, attribute) ?? '';
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

export function allocatedDevices(profile: Profile, claim: DraClaim, inventory: Inventory): PlacedDevice[] {
  const results = claim.status?.allocation?.devices.results ?? [];
  return results
    .filter((result) => isResultOf(profile, result, claim.spec.devices.requests))
    .map((result) => {
      const device = inventory.device(result);
      return {
        profile: profile.name,
        name: result.device,
        model: device && profile.modelOfDevice(device)?.name,
        numaNode: device && numaNodeOf(device, profile.spec.numaAttribute),
        pcieRoot: device && attributeText(device, PCIE_ROOT),
      };
    });
}
