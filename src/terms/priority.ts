// A pod's place among its own team's pods, from its annotation and its WorkloadPolicy.
import { ANNOTATIONS } from '../api/keys.ts';
import type { FieldProblem, Metadata } from '../api/object.ts';
import type { WorkloadPolicy } from '../api/workload-policy.ts';
import { annotationField } from './declared-group.ts';

export const PRIORITY_FIELD = annotationField(ANNOTATIONS.priority);

/** The range of a 32-bit integer, as for a PriorityClass. */
const [LOWEST, HIGHEST] = [-(2 ** 31), 2 ** 31 - 1];

type PolicyPriorities = Pick<WorkloadPolicy['spec'], 'priority' | 'maxPriority'>;
type Annotated = Pick<Metadata, 'annotations'>;

function textProblem(text: string): string | undefined {
  const quoted = JSON.stringify(text.slice(0, 40));
  if (!/^[+-]?[0-9]+$/.test(text))
    return `must be a whole number in digits, such as "10" or "-1", and is ${quoted}`;
  return Number(text) < LOWEST || Number(text) > HIGHEST
    ? `must be from ${LOWEST} to ${HIGHEST}, and is ${quoted}`
    : undefined;
}

export function priorityProblems({ annotations }: Annotated): FieldProblem[] {
  const text = annotations?.[ANNOTATIONS.priority];
  const message = text === undefined ? undefined : textProblem(text);
  return message === undefined ? [] : [{ field: PRIORITY_FIELD, message }];
}

/** The priority that a pod or a template asks for, if its annotation is valid. */
export function declaredPriority({ annotations }: Annotated): number | undefined {
  const text = annotations?.[ANNOTATIONS.priority];
  // Adding 0 makes "-0" a plain zero.
  return text === undefined || textProblem(text) ? undefined : Number(text) + 0;
}

/**
 * The priority in a pod's terms. A PriorityClass never becomes one, not even above the cap: that would give the right to
 * evict to a pod that nobody gave it, and set apart the members of a group whose classes differ.
 */
export function priorityTermOf(meta: Annotated, policy: PolicyPriorities = {}): number | undefined {
  const declared = declaredPriority(meta);
  return declared === undefined ? policy.priority : Math.min(declared, policy.maxPriority ?? HIGHEST);
}

export const policyPriorityProblems = ({ priority, maxPriority }: PolicyPriorities): FieldProblem[] =>
  priority !== undefined && maxPriority !== undefined && priority > maxPriority
    ? [
        {
          field: 'spec.priority',
          message: `must be at most spec.maxPriority, ${maxPriority}, and is ${priority}`,
        },
      ]
    : [];

export const setsPriority = ({ priority, maxPriority }: PolicyPriorities): boolean =>
  (priority ?? maxPriority) !== undefined;

export const uncappedClassWarnings = ({ priority, maxPriority }: PolicyPriorities): string[] =>
  maxPriority !== undefined && priority === undefined
    ? [
        `spec.maxPriority does not cap a pod without ${ANNOTATIONS.priority}, which counts as its PriorityClass says, or as 0; set spec.priority too`,
      ]
    : [];
