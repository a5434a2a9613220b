// The record of a run of the simulation of time, and the limits of an estimate that the docs state. It shares no code with Berth.
import { heldIn, isBorrower, limitsLacked, paysInto } from './simulation-room.ts';
import { TIME_TO_BIND } from './simulation-world.ts';

export const isEstimate = ({ at }) => at !== undefined;
const holds = ({ released, gone }, plan) => released?.plan <= plan && !(gone?.plan <= plan);
/** Whether it still has its room once all that happens at a time has happened. */
export const outlasts = ({ gone }, time) => !(gone?.time <= time);
export const waitIn = ({ waits }, plan) => waits.find((wait) => wait.plan === plan);
/** When Berth must count on its room being free. */
const dueOf = ({ job, released }) => released?.time + TIME_TO_BIND + (job.limit ?? Infinity) + job.grace;
const isOlder = (a, b) => a.queued.time < b.queued.time;

export class History {
  constructor(
    readonly world,
    readonly units,
  ) {}

  holdersIn(plan) {
    return this.units.filter((one) => holds(one, plan));
  }

  waitingIn(plan) {
    return this.units.filter((one) => waitIn(one, plan));
  }

  /** Whether two units can want the same room. */
  areRivals(a, b) {
    const { isPlaced, limits } = this.world;
    return isPlaced || limits.some((limit) => paysInto(a.job, limit) && paysInto(b.job, limit));
  }

  /** Under sharing, the order is by class and by the shares, and else by age. */
  mayBeAhead(a, b) {
    return a !== b && (this.world.hasSharing || isOlder(a, b));
  }

  /** The later units that were given room while a unit waited. */
  passersOf(unit) {
    return this.units.filter((one) => isOlder(unit, one) && waitIn(unit, one.released?.plan));
  }

  /** The limits that keep a unit waiting in a plan, given what those ahead of it keep. */
  #limitsLackedIn(plan, waiter, passer) {
    const holders = this.holdersIn(plan).filter((one) => one !== passer);
    const ahead = this.waitingIn(plan).filter((one) => one !== passer && this.mayBeAhead(one, waiter));
    return limitsLacked(
      this.world,
      waiter.job,
      [...holders, ...ahead].map((one) => this.asSeenIn(plan, one)),
    );
  }

  /** A unit may get any of its models until it has been bound. */
  asSeenIn(plan, unit) {
    return unit.bound?.plan <= plan ? unit : { ...unit, isUnbound: true };
  }

  /** Why a unit did not have to leave a waiting one the room that it was told of in a plan, if it did not. */
  excuseForPassing(waiter, passer, since) {
    const { world } = this;
    const { at = Infinity } = waitIn(waiter, since);
    if (Math.min(dueOf(passer), passer.backfill?.endsBy ?? Infinity) <= at && at < Infinity) return undefined;
    // It keeps its nodes from its first turn, and then has them once they are free.
    const lacked = waiter.waits
      .filter(({ plan }) => plan >= Math.max(since, passer.queued.plan) && plan <= passer.released.plan)
      .flatMap(({ plan }) => this.#limitsLackedIn(plan, waiter, passer));
    // It is never excused for taking the very quota that the other waited for.
    const isOthers = (limit) => heldIn(limit, passer) === 0;
    if (lacked.some((limit) => isOthers(limit) && limit.of.user !== undefined))
      return "a user at their limit books none of the team's room";
    const lacksOwnTeams = lacked.some((limit) => isOthers(limit) && limit.of.team !== undefined);
    if (lacksOwnTeams && world.hasUsers && passer.job.user === waiter.job.user)
      return "a unit that lacks its team's quota books none of its user's room";
    if (lacksOwnTeams && world.hasSharing) return "a team at its limit books none of the pool's room";
    return world.isPlaced && lacked.some(isOthers) ? 'a unit that lacks quota books no nodes' : undefined;
  }

  /** Whether some room came free between a plan and a time, sooner than Berth could count on. */
  #hasEarlyEnd(plan, time) {
    const isEarly = (one) => one.evicted || one.gone?.time < dueOf(one);
    return this.units.some((one) => isEarly(one) && one.gone.plan > plan && one.released.time <= time);
  }

  /** Under sharing: what changed the order that an estimate went by. */
  excuseOfRank(unit, from, until) {
    const { world, units } = this;
    const borrows = (one, plan) =>
      isBorrower(
        world,
        one.job,
        this.holdersIn(plan).filter((other) => other !== one),
      );
    const waits = unit.waits.filter(({ plan, time }) => plan >= from && time <= until);
    const isBorrowing = waits.some(({ plan }) => borrows(unit, plan));
    // Firm units come first in a team, and the teams take turns by their shares.
    const outranks = ({ job }) =>
      job.team !== unit.job.team || (unit.job.isPreemptible && !job.isPreemptible);
    const isNew = (one) => one.queued.plan > from && one.queued.time <= until;
    if (units.some((one) => isNew(one) && outranks(one) && !borrows(one, one.queued.plan)))
      return 'a new unit had a higher rank';
    if (isBorrowing && units.some(isNew)) return 'a new unit had a higher rank than a borrower';
    const hasOvertaken = (one) =>
      (unit.job.isPreemptible || one.job.team !== unit.job.team) &&
      !one.backfill &&
      one.released.plan < unit.released.plan &&
      one.waits.some(({ plan, at }) => plan >= from && !(at < until));
    if (this.waitingIn(from).some(hasOvertaken)) return 'another unit moved up in the fair order';
    const becomesFirst = (one) =>
      one !== unit &&
      one.waits.some((wait) => wait.isFirstBorrower && wait.plan > from && wait.time <= until);
    if (isBorrowing && units.some(becomesFirst)) return 'another unit became the first borrower';
    const hasGone = ({ gone }) => gone?.plan > from && gone.time <= until;
    const isNoLongerLent = (one) =>
      one.job.isPreemptible &&
      outlasts(one, until) &&
      !one.evicted &&
      units.some((other) => other.job.team === one.job.team && hasGone(other));
    return this.holdersIn(from).some(isNoLongerLent)
      ? 'a team came back within its share, and kept a loan'
      : undefined;
  }

  /** A unit, and the waiting ones whose start its own rests on. */
  #withThoseAhead(unit, plan) {
    const all = new Set([unit]);
    for (const one of all)
      for (const other of this.waitingIn(plan))
        if (this.mayBeAhead(other, one) && this.areRivals(other, one)) all.add(other);
    return [...all];
  }

  /** Why an estimate need not have held. What upsets a unit that is ahead upsets those behind it too. */
  excuseFor(unit, { plan, at }) {
    const ofRank = this.world.hasSharing && this.excuseOfRank(unit, plan, at);
    if (ofRank) return ofRank;
    const upset = this.#withThoseAhead(unit, plan);
    for (const waiter of upset)
      for (const passer of this.units) {
        const { released } = passer;
        if (!(released?.plan >= plan && released.time <= at && waitIn(waiter, released.plan))) continue;
        const excuse = this.mayBeAhead(waiter, passer) && this.excuseForPassing(waiter, passer, plan);
        if (excuse) return excuse;
      }
    const hasNoStart = (one) => waitIn(one, plan)?.unknown !== undefined;
    return this.world.isPlaced && upset.some(hasNoStart)
      ? 'a unit ahead with no known start may move to other nodes'
      : undefined;
  }

  /** Where a unit has a choice of nodes or models, an early end can change that, and so make a later unit wait longer. */
  excuseOfEarlyEnd(unit, { plan, at }) {
    const { isPlaced, hasModels, hasUsers } = this.world;
    const hasMovedUp = (one) => {
      const told = waitIn(one, plan).at ?? Infinity;
      return one.released.time < told || one.waits.some((wait) => wait.plan > plan && wait.at < told);
    };
    const moved =
      isPlaced || hasModels || hasUsers ? this.#withThoseAhead(unit, plan).filter(hasMovedUp) : [];
    if (moved.length > 0 && this.#hasEarlyEnd(plan, at))
      return 'a pod ended early, and a unit ahead took other room';
    const hasPassed = (one) =>
      one !== unit && this.waitingIn(one.released.plan).some((other) => isOlder(other, one));
    if (moved.some(hasPassed)) return 'a unit ahead was backfilled, and another then took other room';
    const ahead = this.#withThoseAhead(unit, plan).slice(1);
    return hasModels && moved.length > 0 && ahead.some(({ job }) => !job.model)
      ? 'a unit ahead that can use either model got the other'
      : undefined;
  }
}
