import { exemptNamespaces, type Installation } from '../api/names.ts';
import { metadataOf, type Problem } from '../api/object.ts';
import type { Amounts } from '../api/quantity.ts';
import { CLAIMS } from '../api/resource-claim.ts';
import { attempt, FieldError } from '../cel/fields.ts';
import { claimCost } from '../devices/claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import { podCost } from '../devices/pod-cost.ts';
import { accountOf, type Account } from './account.ts';
import type { CreationPolicy, Rendering } from './creation-policy.ts';
import type { Demand } from './demand.ts';
import type { Namespace } from './namespace.ts';
import type { Policies } from './policies.ts';
import type { DeviceSource } from './resource-type.ts';
import { describeSource, governs, sourceOf, type Charger, type Source } from './source.ts';

export interface Context {
  policies: Policies;
  inventory: Inventory;
  installation: Installation;
  /** Absent for a cluster-scoped object. */
  namespace?: Namespace;
}

export interface Charge {
  account: Account;
  amount: bigint;
}

/** What one profile or policy charges one object: the content of one ResourceClaim. */
export interface Bill {
  source: Charger;
  charges: Charge[];
  rendering?: Rendering;
}

export interface Failure<S extends Source = Charger> extends Problem {
  source: S;
}

export interface Price {
  bills: readonly Bill[];
  /** Sources that could not be evaluated. They charge nothing. */
  failures: readonly Failure[];
}

export const FREE: Price = Object.freeze({ bills: [], failures: [] });

/** A hand-written claim charges on its own authority, and is denied when it does not fit. */
const RESERVATION: Charger = {
  ...sourceOf(CLAIMS.kind, metadataOf({}), undefined, []),
  whenExhausted: 'Deny',
};

export const describeFailure = ({ source, field, message }: Failure<Source>): string =>
  `${source === RESERVATION ? '' : `${describeSource(source)}: `}${field}: ${message}`;

export const isExempt = ({ namespace, installation }: Context): boolean =>
  namespace !== undefined && exemptNamespaces(installation).includes(namespace.name);

function chargesOf(
  amounts: Amounts,
  consumer: Rendering['consumer'],
  source: Source,
  context: Context,
): Charge[] {
  return [...amounts].flatMap(([name, amount]) => {
    const type = context.policies.types.get(name);
    if (amount === 0n || !type) return [];
    const accounts = consumer ? [accountOf(consumer, name)] : attempt(() => type.accounts(context.namespace));
    if (!(accounts instanceof FieldError)) return accounts.map((account) => ({ account, amount }));
    const owner = type.owner.key === source.key ? '' : `${describeSource(type.owner)}: `;
    throw new FieldError(
      owner + accounts.field,
      `${accounts.message} (in namespace ${context.namespace?.name ?? '""'})`,
    );
  });
}

function outcomeOf(policy: CreationPolicy, asked: Demand, namespace: Namespace | undefined) {
  const outcome = asked.outcomes?.get(policy.revision);
  if (!outcome || !governs(policy, namespace)) return undefined;
  return typeof outcome === 'function' ? outcome(namespace) : outcome;
}

function deviceCost(
  { profile }: DeviceSource,
  { pod, claim }: Demand,
  inventory: Inventory,
): Amounts | undefined {
  return pod ? podCost(profile, pod, inventory) : claim && claimCost(profile, claim, inventory);
}

/** Who pays how much for a demand. Admission, the view, the claim writer and `berth check` all ask here. */
export function price(kind: string, asked: Demand, given: Context): Price {
  const context = asked.namespace ? { ...given, namespace: asked.namespace } : given;
  // Joined and not pushed to, since a view keeps them and an array that has grown has room for 17.
  let { bills, failures } = FREE;
  const bill = (source: Charger, outcome: Rendering | FieldError, rendering?: Rendering) => {
    const charges =
      outcome instanceof FieldError
        ? outcome
        : attempt(() => chargesOf(outcome.amounts, outcome.consumer, source, context));
    if (charges instanceof FieldError)
      failures = failures.concat({ source, field: charges.field, message: charges.message });
    else if (charges.length > 0) bills = bills.concat({ source, charges: charges.slice(), rendering });
  };

  if (asked.reservation) {
    // Only in Berth's own namespace may a claim say who pays, which is how a cluster-scoped object is prepaid.
    const named = asked.reservation.consumer && context.namespace?.name === context.installation.namespace;
    if (named) bill(RESERVATION, asked.reservation);
    else if (!isExempt(context)) bill(RESERVATION, { amounts: asked.reservation.amounts });
  } else if (!isExempt(context)) {
    for (const source of asked.deferred ? [] : context.policies.chargingProfiles) {
      const amounts = governs(source, context.namespace) && deviceCost(source, asked, context.inventory);
      if (amounts) bill(source, { amounts });
    }
    for (const policy of context.policies.claimPolicies.get(kind) ?? []) {
      const outcome = outcomeOf(policy, asked, context.namespace);
      if (outcome) bill(policy, outcome, outcome instanceof FieldError ? undefined : outcome);
    }
  }
  return bills.length + failures.length > 0 ? { bills, failures } : FREE;
}

export interface Award {
  policy: CreationPolicy;
  outcome: Rendering | FieldError;
}

/** The grants that an object earns. */
export function awards(kind: string, asked: Demand, given: Context): Award[] {
  const context = asked.namespace ? { ...given, namespace: asked.namespace } : given;
  return (isExempt(context) ? [] : (context.policies.grantPolicies.get(kind) ?? [])).flatMap((policy) => {
    const outcome = outcomeOf(policy, asked, context.namespace);
    return outcome ? [{ policy, outcome }] : [];
  });
}

/** The sum of some bills, by account. */
export function totals(bills: readonly Bill[]): Map<string, Charge> {
  const sums = new Map<string, Charge>();
  for (const { account, amount } of bills.flatMap((one) => one.charges)) {
    sums.set(account.key, { account, amount: amount + (sums.get(account.key)?.amount ?? 0n) });
  }
  return sums;
}
