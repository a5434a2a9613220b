import type { BerthObject } from '../api/kind.ts';
import { conditionOf } from '../api/status.ts';

interface NotInForce {
  reason: string;
  message: string;
  /** Whether it does nothing at all, as opposed to less than it says. */
  isTotal: boolean;
}

/** The condition reasons of an object that does what its author meant. */
const AS_MEANT = ['Ready', 'Disabled', 'GrantActive', 'NotYetValid', 'Expired', 'Booked', 'Ended'];
/** A condition's message contains this if its object is in force only in part. */
export const IN_PART = ', but ';

/** Reads from the stored status of a profile, policy, registration, grant or NodeReservation why it is not wholly in force. */
export function whyNotInForceByStatus({
  metadata,
  status,
}: Pick<BerthObject, 'metadata' | 'status'>): NotInForce | undefined {
  const condition =
    conditionOf(status, 'Ready') ?? conditionOf(status, 'Active') ?? conditionOf(status, 'Booked');
  const unseen = 'no replica is leading, or it cannot write statuses; see their logs';
  if (!condition) return { reason: 'NoStatus', message: unseen, isTotal: true };
  const { reason, message, observedGeneration = metadata.generation } = condition;
  if (!AS_MEANT.includes(reason)) return { reason, message, isTotal: true };
  if (observedGeneration < metadata.generation)
    return {
      reason: 'StatusOutOfDate',
      message: `its last edit has no status yet; if that lasts, ${unseen}`,
      isTotal: false,
    };
  return message.includes(IN_PART) ? { reason: 'InPart', message, isTotal: false } : undefined;
}
