// How grants and defaults add up to a limit, now and as their dates come.
import { lazy } from '../api/collections.ts';
import { parseAmount } from '../api/quantity.ts';
import type { ResourceGrant } from '../api/resource-grant.ts';
import { compareText } from '../api/text.ts';
import { accountOf, isDefaultAccount, type Account } from './account.ts';
import type { Limit, LimitChange } from './quota-reader.ts';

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

const activeAt = (allowances: readonly Allowance[], time: number) =>
  allowances.filter(({ from, until }) => from <= time && time < until);
const countedOf = (active: Allowance[]) =>
  active.some(replacesDefault) ? active.filter((one) => !isDefault(one)) : active;
const sumOf = (allowances: readonly Allowance[]) => allowances.reduce((sum, { amount }) => sum + amount, 0n);

function changesAfter(allowances: readonly Allowance[], now: number): LimitChange[] {
  const unexpired = allowances.filter(({ until }) => until > now);
  const amountAt = (time: number) => sumOf(countedOf(activeAt(unexpired, time)));
  const dates = new Set(unexpired.flatMap(datesOf).filter((date) => date > now));
  return [...dates].map((at) => ({ at, by: amountAt(at) - amountAt(at - 1) }));
}

/** `allowances` are an account's own, and those of its default. */
export function limitAt(allowances: readonly Allowance[], now: number): Limit {
  const active = activeAt(allowances, now);
  const counted = countedOf(active);
  return {
    amount: sumOf(counted),
    grants: counted
      .map(({ grant, amount }) => ({ name: grant.metadata.name, amount }))
      .sort((a, b) => compareText(a.name, b.name)),
    ...(counted.length > 0 && counted.every(isDefault) && { isDefault: true }),
    ...(counted.length < active.length && { replacesDefault: true }),
    laterChanges: lazy(() => changesAfter(allowances, now)),
  };
}
