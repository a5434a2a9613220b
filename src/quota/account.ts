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
    /** The account of that namespace's team, in the same type. Its limit is the team's share. */
    team: Account;
    /** The key of the pool's account in this type, which may be this one. */
    pool: string;
  };
}

/** Whether this is a pool's account, or that of a consumer after the pool. */
export const isShared = ({ shared }: Account): boolean => shared !== undefined;

/** For a pool's account: the team whose use goes up with each charge to it. */
export const teamOf = ({ key, shared }: Account): Account | undefined =>
  shared?.pool === key ? shared.team : undefined;

/** The account in whose line a unit with these charges waits: its team's under `sharing`, and else the first that is not a user's. */
export const lineAccountOf = (charges: readonly { account: Account }[]): Account | undefined =>
  charges.find(({ account }) => account.shared)?.account.shared?.team ??
  charges.find(({ account }) => !account.ofUser)?.account;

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

export const isDefaultAccount = ({ consumer }: Account): boolean => consumer.name === EVERYONE;

export const defaultAccountOf = ({ consumer: { kind }, type }: Account): Account =>
  accountOf({ kind, name: EVERYONE }, type);

export const describeAccount = ({ consumer, type }: Account): string =>
  `${consumer.kind} ${consumer.name}, ${type}`;

export const bucketName = ({ consumer: { kind, name }, type }: Account): string =>
  hashedName(`${kind}-${name}-${type}`, [kind, name, type]);
