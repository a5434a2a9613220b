// When pods will have gone. Times are in milliseconds since the epoch, and are infinite where there is no limit.
import { DEFAULT_GRACE_PERIOD } from '../../quota/evictable.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import { BINDING_TIME } from '../upkeep.ts';

/** For a pod that has no node yet: for how long it can hold its room once it is released. */
export function holdingTimeOf({ unbound }: PodDemand): number {
  return BINDING_TIME + ((unbound?.timeLimit ?? Infinity) + DEFAULT_GRACE_PERIOD) * 1000;
}

/** For a pod that has been released. One with no node yet is taken to have been released `now`. */
export function endOf(demand: PodDemand, now: number): number {
  const { unbound, endsAt = Infinity, afterDeletion } = demand;
  const byLimit = unbound ? now + holdingTimeOf(demand) : (endsAt + DEFAULT_GRACE_PERIOD) * 1000;
  return Math.min(byLimit, afterDeletion?.deadline ?? Infinity);
}
