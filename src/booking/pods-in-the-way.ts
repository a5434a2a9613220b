// The pods that keep a booked node from being clear at the reservation's start.
import { timesOf, type NodeReservation } from '../api/node-reservation.ts';
import { nameKey } from '../api/resource.ts';
import type { ConditionUpdate } from '../api/status.ts';
import { compareNumerically, listSome, pluralize } from '../api/text.ts';
import { describeTime } from '../queue/reason.ts';
import { isFor } from '../queue/reservations/rights.ts';
import { sureEndOf } from '../queue/time/ends.ts';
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
}

const PODS_NAMED = 10;

export function podsInTheWay(
  reservation: NodeReservation,
  node: string,
  { view, now, mayEvict }: BookingSources,
): PodInTheWay[] {
  const [{ spec }, { start }] = [reservation, timesOf(reservation)];
  const hasStarted = now >= start;
  const inTheWay = ({ namespace, name, demand }: PodEntry): PodInTheWay[] => {
    const end = sureEndOf(demand, now);
    if (end <= start && !hasStarted) return [];
    // Loans are evicted for the start. Later ones may use what its consumer leaves idle.
    const isGuest = spec.for !== undefined && (demand.evictable?.boundAt ?? Infinity) >= start;
    if (demand.preemptible && mayEvict && (isGuest || !hasStarted)) return [];
    const context = view.contexts.of(namespace);
    const isPlaced =
      context !== undefined && enforcingProfiles(context).some((one) => one.name === spec.profile);
    if (isPlaced && isFor(spec, namespace, demand, { context: () => context })) return [];
    return [{ pod: nameKey({ namespace, name }), node, end, isPlaced }];
  };
  const withDevices = view.usage.devicePodsOn(node).flatMap(inTheWay);
  if (spec.for) return withDevices;
  const others = view.occupants
    .on(node)
    .filter(({ footprint }) => !footprint.hasDevices && !footprint.isPermanent);
  return [...withDevices, ...others.map((one) => ({ pod: nameKey(one), node, isPlaced: false }))];
}

function describePod({ pod, node, end = Infinity, isPlaced }: PodInTheWay): string {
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
