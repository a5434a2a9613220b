// Warns where Berth's own doing could fail a workload, since it can neither suspend it nor have it ignore an eviction.
import { LABELS } from '../../api/keys.ts';
import { valueAt } from '../../api/object.ts';
import { totalCount, type WorkloadKind } from '../../api/workload-kinds.ts';
import { isBatchJob, JOBS } from '../../api/workload-marks.ts';
import { failsOnExitCodes, ignoresEvictions, withRuleFirst } from '../../terms/failure-rule.ts';
import type { AdmissionRequest } from '../request.ts';
import { mayEvict, mayPatch, whyNeverSuspended, type Evictability } from '../workload-eviction.ts';
import type { PricedPodSet } from './workload-pods.ts';

const CAUSES: Record<Evictability['cause'], string> = {
  preemptible: 'its pods are preemptible',
  maxPendingTime: 'its pods are evicted if they pass their maxPendingTime',
  incomplete: 'its group is taken back if it stays incomplete',
};

/** What an eviction through the API does to a workload, and what its author can change in it. */
interface Harm {
  effect: string;
  remedy?: string;
  /** Set if a suspension would do the same. */
  evenBySuspension?: boolean;
}

function harmOf(
  { review }: AdmissionRequest,
  kind: WorkloadKind,
  { template, jobSpec: spec }: PricedPodSet,
): Harm | undefined {
  if (!spec) {
    const failure = kind.failsOnEviction?.(review.object, template);
    return failure && { effect: 'an eviction can fail it', ...failure };
  }
  const changed = withRuleFirst(spec);
  // The Jobs of any other kind get the rule when they are made. A Job itself has had its chance.
  if (ignoresEvictions(spec) || ('rules' in changed && !isBatchJob(kind))) return undefined;
  const evenBySuspension = failsOnExitCodes(spec);
  return {
    effect: evenBySuspension
      ? 'an eviction can match its FailJob rule'
      : 'each eviction will count against its backoffLimit',
    remedy:
      'remedy' in changed
        ? changed.remedy
        : 'delete it and create it again, since only a new Job can get the podFailurePolicy that prevents that',
    evenBySuspension,
  };
}

async function evictionWarning(
  request: AdmissionRequest,
  kind: WorkloadKind,
  podSet: PricedPodSet,
  isOnePod: boolean,
): Promise<string[]> {
  const harm = podSet.evictability && harmOf(request, kind, podSet);
  if (!podSet.evictability || !harm || !(await mayEvict(request))) return [];
  const { cause, unit } = podSet.evictability;
  const obstacle = await whyNeverSuspended(request, kind);
  const suspensionHelps = obstacle === undefined && !harm.evenBySuspension;
  if (suspensionHelps && (unit === 'workload' || (unit === 'pod' && isOnePod))) return [];
  const remedies = [
    harm.remedy,
    suspensionHelps &&
      `${unit === 'pod' ? 'give its pods' : 'group its pods only by'} the label ${LABELS.together}: "true", so that Berth suspends it instead`,
  ].filter((one) => typeof one === 'string');
  const lastResort = `Berth cannot suspend it instead, since ${obstacle ?? ''}, so ${cause === 'preemptible' ? 'do not make it preemptible' : 'be ready to submit it again'}`;
  return [`${CAUSES[cause]}, and ${harm.effect}; ${remedies.join(', or ') || lastResort}`];
}

async function deadlineWarning(request: AdmissionRequest, podSet: PricedPodSet): Promise<string[]> {
  const deadline = valueAt(podSet.jobSpec, ['activeDeadlineSeconds']);
  if (!deadline || !podSet.mayWait || (await mayPatch(request, JOBS))) return [];
  return [
    "its activeDeadlineSeconds runs while its pods wait in the queue, since Berth may not patch Jobs; set it in the pod template's spec instead, where it starts with the pod",
  ];
}

export async function failureWarnings(
  request: AdmissionRequest,
  kind: WorkloadKind,
  podSets: readonly PricedPodSet[],
): Promise<string[]> {
  const warnings = new Set<string>();
  for (const podSet of podSets)
    for (const warning of [
      ...(await evictionWarning(request, kind, podSet, totalCount(podSets) === 1)),
      ...(await deadlineWarning(request, podSet)),
    ])
      warnings.add(warning);
  return [...warnings];
}
