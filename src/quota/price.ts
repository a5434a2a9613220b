import { exemptNamespaces, type Installation } from '../api/names.ts';
import { metadataOf, type FieldProblem } from '../api/object.ts';
import type { Amounts } from '../api/quantity.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { catchFieldError, FieldError } from '../cel/fields.ts';
import { draClaimCost } from '../devices/dra-claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import { podCost } from '../devices/pod-cost.ts';
import { accountOf, type Account, type Payer } from './account.ts';
import {
  compiledPolicyOf,
  describePolicy,
  governs,
  type ChargingPolicy,
  type CompiledPolicy,
} from './compiled-policy.ts';
import type { CreationPolicy, RenderedTemplate } from './creation-policy.ts';
import type { Demand } from './demand.ts';
import type { Namespace } from './namespace.ts';
import type { PolicySet } from './policy-set.ts';
import type { CompiledProfile } from './resource-type.ts';

export interface PricingContext {
  policies: PolicySet;
  inventory: Inventory;
  installation: Installation;
  /** Absent for a cluster-scoped object. */
  namespace?: Namespace;
}

export interface Charge {
  account: Account;
  amount: bigint;
}

/** What one policy charges one object. Berth records each line item as one quota claim. */
export interface LineItem {
  policy: ChargingPolicy;
  charges: Charge[];
  rendered?: RenderedTemplate;
}

export interface PolicyFailure<S extends CompiledPolicy = ChargingPolicy> extends FieldProblem {
  policy: S;
  /** What the object would cost, if it is only the consumer that cannot be worked out. */
  amounts?: Amounts;
}

export interface Price {
  lineItems: readonly LineItem[];
  /** Policies whose expressions failed on the object. They charge nothing. */
  failures: readonly PolicyFailure[];
}

export const FREE: Price = Object.freeze({ lineItems: [], failures: [] });

/** The stand-in policy for a reservation, which is charged by its own spec and denied if it does not fit. */
const RESERVATION_POLICY: ChargingPolicy = {
  ...compiledPolicyOf(QUOTA_CLAIMS.kind, metadataOf({}), undefined, []),
  whenExhausted: 'Deny',
};

export const describeFailure = ({ policy, field, message }: PolicyFailure<CompiledPolicy>): string =>
  `${policy === RESERVATION_POLICY ? '' : `${describePolicy(policy)}: `}${field}: ${message}`;

export const isExempt = ({ namespace, installation }: PricingContext): boolean =>
  namespace !== undefined && exemptNamespaces(installation).includes(namespace.name);

/** The accounts that a type is charged to in a namespace, as a quota claim for it is. There are none where a template fails. */
export function claimAccounts(
  type: string,
  { policies, namespace }: PricingContext,
  payer?: Payer,
): Account[] {
  const accounts = catchFieldError(() => policies.types.get(type)?.accounts(namespace, payer) ?? []);
  return accounts instanceof FieldError ? [] : accounts;
}

function chargesOf(
  amounts: Amounts,
  consumer: RenderedTemplate['consumer'],
  policy: CompiledPolicy,
  context: PricingContext,
  payer: Payer | undefined,
): Charge[] {
  return [...amounts].flatMap(([name, amount]) => {
    const type = context.policies.types.get(name);
    if (amount === 0n || !type) return [];
    const accounts = consumer
      ? [accountOf(consumer, name)]
      : catchFieldError(() => type.accounts(context.namespace, payer));
    if (!(accounts instanceof FieldError)) return accounts.map((account) => ({ account, amount }));
    const owner = type.owner.key === policy.key ? '' : `${describePolicy(type.owner)}: `;
    const remedy = accounts.message.startsWith('No such key')
      ? '; give the namespace that label or annotation'
      : '';
    throw new FieldError(
      owner + accounts.field,
      `${accounts.message} (in namespace ${context.namespace?.name ?? '""'})${remedy}`,
    );
  });
}

function resultOf(policy: CreationPolicy, demand: Demand, namespace: Namespace | undefined) {
  const result = demand.policyResults?.get(policy.revision);
  if (!result || !governs(policy, namespace)) return undefined;
  return typeof result === 'function' ? result(namespace) : result;
}

function deviceCost(
  { profile, sharing }: CompiledProfile,
  { pod, draClaim, preemptible }: Demand,
  inventory: Inventory,
): Amounts | undefined {
  const cost = pod
    ? podCost(profile, pod, inventory)
    : draClaim && draClaimCost(profile, draClaim, inventory);
  return cost && sharing && preemptible
    ? new Map([[profile.preemptibleType, cost.get(profile.name) ?? 0n], ...cost])
    : cost;
}

/** A Namespace object is priced with its own labels. */
const contextFor = ({ namespace }: Demand, given: PricingContext): PricingContext =>
  namespace ? { ...given, namespace } : given;

/**
 * Works out who pays how much for a demand. Admission, the view, the queue and `berth check` all call this,
 * so they cannot disagree.
 */
export function priceOf(kind: string, demand: Demand, given: PricingContext): Price {
  const context = contextFor(demand, given);
  // `concat` and `slice` give exactly sized arrays. The view keeps these for every object, and after a `push`
  // V8 reserves room for 17 items.
  let { lineItems, failures } = FREE;
  const addLineItem = (
    policy: ChargingPolicy,
    result: RenderedTemplate | FieldError,
    rendered?: RenderedTemplate,
  ) => {
    // A ClaimCreationPolicy's charge is firm even for a preemptible pod, as the cap on borrowing does not count it.
    const payer = rendered ? undefined : demand;
    const charges =
      result instanceof FieldError
        ? result
        : catchFieldError(() => chargesOf(result.amounts, result.consumer, policy, context, payer));
    if (charges instanceof FieldError)
      failures = failures.concat({
        policy,
        field: charges.field,
        message: charges.message,
        ...(!(result instanceof FieldError) && { amounts: result.amounts }),
      });
    else if (charges.length > 0) lineItems = lineItems.concat({ policy, charges: charges.slice(), rendered });
  };

  if (demand.reservation) {
    // Only a quota claim in Berth's own namespace may name its consumer. That is how a cluster-scoped object
    // is prepaid.
    const named = demand.reservation.consumer && context.namespace?.name === context.installation.namespace;
    if (named) addLineItem(RESERVATION_POLICY, demand.reservation);
    else if (!isExempt(context)) addLineItem(RESERVATION_POLICY, { amounts: demand.reservation.amounts });
  } else if (!isExempt(context)) {
    for (const policy of demand.deferred ? [] : context.policies.chargingProfiles) {
      const amounts = governs(policy, context.namespace) && deviceCost(policy, demand, context.inventory);
      if (amounts) addLineItem(policy, { amounts });
    }
    for (const policy of context.policies.claimPolicies.get(kind) ?? []) {
      const result = resultOf(policy, demand, context.namespace);
      if (result) addLineItem(policy, result, result instanceof FieldError ? undefined : result);
    }
  }
  return lineItems.length + failures.length > 0 ? { lineItems, failures } : FREE;
}

export interface EarnedGrant {
  policy: CreationPolicy;
  result: RenderedTemplate | FieldError;
}

/** The grants that GrantCreationPolicies give for an object. */
export function grantsEarnedBy(kind: string, demand: Demand, given: PricingContext): EarnedGrant[] {
  const context = contextFor(demand, given);
  return (isExempt(context) ? [] : (context.policies.grantPolicies.get(kind) ?? [])).flatMap((policy) => {
    const result = resultOf(policy, demand, context.namespace);
    return result ? [{ policy, result }] : [];
  });
}

/** The sum of some line items, by account key. */
export function totalsByAccount(lineItems: readonly Pick<LineItem, 'charges'>[]): Map<string, Charge> {
  const sums = new Map<string, Charge>();
  for (const { account, amount } of lineItems.flatMap((one) => one.charges)) {
    sums.set(account.key, { account, amount: amount + (sums.get(account.key)?.amount ?? 0n) });
  }
  return sums;
}
