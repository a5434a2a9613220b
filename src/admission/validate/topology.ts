// Judges what a new pod asks of the topology.
import { getOrCreate } from '../../api/collections.ts';
import { LABELS } from '../../api/keys.ts';
import { controllerOf, formatProblems, type FieldProblem, type Metadata } from '../../api/object.ts';
import { kueueTopologyKeyOf } from '../../api/pod.ts';
import { podRankOf } from '../../api/pod-rank.ts';
import { profileStatus } from '../../api/device-profile.ts';
import { objectKey } from '../../api/resource.ts';
import { termsOf, type GroupRef } from '../../api/terms.ts';
import { pluralize } from '../../api/text.ts';
import { describeRequest, TOPOLOGY_KEYS, topologyRequestOf, type TopologyTerms } from '../../api/topology.ts';
import { describeGroup } from '../../queue/groups.ts';
import { devicesOf } from '../../queue/member.ts';
import { describePolicy } from '../../quota/compiled-policy.ts';
import type { Demand } from '../../quota/demand.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { View } from '../../state/view.ts';
import { enforcingProfilesUsed } from '../../terms/device-use.ts';
import { placerOf } from '../../terms/pod-terms.ts';
import { describeIndivisible, divides } from '../../terms/segments.ts';
import {
  agree,
  annotatedFields,
  annotationProblems,
  describeTopologyTerms,
  levelProblems,
  levelsOf,
  profileStatingPool,
  profileWithLevels,
  requirementsOf,
  topologyField,
  type Placing,
} from '../../terms/topology-request.ts';
import { liveMembersOf } from '../group-members.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { workloadPolicyOf } from '../resolve-terms.ts';
import { allowed, invalidFields, warned } from '../response.ts';

export interface Findings {
  problems: FieldProblem[];
  warnings: string[];
}

/**
 * Why Berth will not choose the nodes of such pods. Only the leader looks for an autoscaler, so every replica goes by
 * the profile's status. One with no answer yet is taken as `Fixed`: if it is not, the queue says so.
 */
export function whyNotPlaced({ policyCache }: View, { profiles, placedBy }: Placing): string | undefined {
  if (placedBy !== undefined) return `${placedBy} chooses its node`;
  const profile = profileStatingPool(profiles) ?? profiles[0];
  if (!profile) return 'it uses no DeviceProfile that has quota and is not in Warn';
  const [owner, { nodePool }] = [describePolicy(profile), profile.profile.spec];
  if (nodePool) return nodePool === 'Fixed' ? undefined : `${owner} has nodePool: Autoscaled, and not Fixed`;
  const { status } = policyCache.profiles.items.get(profile.name)?.object ?? {};
  const found = profileStatus.safeParse(status).data?.nodePool;
  if (found?.inEffect !== 'Unknown') return undefined;
  const look = found.reason === 'AutoscalerSeen' ? 'sees' : 'cannot look for';
  return `${owner} does not state nodePool: Fixed, and Berth ${look} a node autoscaler`;
}

const idleAnnotations = (meta: Metadata, cause: string): string[] => {
  const keys = annotatedFields(meta).map((field) => TOPOLOGY_KEYS[field]);
  return keys.length === 0 ? [] : [`${keys.join(', ')} ${keys.length > 1 ? 'do' : 'does'} nothing ${cause}`];
};

export const HOW_TO_GROUP = `add the label ${LABELS.together}: "true", or ${LABELS.group}`;

export const idleAlone = (meta: Metadata): string[] =>
  idleAnnotations(meta, `for a pod that is in no group; ${HOW_TO_GROUP}`);

/** An annotation that is forgotten in a move from Kueue would have nobody place the pod. */
function leftToKueue(meta: Metadata, { profiles }: Placing): string[] {
  const [key, profile] = [kueueTopologyKeyOf(meta), profileWithLevels(profiles)];
  return key === undefined || !profile
    ? []
    : [
        `${key} leaves this pod's node to Kueue, so the topology of ${describePolicy(profile)} does nothing for it; remove the annotation if Kueue does not place it`,
      ];
}

/** Judges the annotations of a pod or a template, whatever its group. A profile that enforces nothing refuses nothing. */
export function judgeAnnotations(view: View, meta: Metadata, placing: Placing): Findings {
  if (annotatedFields(meta).length === 0) return { problems: [], warnings: leftToKueue(meta, placing) };
  const why = whyNotPlaced(view, placing);
  const warnings = why === undefined ? [] : idleAnnotations(meta, `for this pod: ${why}`);
  const withLevels = profileWithLevels(placing.profiles);
  const profile = withLevels ?? placing.profiles[0];
  if (!profile) return { problems: [], warnings };
  const malformed = annotationProblems(meta, levelsOf(profile));
  if (malformed.length > 0) return { problems: malformed, warnings: [] };

  const request = topologyRequestOf(meta) ?? {};
  const unmet = (why === undefined ? [] : requirementsOf(request)).map((field) => ({
    field: topologyField(field),
    message: `Berth cannot meet this, as it does not place this pod: ${why ?? ''}`,
  }));
  if (unmet.length > 0) return { problems: unmet, warnings: [] };
  return { problems: (withLevels ?? why === undefined) ? levelProblems(request, profile) : [], warnings };
}

/** What tells the pod sets of a group apart. */
export interface PodSetId {
  role: string;
  demand: Demand;
}

const requestOf = (pod: PodEntry) => pod.demand.withTerms?.terms.topology;

function podSetTest({ role, demand }: PodSetId): (pod: PodEntry) => boolean {
  // Pods with equal requests share one map of them, so a large group takes few comparisons.
  const known = new Map<unknown, boolean>();
  return (pod) =>
    pod.demand.withTerms?.rank?.role === role &&
    getOrCreate(known, pod.demand.pod?.requests, () => devicesOf(pod.demand) === devicesOf(demand));
}

/** The live pod of a pod set that a further one would go with: one that agrees with it, or else any. */
export function mateOf(
  request: AdmissionRequest,
  group: GroupRef,
  podSet: PodSetId,
  topology: TopologyTerms | undefined,
): { pod: PodEntry; agrees: boolean } | undefined {
  const isOfSet = podSetTest(podSet);
  let other: PodEntry | undefined;
  for (const pod of liveMembersOf(request, group)) {
    if (!isOfSet(pod)) continue;
    if (agree(requestOf(pod), topology)) return { pod, agrees: true };
    other ??= pod;
  }
  return other && { pod: other, agrees: false };
}

/** `other` names a pod or a template of the same pod set. */
export const disagreement = (
  own: TopologyTerms | undefined,
  other: string,
  theirs: TopologyTerms | undefined,
): FieldProblem => ({
  field: 'metadata.annotations',
  message: `pods of one role with the same devices must ask the same of the topology; this has ${describeTopologyTerms(own)}, and ${other} has ${describeTopologyTerms(theirs)}`,
});

export const disagreementWith = (own: TopologyTerms | undefined, pod: PodEntry, group: GroupRef) =>
  disagreement(own, `the pod ${pod.name} of ${describeGroup(group)}`, requestOf(pod));

/**
 * For a bare pod of a group that states its size. The pods of a workload are counted when that is applied: by now it may
 * have been scaled, or its policy changed, and it must still get its pods.
 */
function segmentProblems(
  request: AdmissionRequest,
  group: GroupRef,
  podSet: PodSetId,
  topology: TopologyTerms | undefined,
): FieldProblem[] {
  const { view, review, meta } = request;
  if (!topology?.segmentSize || group.size === undefined || podSet.role !== '' || controllerOf(meta))
    return [];
  const key = objectKey({ ...group, namespace: review.namespace });
  if (view.usage.releasedMembers.has(key)) return [];
  const isOfSet = podSetTest(podSet);
  const others = [...liveMembersOf(request, group)].filter(
    (pod) => !isOfSet(pod) && describeRequest(requestOf(pod)) !== describeRequest(topology),
  );
  const outside = others.length + view.usage.nonMembers.get(key).length;
  const sizes = [
    [group.size, `the ${pluralize(group.size, 'pod')} of ${describeGroup(group)}`],
    [group.minSize ?? group.size, `the group's minimum of ${pluralize(group.minSize ?? 0, 'pod')}`],
  ] as const;
  const [, pods] = sizes.find(([size]) => size > outside && !divides(topology, size - outside)) ?? [];
  if (pods === undefined) return [];
  const policy =
    topology.isFromPolicy && workloadPolicyOf(request, review.object, request.pod())?.policy.name;
  const counted = outside > 0 ? `${pods}, less ${outside} of other pod sets` : pods;
  return [
    {
      field: topologyField('segmentSize'),
      message: `${describeIndivisible(topology, counted, policy)}, or first create the pods that are in no segment`,
    },
  ];
}

/** Runs after `checkPodTerms`, and so can trust the pod's terms. */
export const checkPodTopology: Rule = async (request) => {
  const { view, review, meta, context } = request;
  const { group, topology, placedByPodGroup } = termsOf(meta) ?? {};
  const asksNothing = annotatedFields(meta).length === 0 && kueueTopologyKeyOf(meta) === undefined;
  if (review.oldObject || (!group && asksNothing)) return allowed();
  const profiles = enforcingProfilesUsed(await request.deviceRequests(), context);
  const placing = { profiles, placedBy: placerOf(request.pod(), placedByPodGroup) };
  const { problems, warnings } = judgeAnnotations(view, meta, placing);
  if (!group) {
    if (problems.length > 0) return invalidFields(problems);
    return warned(...(warnings.length > 0 ? warnings : idleAlone(meta)));
  }

  const podSet = { role: podRankOf(meta.labels).role, demand: { pod: request.extendedRequests() } };
  const mate = mateOf(request, group, podSet, topology);
  // Its group was admitted with this request. If the profile has changed since, the queue says what the pod waits for.
  if (topology && !topology.isFromPolicy && mate?.agrees && !requestOf(mate.pod)?.isFromPolicy)
    return warned(...warnings, ...problems.map((problem) => formatProblems([problem])));
  if (problems.length > 0) return invalidFields(problems);
  if (mate && !mate.agrees) {
    const problem = disagreementWith(topology, mate.pod, group);
    // A workload's pods differ only while it rolls out a new template, which a refusal would stop.
    return group.workload ? warned(...warnings, problem.message) : invalidFields([problem]);
  }
  const isJudged = !mate && whyNotPlaced(view, placing) === undefined;
  const indivisible = isJudged ? segmentProblems(request, group, podSet, topology) : [];
  return indivisible.length > 0 ? invalidFields(indivisible) : warned(...warnings);
};
