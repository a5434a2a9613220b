// Judges what a workload's pod templates ask of the topology, when the workload is applied.
import { formatPath, type JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { POD_GROUP } from '../../api/pod-group.ts';
import { podRankOf } from '../../api/pod-rank.ts';
import { pluralize } from '../../api/text.ts';
import { TOPOLOGY_KEYS } from '../../api/topology.ts';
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
  groupJoinedBy,
  groupsAmong,
  lacksRuntime,
  TemplateReport,
  type Finding,
  type Template,
} from './template-findings.ts';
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
import type { PricedPodSet } from './workload-pods.ts';

type Member = Template & RankedPods & { isPlaced: boolean };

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
  return members.flatMap((member): Finding[] => {
    const { rank, demand, request: own } = member;
    const first = members.find(
      (one) => one.rank.role === rank.role && devicesOf(one.demand) === devicesOf(demand),
    );
    if (first && !agree(first.request, own))
      return [{ member, ...disagreement(own, formatPath(first.template), first.request) }];
    const ref = groupJoinedBy(member, request, kind);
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
  return [
    ...ungrouped(members, kind),
    ...groupsAmong(kind, members).flatMap((ofGroup) => [
      ...disagreements(request, kind, ofGroup),
      ...(kind.isUncounted ? [] : indivisible(ofGroup, minSizeOf(kind, object, ofGroup))),
    ]),
  ];
}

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

/** `podSets` are those that use devices. */
export function judgeWorkloadTopology(
  request: AdmissionRequest,
  kind: WorkloadKind,
  podSets: readonly PricedPodSet[],
): Findings {
  const { view, review } = request;
  const [object, runtime] = [atFullSize(kind, review.object), podSets[0]?.facts.runtime];
  const members = membersOf(request, podsOf(kind, object, runtime), podSets);
  const report = new TemplateReport(request, kind, runtime, Object.values(TOPOLOGY_KEYS));

  let hasMistake = false;
  const unremarked = new Set<Template>();
  for (const member of members) {
    const own = judgeAnnotations(view, member.meta, member.placing);
    for (const problem of own.problems) report.add({ member, ...problem }, 'its pods may be refused: ');
    report.warn(...own.warnings);
    hasMistake ||= own.problems.length > 0;
    if (own.warnings.length === 0) unremarked.add(member);
  }
  if (hasMistake) return report.findings;

  const isUnsure = lacksRuntime(kind, object, runtime);
  const enforced = members.filter(({ group }) => group?.problems.length === 0);
  for (const finding of groupFindings(request, kind, object, enforced)) {
    report.add(isUnsure ? { ...finding, isGuess: true } : finding);
    unremarked.delete(finding.member);
  }
  for (const { meta, group } of unremarked) if (!group?.isGrouped) report.warn(...idleAlone(meta));
  return report.findings;
}
