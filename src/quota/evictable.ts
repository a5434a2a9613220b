import type { StringMap } from '../api/object.ts';
import { hostsOf } from '../api/placement.ts';
import { boundTimeOf, classPriorityOf, deletionDeadlineOf, hasFinished, type Pod } from '../api/pod.ts';

/** What the view keeps of a preemptible pod, to choose victims by. Times are milliseconds since the epoch. */
export interface EvictablePod {
  /** That of its PriorityClass. */
  priority: number;
  /** When it was bound, rounded up to the next second. */
  boundAt?: number;
  gracePeriodSeconds: number;
  /** When it is due to have been killed, if it is being deleted. */
  deadline?: number;
  labels?: StringMap;
  /** The NodeReservations that its PodDisruptionBudgets do not delay, since it had none when it was let onto their nodes. */
  guestOf?: string[];
  /** The Eviction API consults budgets only for a pod that is running, and not being deleted. */
  health: 'exempt' | 'ready' | 'unready';
}

/** Kubernetes' default for `terminationGracePeriodSeconds`. */
export const DEFAULT_GRACE_PERIOD = 30;
/** Kubernetes cuts its times to whole seconds. */
const PRECISION = 1000;

export function evictableOf(parsed: Pod): EvictablePod {
  const { metadata, spec, status } = parsed;
  const isReady = status?.conditions?.some((one) => one.type === 'Ready' && one.status === 'True');
  const bound = boundTimeOf(parsed);
  const guestOf = hostsOf(metadata);
  const isExempt =
    Boolean(metadata.deletionTimestamp) || hasFinished(parsed) || (status?.phase ?? 'Pending') === 'Pending';
  return {
    priority: classPriorityOf(parsed),
    boundAt: bound ? Date.parse(bound) + PRECISION : undefined,
    gracePeriodSeconds: spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_PERIOD,
    deadline: deletionDeadlineOf(parsed),
    labels: metadata.labels,
    health: isExempt ? 'exempt' : isReady ? 'ready' : 'unready',
    ...(guestOf && { guestOf }),
  };
}
