import type { Account } from '../quota/account.ts';
import type { Obstacle } from '../state/obstacle.ts';

export interface Exceeded {
  outcome: 'exceeded';
  account: Account;
}

/** `wait` clears by itself, and soon; `fault` is the API server's failure, or a missing permission. */
export type Verdict = { outcome: 'fits' } | Exceeded | { outcome: 'wait' | 'fault'; message: string };

export const FITS: Verdict = { outcome: 'fits' };

export const verdictOn = ({ message, fault }: Obstacle): Verdict => ({
  outcome: fault ? 'fault' : 'wait',
  message,
});
