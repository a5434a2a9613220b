// Whether each pool of a sharing profile, and each department, can honour all the shares in it at once, now and as grants start and end.
import { timeOf } from '../api/calendar.ts';
import { getOrCreate } from '../api/collections.ts';
import { larger } from '../api/quantity.ts';
import { compareText, listSome } from '../api/text.ts';
import { describeAccount, sharesOf, type Account } from './account.ts';
import { governs } from './compiled-policy.ts';
import type { PolicySet } from './policy-set.ts';
import { claimAccounts, isExempt, type PricingContext } from './price.ts';
import type { Limit } from './quota-reader.ts';
import type { CompiledProfile } from './resource-type.ts';

/** A pool or a department in one type, and the shares just below it that have a namespace there. */
export interface Parent {
  account: Account;
  shares: Account[];
}

/** A parent's limit and the sum of its shares, for as long as both stay the same. Times are in milliseconds since the epoch. */
export interface Balance {
  parent: Account;
  from: number;
  until: number;
  limit: bigint;
  shares: bigint;
}

export type LimitOf = (account: Account) => Limit;

export function parentsOf(policy: CompiledProfile, contexts: Iterable<PricingContext>): Parent[] {
  const { types } = policy.profile;
  const parents = new Map<string, { account: Account; shares: Map<string, Account> }>();
  for (const context of contexts) {
    if (isExempt(context) || !governs(policy, context.namespace)) continue;
    for (const account of types.flatMap((type) => claimAccounts(type, context))) {
      const path = sharesOf(account);
      for (const [i, share] of path.entries()) {
        const parent = path[i + 1] ?? account;
        const { shares } = getOrCreate(parents, parent.key, () => ({ account: parent, shares: new Map() }));
        shares.set(share.key, share);
      }
    }
  }
  return [...parents.values()]
    .map(({ account, shares }) => ({ account, shares: [...shares.values()] }))
    .sort((a, b) => compareText(a.account.key, b.account.key));
}

/** A parent's balances from `now` on, in order of time. */
export function balancesOf({ account, shares: below }: Parent, limitOf: LimitOf, now: number): Balance[] {
  const changes = new Map<number, Pick<Balance, 'limit' | 'shares'>>();
  const add = (side: 'limit' | 'shares', limit: Limit) => {
    for (const { at, by } of [{ at: now, by: limit.amount }, ...limit.laterChanges()])
      getOrCreate(changes, at, () => ({ limit: 0n, shares: 0n }))[side] += by;
  };
  add('limit', limitOf(account));
  for (const share of below) add('shares', limitOf(share));

  const balances: Balance[] = [];
  for (const [from, change] of [...changes].sort(([a], [b]) => a - b)) {
    const last = balances.at(-1);
    if (last && change.limit === 0n && change.shares === 0n) continue;
    if (last) last.until = from;
    const [limit, shares] = [(last?.limit ?? 0n) + change.limit, (last?.shares ?? 0n) + change.shares];
    balances.push({ parent: account, from, until: Infinity, limit, shares });
  }
  return balances;
}

const lackOf = ({ limit, shares }: Balance) => larger(0n, shares - limit);
export const isShort = (balance: Balance): boolean => lackOf(balance) > 0n;

/** The first balance of `after` in which the parent lacks more than it did at that time in `before`. */
export const firstWorse = (before: readonly Balance[], after: readonly Balance[]): Balance | undefined =>
  after.find((next) =>
    before.some((old) => old.from < next.until && next.from < old.until && lackOf(old) < lackOf(next)),
  );

/**
 * Today's balance if it is short, and the first later one that is shorter. So one that is
 * always a little short still shows a deadline that makes it worse.
 */
export function shortfallsOf(parent: Parent, limitOf: LimitOf, now: number): Balance[] {
  const [today, ...later] = balancesOf(parent, limitOf, now);
  return today ? [today, later.find((one) => lackOf(one) > lackOf(today)) ?? []].flat().filter(isShort) : [];
}

/** The soonest first. */
export function describeShortfalls(shortfalls: readonly Balance[], policies: PolicySet, now: number): string {
  const each = shortfalls
    .toSorted((a, b) => a.from - b.from)
    .map(({ parent, from, until, limit, shares }) =>
      [
        describeAccount(parent),
        from > now ? 'will have' : 'has',
        `${policies.format(parent.type, limit)} for shares of ${policies.format(parent.type, shares)}`,
        ...(from > now ? ['from', timeOf(from / 1000)] : []),
        ...(until < Infinity ? ['until', timeOf(until / 1000)] : []),
      ].join(' '),
    );
  return `${listSome(each)}, so not every share can be had at once`;
}
