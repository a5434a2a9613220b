import type { FieldProblem } from '../api/object.ts';
import { EVERYONE, type ResourceGrant } from '../api/resource-grant.ts';
import { suggestion } from '../api/text.ts';
import { duplicateTypeProblems } from './compiled-policy.ts';
import type { PolicySet } from './policy-set.ts';

export function grantProblems({ spec }: ResourceGrant): FieldProblem[] {
  const never = spec.notBefore && spec.notAfter && Date.parse(spec.notAfter) <= Date.parse(spec.notBefore);
  return [
    ...duplicateTypeProblems('spec.allowances', spec.allowances),
    ...(never ? [{ field: 'spec.notAfter', message: 'must be later than spec.notBefore' }] : []),
  ];
}

interface GrantState {
  reason: 'GrantActive' | 'NotYetValid' | 'Expired' | 'ValidationFailed';
  message: string;
}

/** Says which of a grant's allowances are for a model, or for memory, that their profile does not limit. */
export function describeIgnored({ spec }: ResourceGrant, policies: PolicySet): string | undefined {
  const ignored = spec.allowances.map((one) => one.resourceType).filter((type) => policies.isUnlimited(type));
  if (ignored[0] === undefined) return undefined;
  const [profile = ''] = ignored[0].split('/');
  const siblings = [...policies.types.keys()].filter((type) => type.startsWith(`${profile}/`));
  const hint = suggestion(
    ignored[0].slice(profile.length + 1),
    siblings.map((type) => type.slice(profile.length + 1)),
  );
  return `the allowance for ${ignored.join(', ')} is ignored, as its DeviceProfile does not limit that${hint.replace('"', `"${profile}/`)}`;
}

/** Says so if a grant's profile has only fixed names for that kind of consumer, as it may for a pool, and the grant has another. */
export function describeUnmatched({ spec }: ResourceGrant, policies: PolicySet): string | undefined {
  const { kind, name } = spec.consumer;
  for (const { resourceType } of spec.allowances) {
    const owner = policies.profileOwning(resourceType);
    if (!owner || policies.policiesCharging(resourceType).length > 0) continue;
    const names = (owner.profile.spec.consumers ?? []).flatMap((one) => (one.kind === kind ? one.name : []));
    const mayMatch = name === EVERYONE || names.some((one) => one === name || one.includes('{{'));
    if (names.length > 0 && !mayMatch)
      return `no pod can use this grant of ${resourceType}, as DeviceProfile ${owner.name} charges ${kind} ${names.join(' and ')}, and never ${kind} ${name}; correct spec.consumer.name`;
  }
  return undefined;
}

/** Why a grant cannot count at any time. */
export const grantFault = (grant: ResourceGrant, policies: PolicySet): string | undefined =>
  grantProblems(grant)[0]?.message ??
  policies.missingType(
    grant.spec.allowances.map((one) => one.resourceType).filter((type) => !policies.isUnlimited(type)),
  );

/** Whether a grant counts, which it does from `notBefore` up to but not at `notAfter`. */
export function grantState(grant: ResourceGrant, policies: PolicySet, now: number): GrantState {
  const { notBefore, notAfter } = grant.spec;
  const fault = grantFault(grant, policies);
  if (fault !== undefined) return { reason: 'ValidationFailed', message: fault };
  if (notAfter && now >= Date.parse(notAfter)) return { reason: 'Expired', message: `ended at ${notAfter}` };
  if (notBefore && now < Date.parse(notBefore))
    return { reason: 'NotYetValid', message: `starts at ${notBefore}` };
  return {
    reason: 'GrantActive',
    message: notAfter ? `counts until ${notAfter}` : 'counts toward its limits',
  };
}
