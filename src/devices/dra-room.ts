import { getOrCreate } from '../api/collections.ts';
import type { ExactRequest } from '../api/dra.ts';
import { tolerates } from '../api/pod.ts';
import { parseAmount, sumAmounts, type Amounts } from '../api/quantity.ts';
import type { Device } from './device.ts';
import { poolKey, type Inventory } from './inventory.ts';
import { consumptionOf } from './share.ts';

/** One allocation of a device. */
export interface DraAllocation {
  device: Device;
  consumed: Amounts;
}

/** Which DRA devices can still be allocated, given taints, the capacity of shared ones, and the counters of partitions. */
export class DraRoom {
  readonly #inUse = new Map<Device, { allocations: number; consumed: Amounts }>();
  /** What is left of each pool's counters. */
  readonly #counters = new Map<string, Map<string, bigint>>();

  constructor(private readonly inventory: Inventory) {}

  /** What a request would take of a device, or `undefined` if it cannot have that device now. */
  useOf(device: Device, request: Pick<ExactRequest, 'capacity' | 'tolerations'>): DraAllocation | undefined {
    if (!this.#isOpen(device)) return undefined;
    if (!device.taints.every((taint) => request.tolerations?.some((one) => tolerates(one, taint))))
      return undefined;
    const consumed =
      device.shareable || request.capacity ? consumptionOf(device, request) : new Map<string, bigint>();
    return consumed && this.allows({ device, consumed }) ? { device, consumed } : undefined;
  }

  /** Whether there is room for this allocation. */
  allows({ device, consumed }: DraAllocation): boolean {
    const used = this.#inUse.get(device);
    const overflows = ([name, amount]: [string, bigint]) =>
      amount + (used?.consumed.get(name) ?? 0n) > parseAmount(device.capacity.get(name)?.value ?? 0);
    return this.#isOpen(device) && ![...consumed].some(overflows);
  }

  #isOpen(device: Device): boolean {
    return this.#inUse.has(device)
      ? device.shareable
      : [...device.counters].every(([name, amount]) => amount <= (this.#countersOf(device).get(name) ?? 0n));
  }

  /** `sign` is 1 to take, and -1 to give back. */
  change({ device, consumed }: DraAllocation, sign: 1 | -1): void {
    const old = this.#inUse.get(device);
    const allocations = (old?.allocations ?? 0) + sign;
    const signed = new Map([...consumed].map(([name, amount]) => [name, amount * BigInt(sign)]));
    if (allocations > 0)
      this.#inUse.set(device, { allocations, consumed: old ? sumAmounts([old.consumed, signed]) : signed });
    else this.#inUse.delete(device);

    // A partition draws on its counters once, however many share it.
    if (Boolean(old) === allocations > 0) return;
    for (const [name, amount] of device.counters) {
      const left = this.#countersOf(device);
      left.set(name, (left.get(name) ?? 0n) - amount * BigInt(sign));
    }
  }

  #countersOf({ driver, pool }: Device): Map<string, bigint> {
    const key = poolKey(driver, pool);
    return getOrCreate(this.#counters, key, () => new Map(this.inventory.countersOf(key)));
  }
}
