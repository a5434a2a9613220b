// What evicting a loan costs, and so which victims to prefer.
import { sharesOf } from '../../quota/account.ts';
import { ratioOf } from '../../quota/fair-order.ts';
import type { Rank } from '../rank.ts';
import type { Cause } from './causes.ts';
import type { Loan } from './loans.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';

/** Bits, the gravest first. Each outweighs all those after it, and any number of devices. */
export const HARMS = {
  overridesBudget: 16,
  /** That team would be entitled to evict in its turn. */
  takesFromTeamWithinShare: 8,
  takesOtherDepartmentBelowShare: 4,
  takesTeamBelowShare: 2,
  /** Its teams would be entitled to evict another department's loans, which the claimant may as well do itself. */
  takesOwnDepartmentBelowShare: 1,
};

/** With `CameLater`, a loan got its room on the terms that no budget covered it. */
export type Override = 'ProtectionExpired' | 'CameLater';

/** A loan that a search has chosen. One that was ending anyway has no cause, and does no harm. */
export interface Victim {
  loan: Loan;
  cause?: Cause;
  /** The bits of `HARMS`. */
  harms: number;
  /** Set if its PodDisruptionBudgets are overridden, to why they may be. */
  override?: Override;
  /** Its team's use for its share. */
  teamRatio?: number;
}

/** Weighs a loan's eviction, on top of that of the victims so far. */
export function weighed(loan: Loan, cause: Cause, want: Want, victims: VictimSet): Victim {
  const victim: Victim = { loan, cause, harms: 0, teamRatio: 0 };
  for (const [level, account] of sharesOf(cause.held.account).entries()) {
    const { use, share } = victims.useOf(account, want);
    if (level === 0) victim.teamRatio = ratioOf(use, share);
    if (level === 0 && use <= share) victim.harms |= HARMS.takesFromTeamWithinShare;
    if (use - cause.held.amount >= share) continue;
    if (level === 0) victim.harms |= HARMS.takesTeamBelowShare;
    else if (level <= cause.level) victim.harms |= HARMS.takesOtherDepartmentBelowShare;
    else victim.harms |= HARMS.takesOwnDepartmentBelowShare;
  }
  return victim;
}

export const evictedSizeOf = ({ loan, cause }: Victim): number => (cause ? loan.size : 0);

export const evictedDevicesOf = (victims: readonly Victim[]): number =>
  victims.reduce((sum, victim) => sum + evictedSizeOf(victim), 0);

export const harmsOf = (victims: readonly Victim[]): number =>
  victims.reduce((all, { harms }) => all | harms, 0);

/** Between victims that do equal harm: the side and then the team that is furthest above its share, the lowest priority, and the newest. */
export const tieBreakOf = ({ loan, cause, teamRatio = 0 }: Victim): Rank =>
  cause ? [-cause.ratio, -teamRatio, loan.priority, -loan.startedAt] : [-Infinity, 0, 0, 0];

/** A set is as bad as its harms, and then as the devices that it costs. Between equals, it is as bad as its worst victim. */
export function rankOfAll(victims: readonly Victim[]): Rank {
  const ties = victims.filter(({ cause }) => cause).map(tieBreakOf);
  const worst = [0, 1, 2, 3].map((i) => ties.reduce((most, tie) => Math.max(most, tie[i] ?? 0), -Infinity));
  return [harmsOf(victims), evictedDevicesOf(victims), ...worst, victims.length];
}

/** No set of these victims that frees so many devices has a better `rankOfAll`. */
export function bestRankOfAny(victims: readonly Victim[], devices: number): Rank {
  if (victims.some(({ cause }) => !cause)) return [-1];
  const ties = victims.map(tieBreakOf);
  const best = [0, 1, 2, 3].map((i) => Math.min(...ties.map((tie) => tie[i] ?? 0)));
  const fewest = Math.max(devices, Math.min(...victims.map(evictedSizeOf)));
  return [Math.min(...victims.map(({ harms }) => harms)), fewest, ...best, 1];
}
