import type { Account } from './account.ts';
import type { PolicySet } from './policy-set.ts';
import type { Tally } from './tally.ts';

/** By how much a limit rises or falls at a time, in milliseconds since the epoch. */
export interface LimitChange {
  at: number;
  by: bigint;
}

export interface Limit {
  amount: bigint;
  /** The active grants that add up to it. */
  grants: { name: string; amount: bigint }[];
  /** Set if all of those are defaults. */
  isDefault?: true;
  /** Set if there is a default, and a grant of the consumer's own keeps it out. */
  replacesDefault?: true;
  /** How it will change as grants start and end, in no order. */
  laterChanges(): LimitChange[];
}

/** Limits and usage, for pure code that must not depend on the view. */
export interface QuotaReader {
  policies: PolicySet;
  limit(account: Account): Limit;
  tally(account: Account): Tally | undefined;
  /** How much of an account's usage is that of preemptible objects. */
  lent(account: Account): bigint;
  /** What a team's firm and preemptible objects use together, under sharing. */
  useOf(team: Account): Tally | undefined;
  /** For a budget of hours: how many have been spent in this period, as last published. */
  hoursSpent(account: Account): bigint;
}
