// The rule of a Job's podFailurePolicy by which an eviction is no failure.
import { isDeepStrictEqual } from 'node:util';
import { valueAt } from '../api/object.ts';
import { DISRUPTION_TARGET } from '../api/pod.ts';

export const IGNORE_EVICTIONS = {
  action: 'Ignore',
  onPodConditions: [{ type: DISRUPTION_TARGET, status: 'True' }],
};

/** The API server's limit. */
const MAX_RULES = 20;

const listAt = (object: unknown, ...path: string[]): unknown[] => {
  const value = valueAt(object, path);
  return Array.isArray(value) ? value : [];
};

const rulesOf = (jobSpec: unknown) => listAt(jobSpec, 'podFailurePolicy', 'rules');
const ignores = (rule: unknown) => valueAt(rule, ['action']) === 'Ignore';

/** In a template of a Job, `status` may not have had its default. */
const isEviction = (pattern: unknown) =>
  valueAt(pattern, ['type']) === DISRUPTION_TARGET && (valueAt(pattern, ['status']) ?? 'True') === 'True';
const namesEviction = (rule: unknown) => listAt(rule, 'onPodConditions').some(isEviction);

/** The first rule that matches wins, and an evicted pod also has an exit code, which any earlier rule may match. */
export function ignoresEvictions(jobSpec: unknown): boolean {
  const decisive = rulesOf(jobSpec).find((rule) => !ignores(rule) || namesEviction(rule));
  return ignores(decisive);
}

/** The Job controller tries these rules on the pods that it deletes for a suspension too, and those are not marked as evicted. */
export const failsOnExitCodes = (jobSpec: unknown): boolean =>
  rulesOf(jobSpec).some((rule) => valueAt(rule, ['action']) === 'FailJob' && valueAt(rule, ['onExitCodes']));

/** Whether its author wants an eviction to count, or to fail the Job. */
export const countsEvictions = (jobSpec: unknown): boolean =>
  rulesOf(jobSpec).some((rule) => !ignores(rule) && namesEviction(rule));

/** A Job's rules with the one that ignores evictions first, or what its author must do before it can have that. */
export function withRuleFirst(jobSpec: unknown): { rules: unknown[] } | { remedy: string } {
  if (valueAt(jobSpec, ['template', 'spec', 'restartPolicy']) !== 'Never')
    return { remedy: 'set its restartPolicy to Never' };
  if (ignoresEvictions(jobSpec)) return { rules: rulesOf(jobSpec) };
  const isSame = (rule: unknown) =>
    ignores(rule) && isDeepStrictEqual(listAt(rule, 'onPodConditions').map(isEviction), [true]);
  const rules = [IGNORE_EVICTIONS, ...rulesOf(jobSpec).filter((rule) => !isSame(rule))];
  return rules.length > MAX_RULES
    ? { remedy: `leave at most ${MAX_RULES - 1} rules in its podFailurePolicy` }
    : { rules };
}
