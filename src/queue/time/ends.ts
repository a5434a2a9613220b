// When pods will have gone. Times are in milliseconds since the epoch, and are infinite where there is no limit.
import { DEFAULT_GRACE_PERIOD } from '../../quota/evictable.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import { BINDING_TIME } from '../upkeep.ts';

/** In seconds. The kubelet gives a pod that is past its `activeDeadlineSeconds` all of this. */
export const gracePeriodOf = ({ gracePeriod }: PodDemand): number => gracePeriod ?? DEFAULT_GRACE_PERIOD;

/** For a pod that has no node yet: for how long it can hold its room once it is released. */
export function holdingTimeOf(demand: PodDemand): number {
  return BINDING_TIME + ((demand.unbound?.timeLimit ?? Infinity) + gracePeriodOf(demand)) * 1000;
}

/** For a pod that has been released. One with no node yet is taken to have been released `now`. */
export function endOf(demand: PodDemand, now: number): number {
  const { unbound, endsAt = Infinity, afterDeletion, backfill } = demand;
  const byLimit = unbound ? now + holdingTimeOf(demand) : (endsAt + gracePeriodOf(demand)) * 1000;
  return Math.min(byLimit, afterDeletion?.deadline ?? Infinity, (backfill?.endsBy ?? Infinity) * 1000);
}
