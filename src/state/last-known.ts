import { deviceUsesOf, UNKNOWN_MODEL, type DeviceUse } from '../metering/usage-row.ts';
import type { Demand } from '../quota/demand.ts';
import type { Namespace } from '../quota/namespace.ts';
import type { View } from './view.ts';

/**
 * Works out the rows that an object adds to. A running pod can outlast what says who pays for it and how much: its
 * Namespace, if that is deleted by force, and its Node or ResourceSlices. It is then billed as it last was.
 */
export class LastKnown {
  readonly #namespaces = new Map<string, Namespace>();

  constructor(private readonly view: View) {}

  usesOf(name: string, demand: Demand, before: readonly DeviceUse[] = []): DeviceUse[] {
    const { policies, inventory, installation, namespaces } = this.view;
    const namespace = namespaces.get(name) ?? this.#namespaces.get(name);
    if (namespace) this.#namespaces.set(name, namespace);
    return deviceUsesOf(name, demand, { policies, inventory, installation, namespace }).map((use, i, all) => {
      if (use.row.model !== UNKNOWN_MODEL) return use;
      const ofProfile = ({ row }: DeviceUse) => row.resourceType === use.row.resourceType;
      const old = before.filter(ofProfile)[all.slice(0, i).filter(ofProfile).length]?.row;
      if (!old || old.model === UNKNOWN_MODEL) return use;
      const { model, weight, hourlyPrice, currency } = old;
      return { ...use, row: { ...use.row, model, weight, hourlyPrice, currency } };
    });
  }

  /** Forgets the deleted namespaces that have no objects left. */
  prune(): void {
    const { namespaces, usage } = this.view;
    for (const name of this.#namespaces.keys())
      if (!namespaces.has(name) && usage.withDemand(name).length === 0) this.#namespaces.delete(name);
  }
}
