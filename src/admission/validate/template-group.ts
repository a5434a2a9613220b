// The group that a template's pods will join, as far as the warnings on apply can tell before there are any.
import { LABELS } from '../../api/keys.ts';
import type { FieldProblem, Metadata } from '../../api/object.ts';
import { gangSizeOf, POD_GROUP, type PodGroupSpec } from '../../api/pod-group.ts';
import type { Pod } from '../../api/pod.ts';
import type { GroupRef } from '../../api/terms.ts';
import {
  declaredMinSize,
  groupKeyProblems,
  kueueGroupRefOf,
  labelledGroupOf,
  minSizeProblems,
} from '../../terms/declared-group.ts';
import { readPodGroup } from '../read-pod-group.ts';
import type { AdmissionRequest } from '../request.ts';

export interface TemplateGroup {
  isGrouped: boolean;
  /** The group that its pods declare by label, or that their gang makes of them. */
  declaredGroup?: GroupRef;
  /** The minimum that its pods, or their gang, give their group. */
  minSize?: number;
  podGroup?: PodGroupSpec;
  problems: FieldProblem[];
}

function keyProblems(meta: Metadata, declared: GroupRef | undefined, isGrouped: boolean): FieldProblem[] {
  const problems = groupKeyProblems(meta);
  if (problems.length > 0) return problems;
  const group = isGrouped ? (declared ?? kueueGroupRefOf(meta) ?? {}) : undefined;
  // Kueue may add the rest of its keys to the pods themselves.
  return group && 'field' in group ? [] : minSizeProblems(meta, group);
}

/** `made` is the PodGroup that the workload's controller makes, for a template that names none. */
export async function templateGroupOf(
  request: AdmissionRequest,
  template: Pod,
  made: PodGroupSpec | undefined,
  byPolicy: boolean,
): Promise<TemplateGroup> {
  const { metadata } = template;
  const named = await readPodGroup(request.apiReader, request.review.namespace, template);
  if (named && 'field' in named) return { isGrouped: false, problems: [named] };
  const podGroup = named?.spec ?? made;
  const labelled = labelledGroupOf(metadata);
  const byLabel = labelled !== undefined || metadata.labels?.[LABELS.together] === 'true';
  const size = byLabel ? undefined : gangSizeOf(podGroup);
  const name = named?.metadata.name ?? request.meta.name;
  const declaredGroup = size === undefined ? labelled : { kind: POD_GROUP, name, size };
  const isGrouped = byLabel || byPolicy || declaredGroup !== undefined;
  return {
    isGrouped,
    declaredGroup,
    minSize: size ?? declaredMinSize(metadata),
    podGroup,
    problems: keyProblems(metadata, declaredGroup, isGrouped),
  };
}
