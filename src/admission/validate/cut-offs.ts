// Finds the namespaces that an admin's edit of a policy would leave with no quota.
import { exemptNamespaces } from '../../api/names.ts';
import { listSome, pluralize } from '../../api/text.ts';
import { catchFieldError, FieldError } from '../../cel/fields.ts';
import type { Inventory } from '../../devices/inventory.ts';
import { requestsForProfile } from '../../devices/pod-cost.ts';
import { countInDraClaim } from '../../devices/pod-device-requests.ts';
import type { Profile } from '../../devices/profile.ts';
import type { Account } from '../../quota/account.ts';
import { governs } from '../../quota/compiled-policy.ts';
import type { Namespace } from '../../quota/namespace.ts';
import type { PolicySet } from '../../quota/policy-set.ts';
import type { ResourceType } from '../../quota/resource-type.ts';
import type { UsageEntry } from '../../quota/usage-entry.ts';
import type { View } from '../../state/view.ts';

/** Starts every warning of an edit that stops somebody from starting new work. */
export const CUT_OFF = 'this cuts off';

/** The accounts of a type that a namespace must have room in. A template that fails leaves it with no way to pay. */
function accountsIn(namespace: Namespace, type: ResourceType): Account[] | FieldError {
  return governs(type.owner, namespace) ? catchFieldError(() => type.accounts(namespace)) : [];
}

export const usesProfile = (
  { demand: { pod, draClaim } }: UsageEntry,
  profile: Profile,
  inventory: Inventory,
): boolean =>
  countInDraClaim(profile, draClaim) > 0 ||
  (pod !== undefined && requestsForProfile(profile, pod, inventory).length > 0);

/** Why a namespace can have none of a type. */
function whyBarred(view: View, policies: PolicySet, namespace: Namespace, name: string): string | undefined {
  const type = policies.types.get(name);
  const accounts = type && policies.isEnforced(name) ? accountsIn(namespace, type) : [];
  if (accounts instanceof FieldError) return `${accounts.field}: ${accounts.message}`;
  const account = accounts.find((one) => view.grants.limit(one, policies, view.clock.now()).amount === 0n);
  return account && `no active grant gives ${account.consumer.kind} ${account.consumer.name} any`;
}

/** The namespaces that use a profile or registration, or have a grant for it, and would be left with none of one of its types. */
export function barredNamespaces(view: View, next: PolicySet, owner: string): string[] {
  // Where lending only begins, a team that may not borrow loses nothing that it had.
  const isNewBorrowingLimit = ({ name }: ResourceType) =>
    !(view.policies.types.has(name) && view.policies.isEnforced(name)) &&
    next.chargingProfiles.some(({ sharing, profile }) => sharing && profile.preemptibleType === name);
  const types = [...next.types.values()].filter(
    (type) => type.owner.key === owner && !isNewBorrowingLimit(type),
  );
  const [total] = types;
  if (!total) return [];
  const profile = next.profileOwning(total.name)?.profile;
  const isUser = (namespace: Namespace) => {
    const type = view.policies.types.get(total.name);
    const accounts = type ? accountsIn(namespace, type) : [];
    const isGranted =
      !(accounts instanceof FieldError) &&
      accounts.length > 0 &&
      accounts.every((one) => view.quota.limit(one).amount > 0n);
    return (
      isGranted ||
      view.usage
        .withDemand(namespace.name)
        .some((entry) => profile && usesProfile(entry, profile, view.inventory))
    );
  };
  const exempt = exemptNamespaces(view.installation);
  const users = [...view.namespaces.values()].filter((one) => !exempt.includes(one.name) && isUser(one));
  const barredFromTotal = new Set<Namespace>();
  return types.flatMap(({ name }) => {
    const barred = users.flatMap((namespace) => {
      const cause = whyBarred(view, next, namespace, name);
      const isNew =
        cause !== undefined &&
        !barredFromTotal.has(namespace) &&
        !whyBarred(view, view.policies, namespace, name);
      // One that can have none of the total need not hear of each model too.
      if (cause !== undefined && name === total.name) barredFromTotal.add(namespace);
      return isNew ? [{ name: namespace.name, cause }] : [];
    });
    if (!barred[0]) return [];
    const names = listSome(barred.map((one) => one.name));
    return [
      `${CUT_OFF} ${pluralize(barred.length, 'namespace')} (${names}) from ${name}: ${barred.length > 1 ? 'for one, ' : ''}${barred[0].cause}`,
    ];
  });
}
