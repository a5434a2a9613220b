// Where a profile's levels, or a WorkloadPolicy's default, will do nothing.
import { LEVEL_FIELDS } from '../api/topology.ts';
import { describePolicy } from '../quota/compiled-policy.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { choiceAmong, levelsOf, prefersWider } from './topology-request.ts';
import type { CompiledWorkloadPolicy } from './workload-policy.ts';

/** `whenExhausted: Warn` gets none: it is the first step of adoption, and meant to change nothing. */
export function idleLevelsWarnings({ profile: { spec } }: CompiledProfile): string[] {
  if (!spec.topology?.length) return [];
  const idle = (cause: string) => [`spec.topology places no group while ${cause}`];
  if (spec.quota === 'None') return idle('spec.quota is None');
  return spec.nodePool === 'Autoscaled'
    ? idle('spec.nodePool is Autoscaled, and pods that require a level are refused')
    : [];
}

/** These are no errors, since a profile may be applied just after its policy. */
export function idleDefaultWarnings(
  { spec: { topology = {} } }: CompiledWorkloadPolicy,
  { profiles }: PolicySet,
): string[] {
  const names = [...new Set(profiles.flatMap(levelsOf).map(({ name }) => name))];
  if (names.length === 0)
    return Object.keys(topology).length > 0
      ? ['spec.topology does nothing until a DeviceProfile lists levels in its own spec.topology']
      : [];
  return [
    ...LEVEL_FIELDS.flatMap((field) => {
      const level = topology[field];
      return level === undefined || names.includes(level)
        ? []
        : `spec.topology.${field} does nothing until a DeviceProfile has the level "${level}"${choiceAmong(level, names)}`;
    }),
    ...profiles
      .filter((profile) => prefersWider(topology, levelsOf(profile)))
      .map(
        (profile) =>
          `spec.topology.prefer does nothing for ${describePolicy(profile)}, where it is wider than the required level`,
      ),
  ];
}
