// Which loans may be evicted, and what they are told.
import type { Consumer } from '../../api/fields.ts';
import { describeGroup, groupRefOf } from '../groups.ts';
import { bookingsWith } from '../reservations/access.ts';
import { cameUnprotected } from '../reservations/guests.ts';
import type { Evict, ReclaimCause } from '../steps.ts';
import { causeOf, isOwnTeam, type Cause } from './causes.ts';
import { HARMS, weighed, type Override, type Victim } from './harm.ts';
import type { Loan } from './loans.ts';
import type { VictimSet } from './set.ts';
import type { Want } from './want.ts';

/** Each is named for the obstacle that a unit is told of, if that protection is all that is in its way. */
export const PROTECTIONS: ['MinRunTime' | 'EvictionRefused', (loan: Loan) => boolean][] = [
  ['MinRunTime', ({ youngUntil }) => youngUntil !== undefined],
  ['EvictionRefused', ({ wasEvictionRefused }) => wasEvictionRefused],
];

/** Whether a loan could be a victim, as far as that does not depend on the other victims. */
export const isCandidate = (loan: Loan, want: Want, victims: VictimSet): boolean =>
  !victims.has(loan) &&
  (loan.isEnding
    ? !want.isForAnother?.(loan)
    : want.causes.length > 0 &&
      !PROTECTIONS.some(([name, protects]) => protects(loan) && !want.waived?.includes(name)));

/** Whether a loan was let into this claimant's room only because it could be evicted for it. */
function wasLetIn(loan: Loan, want: Want, victims: VictimSet): boolean {
  const holds = (code: ReclaimCause) =>
    want.causes.includes(code) && causeOf(loan, { ...want, causes: [code] }, victims) !== undefined;
  const own = bookingsWith('own', want.needs[0]?.access);
  return (
    (loan.yields && holds('Backfilled')) ||
    (own.some(({ name }) => cameUnprotected(loan, name)) && holds('Reserved'))
  );
}

function overrideFor(loan: Loan, { code }: Cause, want: Want, victims: VictimSet): Override | undefined {
  if (victims.capacity.snapshot.mayDelete && wasLetIn(loan, want, victims)) return 'CameLater';
  const isDue = want.overridesBudgets && code !== 'LowerPriority' && code !== 'Rebalance';
  return isDue ? 'ProtectionExpired' : undefined;
}

/** Returns `undefined` if a loan is a victim already, or may not be evicted. */
export function victimOf(loan: Loan, want: Want, victims: VictimSet): Victim | undefined {
  if (!isCandidate(loan, want, victims)) return undefined;
  if (loan.isEnding) return { loan, harms: 0 };
  const cause = causeOf(loan, want, victims);
  if (!cause) return undefined;
  const victim = weighed(loan, cause, want, victims);
  if (victims.exceededPdbs(loan).length === 0) return victim;
  victim.harms |= HARMS.overridesBudget;
  victim.override = overrideFor(loan, cause, want, victims);
  return victim.override !== undefined || want.waived?.includes('DisruptionBudgets') ? victim : undefined;
}

const named = ({ kind, name }: Consumer): string => `${kind} ${name}`;

function returning({ held: { account } }: Cause, why: string): string {
  return `evicted to return borrowed ${account.type} to ${named(account.consumer)}: ${why}`;
}

/** None names the claimant, or its team if that is another. */
const EXPLANATIONS: Record<ReclaimCause, (cause: Cause, side: string) => string> = {
  AboveShare: (cause, side) =>
    returning(
      cause,
      isOwnTeam(cause)
        ? `a firm pod of ${side} itself needs the room`
        : `${side} was using more than its share, and another team needs the room`,
    ),
  Backfilled: () =>
    'evicted for an earlier pod of another team: it was backfilled in room that was kept for that pod',
  LowerPriority: (_, side) => `evicted for a pod of ${side} itself that has a higher priority`,
  Reserved: () => 'evicted from a node that a NodeReservation has booked for others, who need the room',
  Rebalance: ({ pool }, side) =>
    `evicted to lend its ${pool.type} to another team: it has run for longer than rebalanceAfter, and ${side} was further above its share`,
};

export function evictionOf({ loan, cause, override }: Victim): Evict[] {
  if (!cause) return [];
  const why = EXPLANATIONS[cause.code](cause, named(cause.theirs.consumer));
  return [evictionOfLoan(loan, cause.code, why, override)];
}

const OVERRIDES: Record<Override, string> = {
  ProtectionExpired: 'its PodDisruptionBudget was overridden, having delayed that for maxProtectionTime',
  CameLater: 'its PodDisruptionBudget was overridden, since it got that room only because none covered it',
};

/** With an `override`, its pods go whatever their PodDisruptionBudgets allow. */
export function evictionOfLoan(loan: Loan, cause: ReclaimCause, why: string, override?: Override): Evict {
  const { key, namespace, pods, openClaim, sharing } = loan;
  const group = pods[0] && groupRefOf(pods[0]);
  const message = [
    why,
    ...(override ? [OVERRIDES[override]] : []),
    ...(group ? [`all of ${describeGroup(group)} goes together`] : []),
  ].join('; ');
  const reclaim: Evict['reclaim'] = {
    maxGracePeriodSeconds: sharing.maxGracePeriodSeconds,
    cause,
    ...(override && { overridesBudgets: true }),
  };
  return { type: 'evict', cause: 'Reclaim', key, namespace, others: pods, openClaim, reclaim, message };
}
