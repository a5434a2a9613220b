// The inputs of a usage report, from what an admin may read.

import { typeMetaOf } from '../api/resource.ts';
import { catchFieldError, FieldError } from '../cel/fields.ts';
import { accountOf, type Account } from '../quota/account.ts';
import { governs } from '../quota/compiled-policy.ts';
import { chargingProfilesIn } from '../quota/fitting.ts';
import { claimAccounts, isExempt, type PricingContext } from '../quota/price.ts';
import { variablesOf } from '../quota/variables.ts';
import { userDefaultsOf } from './summary.ts';
import type { AccountUsage } from './usage.ts';

/** The accounts that a namespace pays into, as far as can be told without its objects. */
export function accountsOfNamespace(context: PricingContext): Account[] {
  const { policies, namespace } = context;
  if (isExempt(context)) return [];
  const ofTypes = [...policies.types.values()].flatMap(({ name, owner }) =>
    governs(owner, namespace) ? claimAccounts(name, context) : [],
  );
  const named = [...policies.claimPolicies.values()].flat().flatMap((policy) => {
    if (!governs(policy, namespace)) return [];
    const variables = variablesOf({}, typeMetaOf(policy.trigger))(namespace);
    const consumer = catchFieldError(() => policy.consumer?.(variables));
    if (consumer instanceof FieldError) return [];
    return policy.types.flatMap((type) =>
      consumer ? [accountOf(consumer, type)] : claimAccounts(type, context),
    );
  });
  const ofUsers = chargingProfilesIn(context).flatMap(userDefaultsOf);
  return [...ofTypes, ...named, ...ofUsers];
}

/** `grants` are the active ones that make up the limit. */
export function nextExpiryOf(
  grants: readonly { name: string; amount: string | number }[],
  endOf: (grant: string) => string | undefined,
): AccountUsage['nextExpiry'] {
  return grants
    .flatMap(({ name, amount }) => [endOf(name) ?? []].flat().map((at) => ({ grant: name, at, amount })))
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at))[0];
}
