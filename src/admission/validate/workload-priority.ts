// Judges the priorities of a workload's pod templates, when the workload is applied.
import { ANNOTATIONS } from '../../api/keys.ts';
import { formatPath } from '../../api/object.ts';
import type { WorkloadKind } from '../../api/workload-kinds.ts';
import { priorityProblems, priorityTermOf, setsPriority } from '../../terms/priority.ts';
import type { AdmissionRequest } from '../request.ts';
import { disagreementWithWaiting, priorityDisagreement, priorityWarnings } from './priority.ts';
import {
  groupJoinedBy,
  groupsAmong,
  lacksRuntime,
  TemplateReport,
  type Finding,
  type Template,
} from './template-findings.ts';
import type { Findings } from './topology.ts';
import type { PricedPodSet } from './workload-pods.ts';

const priorityOf = ({ meta, policy }: Template) => priorityTermOf(meta, policy?.spec);
const isEnforced = ({ placing }: Template) => placing.profiles.length > 0;

/** Whether its pods may match another policy than their template does, and get another priority or no group by it. */
const mayResolveOtherwise = ({ policy, rivalPolicies }: Template): boolean =>
  rivalPolicies.length > 0 &&
  [policy, ...rivalPolicies].some((one) => one && (one.spec.together || setsPriority(one.spec)));

/** `members` are the templates of one group. If they agree, its pods that wait are compared with them. */
function disagreementIn(
  request: AdmissionRequest,
  kind: WorkloadKind,
  members: readonly Template[],
  report: TemplateReport,
): Finding | undefined {
  // An update is judged by the template that it changes, so those that it leaves alone go first.
  const [first, ...rest] = members.toSorted(
    (a, b) => Number(report.isStored(b)) - Number(report.isStored(a)),
  );
  if (!first) return undefined;
  const member = rest.findLast((one) => priorityOf(one) !== priorityOf(first));
  if (member)
    return {
      member,
      ...priorityDisagreement(priorityOf(member), formatPath(first.template), priorityOf(first)),
      isGuess: [first, member].some(mayResolveOtherwise),
    };
  const problem = disagreementWithWaiting(request, groupJoinedBy(first, request, kind), priorityOf(first));
  // After an update, those may be the very pods that it replaces.
  const isGuess = request.review.oldObject !== undefined || mayResolveOtherwise(first);
  return problem && { member: first, ...problem, isGuess };
}

/** `podSets` are those that use devices. */
export function judgeWorkloadPriority(
  request: AdmissionRequest,
  kind: WorkloadKind,
  podSets: readonly PricedPodSet[],
): Findings {
  const runtime = podSets[0]?.facts.runtime;
  const report = new TemplateReport(request, kind, runtime, [ANNOTATIONS.priority]);
  const templates = podSets.map(({ facts, template, mayWait }) => ({ ...facts, template, mayWait }));
  const mistakes = templates
    .filter(isEnforced)
    .flatMap((member) => priorityProblems(member.meta).map((problem) => ({ member, ...problem })));
  for (const mistake of mistakes) report.add(mistake, 'its pods will be refused: ');
  if (mistakes.length > 0) return report.findings;

  for (const one of templates)
    report.warn(...priorityWarnings(one.meta, { ...one, isEnforced: isEnforced(one) }));
  const isUnsure = lacksRuntime(kind, request.review.object, runtime);
  const sound = templates.filter(({ group }) => group?.problems.length === 0);
  for (const members of groupsAmong(kind, sound)) {
    const finding = disagreementIn(request, kind, members, report);
    if (finding) report.add(isUnsure ? { ...finding, isGuess: true } : finding);
  }
  return report.findings;
}

/** A launcher without devices does not wait in the queue, so its priority is not that of its workers. */
export function priorityWithoutDevices(
  all: readonly PricedPodSet[],
  withDevices: readonly PricedPodSet[],
): string[] {
  const isAnnotated = ({ annotations }: PricedPodSet) => annotations?.[ANNOTATIONS.priority] !== undefined;
  return withDevices.length > 0 && !withDevices.some(isAnnotated) && all.some(isAnnotated)
    ? [`${ANNOTATIONS.priority} does nothing on a template that uses no devices; put it on those that do`]
    : [];
}
