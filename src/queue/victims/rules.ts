// Which loans may be evicted and why, and which to evict first.
import { teamOf, type Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import { describeGroup, groupRefOf } from '../groups.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Rank } from '../rank.ts';
import type { Obstacle } from '../reason.ts';
import { ratioOf } from '../../quota/fair-order.ts';
import type { Evict } from '../steps.ts';
import type { Loan } from './loans.ts';
import type { VictimSet } from './set.ts';

/** The room that a search must make for one entitled unit. */
export interface Want {
  /** For each account that it shares with other teams: how far it would take that past its limit. */
  overdrafts: readonly Charge[];
  needs: readonly NodeNeed[];
  /** The keys of the pool accounts that a victim must hold some of. */
  pools: ReadonlySet<string>;
  /** For its own team's accounts, by key: that team's use with the unit counted. */
  ownUse: ReadonlyMap<string, bigint>;
  /** If false, only loans that are already ending can make room for it. */
  mayEvict: boolean;
  /** The protections to ignore, so as to learn which one is in the way. */
  waived?: readonly Obstacle['code'][];
}

/** Why a loan may be evicted. `account` is the pool's, in the type where its team is furthest above its share, by `ratio`. */
export interface Cause {
  code: 'AboveShare';
  account: Account;
  ratio: number;
}

/** A loan that a search has chosen. One that was ending anyway has no cause. */
export interface Victim {
  loan: Loan;
  cause?: Cause;
}

type Rule<T> = (loan: Loan, want: Want, victims: VictimSet) => T;

const aboveShare: Rule<Cause | undefined> = ({ frees }, { pools, ownUse }, victims) => {
  let most: Cause | undefined;
  for (const { account } of frees) {
    const team = pools.has(account.key) ? teamOf(account) : undefined;
    if (!team) continue;
    const { use, share } = victims.useOf(team, ownUse.get(team.key));
    if (use > share && ratioOf(use, share) >= (most?.ratio ?? 0))
      most = { code: 'AboveShare', account, ratio: ratioOf(use, share) };
  }
  return most;
};

/** The first that gives a cause makes a loan a victim, unless something protects it. */
const CAUSES = [aboveShare];

/** What a victim is told. `isOwnTeam` is set if the room is for a unit of the victim's team. */
const EXPLANATIONS: Record<Cause['code'], (team: string, isOwnTeam: boolean) => string> = {
  AboveShare: (team, isOwnTeam) =>
    isOwnTeam
      ? `a firm pod of ${team} itself needs the room`
      : `${team} was using more than its share, and another team needs the room`,
};

/** Each is named for the obstacle that a unit is told of, if that protection is all that is in its way. */
export const PROTECTIONS: ['MinRunTime' | 'EvictionRefused' | 'DisruptionBudgets', Rule<boolean>][] = [
  ['MinRunTime', ({ isYoung }) => isYoung],
  ['EvictionRefused', ({ wasEvictionRefused }) => wasEvictionRefused],
  ['DisruptionBudgets', (loan, _, victims) => victims.exceededPdbs(loan).length > 0],
];

/** Returns `undefined` if a loan is a victim already, or may not be evicted. */
export const victimOf: Rule<Victim | undefined> = (loan, want, victims) => {
  if (victims.has(loan)) return undefined;
  if (loan.isEnding) return { loan };
  const cause =
    want.mayEvict &&
    CAUSES.reduce<Cause | undefined>((found, rule) => found ?? rule(loan, want, victims), undefined);
  return cause &&
    !PROTECTIONS.some(([name, protects]) => !want.waived?.includes(name) && protects(loan, want, victims))
    ? { loan, cause }
    : undefined;
};

/** The step that evicts a victim, for a unit with this cost. The message does not name that unit. */
export function evictionOf({ loan, cause }: Victim, cost: readonly Charge[]): Evict[] {
  if (!cause) return [];
  const { key, namespace, pods, openClaim, sharing } = loan;
  const { type, consumer: pool } = cause.account;
  const team = teamOf(cause.account) ?? cause.account;
  const isOwnTeam = cost.some(({ account }) => teamOf(account)?.key === team.key);
  const why = EXPLANATIONS[cause.code](`${team.consumer.kind} ${team.consumer.name}`, isOwnTeam);
  const group = pods[0] && groupRefOf(pods[0]);
  const message = `evicted to return borrowed ${type} to ${pool.kind} ${pool.name}: ${why}${group ? `; all of ${describeGroup(group)} goes together` : ''}`;
  return [
    { type: 'evict', cause: 'Reclaim', key, namespace, others: pods, openClaim, reclaim: sharing, message },
  ];
}

/** What is ending comes first. Then the team furthest above its share, the lowest priority, and the newest. */
export const rankOf = ({ loan, cause }: Victim): Rank =>
  cause ? [-cause.ratio, loan.priority, -loan.startedAt] : [-Infinity, 0, 0];

export const evictedDevicesOf = (victims: readonly Victim[]): number =>
  victims.reduce((sum, { loan, cause }) => sum + (cause ? loan.size : 0), 0);

/** A node is as bad as its worst victim by team and by priority. Among equals, the one that costs the fewest devices wins. */
export function rankOfAll(victims: readonly Victim[]): Rank {
  const evicted = victims.filter(({ cause }) => cause);
  const worst = (i: number) => Math.max(...evicted.map((victim) => rankOf(victim)[i] ?? 0));
  return [worst(0), worst(1), evictedDevicesOf(victims), worst(2), victims.length];
}
