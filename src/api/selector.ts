import { z } from 'zod';
import { includesAll, ownValue, stringMap, type FieldProblem, type StringMap } from './object.ts';

export const labelSelector = z.object({
  matchLabels: stringMap.optional(),
  matchExpressions: z
    .array(
      z.object({
        key: z.string(),
        operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
        values: z.array(z.string()).optional(),
      }),
    )
    .max(64)
    .optional(),
});
export type LabelSelector = z.infer<typeof labelSelector>;

// Unknown fields are kept: steering writes terms back, and must not drop fields of a later Kubernetes.
export const requirement = z.looseObject({
  key: z.string(),
  operator: z.string(),
  values: z.array(z.string()).optional(),
});
export type Requirement = z.infer<typeof requirement>;

/** A label selector in a pod, which Berth must be able to read whatever the API server has let in. */
export const podLabelSelector = z.object({
  matchLabels: stringMap.nullish(),
  matchExpressions: z.array(requirement).nullish(),
});

export const nodeSelectorTerm = z.looseObject({
  matchExpressions: z.array(requirement).optional(),
  matchFields: z.array(requirement).optional(),
});
export type NodeSelectorTerm = z.infer<typeof nodeSelectorTerm>;

export const preferredTerm = z.object({ weight: z.number(), preference: nodeSelectorTerm.prefault({}) });
export type PreferredTerm = z.infer<typeof preferredTerm>;

/** For each long list: how often it has been searched, or after `LOOKUPS_BEFORE_SET` searches, a Set of its values. */
const LOOKUPS = new WeakMap<readonly string[], number | Set<string>>();
const LOOKUPS_BEFORE_SET = 32;

/** A pod's list can have thousands of values, and is checked against every node. */
function isListed(value: string, values: readonly string[]): boolean {
  if (values.length < 16) return values.includes(value);
  const known = LOOKUPS.get(values) ?? 0;
  if (typeof known !== 'number') return known.has(value);
  LOOKUPS.set(values, known < LOOKUPS_BEFORE_SET ? known + 1 : new Set(values));
  return values.includes(value);
}

/** Whether a label's value, or its absence, meets a requirement. */
export function matchesRequirement(
  value: string | undefined,
  { operator, values = [] }: Requirement,
): boolean {
  switch (operator) {
    case 'In':
      return value !== undefined && isListed(value, values);
    case 'NotIn':
      return value === undefined || !isListed(value, values);
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'Gt':
      return Number(value) > Number(values[0]);
    case 'Lt':
      return Number(value) < Number(values[0]);
    default:
      return false;
  }
}

const matchesAll = (labels: StringMap | undefined, requirements: readonly Requirement[] = []): boolean =>
  requirements.every((required) => matchesRequirement(ownValue(labels, required.key), required));

export const matchesSelector = (
  selector: { matchLabels?: StringMap; matchExpressions?: Requirement[] } | undefined,
  labels: StringMap | undefined,
): boolean =>
  includesAll(labels, selector?.matchLabels ?? {}) && matchesAll(labels, selector?.matchExpressions);

/** An empty term matches no node, so adding an expression to one would widen it. */
export const isEmptyTerm = (term: NodeSelectorTerm): boolean =>
  !term.matchExpressions?.length && !term.matchFields?.length;

/** Terms are alternatives, so what every node must meet is added to each. */
export function requireInEveryTerm(
  terms: NodeSelectorTerm[] | undefined,
  { matchExpressions = [], matchFields = [] }: NodeSelectorTerm,
): NodeSelectorTerm[] {
  const addTo = (term: NodeSelectorTerm): NodeSelectorTerm => ({
    ...term,
    ...(matchExpressions.length > 0 && {
      matchExpressions: [...(term.matchExpressions ?? []), ...matchExpressions],
    }),
    ...(matchFields.length > 0 && { matchFields: [...(term.matchFields ?? []), ...matchFields] }),
  });
  return terms ? terms.map((term) => (isEmptyTerm(term) ? term : addTo(term))) : [addTo({})];
}

export const matchesNodeTerm = (
  term: NodeSelectorTerm,
  node: { name: string; labels?: StringMap },
): boolean =>
  !isEmptyTerm(term) &&
  matchesAll(node.labels, term.matchExpressions) &&
  matchesAll({ 'metadata.name': node.name }, term.matchFields);

const NAME_PART = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const SUBDOMAIN = '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*';

export const LABEL_KEY = new RegExp(`^(${SUBDOMAIN}/)?${NAME_PART}$`);
export const LABEL_VALUE = new RegExp(`^(${NAME_PART})?$`);
export const DNS_SUBDOMAIN = new RegExp(`^${SUBDOMAIN}$`);

export const isLabelKey = (key: string): boolean => key.indexOf('/') <= 253 && LABEL_KEY.test(key);

/** A selector's `matchLabels` and `matchExpressions`, as one list. */
export const requirementsOf = ({
  matchLabels,
  matchExpressions,
}: z.infer<typeof podLabelSelector> = {}): Requirement[] => [
  ...Object.entries(matchLabels ?? {}).map(([key, value]) => ({ key, operator: 'In', values: [value] })),
  ...(matchExpressions ?? []),
];

/**
 * Validates a label selector. Berth copies selectors into its webhook configurations, and one invalid
 * selector would make the API server reject the whole configuration.
 */
export function selectorProblems(selector: LabelSelector | undefined, field: string): FieldProblem[] {
  return requirementsOf(selector).flatMap(({ key, operator, values = [] }) => {
    const problem = (message: string) => [{ field, message }];
    const badValue = values.find((value) => !LABEL_VALUE.test(value));
    if (!isLabelKey(key)) return problem(`${JSON.stringify(key)} is not a valid label key`);
    if (badValue !== undefined) return problem(`${JSON.stringify(badValue)} is not a valid label value`);
    const [needsValues, hasValues] = [operator.endsWith('In'), values.length > 0];
    if (needsValues === hasValues) return [];
    return problem(`${operator} on ${key} ${hasValues ? 'takes no values' : 'needs values'}`);
  });
}
