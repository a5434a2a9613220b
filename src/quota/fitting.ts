import { smaller } from '../api/quantity.ts';
import { attempt, FieldError } from '../cel/fields.ts';
import { steerClaim, steerPod, type Room } from '../devices/steering.ts';
import type { Account } from './account.ts';
import type { Demand } from './demand.ts';
import { isExempt, price, totals, type Bill, type Charge, type Context, type Failure } from './price.ts';
import type { DeviceSource } from './resource-type.ts';
import { governs } from './source.ts';

export type RoomOf = (account: Account) => bigint;

export const isEnforced = ({ source }: Bill | Failure): boolean => source.whenExhausted !== 'Warn';

/** The profiles that refuse or queue in this namespace. One that only warns never changes where a pod runs. */
export function enforcingProfiles(context: Context): DeviceSource[] {
  return (isExempt(context) ? [] : context.policies.chargingProfiles).filter(
    (source) => source.whenExhausted !== 'Warn' && governs(source, context.namespace),
  );
}

/** Keeps a demand off the models that its consumers lack room for. Gives the same demand if nothing changes. */
export function steer(asked: Demand, context: Context, roomOf: RoomOf): Demand {
  return enforcingProfiles(context).reduce((current, { profile, types }) => {
    // With no known consumer there is nothing to steer by, and pricing reports the failure.
    if (attempt(() => types[0]?.accounts(context.namespace)) instanceof FieldError) return current;
    const room: Room = (name) =>
      types
        .flatMap((type) => (type.name === name ? type.accounts(context.namespace).map(roomOf) : []))
        .reduce(smaller);
    const { pod, claim } = current;
    const terms = pod && steerPod(profile, pod, context.inventory, room);
    if (terms) return { ...current, pod: { ...pod, terms } };
    const requests = claim && steerClaim(profile, claim.requests, context.inventory, room);
    return requests ? { ...current, claim: { ...claim, requests } } : current;
  }, asked);
}

/** One of the objects that must fit together: a pod, or one of its DRA claims. */
export interface Part {
  kind: string;
  demand: Demand;
  /** A stored DRA claim's spec is immutable. */
  steerable: boolean;
}

export interface Fit {
  /** Each part's demand, steered. */
  demands: Demand[];
  bills: Bill[];
  failures: Failure[];
  /** The charges that there is no room for, whether enforced or not. */
  lacking: (Charge & { enforced: boolean })[];
}

/** What some objects would cost together once they are steered, and which of that does not fit. It holds nothing. */
export function fit(parts: readonly Part[], context: Context, roomOf: RoomOf): Fit {
  const result: Fit = { demands: [], bills: [], failures: [], lacking: [] };
  for (const { kind, demand, steerable } of parts) {
    const taken = totals(result.bills);
    const left: RoomOf = (account) => roomOf(account) - (taken.get(account.key)?.amount ?? 0n);
    const due = { ...demand, deferred: undefined };
    const steered = steerable ? steer(due, context, left) : due;
    const { bills, failures } = price(kind, steered, context);
    result.demands.push(steered);
    result.bills.push(...bills);
    result.failures.push(...failures);
  }
  const enforced = totals(result.bills.filter(isEnforced));
  result.lacking = [...totals(result.bills).values()]
    .filter(({ account, amount }) => amount > roomOf(account))
    .map((charge) => ({ ...charge, enforced: enforced.has(charge.account.key) }));
  return result;
}
