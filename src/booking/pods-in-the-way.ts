// The pods that keep a booked node from being clear at the reservation's start.
import { timesOf, type NodeReservation } from '../api/node-reservation.ts';
import { nameKey } from '../api/resource.ts';
import type { ConditionUpdate } from '../api/status.ts';
import { compareNumerically, listSome, pluralize } from '../api/text.ts';
import { describeTime } from '../queue/reason.ts';
import { isFor } from '../queue/reservations/rights.ts';
import { sureEndOf } from '../queue/time/ends.ts';
import { isCovered } from '../queue/victims/disruption-budgets.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import type { BookingSources } from './sources.ts';

export interface PodInTheWay {
  /** As `NAMESPACE/NAME`. */
  pod: string;
  node: string;
  /** In milliseconds since the epoch. It is absent for a pod without devices, which `kubectl drain` can move. */
  end?: number;
  isPlaced: boolean;
  /** Set for a loan that would be evicted in time, but for a PodDisruptionBudget. */
  isProtected?: boolean;
}

const PODS_NAMED = 10;

/** Pods without devices come and go, and nothing keeps them off. So they count only from this long before maintenance. */
export const OTHER_PODS_COUNT_FOR = 15 * 60_000;

export function podsInTheWay(
  reservation: NodeReservation,
  node: string,
  { view, now, mayEvict, mayDelete }: BookingSources,
): PodInTheWay[] {
  const [{ spec }, { start }] = [reservation, timesOf(reservation)];
  const hasStarted = now >= start;
  const inTheWay = ({ namespace, name, demand }: PodEntry): PodInTheWay[] => {
    const end = sureEndOf(demand, now);
    if (end <= start && !hasStarted) return [];
    // Loans are evicted for the start. Later ones may use what its consumer leaves idle.
    const isGuest = spec.for !== undefined && (demand.evictable?.boundAt ?? Infinity) >= start;
    const isLoan = demand.preemptible === true && mayEvict;
    const isOverridden = mayDelete && demand.evictable?.guestOf?.includes(reservation.metadata.name) === true;
    const isProtected =
      isLoan && !isOverridden && isCovered(demand.evictable, view.disruptionBudgets.in(namespace));
    if (isLoan && !isProtected && (isGuest || !hasStarted)) return [];
    const context = view.contexts.of(namespace);
    const isPlaced =
      context !== undefined && enforcingProfiles(context).some((one) => one.name === spec.profile);
    if (isPlaced && isFor(spec, namespace, demand, { context: () => context })) return [];
    return [{ pod: nameKey({ namespace, name }), node, end, isPlaced, isProtected }];
  };
  const withDevices = view.usage.devicePodsOn(node).flatMap(inTheWay);
  if (spec.for || now < start - OTHER_PODS_COUNT_FOR) return withDevices;
  const others = view.occupants
    .on(node)
    .filter(({ footprint }) => !footprint.hasDevices && !footprint.isPermanent);
  return [...withDevices, ...others.map((one) => ({ pod: nameKey(one), node, isPlaced: false }))];
}

function describePod({ pod, node, end = Infinity, isPlaced, isProtected }: PodInTheWay): string {
  if (isProtected) return `${pod} on ${node} (protected by a PodDisruptionBudget)`;
  const limit = end === Infinity ? 'no time limit' : `until ${describeTime(end)}`;
  return `${pod} on ${node} (${isPlaced ? limit : 'not placed by Berth'})`;
}

/** Pods with devices are named first. */
export function clearCondition(pods: readonly PodInTheWay[]): ConditionUpdate {
  if (pods.length === 0)
    return { type: 'Clear', status: 'True', reason: 'Clear', message: 'no pod is in the way' };
  const named = [...pods]
    .sort(
      (a, b) => Number(a.end === undefined) - Number(b.end === undefined) || compareNumerically(a.pod, b.pod),
    )
    .map(describePod);
  return {
    type: 'Clear',
    status: 'False',
    reason: 'PodsInTheWay',
    message: `${pluralize(pods.length, 'pod')} in the way: ${listSome(named, PODS_NAMED)}`,
  };
}
