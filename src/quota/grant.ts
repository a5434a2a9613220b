import type { FieldProblem } from '../api/object.ts';
import type { ResourceGrant } from '../api/resource-grant.ts';
import type { PolicySet } from './policy-set.ts';
import { duplicateTypeProblems } from './compiled-policy.ts';

export function grantProblems({ spec }: ResourceGrant): FieldProblem[] {
  const never = spec.notBefore && spec.notAfter && Date.parse(spec.notAfter) <= Date.parse(spec.notBefore);
  return [
    ...duplicateTypeProblems('spec.allowances', spec.allowances),
    ...(never ? [{ field: 'spec.notAfter', message: 'must be later than spec.notBefore' }] : []),
  ];
}

export interface GrantState {
  reason: 'GrantActive' | 'NotYetValid' | 'Expired' | 'ValidationFailed';
  message: string;
}

/** Whether a grant counts. It counts whole or not at all, from `notBefore` up to but not at `notAfter`. */
export function grantState(grant: ResourceGrant, policies: PolicySet, now: number): GrantState {
  const { allowances, notBefore, notAfter } = grant.spec;
  const fault =
    grantProblems(grant)[0]?.message ?? policies.missingType(allowances.map((one) => one.resourceType));
  if (fault !== undefined) return { reason: 'ValidationFailed', message: fault };
  if (notAfter && now >= Date.parse(notAfter)) return { reason: 'Expired', message: `ended at ${notAfter}` };
  if (notBefore && now < Date.parse(notBefore))
    return { reason: 'NotYetValid', message: `starts at ${notBefore}` };
  return {
    reason: 'GrantActive',
    message: notAfter ? `counts until ${notAfter}` : 'counts toward its limits',
  };
}
