import { SemVer, parse as parseSemver } from 'semver';
import type { ResourceSlice } from '../api/dra.ts';

export type AttributeValue = string | number | boolean | SemVer;

/** A device that a DRA driver has published. Attribute and capacity names carry their domain. */
export interface Device {
  driver: string;
  pool: string;
  name: string;
  /** Absent for a device that many nodes can reach. */
  node?: string;
  attributes: ReadonlyMap<string, AttributeValue>;
  capacity: ReadonlyMap<string, string>;
  shareable: boolean;
  healthy: boolean;
}

/** A name without a domain belongs to its driver's. */
const qualify = (driver: string, name: string): string => (name.includes('/') ? name : `${driver}/${name}`);

export function attributeText(device: Device, name: string): string | undefined {
  const value = device.attributes.get(name);
  return value instanceof SemVer ? value.raw : value?.toString();
}

/** `intern` shares one copy of each repeated value among the tens of thousands of devices in a large cluster. */
export function devicesOf({ spec }: ResourceSlice, intern: (text: string) => string): Device[] {
  const { driver } = spec;
  const versions = new Map<string | undefined, SemVer | null>();
  return (spec.devices ?? []).map((device) => {
    const attributes = new Map<string, AttributeValue>();
    for (const [name, { string, int, bool, version }] of Object.entries(device.attributes ?? {})) {
      if (!versions.has(version)) versions.set(version, parseSemver(version));
      const value = string ?? int ?? bool ?? versions.get(version) ?? version;
      if (value !== undefined) attributes.set(intern(qualify(driver, name)), value);
    }
    return {
      driver,
      pool: spec.pool.name,
      name: device.name,
      node: device.nodeName ?? spec.nodeName,
      attributes,
      capacity: new Map(
        Object.entries(device.capacity ?? {}).map(([name, { value }]) => [
          intern(qualify(driver, name)),
          String(value),
        ]),
      ),
      shareable: device.allowMultipleAllocations ?? false,
      healthy: !device.taints?.some(({ effect }) => effect === 'NoSchedule' || effect === 'NoExecute'),
    };
  });
}
