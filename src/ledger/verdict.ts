import type { Account } from '../quota/account.ts';
import type { NotSynced } from '../state/not-synced.ts';

export interface Exceeded {
  outcome: 'exceeded';
  account: Account;
}

/** `wait` clears by itself, and soon; `fault` is the API server's failure, or a missing permission. */
export type LedgerVerdict = { outcome: 'fits' } | Exceeded | { outcome: 'wait' | 'fault'; message: string };

export const FITS: LedgerVerdict = { outcome: 'fits' };

export const notSyncedVerdict = ({ message, failure }: NotSynced): LedgerVerdict => ({
  outcome: failure ? 'fault' : 'wait',
  message,
});
