import { alternativesOf } from '../../api/dra.ts';
import {
  formatPath,
  type FieldProblem,
  type JsonObject,
  type Metadata,
  type Path,
  type StringMap,
} from '../../api/object.ts';
import { hasTopology, sharesDraClaim } from '../../api/pod-group.ts';
import { pod } from '../../api/pod.ts';
import { POD } from '../../api/resource.ts';
import type { PodSet, WorkloadKind } from '../../api/workload-kinds.ts';
import { draRequestsOf, type PodDraClaim } from '../../devices/pod-device-requests.ts';
import { payerOf } from '../../quota/account.ts';
import { governs, type WhenExhausted } from '../../quota/compiled-policy.ts';
import type { Demand } from '../../quota/demand.ts';
import type { FitCandidate } from '../../quota/fitting.ts';
import { budgetsOf } from '../../quota/hours.ts';
import { demandOf } from '../../quota/object-demand.ts';
import type { CompiledProfile } from '../../quota/resource-type.ts';
import { podsOf } from '../../quota/workload.ts';
import { enforcingProfilesUsed } from '../../terms/device-use.ts';
import { placerOf } from '../../terms/pod-terms.ts';
import {
  evictionWarnings,
  idleLabelWarnings,
  preemptibilityOf,
  profilesCharging,
  profilesLending,
} from '../../terms/preemptible.ts';
import type { Placing } from '../../terms/topology-request.ts';
import type { CompiledWorkloadPolicy } from '../../terms/workload-policy.ts';
import { MAX_DRA_CLAIMS, MAX_DRA_REQUESTS } from '../device-requests.ts';
import { readRuntime } from '../read-workload.ts';
import { policyOfJobPods } from '../job-pod-policy.ts';
import type { AdmissionRequest } from '../request.ts';
import { workloadPolicyOf } from '../resolve-terms.ts';
import { unknownTemplateKeys } from '../unknown-keys.ts';
import { evictabilityOf, type Evictability } from '../workload-eviction.ts';
import { unchargedDraClaims } from './dra-claim-templates.ts';
import { hoursWarnings } from './hours.ts';
import { enforcesOnDraClaims } from './limits.ts';
import { templateGroupOf, type TemplateGroup } from './template-group.ts';

/** What decides the topology and the priority of a template's pods. */
export interface TemplateFacts {
  /** Its place among its workload's pod sets. */
  index: number;
  meta: Metadata;
  demand: Demand;
  placing: Placing;
  /** Absent if it uses no enforcing profile. */
  group?: TemplateGroup;
  policy?: CompiledWorkloadPolicy;
  /** The policies of which the template does not tell whether they will match its pods. */
  rivalPolicies: CompiledWorkloadPolicy[];
  /** The object that holds part of its workload's templates, if there is one. */
  runtime?: JsonObject;
}

/** Identical pods that a workload will make, as the warnings on apply see them. */
export interface PricedPodSet extends PodSet, Pick<TemplateGroup, 'declaredGroup' | 'minSize'> {
  candidates: FitCandidate[];
  /** The DRA claims of its PodGroup, which are made once for all its pods. */
  shared: FitCandidate[];
  /** What a shortage leads to, if not what the charging policy says. */
  consequence?: WhenExhausted | 'Group';
  /** Why its pods will be refused, whatever the room. */
  problems: FieldProblem[];
  /** What else its author should know. */
  warnings: string[];
  preemptible?: true;
  /** The spec of the Job that makes its pods, if one does. */
  jobSpec?: unknown;
  /** Set if Berth may evict its pods. */
  evictability?: Evictability;
  /** Whether its pods will have Berth's gate. */
  mayWait: boolean;
  labels?: StringMap;
  annotations?: StringMap;
  facts: TemplateFacts;
}

/** Where a field of a pod is in its workload. */
export const fieldInWorkload = (kind: WorkloadKind, template: Path, field: string): string =>
  kind.makes ? field : `${formatPath(template)}.${field}`;

/** A policy may ask for a pod's owner, its creator, or a label that its controller adds. Only for a Job are those known. */
function rivalsOf(
  { view, context }: AdmissionRequest,
  kind: WorkloadKind,
  matched: CompiledWorkloadPolicy | undefined,
): CompiledWorkloadPolicy[] {
  if (kind.runsJobs && kind.template) return [];
  const all = view.policyCache.activeWorkloadPolicies.filter((one) => governs(one, context.namespace));
  return matched && !matched.readsRequest ? all.slice(0, all.indexOf(matched)) : all;
}

const mayBeGated = (
  policy: CompiledWorkloadPolicy | undefined,
  charging: readonly CompiledProfile[],
): boolean =>
  charging.some(
    ({ whenExhausted, sharing, profile }) =>
      (policy?.spec.whenExhausted ?? whenExhausted) === 'Queue' ||
      sharing !== undefined ||
      profile.spec.nodePool === 'Fixed',
  );

/** Policies are run on each pod set while the request waits. */
const MAX_WARNED_SETS = 32;

/** A workload's pod sets. Once they have as many DRA requests as one pod may, the rest are left out. */
export async function podSetsOf(
  request: AdmissionRequest,
  kind: WorkloadKind,
  object: JsonObject | undefined,
) {
  const runtime = object && (await readRuntime(request, request.review.namespace, kind, object));
  const podSets: PricedPodSet[] = [];
  let [draClaims, draRequests] = [0, 0];
  const planned = object ? podsOf(kind, object, runtime).slice(0, MAX_WARNED_SETS) : [];
  for (const [index, { pod: template, count, template: path, jobSpec }] of planned.entries()) {
    if (!object || !template || draClaims > MAX_DRA_CLAIMS || draRequests > MAX_DRA_REQUESTS) continue;
    const parsed = pod.parse(template);
    const demand = demandOf(POD, template, request.context);
    const requests = await request.deviceRequestsOf(parsed);
    draClaims += parsed.spec.resourceClaims?.length ?? 0;
    draRequests += draRequestsOf(requests).flatMap(alternativesOf).length;
    const profiles = enforcingProfilesUsed(requests, request.context);
    const enforced = profiles.length > 0;
    const policyOf = jobSpec ? policyOfJobPods : workloadPolicyOf;
    const { policy, user } = (enforced ? policyOf(request, template, parsed) : undefined) ?? {};
    const group = enforced
      ? await templateGroupOf(request, parsed, kind.podGroup?.(object), policy?.spec.together ?? false)
      : undefined;
    const grouped = group?.isGrouped ?? false;
    const lending = profilesLending(requests, request.context, grouped);
    const { preemptible, problems: refused } = preemptibilityOf(parsed, policy, lending);
    const problems = [
      ...refused,
      ...(group?.problems ?? []),
      ...(requests.pastLimit !== undefined && enforcesOnDraClaims(request)
        ? [{ field: 'spec.resourceClaims', message: requests.pastLimit }]
        : []),
    ];
    // A user that a policy takes from the request is unknown here: a controller will create the pods, not
    // whoever applies the workload.
    const payer = payerOf({ preemptible, user: policy?.userReadsRequest ? undefined : user });
    const isShared = ({ entry, name }: PodDraClaim) => sharesDraClaim(group?.podGroup, entry, name);
    const draClaimsWhere = (test: typeof isShared) =>
      unchargedDraClaims({ ...requests, draClaims: requests.draClaims.filter(test) }, [], payer);
    podSets.push({
      candidates: [
        { kind: POD, demand: { ...demand, ...payer }, steerable: true },
        ...draClaimsWhere((claim) => !isShared(claim)),
      ],
      shared: draClaimsWhere(isShared),
      preemptible,
      jobSpec,
      evictability: evictabilityOf(parsed, { preemptible, policy, group }),
      mayWait: grouped || mayBeGated(policy, profilesCharging(requests, request.context)),
      // Pods with another tool's scheduling gate are released at that tool's pace, so nothing can be predicted for them.
      count: demand.deferred
        ? 0
        : Math.min(count * Math.max(0, kind.groupCount?.(object) ?? 1), Number.MAX_SAFE_INTEGER),
      consequence: grouped ? 'Group' : preemptible ? 'Queue' : policy?.spec.whenExhausted,
      warnings: [
        ...unknownTemplateKeys(parsed.metadata),
        ...idleLabelWarnings(parsed.metadata, lending),
        ...(preemptible ? evictionWarnings(parsed, policy, lending) : []),
        ...hoursWarnings(
          budgetsOf(
            profilesCharging(requests, request.context),
            request.context,
            payer,
            request.view.quota,
            request.view.clock.now(),
          ),
        ),
      ],
      labels: parsed.metadata.labels,
      annotations: parsed.metadata.annotations,
      facts: {
        index,
        meta: parsed.metadata,
        demand,
        placing: { profiles, placedBy: placerOf(parsed, hasTopology(group?.podGroup)) },
        group,
        policy,
        rivalPolicies: rivalsOf(request, kind, policy),
        runtime,
      },
      template: path,
      minSize: group?.minSize,
      declaredGroup: group?.declaredGroup,
      problems: problems.map(({ field, message }) => ({
        field: fieldInWorkload(kind, path, field),
        message,
      })),
    });
  }
  return podSets;
}
