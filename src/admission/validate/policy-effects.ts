// What an edit of a profile or registration would do to the teams that use quota now. Each function gives
// warnings.
import { isDeepStrictEqual } from 'node:util';
import { DEVICE_PROFILES } from '../../api/device-profile.ts';
import { EVERYONE, type ResourceGrant } from '../../api/resource-grant.ts';
import { REGISTRATIONS } from '../../api/resource-registration.ts';
import { listSome, pluralize } from '../../api/text.ts';
import { accountOf } from '../../quota/account.ts';
import { describePolicy, governs } from '../../quota/compiled-policy.ts';
import { describeIgnored, grantFault } from '../../quota/grant.ts';
import type { PolicySet } from '../../quota/policy-set.ts';
import type { UsageEntry } from '../../quota/usage-entry.ts';
import type { View } from '../../state/view.ts';
import { idleDefaultWarnings } from '../../terms/topology-warnings.ts';
import { barredNamespaces, CUT_OFF, usesProfile } from './cut-offs.ts';

/**
 * Nobody can list every user in advance, so a kind of user that has no default grant is nearly always a
 * mistake.
 */
function usersWithoutDefault(view: View, next: PolicySet, name: string): string[] {
  const lackingIn = (policies: PolicySet) => {
    const own = policies.profileOwning(name);
    if (!own || own.whenExhausted === 'Warn') return [];
    return own.userKinds.flatMap((kind) =>
      own.profile.types
        .filter(
          (type) =>
            view.grants.limit(accountOf({ kind, name: EVERYONE }, type), policies, view.clock.now()).grants
              .length === 0,
        )
        .map(
          (type) =>
            `a ${kind} with no grant of its own can have no ${type}; for a default, grant some to the ${kind} "${EVERYONE}"`,
        ),
    );
  };
  const known = lackingIn(view.policies);
  return lackingIn(next).filter((warning) => !known.includes(warning));
}

function sharingEffects({ policies, usage }: View, next: PolicySet, name: string): string[] {
  const own = next.profileOwning(name);
  if (own?.sharing && own.whenExhausted === 'Warn')
    return ['spec.sharing does nothing while whenExhausted is Warn'];
  const hasLoans = () =>
    [...usage.sharing.preemptible].some(({ price }) =>
      price.lineItems.some(({ policy }) => policy.key === own?.key),
    );
  return own && !own.sharing && policies.profileOwning(name)?.sharing && hasLoans()
    ? [
        'the preemptible pods that are running become firm: they keep what they have borrowed, and their teams may be over their limits',
      ]
    : [];
}

function affectedGrants(view: View, next: PolicySet): string[] {
  const counting = view.grants.all().filter((grant) => grantFault(grant, view.policies) === undefined);
  const names = (grants: ResourceGrant[]) =>
    `${pluralize(grants.length, 'grant')} (${listSome(grants.map(({ metadata }) => metadata.name))})`;
  const typesOf = ({ spec }: ResourceGrant) => spec.allowances.map(({ resourceType }) => resourceType);
  // A grant that names only what is going loses nothing that still exists.
  const broken = counting.filter(
    (grant) => grantFault(grant, next) && typesOf(grant).some((type) => next.types.has(type)),
  );
  const ignored = counting.filter(
    (grant) =>
      !grantFault(grant, next) &&
      typesOf(grant).some((type) => next.isUnlimited(type) && view.policies.types.has(type)),
  );
  return [
    ...(broken[0]
      ? [
          `${CUT_OFF} ${names(broken)} from their other types too: ${grantFault(broken[0], next) ?? ''}; take it out of them first`,
        ]
      : []),
    ...(ignored[0]
      ? [`in ${names(ignored)}, ${describeIgnored(ignored[0], next) ?? ''}; the rest still counts`]
      : []),
  ];
}

function releasedPods(view: View, next: PolicySet, name: string): string[] {
  const isLimited = (pod: UsageEntry, policies: PolicySet) => {
    const own = policies.profileOwning(name);
    if (!own || own.whenExhausted === 'Warn' || !governs(own, view.namespaces.get(pod.namespace)))
      return false;
    return [pod, ...view.usage.draClaimsOf(pod)].some((entry) =>
      usesProfile(entry, own.profile, view.inventory),
    );
  };
  const count = [...view.usage.queued].filter(
    (pod) => isLimited(pod, view.policies) && !isLimited(pod, next),
  ).length;
  return count > 0 ? [`this releases ${pluralize(count, 'queued pod')}, with no limit on ${name}`] : [];
}

/** A device that two profiles charge needs a grant from each, which is seldom meant. */
function doubleCharges(view: View, next: PolicySet, name: string): string[] {
  const own = next.profileOwning(name);
  if (!own) return [];
  return next.chargingProfiles.flatMap((other) => {
    const shared = other === own ? undefined : own.profile.deviceSharedWith(other.profile);
    const meet = () =>
      isDeepStrictEqual(own.namespaceSelector, other.namespaceSelector) ||
      [...view.namespaces.values()].some((namespace) => governs(own, namespace) && governs(other, namespace));
    return shared !== undefined && meet()
      ? [
          `${describePolicy(other)} also charges ${shared}, so a pod needs room in both ${other.name} and ${name}`,
        ]
      : [];
  });
}

/** Names the WorkloadPolicies whose default needs a level that is going. */
function idleDefaults({ policyCache, policies }: View, next: PolicySet): string[] {
  return policyCache.activeWorkloadPolicies.flatMap((policy) => {
    const known = idleDefaultWarnings(policy, policies);
    return known.length > 0
      ? []
      : idleDefaultWarnings(policy, next).map((text) => `${describePolicy(policy)}: ${text}`);
  });
}

/** `next` is what would be in force after a profile or a registration of this name is edited or deleted. */
export function effectsOfPolicyEdit(
  view: View,
  next: PolicySet,
  { kind, name }: { kind: string; name: string },
): string[] {
  if (kind !== DEVICE_PROFILES.kind && kind !== REGISTRATIONS.kind) return [];
  return [
    ...barredNamespaces(view, next, `${kind}/${name}`),
    ...usersWithoutDefault(view, next, name),
    ...affectedGrants(view, next),
    ...sharingEffects(view, next, name),
    ...(kind === DEVICE_PROFILES.kind
      ? [
          ...releasedPods(view, next, name),
          ...doubleCharges(view, next, name).slice(0, 3),
          ...idleDefaults(view, next).slice(0, 3),
        ]
      : []),
  ];
}
