// `berth discover` and `berth import` write the same profile, so each must keep what the other put there.
import { DEVICE_PROFILES, type DeviceProfile } from '../../api/device-profile.ts';
import { includesAll, type JsonObject } from '../../api/object.ts';
import { Profile } from '../../devices/profile.ts';

export const IMPORTED_LABELS = { 'app.kubernetes.io/created-by': 'berth-import' };

export const isImported = ({ metadata }: DeviceProfile): boolean =>
  includesAll(metadata.labels, IMPORTED_LABELS);

/** The imported profile of these devices, if there is one, with what it lacks of the discovered one. */
export function mergedWithImported(
  manifest: JsonObject,
  existing: readonly DeviceProfile[],
  notes: string[],
): JsonObject | undefined {
  const found = DEVICE_PROFILES.schema.parse(manifest);
  const [imported, ...others] = existing
    .filter(isImported)
    .filter(
      (one) =>
        one.metadata.name === found.metadata.name || new Profile(one).deviceSharedWith(new Profile(found)),
    );
  if (!imported) return undefined;

  const { metadata, spec } = imported;
  const joined = (field: 'extendedResources' | 'deviceClasses' | 'drivers') => {
    // What another imported profile charges stays with that one.
    const isFree = (name: string) =>
      others.every(
        (other) =>
          !new Profile(other).deviceSharedWith(
            new Profile({ metadata, spec: DEVICE_PROFILES.spec.parse({ [field]: [name] }) }),
          ),
      );
    const all = new Set([...(spec[field] ?? []), ...(found.spec[field] ?? []).filter(isFree)]);
    return all.size > 0 ? [...all] : undefined;
  };
  const { modelLabel, models } = spec.models?.length ? spec : found.spec;
  notes.push(
    `the profile ${metadata.name} is from berth import, so it keeps its name, namespaces, consumers, whenExhausted and any models and levels; every device that it lists now counts toward its limits, by its model's weight`,
  );
  return {
    ...manifest,
    metadata: { name: metadata.name, labels: metadata.labels },
    spec: {
      ...spec,
      extendedResources: joined('extendedResources'),
      deviceClasses: joined('deviceClasses'),
      // A driver's devices may be those of another profile's class.
      drivers: others.length > 0 ? spec.drivers : joined('drivers'),
      numaAttribute: found.spec.numaAttribute,
      modelLabel,
      models,
    },
  };
}
