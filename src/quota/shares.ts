// Whether each pool of a sharing profile can honour all its teams' shares at once, now and as grants start and end.
import { timeOf } from '../api/calendar.ts';
import { getOrCreate, groupBy } from '../api/collections.ts';
import { larger } from '../api/quantity.ts';
import { compareText, listSome } from '../api/text.ts';
import { describeAccount, teamOf, type Account } from './account.ts';
import { governs } from './compiled-policy.ts';
import { limitChangesFrom, type Allowance, type LimitChange } from './limit.ts';
import type { PolicySet } from './policy-set.ts';
import { claimAccounts, isExempt, type PricingContext } from './price.ts';
import type { CompiledProfile } from './resource-type.ts';

/** A pool in one type, and the teams that have a namespace in it. */
interface Pool {
  account: Account;
  teams: Account[];
}

/** A pool's limit and the sum of its shares, for as long as both stay the same. Times are in milliseconds since the epoch. */
interface Balance {
  pool: Account;
  from: number;
  until: number;
  limit: bigint;
  shares: bigint;
}

type AllowancesOf = (account: Account) => readonly Allowance[];

export function poolsOf(policy: CompiledProfile, contexts: Iterable<PricingContext>): Pool[] {
  const { types } = policy.profile;
  const pools = new Map<string, { account: Account; teams: Map<string, Account> }>();
  for (const context of contexts) {
    if (isExempt(context) || !governs(policy, context.namespace)) continue;
    for (const account of types.flatMap((type) => claimAccounts(type, context))) {
      const team = teamOf(account);
      if (team)
        getOrCreate(pools, account.key, () => ({ account, teams: new Map() })).teams.set(team.key, team);
    }
  }
  return [...pools.values()]
    .map(({ account, teams }) => ({ account, teams: [...teams.values()] }))
    .sort((a, b) => compareText(a.account.key, b.account.key));
}

/** A pool's balances from `now` on, in order of time. */
export function balancesOf({ account, teams }: Pool, allowancesOf: AllowancesOf, now: number): Balance[] {
  const changesByTime = (accounts: readonly Account[]) =>
    groupBy(
      accounts.flatMap((one) => limitChangesFrom(allowancesOf(one), now)),
      ({ at }) => at,
    );
  const sum = (changes: readonly LimitChange[] = []) => changes.reduce((total, { by }) => total + by, 0n);
  const [ofPool, ofTeams] = [changesByTime([account]), changesByTime(teams)];
  const balances: Balance[] = [];
  for (const from of [...new Set([...ofPool.keys(), ...ofTeams.keys()])].sort((a, b) => a - b)) {
    const last = balances.at(-1);
    const limit = (last?.limit ?? 0n) + sum(ofPool.get(from));
    const shares = (last?.shares ?? 0n) + sum(ofTeams.get(from));
    if (last?.limit === limit && last.shares === shares) continue;
    if (last) last.until = from;
    balances.push({ pool: account, from, until: Infinity, limit, shares });
  }
  return balances;
}

const lackOf = ({ limit, shares }: Balance) => larger(0n, shares - limit);
export const isShort = (balance: Balance): boolean => lackOf(balance) > 0n;

/** The first balance of `after` in which the pool lacks more than it did at that time in `before`. */
export const firstWorse = (before: readonly Balance[], after: readonly Balance[]): Balance | undefined =>
  after.find((next) =>
    before.some((old) => old.from < next.until && next.from < old.until && lackOf(old) < lackOf(next)),
  );

/**
 * For each pool, today's balance if it is short, and the first later one that is shorter. So a pool that is
 * always a little short still shows a deadline that makes it worse.
 */
export const shortfallsOf = (
  policy: CompiledProfile,
  contexts: Iterable<PricingContext>,
  allowancesOf: AllowancesOf,
  now: number,
): Balance[] =>
  poolsOf(policy, contexts).flatMap((pool) => {
    const [today, ...later] = balancesOf(pool, allowancesOf, now);
    if (!today) return [];
    return [today, later.find((one) => lackOf(one) > lackOf(today)) ?? []].flat().filter(isShort);
  });

/** The soonest first. */
export function describeShortfalls(shortfalls: readonly Balance[], policies: PolicySet, now: number): string {
  const each = shortfalls
    .toSorted((a, b) => a.from - b.from)
    .map(({ pool, from, until, limit, shares }) =>
      [
        describeAccount(pool),
        from > now ? 'will have' : 'has',
        `${policies.format(pool.type, limit)} for shares of ${policies.format(pool.type, shares)}`,
        ...(from > now ? ['from', timeOf(from / 1000)] : []),
        ...(until < Infinity ? ['until', timeOf(until / 1000)] : []),
      ].join(' '),
    );
  return `${listSome(each)}, so not every team can have its share at once`;
}
