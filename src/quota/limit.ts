// How grants and defaults add up to a limit, now and as their dates come.
import { parseAmount } from '../api/quantity.ts';
import type { ResourceGrant } from '../api/resource-grant.ts';
import { compareText } from '../api/text.ts';
import { accountOf, isDefaultAccount, type Account } from './account.ts';
import type { Limit } from './quota-reader.ts';

/** What one grant gives one account. It counts from `from` up to but not at `until`, in milliseconds since the epoch. */
export interface Allowance {
  grant: ResourceGrant;
  account: Account;
  amount: bigint;
  from: number;
  until: number;
}

export function allowancesOf(grant: ResourceGrant): Allowance[] {
  const { consumer, allowances, notBefore, notAfter } = grant.spec;
  return allowances.map(({ resourceType, amount }) => ({
    grant,
    account: accountOf(consumer, resourceType),
    amount: parseAmount(amount),
    from: notBefore ? Date.parse(notBefore) : -Infinity,
    until: notAfter ? Date.parse(notAfter) : Infinity,
  }));
}

export const datesOf = ({ from, until }: Allowance): number[] => [from, until].filter(Number.isFinite);

const isDefault = ({ account }: Allowance) => isDefaultAccount(account);

/** A grant with a date is something extra for a time. Nobody gives an extra of 0, so that shuts the consumer out. */
const replacesDefault = (allowance: Allowance) =>
  !isDefault(allowance) && (allowance.amount === 0n || datesOf(allowance).length === 0);

/** `allowances` are an account's own, and those of its default. */
export function limitAt(allowances: readonly Allowance[], time: number): Limit {
  const active = allowances.filter(({ from, until }) => from <= time && time < until);
  const counted = active.some(replacesDefault) ? active.filter((one) => !isDefault(one)) : active;
  return {
    amount: counted.reduce((sum, { amount }) => sum + amount, 0n),
    grants: counted
      .map(({ grant, amount }) => ({ name: grant.metadata.name, amount }))
      .sort((a, b) => compareText(a.name, b.name)),
    ...(counted.length > 0 && counted.every(isDefault) && { isDefault: true }),
    ...(counted.length < active.length && { replacesDefault: true }),
  };
}

/** By how much a limit rises or falls at a time. */
export interface LimitChange {
  at: number;
  by: bigint;
}

/** A limit from `now` on, in order of time. The first change is at `now`, and is the whole limit. */
export function limitChangesFrom(allowances: readonly Allowance[], now: number): LimitChange[] {
  const unexpired = allowances.filter(({ until }) => until > now);
  const later = new Set(unexpired.flatMap(datesOf).filter((date) => date > now));
  const amounts = [now, ...later]
    .sort((a, b) => a - b)
    .map((at) => ({ at, amount: limitAt(unexpired, at).amount }));
  return amounts.map(({ at, amount }, i) => ({ at, by: amount - (amounts[i - 1]?.amount ?? 0n) }));
}
