// Judges the priority that a new pod has among its own team's pods.
import { ANNOTATIONS, QUOTA_GATE } from '../../api/keys.ts';
import { controllerOf, formatProblems, type FieldProblem, type Metadata } from '../../api/object.ts';
import { gatesOf } from '../../api/pod.ts';
import { objectKey } from '../../api/resource.ts';
import { termsOf, type GroupRef } from '../../api/terms.ts';
import { describeGroup } from '../../queue/groups.ts';
import { describePolicy } from '../../quota/compiled-policy.ts';
import { enforcingProfilesUsed } from '../../terms/device-use.ts';
import { declaredPriority, PRIORITY_FIELD } from '../../terms/priority.ts';
import type { CompiledWorkloadPolicy } from '../../terms/workload-policy.ts';
import { liveMembersOf } from '../group-members.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { workloadPolicyOf } from '../resolve-terms.ts';
import { allowed, invalidFields, warned } from '../response.ts';

interface Treatment {
  /** Whether it uses a profile that denies or queues. */
  isEnforced: boolean;
  /** Whether it has Berth's gate, as every preemptible pod does. */
  mayWait: boolean;
  policy?: CompiledWorkloadPolicy;
}

/** Says so if the annotation of a pod, or of a template, does less than it asks. */
export function priorityWarnings(meta: Metadata, { isEnforced, mayWait, policy }: Treatment): string[] {
  if (meta.annotations?.[ANNOTATIONS.priority] === undefined) return [];
  const idle = (cause: string) => [`${ANNOTATIONS.priority} does nothing for this pod: ${cause}`];
  if (!isEnforced) return idle('it uses no DeviceProfile that has quota and is not in Warn');
  if (!mayWait) return idle('it is admitted or refused at once, and does not wait in the queue');
  const [declared, cap] = [declaredPriority(meta), policy?.spec.maxPriority];
  return policy && declared !== undefined && cap !== undefined && declared > cap
    ? [
        `${ANNOTATIONS.priority} is lowered from ${declared} to ${cap}, the maxPriority of ${describePolicy(policy)}`,
      ]
    : [];
}

/** `other` names a pod or a template of the same group. */
export const priorityDisagreement = (
  own: number | undefined,
  other: string,
  theirs: number | undefined,
): FieldProblem => ({
  field: PRIORITY_FIELD,
  message: `the pods of one group must have the same priority; this has ${own ?? 'none'}, and ${other} has ${theirs ?? 'none'}`,
});

/**
 * Says so if a further pod would agree with none of its group's waiting pods. Once the group has started, a replacement
 * may follow a template or a policy that has changed.
 */
export function disagreementWithWaiting(
  request: AdmissionRequest,
  group: GroupRef,
  own: number | undefined,
): FieldProblem | undefined {
  const { view, review } = request;
  if (view.usage.releasedMembers.has(objectKey({ ...group, namespace: review.namespace }))) return undefined;
  let problem: FieldProblem | undefined;
  for (const pod of liveMembersOf(request, group)) {
    const theirs = pod.demand.withTerms?.terms.priority;
    if (theirs === own) return undefined;
    problem ??= priorityDisagreement(own, `the pod ${pod.name} of ${describeGroup(group)}`, theirs);
  }
  return problem;
}

/** Runs after `checkPodTerms`, which refuses a bad value, and so can trust the pod's terms. */
export const checkPodPriority: Rule = async (request) => {
  const { review, meta, context } = request;
  if (review.oldObject) return allowed();
  const { group, priority } = termsOf(meta) ?? {};
  const problem = group && disagreementWithWaiting(request, group, priority);
  // A controller's pods differ while it rolls out a new template, which a refusal would stop.
  if (problem && !controllerOf(meta)) return invalidFields([problem]);
  const aboutGroup = problem ? [formatProblems([problem])] : [];
  if (meta.annotations?.[ANNOTATIONS.priority] === undefined) return warned(...aboutGroup);

  const pod = request.pod();
  // Only the cap makes the two differ, so most pods need no second look at the policies.
  const isLowered = priority !== undefined && priority !== declaredPriority(meta);
  return warned(
    ...priorityWarnings(meta, {
      isEnforced: enforcingProfilesUsed(await request.deviceRequests(), context).length > 0,
      mayWait: gatesOf(pod).includes(QUOTA_GATE),
      policy: isLowered ? workloadPolicyOf(request, review.object, pod)?.policy : undefined,
    }),
    ...aboutGroup,
  );
};
