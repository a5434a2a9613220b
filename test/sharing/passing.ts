// When a borrower may use the room that an entitled unit waits for. It shares no code with Berth. Of Berth's annotations
// it reads only whether a unit was released on the terms that it yields.
import { CLAIM, isLive, sum } from '../queue/true-usage.ts';
import { H100S, leastOf, ofTarget } from './true-holdings.ts';
import { freeOn, nodesFor, slotsIn } from './true-room.ts';

const saysItYields = ({ metadata: { annotations = {} } }) =>
  Object.values(annotations).some((text) => text.includes('"yields":true'));

/** Whether it was backfilled as a loan that a unit which it passed may take back. No PodDisruptionBudget may hinder that. */
export function yields({ sim, maxEnding }, { name, pods, options }) {
  const isEvictable = options.isPreemptible && !(options.isProtected && maxEnding !== undefined);
  return isEvictable && [...pods.filter(isLive), ...ofTarget(sim, CLAIM, name)].some(saysItYields);
}

export const yieldsTo = (world, taker, waiter) => taker.team !== waiter.team && yields(world, taker);

/** How much of a type comes free, at most, with the model or the nodes that a unit waits for. That much is spare meanwhile. */
export function freedFor(world, held, waiter, type) {
  const { workloads, pool, hasModels, isPlaced } = world;
  const { options } = waiter;
  const slots = isPlaced
    ? sum(nodesFor(world, waiter), (node) => slotsIn(freeOn(world, node), options))
    : Infinity;
  if (slots < options.size) return leastOf(waiter, type);
  if (!hasModels || type === H100S || leastOf(waiter, H100S) === 0) return 0;
  return Math.max(0, held(workloads, H100S) + leastOf(waiter, H100S) - pool[H100S]);
}
