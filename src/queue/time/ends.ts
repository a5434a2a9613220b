// When pods will have gone. Times are in milliseconds since the epoch, and are infinite where there is no limit.
import { DEFAULT_GRACE_PERIOD } from '../../quota/evictable.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';

/** A released pod that has no node yet counts against the nodes for this long. After that it is taken to be stuck. */
export const BINDING_TIME = 60_000;

/** RFC 3339 has four digits for the year. */
export const LAST_TIME = Date.UTC(9999, 11, 31);

/** A pod may have any grace period, and a Job any deadline. An end past the last time that can be written is no end. */
export const endOrNever = (time: number): number => (time <= LAST_TIME ? time : Infinity);

/** In seconds. The kubelet gives a pod that is past its `activeDeadlineSeconds` all of this. */
export const gracePeriodOf = ({ gracePeriod }: PodDemand): number => gracePeriod ?? DEFAULT_GRACE_PERIOD;

/** For a pod that has no node yet: for how many seconds it can run, by its own limit and its Job's. */
const timeLimitOf = ({ unbound, jobDeadline }: PodDemand): number =>
  Math.min(unbound?.timeLimit ?? Infinity, jobDeadline?.left ?? Infinity);

/** For a pod that has no node yet: for how long it can hold its room once it is released. */
export function holdingTimeOf(demand: PodDemand): number {
  return endOrNever(BINDING_TIME + (timeLimitOf(demand) + gracePeriodOf(demand)) * 1000);
}

/** For a pod that has been released. One with no node yet is taken to have been released `now`. */
export function endOf(demand: PodDemand, now: number): number {
  const { unbound, endsAt = Infinity, inUseSince = Infinity, jobDeadline, afterDeletion, backfill } = demand;
  // A Job gets its deadline back a moment after its pod is released, and the pod may be bound by then.
  const jobEndsAt = jobDeadline ? (jobDeadline.endsAt ?? inUseSince + jobDeadline.left) : Infinity;
  const end = Math.min(
    unbound ? now + holdingTimeOf(demand) : Infinity,
    (Math.min(endsAt, jobEndsAt) + gracePeriodOf(demand)) * 1000,
    afterDeletion?.deadline ?? Infinity,
    (backfill?.endsBy ?? Infinity) * 1000,
  );
  return endOrNever(end);
}

/** As `endOf`, without its Job's deadline, which can be raised. */
export const sureEndOf = (demand: PodDemand, now: number): number =>
  endOf(demand.jobDeadline ? { ...demand, jobDeadline: undefined } : demand, now);
