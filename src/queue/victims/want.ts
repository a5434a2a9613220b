import type { Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Obstacle } from '../reason.ts';
import type { ReclaimCause } from '../steps.ts';
import type { Loan } from './loans.ts';

/** The room that a search must make for one unit, the claimant, and by what right. */
export interface Want {
  /** For each account in which loans can make room: how far it would take that past its limit. */
  overdrafts: readonly Charge[];
  needs: readonly NodeNeed[];
  /** The accounts of the pools that it pays into. */
  pools: readonly Account[];
  /** Those of them that a victim must hold some of. */
  lacked: readonly Account[];
  /** For the accounts of its team and of those above that, by key: their use with the claimant counted. */
  ownUse: ReadonlyMap<string, bigint>;
  isFirm: boolean;
  priority?: number;
  /** When its first pod was made, in milliseconds since the epoch. */
  waitingSince: number;
  /** With none, only loans that are already ending can make room for it. */
  causes: readonly ReclaimCause[];
  /** Whether PodDisruptionBudgets have kept it from its share for `maxProtectionTime`. */
  overridesBudgets: boolean;
  /** Whether a loan is ending for another unit, and so makes no room for this one. */
  isForAnother?: (loan: Loan) => boolean;
  /** Set if no team that is within its own share may lose a pod for its department's. */
  sparesOwners?: boolean;
  /** Set if nothing is to be evicted, and the search only supposes that other teams' preemptible pods end: those that started after this. */
  supposesEndsAfter?: number;
  /** The protections to ignore, so as to learn which one is in the way. */
  waived?: readonly Obstacle['code'][];
}
