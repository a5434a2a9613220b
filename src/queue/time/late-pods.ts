// The kubelet counts a time limit from a pod's start. So a backfilled pod that starts late would stay past its end.
import { timeOf } from '../../api/calendar.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { hasTimePassed, type QueueSnapshot } from '../snapshot.ts';
import type { Evict, Shorten } from '../steps.ts';
import { gracePeriodOf } from './ends.ts';

/** The least that Kubernetes takes for a time limit, and the least grace that does not force a deletion. In seconds. */
const LEAST = 1;
/** A pod whose deletion is due this soon is left to it. In milliseconds. */
const ENDING_SOON = 5000;

function promiseOf({ demand }: PodEntry, endsBy: number): string {
  const { reservation } = demand.backfill ?? {};
  const cause =
    reservation === undefined
      ? 'it was backfilled'
      : `it may use the nodes of NodeReservation ${reservation}`;
  return `${cause}, and must have gone by ${timeOf(Math.floor(endsBy))}`;
}

function shorten(pod: PodEntry, field: Shorten['field'], seconds: number, message: string): Shorten {
  return { type: 'shorten', key: `${pod.uid} end`, namespace: pod.namespace, pod, field, seconds, message };
}

/** A deletion can give a pod any grace period, and no time limit ends a pod that is terminating already. */
function cutGrace(pod: PodEntry, deadline: number, endsBy: number, snapshot: QueueSnapshot) {
  const isLate = deadline > Math.max(endsBy * 1000, snapshot.time + ENDING_SOON);
  return isLate && snapshot.mayEvict && hasTimePassed((endsBy - LEAST) * 1000, snapshot)
    ? shorten(pod, 'gracePeriodSeconds', LEAST, `Its grace period is cut short: ${promiseOf(pod, endsBy)}`)
    : undefined;
}

function stepFor(pod: PodEntry, endsBy: number, snapshot: QueueSnapshot): Evict | Shorten | undefined {
  const { uid: key, namespace, name, demand } = pod;
  const { afterDeletion, startedAt, endsAt = Infinity } = demand;
  if (afterDeletion) return cutGrace(pod, afterDeletion.deadline, endsBy, snapshot);
  const stopsBy = Math.floor(endsBy) - gracePeriodOf(demand);
  if (startedAt === undefined) {
    if (!snapshot.mayEvict || !hasTimePassed((stopsBy - LEAST) * 1000, snapshot)) return undefined;
    const message = `Pod ${name} has not started, and has no time left: ${promiseOf(pod, endsBy)}`;
    return { type: 'evict', cause: 'OutOfTime', key, namespace, overdue: pod, others: [], message };
  }
  const seconds = Math.max(LEAST, stopsBy - startedAt);
  if (startedAt + seconds >= endsAt) return undefined;
  const message = `It started late, so its activeDeadlineSeconds is lowered to ${seconds}: ${promiseOf(pod, endsBy)}`;
  return shorten(pod, 'activeDeadlineSeconds', seconds, message);
}

/** The steps that hold backfilled pods to their ends. `evictions` are those that are due already, by key. */
export function* holdToEnds(
  snapshot: QueueSnapshot,
  evictions: ReadonlyMap<string, Evict>,
): Generator<Evict | Shorten> {
  for (const pod of [...snapshot.pods.withEndsBy]) {
    const step = stepFor(pod, pod.demand.backfill?.endsBy ?? Infinity, snapshot);
    if (step && !evictions.has(step.key) && !snapshot.progress.inFlight.has(step.key)) yield step;
  }
}
