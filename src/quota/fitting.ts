import { smaller } from '../api/quantity.ts';
import { catchFieldError, FieldError } from '../cel/fields.ts';
import { steerDraClaim, steerPod, type RoomByType } from '../devices/steering.ts';
import type { Account } from './account.ts';
import { governs } from './compiled-policy.ts';
import type { Demand } from './demand.ts';
import {
  isExempt,
  priceOf,
  totalsByAccount,
  type Charge,
  type LineItem,
  type PolicyFailure,
  type PricingContext,
} from './price.ts';
import type { CompiledProfile } from './resource-type.ts';

export type RoomByAccount = (account: Account) => bigint;

export const isEnforced = ({ policy }: LineItem | PolicyFailure): boolean => policy.whenExhausted !== 'Warn';

export const chargingProfilesIn = (context: PricingContext): CompiledProfile[] =>
  isExempt(context) ? [] : context.policies.chargingProfiles.filter((one) => governs(one, context.namespace));

/**
 * The profiles that refuse or queue in this namespace. A `Warn` profile is left out, because it must not
 * change where pods run.
 */
export function enforcingProfiles(context: PricingContext): CompiledProfile[] {
  return chargingProfilesIn(context).filter(({ whenExhausted }) => whenExhausted !== 'Warn');
}

export const sharingProfilesIn = (context: PricingContext): CompiledProfile[] =>
  enforcingProfiles(context).filter(({ sharing }) => sharing);

/**
 * Restricts a demand to the models that its consumers have room for. Returns the same object if nothing
 * changes.
 */
export function steer(demand: Demand, context: PricingContext, roomOf: RoomByAccount): Demand {
  return enforcingProfiles(context).reduce((current, { profile, types, sharing }) => {
    // If the consumer template fails there is no room to steer by. Pricing reports that failure.
    if (catchFieldError(() => types[0]?.accounts(context.namespace, demand)) instanceof FieldError)
      return current;
    // The cap on borrowing counts what the total does.
    const cap = sharing && demand.preemptible && profile.preemptibleType;
    const room: RoomByType = (name) =>
      types
        .filter((type) => type.name === name || (name === profile.name && type.name === cap))
        .flatMap((type) => type.accounts(context.namespace, demand).map(roomOf))
        .reduce(smaller);
    const { pod, draClaim } = current;
    const terms = pod && steerPod(profile, pod, context.inventory, room);
    if (terms) return { ...current, pod: { ...pod, terms } };
    const requests = draClaim && steerDraClaim(profile, draClaim.requests, context.inventory, room);
    return requests ? { ...current, draClaim: { ...draClaim, requests } } : current;
  }, demand);
}

/** One of the objects that must fit together: a pod, or one of its DRA claims. */
export interface FitCandidate {
  kind: string;
  demand: Demand;
  /** False for a stored DRA claim, whose spec is immutable. */
  steerable: boolean;
}

interface FitResult {
  /** Each candidate's demand, after steering. */
  demands: Demand[];
  lineItems: LineItem[];
  failures: PolicyFailure[];
  /** The charges that there is no room for, whether enforced or not. */
  lacking: (Charge & { enforced: boolean })[];
}

/**
 * Steers and prices some objects together, as if ungated, and reports the charges that do not fit. It
 * reserves nothing.
 */
export function fit(
  candidates: readonly FitCandidate[],
  context: PricingContext,
  roomOf: RoomByAccount,
): FitResult {
  const result: FitResult = { demands: [], lineItems: [], failures: [], lacking: [] };
  const taken = new Map<string, bigint>();
  const left: RoomByAccount = (account) => roomOf(account) - (taken.get(account.key) ?? 0n);
  for (const { kind, demand, steerable } of candidates) {
    const due = { ...demand, deferred: undefined };
    const steered = steerable ? steer(due, context, left) : due;
    const { lineItems, failures } = priceOf(kind, steered, context);
    for (const [key, { amount }] of totalsByAccount(lineItems))
      taken.set(key, (taken.get(key) ?? 0n) + amount);
    result.demands.push(steered);
    result.lineItems.push(...lineItems);
    result.failures.push(...failures);
  }
  const enforced = totalsByAccount(result.lineItems.filter(isEnforced));
  result.lacking = [...totalsByAccount(result.lineItems).values()]
    .filter(({ account, amount }) => amount > roomOf(account))
    .map((charge) => ({ ...charge, enforced: enforced.has(charge.account.key) }));
  return result;
}

const AMPLE_ROOM = 2n ** 128n;

/** What some objects will be charged in each account even if they are steered away from it, as far as they can be. */
export function leastCharges(candidates: readonly FitCandidate[], context: PricingContext): Charge[] {
  const totalsAvoiding = (avoided?: string) =>
    totalsByAccount(fit(candidates, context, ({ key }) => (key === avoided ? 0n : AMPLE_ROOM)).lineItems);
  return [...totalsAvoiding().keys()].flatMap((key) => totalsAvoiding(key).get(key) ?? []);
}
