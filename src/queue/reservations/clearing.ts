// Evicts the preemptible pods on booked nodes, in time for a reservation's start.
import { combinedSharing } from '../../quota/sharing.ts';
import { isPod, type PodEntry } from '../../quota/usage-entry.ts';
import { placedNodeOf } from '../groups.ts';
import { describeTime } from '../reason.ts';
import { hasTimePassed, type BookedNodes, type QueueSnapshot } from '../snapshot.ts';
import type { Evict } from '../steps.ts';
import { sureEndOf } from '../time/ends.ts';
import type { Upkeep } from '../upkeep.ts';
import { SpentDisruptions } from '../victims/disruption-budgets.ts';
import { loansOf } from '../victims/loans.ts';
import { evictionOfLoan } from '../victims/rules.ts';
import { cameUnprotected } from './guests.ts';
import { clearingTimeOf, isFor } from './rights.ts';

/** Once a consumer's reservation has begun, its own pods may stay, and it evicts newer loans only as it needs their room. */
function isInTheWay(pod: PodEntry, reservation: BookedNodes, snapshot: QueueSnapshot): boolean {
  const [{ nodes, start }, { demand, namespace }] = [reservation, pod];
  if (!nodes.has(placedNodeOf(pod) ?? '')) return false;
  if (!hasTimePassed(start, snapshot)) return sureEndOf(demand, snapshot.time) > start;
  if (!reservation.for) return true;
  return (demand.evictable?.boundAt ?? Infinity) < start && !isFor(reservation, namespace, demand, snapshot);
}

/** Those that may have a pod to evict now. It is a quick test, since to work out the loans takes long in a large pool. */
function dueReservations(snapshot: QueueSnapshot): BookedNodes[] {
  const longest = combinedSharing(snapshot.quota.policies.chargingProfiles);
  return snapshot.reservations.filter(
    (reservation) =>
      hasTimePassed(Math.max(reservation.drainFrom, clearingTimeOf(reservation, longest)), snapshot) &&
      !hasTimePassed(reservation.end, snapshot) &&
      [...snapshot.pods.preemptible].some(
        (one) => isPod(one) && !one.demand.afterDeletion && isInTheWay(one, reservation, snapshot),
      ),
  );
}

/** Yields the evictions that are due, and returns the upkeep with those. */
export function* clearBookedNodes(
  snapshot: QueueSnapshot,
  upkeep: Upkeep,
): Generator<Evict | undefined, Upkeep> {
  const mayEvict = snapshot.reservations.length > 0 && snapshot.mayEvict && snapshot.disruptionBudgets;
  const due = mayEvict ? dueReservations(snapshot).sort((a, b) => a.start - b.start) : [];
  if (due.length === 0) return upkeep;
  const evictions = new Map(upkeep.evictions);
  const spent = new SpentDisruptions(snapshot);
  const loans = [...(yield* loansOf(snapshot, upkeep)).values()];
  // Pods whose eviction does not show yet have still to be taken off their budgets.
  for (const loan of loans) if (loan.isEnding) spent.count(loan);
  for (const loan of loans) {
    const { key, pods, sharing, isEnding, youngUntil } = loan;
    if (isEnding || youngUntil !== undefined || snapshot.progress.inFlight.has(key)) continue;
    const reservation = due.find((one) => pods.some((pod) => isInTheWay(pod, one, snapshot)));
    const dueAt = reservation ? clearingTimeOf(reservation, sharing) : Infinity;
    if (!reservation || !hasTimePassed(dueAt, snapshot)) continue;
    const isProtected = spent.exceededBy(loan).length > 0;
    const override = cameUnprotected(loan, reservation.name) ? 'CameLater' : 'ProtectionExpired';
    const overriddenAt = override === 'CameLater' ? dueAt : dueAt + sharing.maxProtectionTime;
    if (isProtected && !(snapshot.mayDelete && hasTimePassed(overriddenAt, snapshot))) continue;
    spent.count(loan);
    const why = `evicted to clear the nodes that NodeReservation ${reservation.name} has booked from ${describeTime(reservation.start)}`;
    const step = evictionOfLoan(loan, 'Reserved', why, isProtected ? override : undefined);
    evictions.set(key, step);
    yield step;
  }
  const started = new Map([...upkeep.started].filter(([, { roster }]) => !evictions.has(roster.group.key)));
  return { ...upkeep, evictions, started };
}
