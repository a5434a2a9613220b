// The inputs of a usage report, from what an admin may read or from a namespace's summaries.

import { parseAmount } from '../api/quantity.ts';
import type { QuotaSummary } from '../api/quota-summary.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { parseKindKey, typeMetaOf } from '../api/resource.ts';
import { catchFieldError, FieldError } from '../cel/fields.ts';
import { describeReason } from '../queue/reason.ts';
import type { Step } from '../queue/steps.ts';
import { accountOf, type Account } from '../quota/account.ts';
import { governs } from '../quota/compiled-policy.ts';
import { chargingProfilesIn } from '../quota/fitting.ts';
import { claimAccounts, isExempt, type PricingContext } from '../quota/price.ts';
import { variablesOf } from '../quota/variables.ts';
import { userDefaultsOf } from './summary.ts';
import type { AccountUsage, UsageInputs, WaitingUnit } from './usage.ts';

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

export const waitingUnitsOf = (steps: readonly Step[]): WaitingUnit[] =>
  steps.flatMap((step) => {
    if (!('cost' in step)) return [];
    const { namespace, kind, name, pods, position, cost } = step;
    const reason = step.type === 'wait' ? describeReason(step.reason) : 'about to be released';
    return [{ namespace, kind: parseKindKey(kind).kind, name, pods: pods.length, position, reason, cost }];
  });

/** `grants` are the active ones that make up the limit. */
export function nextExpiryOf(
  grants: readonly { name: string; amount: string | number }[],
  endOf: (grant: string) => string | undefined,
): AccountUsage['nextExpiry'] {
  return grants
    .flatMap(({ name, amount }) => [endOf(name) ?? []].flat().map((at) => ({ grant: name, at, amount })))
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at))[0];
}

/** A summary has each unit's cost only in the profile's total. */
export function inputsFromSummaries(
  summaries: readonly QuotaSummary[],
): Pick<UsageInputs, 'accounts' | 'queue'> {
  return {
    accounts: summaries.flatMap(({ status }) => status?.usage ?? []),
    queue: summaries.flatMap(
      ({ metadata: { namespace, name: profile }, status: { usage = [], waiting = [] } = {} }) => {
        const userKinds = usage
          .filter(({ consumer }) => consumer.name === EVERYONE)
          .map(({ consumer }) => consumer.kind);
        const totals = usage.filter(
          ({ consumer, resourceType }) => resourceType === profile && !userKinds.includes(consumer.kind),
        );
        return waiting.map(({ amount, users = [], ...unit }) => ({
          namespace,
          ...unit,
          cost: [...users, ...totals.map(({ consumer }) => consumer)].map((consumer) => ({
            account: accountOf(consumer, profile),
            amount: parseAmount(amount),
          })),
        }));
      },
    ),
  };
}
