import { lazy } from '../api/collections.ts';
import { ANNOTATIONS, LABELS } from '../api/keys.ts';
import type { FieldProblem, JsonObject } from '../api/object.ts';
import { hasTopology } from '../api/pod-group.ts';
import type { Pod } from '../api/pod.ts';
import { objectKey, POD, PODS, typeMetaOf } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import { WORKLOAD_POLICIES } from '../api/workload-policy.ts';
import { groupRefOf, isActive } from '../queue/groups.ts';
import { podRequests } from '../quota/pod-requests.ts';
import { variablesOf } from '../quota/variables.ts';
import { kindsNotSynced } from '../state/not-synced.ts';
import {
  declaredMinSize,
  gangOf,
  groupKeyProblems,
  kueueGroupRefOf,
  labelledGroupOf,
  minSizeProblems,
  togetherProblem,
  workloadGroupOf,
} from '../terms/declared-group.ts';
import { enforcingProfilesUsed, reservesDevices } from '../terms/device-use.ts';
import { podTermsOf, type PodTerms } from '../terms/pod-terms.ts';
import { policySubjectOf } from '../terms/policy-subject.ts';
import { preemptibilityOf, profilesCharging, profilesLending } from '../terms/preemptible.ts';
import { priorityProblems } from '../terms/priority.ts';
import { matchWorkloadPolicy } from '../terms/workload-policy.ts';
import { refuseForFailure } from './charged-field.ts';
import { owningWorkload } from './owning-workload.ts';
import { readPodGroup } from './read-pod-group.ts';
import type { AdmissionRequest } from './request.ts';
import { invalid, invalidFields, notSyncedResponse, type AdmissionResponse } from './response.ts';

/** The WorkloadPolicy that applies to a pod, or to the pod of a workload's template. */
export function workloadPolicyOf(
  { view, context, review }: Pick<AdmissionRequest, 'view' | 'context' | 'review'>,
  object: JsonObject,
  parsed: Pod,
) {
  const { activeWorkloadPolicies, activeLocalityPolicies } = view.policyCache;
  const variables = lazy(() => {
    const subject = policySubjectOf(object, parsed, {
      tolerations: context.policies.profiles.flatMap(({ profile }) => profile.spec.tolerations ?? []),
      annotationKeys: activeLocalityPolicies.flatMap(({ spec }) => Object.keys(spec.annotations ?? {})),
    });
    const userInfo = { uid: '', groups: [], extra: {}, ...review.userInfo };
    return variablesOf(subject, typeMetaOf(PODS), podRequests(parsed), { userInfo })(context.namespace);
  });
  return matchWorkloadPolicy(activeWorkloadPolicies, context.namespace, variables);
}

/**
 * The group of a new pod: the one that its own labels ask for, or else its gang, or else a policy's. If it has no
 * workload to form one with, a policy's `together` is ignored, while the pod's own `together` label is an error.
 */
async function groupOf(
  request: AdmissionRequest,
  gang: GroupRef | undefined,
  byPolicy: boolean,
): Promise<GroupRef | FieldProblem | undefined> {
  const { meta } = request;
  const byLabel = meta.labels?.[LABELS.together] === 'true';
  const declared =
    labelledGroupOf(meta) ??
    (byLabel ? undefined : gang) ??
    (byLabel || byPolicy ? kueueGroupRefOf(meta) : undefined);
  if (declared || !(byLabel || byPolicy)) return declared;
  const workload = await owningWorkload(request);
  if (typeof workload !== 'string') return workloadGroupOf(meta, workload);
  return byLabel ? togetherProblem(workload) : undefined;
}

/**
 * Whether the group already runs firm pods, as it does if sharing was switched on after it started. A new
 * member is then firm too, because the group could not be evicted whole.
 */
const joinsFirmGroup = ({ view, review: { namespace } }: AdmissionRequest, group: GroupRef): boolean =>
  view.usage.members
    .get(objectKey({ ...group, namespace }))
    .some(
      (pod) =>
        isActive(pod) &&
        !pod.demand.queued &&
        !pod.demand.preemptible &&
        groupRefOf(pod)?.instance === group.instance,
    );

const NO_TERMS: PodTerms = { terms: {}, gate: 'none' };

/**
 * Works out the terms of a pod that is being created, or the refusal that it gets instead. Mutation and validation
 * each call this once.
 */
export async function resolveTerms(request: AdmissionRequest): Promise<PodTerms | AdmissionResponse> {
  const { view, context, review, meta } = request;
  const requests = await request.deviceRequests();
  const profiles = enforcingProfilesUsed(requests, context);
  if (profiles.length === 0) return NO_TERMS;
  const notSynced = kindsNotSynced(view.kinds, [WORKLOAD_POLICIES.key]);
  if (notSynced) return notSyncedResponse(notSynced);
  const problems = [...groupKeyProblems(meta), ...priorityProblems(meta)];
  if (problems.length > 0) return invalidFields(problems);

  const pod = request.pod();
  const { policy, user, error } = workloadPolicyOf(request, review.object, pod) ?? {};
  if (policy && error) return refuseForFailure({ policy, field: error.field, message: error.message });
  const podGroup = await readPodGroup(request.apiReader, review.namespace, pod);
  if (podGroup && 'field' in podGroup) return invalidFields([podGroup]);
  const found = await groupOf(request, podGroup && gangOf(podGroup), policy?.spec.together ?? false);
  if (found && 'field' in found) return invalidFields([found]);
  const unsuitable = minSizeProblems(meta, found);
  if (unsuitable.length > 0) return invalidFields(unsuitable);
  const group = found && { ...found, minSize: declaredMinSize(meta) };
  if (group && pod.spec.nodeName)
    return invalid(
      'spec.nodeName',
      'a pod of a group must wait in the queue, so it cannot name its node; use node affinity',
    );

  const charging = profilesCharging(requests, context);
  const lending = profilesLending(requests, context, group !== undefined);
  const { preemptible, problems: refused } = preemptibilityOf(pod, policy, lending);
  if (refused.length > 0) return invalidFields(refused);
  return podTermsOf({
    pod,
    profiles,
    policy,
    user,
    group,
    placedByPodGroup: hasTopology(podGroup?.spec) || undefined,
    preemptible: preemptible && group && joinsFirmGroup(request, group) ? undefined : preemptible,
    chargedBy: {
      sharing: charging.some(({ sharing }) => sharing),
      fixed: charging.some(({ profile }) => profile.spec.nodePool === 'Fixed'),
      enforcing: charging.length > 0,
      queueing: charging.some(({ whenExhausted }) => whenExhausted === 'Queue'),
    },
    isReserved: (target) =>
      view.quotaClaims
        .byTarget({ ...target, namespace: review.namespace })
        .some(
          ({ handWritten }) =>
            handWritten && (target.kind === POD || reservesDevices(handWritten, context.policies)),
        ),
  });
}

/**
 * The terms that a new DRA claim takes from the pod that it is made for. Only one DRA claim for each of the
 * pod's templates gets them.
 */
export async function inheritedTerms(request: AdmissionRequest): Promise<string | undefined> {
  const owner = await request.ownerPod();
  if (
    !owner?.pod.spec.resourceClaims?.some(
      ({ name, resourceClaimTemplateName }) => name === owner.entry && resourceClaimTemplateName,
    )
  )
    return undefined;
  const isSecond = request.view.usage
    .draClaimsOf({ ...owner.pod.metadata, kind: POD })
    .some(({ name, demand }) => demand.ownerPod?.entry === owner.entry && name !== request.meta.name);
  return isSecond ? undefined : owner.pod.metadata.annotations?.[ANNOTATIONS.workload];
}
