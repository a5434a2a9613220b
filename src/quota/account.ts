import type { Consumer } from '../api/fields.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { hashedName } from '../api/text.ts';

/**
 * One consumer and one resource type, such as Team vision and `gpu`. Each account has one AllowanceBucket.
 */
export interface Account {
  key: string;
  consumer: Consumer;
  type: string;
  /** Set if its consumer's name is made from a pod's user. */
  ofUser?: true;
  /** Set where a namespace pays into a sharing profile's pool, or into a consumer after it. Preemptible pods pay these too. */
  shared?: {
    /** That namespace's accounts in the same type whose limits are shares: its team's, then its department's, and so on. */
    shares: readonly [Account, ...Account[]];
    /** The key of the pool's account in this type, which may be this one. */
    pool: string;
  };
  /** For a pool's account: what a loan must leave free. */
  keptFree?: bigint;
  /** For an account in `PROFILE/preemptible`: whether only one team pays into it, as its own or a user's, or several do. */
  caps?: 'team' | 'teams';
}

/** Whether this is a pool's account, or that of a consumer after the pool. */
export const isShared = ({ shared }: Account): boolean => shared !== undefined;

const NO_SHARES: readonly Account[] = [];

/** For a pool's account: the team, and those above it, whose use goes up with each charge to it. */
export const sharesOf = ({ key, shared }: Account): readonly Account[] =>
  shared?.pool === key ? shared.shares : NO_SHARES;

export const teamOf = (account: Account): Account | undefined => sharesOf(account)[0];

/** For a pool's account: the share at a level, where that of teams is 0. A profile with fewer levels gives its last. */
export function shareAt(account: Account, level: number): Account | undefined {
  const shares = sharesOf(account);
  return shares[Math.min(level, shares.length - 1)];
}

/** Whether evictions can make room in an account. */
export const holdsLoans = ({ shared, caps }: Account): boolean => (shared ?? caps) !== undefined;

/** For the charges of a unit that pays into a pool: its team's account, and those of the shares above that. */
export const sharesPaidBy = (charges: readonly { account: Account }[]): readonly Account[] =>
  charges.find(({ account }) => account.shared)?.account.shared?.shares ?? NO_SHARES;

/** The account in whose line a unit with these charges waits: its team's under `sharing`, and else the first that is not a user's. */
export const lineAccountOf = (charges: readonly { account: Account }[]): Account | undefined =>
  sharesPaidBy(charges)[0] ?? charges.find(({ account }) => !account.ofUser)?.account;

/** What an object's terms say about who pays for it. */
export interface Payer {
  preemptible?: true;
  user?: string;
}

/** Picks a Payer's fields out of something larger, such as terms or a demand. */
export const payerOf = ({ preemptible, user }: Payer = {}): Payer => ({
  ...(preemptible && { preemptible }),
  ...(user !== undefined && { user }),
});

export const consumerKey = ({ kind, name }: Consumer): string => `${kind}/${name}`;

export const accountOf = ({ kind, name }: Consumer, type: string): Account => ({
  key: JSON.stringify([kind, name, type]),
  consumer: { kind, name },
  type,
});

export const inEveryType = ({ consumer }: Account, types: readonly string[]): Account[] =>
  types.map((type) => accountOf(consumer, type));

export const isDefaultAccount = ({ consumer }: Account): boolean => consumer.name === EVERYONE;

export const defaultAccountOf = ({ consumer: { kind }, type }: Account): Account =>
  accountOf({ kind, name: EVERYONE }, type);

export const describeAccount = ({ consumer, type }: Account): string =>
  `${consumer.kind} ${consumer.name}, ${type}`;

export const bucketName = ({ consumer: { kind, name }, type }: Account): string =>
  hashedName(`${kind}-${name}-${type}`, [kind, name, type]);
