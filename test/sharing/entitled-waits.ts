// How long an entitled unit may wait. It shares no code with Berth, and reads none of Berth's annotations.
import { isGated, isLive } from '../queue/true-usage.ts';
import { isFirm, MAX_GRACE_PERIOD, MIN_RUN_TIME, ofSide, stayingIn, TIME_TO_NOTICE } from './promises.ts';
import { pathOf } from './share-tree.ts';
import { isReleased } from './true-holdings.ts';

/** Where nothing changes, the leader of a simulation plans only this often, so it meets a deadline this late. */
export const IDLE_PLANS = 4000;

/**
 * Follows a run without faults, in which the shares fit and nodes are not in the way. An entitled unit must be given room
 * within minRunTime + maxGracePeriod, and maxProtectionTime more if a budget is in its way. That is counted from when it
 * became entitled, or from when the last loan that it could not prevent got its node.
 */
export class EntitledWaits {
  /** By workload: when it became entitled, when its time began, and whether it has met a protected loan. */
  #waits = new Map();
  /** The teams that may be made to pause, since a unit went while room was being made for it. */
  readonly #paused = new Set();

  constructor(readonly world) {}

  /** Call it after `noteEntitled`. */
  note() {
    const { sim, workloads, owedSince, maxEnding } = this.world;
    const hasProtectedLoan =
      maxEnding !== undefined &&
      workloads.some((one) => one.options.isProtected && !isFirm(one) && !one.pods.every(isGated));
    for (const [one, { since }] of this.#waits)
      if (!owedSince.has(one) && one.claimedAt >= since && !one.isStopped)
        sim.outcomes.push('bounded wait ended by a reclaim');
    this.#waits = new Map(
      [...owedSince].map(([one, since]) => [one, this.#waits.get(one) ?? { since, from: since }]),
    );
    if (hasProtectedLoan) for (const wait of this.#waits.values()) wait.isProtected = true;
  }

  /** Call it when a pod is bound. A loan that was released or promised before the wait was noticed has its minRunTime from now. */
  bound(taker) {
    const { world } = this;
    const { time } = world.sim;
    const decidedAt = taker.claimedAt > taker.evictedAt ? taker.claimedAt : taker.releasedAt;
    const isAboveShare = (side) =>
      world.types.some((type) => stayingIn(world, ofSide(world, side), type) > side.limits[type]);
    const isAbove = pathOf(world, taker.team).some(isAboveShare);
    for (const [one, wait] of this.#waits) {
      // A firm pod turns its team's preemptible ones into loans, however young they are. So does the waiting unit itself.
      const makesLoans = isFirm(taker) ? isAbove : isFirm(one) && one.team === taker.team;
      if (makesLoans || (!isFirm(taker) && decidedAt < wait.since + TIME_TO_NOTICE)) wait.from = time;
    }
  }

  /** Call it often. */
  *overdue() {
    const { sim, workloads, protectionTime } = this.world;
    const wasNotBound = (one) => one.claimedAt > one.boundAt || one.wasStoppedUnbound;
    for (const one of workloads)
      if (one.isStopped && one.claimedAt !== undefined && wasNotBound(one)) this.#paused.add(one.team);
    const awaitsNode = (one) => !isFirm(one) && one.pods.some((pod) => isReleased(pod) && !pod.spec.nodeName);
    for (const [one, { since, from, isProtected }] of this.#waits) {
      if (this.#paused.has(one.team) || !one.pods.some(isLive)) continue;
      // A loan's age is known only to the second. Each deadline is met late, and so is the end of the victims.
      const bound =
        MIN_RUN_TIME +
        1000 +
        IDLE_PLANS +
        (isProtected ? protectionTime + IDLE_PLANS : 0) +
        MAX_GRACE_PERIOD +
        TIME_TO_NOTICE;
      const isOnItsWay = workloads.some(
        (other) => awaitsNode(other) && other.releasedAt < since + TIME_TO_NOTICE,
      );
      if (sim.time - from > bound && !isOnItsWay)
        yield `late: ${one.name} has been entitled since ${Math.round(since)} ms, and has waited for more than ${bound} ms`;
    }
  }
}
