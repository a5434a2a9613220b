import type { Problem } from '../api/object.ts';
import type { ResourceGrant } from '../api/resource-grant.ts';
import type { Policies } from './policies.ts';
import { typeTwice } from './source.ts';

export function grantProblems({ spec }: ResourceGrant): Problem[] {
  const never = spec.notBefore && spec.notAfter && Date.parse(spec.notAfter) <= Date.parse(spec.notBefore);
  return [
    ...typeTwice('spec.allowances', spec.allowances),
    ...(never ? [{ field: 'spec.notAfter', message: 'must be later than spec.notBefore' }] : []),
  ];
}

export interface Standing {
  reason: 'GrantActive' | 'NotYetValid' | 'Expired' | 'ValidationFailed';
  message: string;
}

/** Whether a grant counts. It counts whole or not at all, from `notBefore` up to but not at `notAfter`. */
export function standingOf(grant: ResourceGrant, policies: Policies, now: number): Standing {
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
