import { ANNOTATIONS, LABELS } from '../../api/keys.ts';
import { controllerOf, formatProblems, type Metadata } from '../../api/object.ts';
import { TOPOLOGY_KEYS } from '../../api/topology.ts';
import { totalCount, WORKLOADS } from '../../api/workload-kinds.ts';
import type { Rule } from '../request.ts';
import { allowed, invalidFields, warned } from '../response.ts';
import { failureWarnings } from './workload-failure.ts';
import { podSetsOf, type PricedPodSet } from './workload-pods.ts';
import { judgeWorkloadPriority, priorityWithoutDevices } from './workload-priority.ts';
import { quotaWarning, worstCost } from './workload-quota.ts';
import { judgeWorkloadTopology } from './workload-topology.ts';

/** A declared group may span several workloads, so one that lacks pods is only worth a warning. */
function incompleteGroups(podSets: readonly PricedPodSet[], owner: string): string[] {
  const groups = new Map(podSets.map(({ declaredGroup }) => [declaredGroup?.name, declaredGroup]));
  return [...groups.values()].flatMap((group) => {
    const members = podSets.filter(({ declaredGroup }) => declaredGroup?.name === group?.name);
    const made = totalCount(members);
    const needed = members[0]?.minSize ?? group?.size;
    if (needed === undefined || made === 0 || made >= needed) return [];
    return group
      ? `group ${group.name} waits for ${needed} pods, and ${owner} runs only ${made} at once`
      : `${ANNOTATIONS.groupMinSize} is ${needed}, and ${owner} runs only ${made} pods that use devices at once, so it starts with all of them`;
  });
}

/** Pods get the labels and annotations of their template, and not those of their workload. */
function misplacedKeys({ labels, annotations }: Metadata, podSets: readonly PricedPodSet[]): string[] {
  const onWorkload = [
    ...[LABELS.preemptible, LABELS.together].flatMap((key) =>
      labels?.[key] === 'true' && podSets.every((one) => one.labels?.[key] === undefined)
        ? `label ${key}`
        : [],
    ),
    ...[ANNOTATIONS.groupMinSize, ANNOTATIONS.priority, ...Object.values(TOPOLOGY_KEYS)].flatMap((key) =>
      annotations?.[key] && podSets.every((one) => one.annotations?.[key] === undefined)
        ? `annotation ${key}`
        : [],
    ),
  ];
  return podSets.length > 0
    ? onWorkload.map((what) => `the ${what} does nothing on a workload; put it on the pod template`)
    : [];
}

/**
 * Warns on apply if a workload's pods will not fit, and refuses a mistake in their priority or in what they ask of
 * the topology. Without it the author sees success and no pods, because only the workload's controller gets the refusals.
 */
export const checkWorkload: Rule = async (request) => {
  const { review, meta } = request;
  const kind = WORKLOADS.get(review.key);
  if (!kind || review.subResource || controllerOf(meta)) return allowed();
  const costly = (podSets: PricedPodSet[]) =>
    podSets.filter(
      (podSet) => podSet.problems.length > 0 || worstCost(request, [{ ...podSet, count: 1 }]).size > 0,
    );
  const all = await podSetsOf(request, kind, review.object);
  const next = costly(all);
  const problems = next.flatMap((podSet) => podSet.problems);
  const topology = judgeWorkloadTopology(request, kind, next);
  const priority = judgeWorkloadPriority(request, kind, next);
  const mistakes = [...topology.problems, ...priority.problems];
  if (mistakes.length > 0) return invalidFields(mistakes);
  if (problems.length > 0) return warned(`its pods will be refused: ${formatProblems(problems)}`);

  const aboutQuota = await quotaWarning(request, kind, next);
  return warned(
    ...next.flatMap(({ warnings }) => warnings),
    ...topology.warnings,
    ...priority.warnings,
    ...priorityWithoutDevices(all, next),
    ...(await failureWarnings(request, kind, next)),
    ...misplacedKeys(meta, next),
    ...incompleteGroups(next, `${kind.kind} ${meta.name}`),
    ...(aboutQuota === undefined ? [] : [aboutQuota]),
  );
};
