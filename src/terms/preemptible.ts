// Whether a new pod, or the pods of a template, are preemptible.
import { LABELS } from '../api/keys.ts';
import type { FieldProblem, Metadata } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import type { PodDeviceRequests } from '../devices/pod-device-requests.ts';
import { describePolicy } from '../quota/compiled-policy.ts';
import { DEFAULT_GRACE_PERIOD } from '../quota/evictable.ts';
import { sharingProfilesIn } from '../quota/fitting.ts';
import type { PricingContext } from '../quota/price.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { combinedSharing } from '../quota/sharing.ts';
import { booleanLabelProblems } from './declared-group.ts';
import { enforcingProfilesUsed } from './device-use.ts';
import type { CompiledWorkloadPolicy } from './workload-policy.ts';

/** The enforcing profiles that will charge a pod when it is released. DRA claims that it names directly are already charged. */
export const profilesCharging = (requests: PodDeviceRequests, context: PricingContext): CompiledProfile[] =>
  enforcingProfilesUsed(
    { ...requests, draClaims: requests.draClaims.filter(({ fromTemplate }) => fromTemplate) },
    context,
  );

/** The profiles that can make a pod preemptible. A member goes with its group, even if none of its own devices are lent. */
export const profilesLending = (
  requests: PodDeviceRequests,
  context: PricingContext,
  isGrouped: boolean,
): CompiledProfile[] => (isGrouped ? sharingProfilesIn(context) : profilesCharging(requests, context));

interface Preemptibility {
  preemptible?: true;
  problems: FieldProblem[];
}

export function preemptibilityOf(
  { metadata, spec }: Pod,
  policy: CompiledWorkloadPolicy | undefined,
  charging: readonly CompiledProfile[],
): Preemptibility {
  if (!charging.some(({ sharing }) => sharing)) return { problems: [] };
  const problems = booleanLabelProblems(metadata, LABELS.preemptible);
  if (!policy?.spec.preemptible && metadata.labels?.[LABELS.preemptible] !== 'true') return { problems };
  if (spec.nodeName)
    problems.push({
      field: 'spec.nodeName',
      message: 'a preemptible pod must wait in the queue, so it cannot name its node; use node affinity',
    });
  return { preemptible: true, problems };
}

/** Says so if a pod's label asks for what no profile offers. */
export function idleLabelWarnings({ labels }: Metadata, charging: readonly CompiledProfile[]): string[] {
  return (labels?.[LABELS.preemptible] ?? 'false') === 'false' || charging.some(({ sharing }) => sharing)
    ? []
    : [
        `the label ${LABELS.preemptible} does nothing here: it needs devices of the pod's own, from a DeviceProfile that has spec.sharing and is not in Warn`,
      ];
}

/** What the author of a preemptible pod may not expect. */
export function evictionWarnings(
  { metadata, spec }: Pod,
  policy: CompiledWorkloadPolicy | undefined,
  lending: readonly CompiledProfile[],
): string[] {
  const label = metadata.labels?.[LABELS.preemptible];
  const { maxGracePeriodSeconds: most } = combinedSharing(lending);
  const grace = spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_PERIOD;
  return [
    ...(policy?.spec.preemptible && label !== 'true'
      ? [
          `${describePolicy(policy)} makes such pods preemptible, so they may be evicted${label === undefined ? '' : `; ${LABELS.preemptible} cannot undo that`}`,
        ]
      : []),
    ...(grace > Math.max(most, DEFAULT_GRACE_PERIOD)
      ? [`an evicted pod gets ${most} s to end, and not its terminationGracePeriodSeconds of ${grace}`]
      : []),
  ];
}
