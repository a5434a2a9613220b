import { SemVer, parse as parseSemver } from 'semver';
import { Interner } from '../api/collections.ts';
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

/** An attribute or capacity name without a domain is in the driver's domain. */
const qualify = (driver: string, name: string): string => (name.includes('/') ? name : `${driver}/${name}`);

export function attributeText(device: Device, name: string): string | undefined {
  const value = device.attributes.get(name);
  return value instanceof SemVer ? value.raw : value?.toString();
}

/**
 * Reads the devices of ResourceSlices. Repeated strings and capacities are shared, because a large cluster
 * has tens of thousands of devices.
 */
export class DeviceReader {
  readonly #texts = new Interner<string>();
  readonly #versions = new Interner<SemVer>();
  readonly #capacities = new Interner<Device['capacity']>();

  devicesOf({ spec }: ResourceSlice): Device[] {
    const driver = this.#texts.share(spec.driver);
    return (spec.devices ?? []).map((device) => {
      const attributes = new Map<string, AttributeValue>();
      for (const [name, { string, int, bool, version }] of Object.entries(device.attributes ?? {})) {
        const value =
          (string && this.#texts.share(string)) ?? int ?? bool ?? (version && this.#version(version));
        if (value !== undefined) attributes.set(this.#texts.share(qualify(driver, name)), value);
      }
      const capacity = Object.entries(device.capacity ?? {}).map(
        ([name, { value }]) => [qualify(driver, name), String(value)] as const,
      );
      return {
        driver,
        pool: spec.pool.name,
        name: device.name,
        node: device.nodeName ?? spec.nodeName,
        attributes,
        capacity: this.#capacities.share(new Map(capacity), JSON.stringify(capacity)),
        shareable: device.allowMultipleAllocations ?? false,
        healthy: !device.taints?.some(({ effect }) => effect === 'NoSchedule' || effect === 'NoExecute'),
      };
    });
  }

  #version(text: string): AttributeValue {
    const version = parseSemver(text);
    return version ? this.#versions.share(version, text) : text;
  }
}
