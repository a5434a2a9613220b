// Judges what a workload's pod templates ask of the topology, when the workload is applied.
import { groupBy } from '../../api/collections.ts';
import { formatPath, formatProblems, type FieldProblem, type JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { POD_GROUP } from '../../api/pod-group.ts';
import { podRankOf } from '../../api/pod-rank.ts';
import { kindKey } from '../../api/resource.ts';
import { canonicalJson, pluralize } from '../../api/text.ts';
import { TOPOLOGY_KEYS } from '../../api/topology.ts';
import { annotationOf } from '../../api/workload-fields.ts';
import { totalCount, type WorkloadKind } from '../../api/workload-kinds.ts';
import { devicesOf } from '../../queue/member.ts';
import { minSizeOf, podsOf, type WorkloadPods } from '../../quota/workload.ts';
import {
  describeIndivisible,
  describeRankedPods,
  divides,
  segmentedSets,
  type RankedPods,
} from '../../terms/segments.ts';
import { agree, requirementsOf, topologyField, topologyTermsOf } from '../../terms/topology-request.ts';
import { topologyRequestOf } from '../../api/topology.ts';
import type { AdmissionRequest } from '../request.ts';
import {
  disagreement,
  disagreementWith,
  HOW_TO_GROUP,
  idleAlone,
  judgeAnnotations,
  mateOf,
  whyNotPlaced,
  type Findings,
} from './topology.ts';
import { fieldInWorkload, type PricedPodSet, type TemplateFacts } from './workload-pods.ts';

type Member = TemplateFacts & RankedPods & Pick<PricedPodSet, 'template'> & { isPlaced: boolean };

interface Finding extends FieldProblem {
  member: Member;
  /** Set if it rests on a guess of what the pods will be, and so must refuse nothing. */
  isGuess?: boolean;
}

/** The workload as it will run in full: not suspended, and with none of its pods done. */
function atFullSize(kind: WorkloadKind, object: JsonObject): JsonObject {
  const fresh = withValue(object, ['status'], undefined);
  return kind.suspendFlag ? withValue(fresh, kind.suspendFlag.map(String), undefined) : fresh;
}

const isSeveral = (members: readonly Member[], kind: WorkloadKind): boolean =>
  totalCount(members) > 1 || kind.isUncounted !== undefined;

/** Without a group, each pod would be placed by itself, and a requirement would pass in silence. */
function ungrouped(members: readonly Member[], kind: WorkloadKind): Finding[] {
  const required = ({ meta }: Member) => requirementsOf(topologyRequestOf(meta) ?? {});
  const requiring = members.filter((member) => !member.group?.isGrouped && required(member).length > 0);
  return (isSeveral(requiring, kind) ? requiring : []).flatMap((member) =>
    required(member).map((field) => ({
      member,
      field: topologyField(field),
      message: `is for a group, and these pods are in none; ${HOW_TO_GROUP}`,
      isGuess: member.rivalPolicies.some(({ spec }) => spec.together),
    })),
  );
}

/** `members` are those of one group. Its pods that exist are compared too. */
function disagreements(request: AdmissionRequest, kind: WorkloadKind, members: readonly Member[]): Finding[] {
  const { name, uid } = request.meta;
  const workload = { apiVersion: String(request.review.object.apiVersion), kind: kind.kind, name, uid };
  return members.flatMap((member): Finding[] => {
    const { rank, demand, group, request: own } = member;
    const first = members.find(
      (one) => one.rank.role === rank.role && devicesOf(one.demand) === devicesOf(demand),
    );
    if (first && !agree(first.request, own))
      return [{ member, ...disagreement(own, formatPath(first.template), first.request) }];
    const ref = group?.declaredGroup ?? { kind: kindKey(kind), name, instance: uid, workload };
    const mate = mateOf(request, ref, { role: rank.role, demand }, own);
    if (!mate || mate.agrees) return [];
    // After an update, those may be the very pods that it replaces.
    return [
      { member, ...disagreementWith(own, mate.pod, ref), isGuess: request.review.oldObject !== undefined },
    ];
  });
}

/** `members` are those of one group, and `ownMinimum` is the fewest of them that their workload says it can start with. */
function indivisible(members: readonly Member[], ownMinimum: number | undefined): Finding[] {
  const { declaredGroup, minSize } = members[0]?.group ?? {};
  const made = totalCount(members);
  const size =
    declaredGroup?.kind === POD_GROUP ? Math.max(made, minSize ?? 0) : (declaredGroup?.size ?? made);
  const minimum = Math.min(size, minSize ?? (declaredGroup ? undefined : ownMinimum) ?? size);
  const all = segmentedSets(members);
  const [largest] = all.toSorted((a, b) => totalCount(b) - totalCount(a));
  return all.flatMap((sets): Finding[] => {
    const member = sets.at(-1);
    if (!member?.request || !member.isPlaced) return [];
    const { request, policy, rivalPolicies } = member;
    // The rest of a declared group, from other workloads, is taken to be like the largest pod set. And as the smallest
    // start first, it is also the one that an elastic group starts with a part of.
    const others = made - totalCount(sets);
    const [count, fewest] = sets === largest ? [size - others, minimum - others] : [totalCount(sets), 0];
    const counted = size === made ? sets : [{ ...member, count }];
    const ofMinimum = `the group's minimum of ${pluralize(minimum, 'pod')}${others > 0 ? `, less ${others} of other pod sets` : ''}`;
    const sizes = [
      [count, describeRankedPods(counted)],
      [fewest, ofMinimum],
    ] as const;
    const [, pods] = sizes.find(([one]) => one > 0 && !divides(request, one)) ?? [];
    if (pods === undefined) return [];
    return [
      {
        member,
        field: topologyField('segmentSize'),
        message: describeIndivisible(request, pods, policy?.name),
        isGuess: size > made || (request.isFromPolicy && rivalPolicies.length > 0),
      },
    ];
  });
}

/** What is wrong between the templates, or in their sizes. */
function groupFindings(
  request: AdmissionRequest,
  kind: WorkloadKind,
  object: JsonObject,
  members: readonly Member[],
): Finding[] {
  // Each component of an InferenceService is a group of its own.
  const groups = groupBy(
    members.filter(({ group }) => group?.isGrouped),
    ({ group, template }) => group?.declaredGroup?.name ?? (kind.groupParts && formatPath(template)),
  );
  return [
    ...ungrouped(members, kind),
    ...[...groups.values()].flatMap((ofGroup) => [
      ...disagreements(request, kind, ofGroup),
      ...(kind.isUncounted ? [] : indivisible(ofGroup, minSizeOf(kind, object, ofGroup))),
    ]),
  ];
}

const annotationsIn = (pod: unknown): string =>
  canonicalJson(Object.values(TOPOLOGY_KEYS).map((key) => annotationOf(pod, key)));

function membersOf(
  { view }: AdmissionRequest,
  planned: readonly WorkloadPods[],
  podSets: readonly PricedPodSet[],
): Member[] {
  return podSets.map(({ facts, template }) => {
    const { count = 0, rankLabels } = planned[facts.index] ?? {};
    const { meta, policy, placing, group } = facts;
    return {
      ...facts,
      template,
      count,
      rank: podRankOf({ ...meta.labels, ...rankLabels?.(0) }),
      request: group?.isGrouped ? topologyTermsOf(meta, policy?.spec.topology, placing) : undefined,
      isPlaced: whyNotPlaced(view, placing) === undefined,
    };
  });
}

/**
 * `podSets` are those that use devices. An update is refused only for a template whose annotations on topology it
 * changes, so that a workload that exists can always be scaled, suspended and otherwise edited.
 */
export function judgeWorkloadTopology(
  request: AdmissionRequest,
  kind: WorkloadKind,
  podSets: readonly PricedPodSet[],
): Findings {
  const { view, review } = request;
  const [object, runtime] = [atFullSize(kind, review.object), podSets[0]?.facts.runtime];
  const members = membersOf(request, podsOf(kind, object, runtime), podSets);
  const stored = review.oldObject ? podsOf(kind, review.oldObject, runtime) : [];
  const known = new Set(stored.map(({ pod }) => annotationsIn(pod)));
  const [problems, warnings] = [new Array<FieldProblem>(), new Set<string>()];
  const report = ({ member, field, message, isGuess }: Finding, lead = '') => {
    const problem = { field: fieldInWorkload(kind, member.template, field), message };
    if (isGuess === true || known.has(annotationsIn({ metadata: member.meta })))
      warnings.add(lead + formatProblems([problem]));
    else problems.push(problem);
  };

  let hasMistake = false;
  const unremarked = new Set<Member>();
  for (const member of members) {
    const own = judgeAnnotations(view, member.meta, member.placing);
    for (const problem of own.problems) report({ member, ...problem }, 'its pods may be refused: ');
    for (const text of own.warnings) warnings.add(text);
    hasMistake ||= own.problems.length > 0;
    if (own.warnings.length === 0) unremarked.add(member);
  }
  if (hasMistake) return { problems, warnings: [...warnings] };

  // A runtime that is applied later may give the pods their group, or another number.
  const lacksRuntime = Boolean(kind.runtimes?.(object).length) && !runtime;
  const enforced = members.filter(({ group }) => group?.problems.length === 0);
  for (const finding of groupFindings(request, kind, object, enforced)) {
    report(lacksRuntime ? { ...finding, isGuess: true } : finding);
    unremarked.delete(finding.member);
  }
  for (const { meta, group } of unremarked)
    if (!group?.isGrouped) for (const text of idleAlone(meta)) warnings.add(text);
  return { problems, warnings: [...warnings] };
}
