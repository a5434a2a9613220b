// What must hold of estimates and backfill, judged from the record of a whole run. It shares no code with Berth.
import { fits, heldIn, isBorrower, limitsLacked, paysInto } from './simulation-room.ts';
import { BEGINNING } from './simulation-world.ts';

/** How many units of each line get an estimate. */
const FRONT = 8;

const nameOf = ({ job }) => `job ${job.id}`;
const clock = (time) => `${time - BEGINNING} s`;
const isEstimate = ({ at }) => at !== undefined;
const holds = ({ released, gone }, plan) => released?.plan <= plan && !(gone?.plan <= plan);
/** Whether it still has its room once all that happens at a time has happened. */
const outlasts = ({ gone }, time) => !(gone?.time <= time);
const waitIn = ({ waits }, plan) => waits.find((wait) => wait.plan === plan);
const isOlder = (a, b) => a.queued.time < b.queued.time;

class History {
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

  /** Why a unit did not have to leave a waiting one its room, if it did not. */
  excuseForPassing(waiter, passer) {
    const { world } = this;
    const { plan } = passer.released;
    // The plan that releases a unit already counts it in its estimates.
    const { at = Infinity } = waitIn(waiter, plan - 1) ?? waitIn(waiter, plan);
    if (Number.isFinite(at) && !outlasts(passer, at)) return undefined;
    const holders = this.holdersIn(plan).filter((one) => one !== passer);
    const ahead = this.waitingIn(plan).filter((one) => this.mayBeAhead(one, waiter));
    const lacked = limitsLacked(world, waiter.job, [
      ...holders,
      ...ahead.map((one) => ({ ...one, nodes: [] })),
    ]);
    if (lacked.length === 0) return undefined;
    // It is never excused for taking the very quota that the other waited for.
    const then = this.units.filter((one) => one !== waiter && one.released?.time <= at && outlasts(one, at));
    const lackedThen = limitsLacked(world, waiter.job, then);
    if (lacked.every((limit) => lackedThen.includes(limit) && heldIn(limit, passer) > 0)) return undefined;
    if (world.hasUsers && passer.job.user === waiter.job.user && passer.job.team !== waiter.job.team)
      return "a unit that lacks its team's quota books none of its user's room";
    if (lacked.some(({ of }) => of.user !== undefined) && passer.job.user !== waiter.job.user)
      return "a user at their limit books none of the team's room";
    if (
      world.hasSharing &&
      lacked.some(({ of }) => of.team !== undefined) &&
      passer.job.team !== waiter.job.team
    )
      return "a team at its limit books none of the pool's room";
    return world.isPlaced ? 'a unit that lacks quota books no nodes' : undefined;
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
    if (waits.some(({ plan }) => borrows(unit, plan)))
      return "a borrower's estimate goes by the fair order of its time";
    // Firm units come first in a team, and the teams take turns by their shares.
    const outranks = ({ job }) =>
      job.team !== unit.job.team || (unit.job.isPreemptible && !job.isPreemptible);
    const isNew = (one) => one.queued.plan > from && one.queued.time <= until;
    return units.some((one) => isNew(one) && outranks(one) && !borrows(one, one.queued.plan))
      ? 'a new unit had a higher rank'
      : undefined;
  }

  /** Why an estimate need not have held. What upsets a unit that is ahead upsets those behind it too. */
  excuseFor(unit, { plan, at }) {
    const ofRank = this.world.hasSharing && this.excuseOfRank(unit, plan, at);
    if (ofRank) return ofRank;
    const upset = new Set([unit]);
    for (const one of upset)
      for (const other of this.waitingIn(plan))
        if (this.mayBeAhead(other, one) && this.areRivals(other, one)) upset.add(other);
    for (const waiter of upset)
      for (const passer of this.units) {
        const { released } = passer;
        if (!(released?.plan >= plan && released.time <= at && waitIn(waiter, released.plan))) continue;
        const excuse = this.mayBeAhead(waiter, passer) && this.excuseForPassing(waiter, passer);
        if (excuse) return excuse;
      }
    const hasNoStart = (one) => waitIn(one, plan)?.unknown === 'NoTimeLimit';
    return this.world.isPlaced && this.world.hasUnlimited && [...upset].some(hasNoStart)
      ? 'a unit ahead with no known start may move to other nodes'
      : undefined;
  }
}

function* judgeEstimate(history, unit, estimate, problem) {
  if (unit.released.time <= estimate.at) return;
  const excuse = history.excuseFor(unit, estimate);
  const facts = `${nameOf(unit)} was told ${clock(estimate.at)} at ${clock(estimate.time)}, and started at ${clock(unit.released.time)}`;
  yield excuse ? { outcome: `${problem}, excused: ${excuse}` } : { problem: `${problem}: ${facts}` };
}

/** An early end lets a unit ahead start sooner and elsewhere, so a first estimate is sure only where limits are true. */
function* firstEstimate(history, unit) {
  const first = unit.waits.find(isEstimate);
  if (!first || history.world.pace === 'early') return;
  yield { outcome: 'first estimate judged' };
  yield* judgeEstimate(history, unit, first, 'late');
}

/** Where jobs end early, backfill is the cause only if the unit would have fitted on time but for those that passed it. */
function* estimatesWhenPassed(history, unit) {
  const { world, units } = history;
  const passers = history.passersOf(unit).filter((one) => history.areRivals(one, unit));
  const isCause = ({ at }) => {
    const then = units.filter((one) => one.released?.time <= at && outlasts(one, at));
    return (
      !fits(world, unit.job, then) &&
      fits(
        world,
        unit.job,
        then.filter((one) => !passers.includes(one)),
      )
    );
  };
  const estimates = new Set(passers.map(({ released }) => waitIn(unit, released.plan)).filter(isEstimate));
  if (estimates.size > 0) yield { outcome: 'passed unit judged' };
  for (const estimate of estimates) {
    if (unit.released.time <= estimate.at) continue;
    if (world.pace === 'early' && !isCause(estimate))
      yield { outcome: 'late after an early end, not by backfill' };
    else return yield* judgeEstimate(history, unit, estimate, 'delayed');
  }
}

function* backfillEnds(history, unit) {
  const { backfill, gone, job, evicted } = unit;
  if (evicted) yield { outcome: `evicted as ${evicted.cause}` };
  if (evicted?.cause === 'Backfilled' && !backfill?.yields)
    yield {
      problem: `evicted: ${nameOf(unit)} was evicted as Backfilled, and was not released on those terms`,
    };
  if (backfill?.yields) yield { outcome: 'backfilled as a loan' };
  if (backfill?.endsBy === undefined) return;
  yield { outcome: `${job.size > 1 ? 'group' : 'pod'} backfilled by its end` };
  if (outlasts(unit, backfill.endsBy))
    yield {
      problem: `overran: ${nameOf(unit)} had until ${clock(backfill.endsBy)}, and went at ${clock(gone?.time)}`,
    };
}

function whyUnexplained(history, unit, { plan, code, unknown }) {
  const ahead = history.waitingIn(plan).filter((one) => history.mayBeAhead(one, unit));
  if (unknown === 'NotAtFront') {
    // One that this plan backfills still had its place in the line.
    const started = history.units.filter(
      (one) => one.released?.plan === plan && history.mayBeAhead(one, unit),
    );
    const inLine = [...ahead, ...started].filter(({ job }) => job.team === unit.job.team);
    return inLine.length >= FRONT ? undefined : 'it was at the front';
  }
  if (unknown !== 'NoTimeLimit') return `it waited as ${code}, and was told no cause`;
  const isUnlimited = ({ job }) => job.limit === undefined;
  const unlimited = history.holdersIn(plan).filter(isUnlimited);
  const mayStay = (one) => isUnlimited(one) || !isEstimate(waitIn(one, plan));
  const isInTheWay =
    !fits(history.world, unit.job, unlimited) ||
    ahead.some((one) => history.areRivals(one, unit) && mayStay(one));
  const exists = unlimited.length > 0 || ahead.some(isUnlimited);
  return isInTheWay && exists ? undefined : 'no pod without a limit was in its way';
}

function* absentEstimates(history, unit) {
  const absent = unit.waits.filter((wait) => !isEstimate(wait));
  for (const wait of absent) {
    const why = whyUnexplained(history, unit, wait);
    if (why)
      return yield { problem: `no estimate: ${nameOf(unit)} had none at ${clock(wait.time)}, though ${why}` };
  }
  for (const unknown of new Set(absent.map((wait) => wait.unknown)))
    yield { outcome: `no estimate: ${unknown}` };
}

const CHECKS = [firstEstimate, estimatesWhenPassed, backfillEnds, absentEstimates];

/** Gives each broken promise, and a word for each notable thing that happened. */
export function judge(world, units) {
  const history = new History(world, units);
  const findings = units.flatMap((unit) =>
    unit.gone
      ? CHECKS.flatMap((check) => [...check(history, unit)])
      : { problem: `never ran: ${nameOf(unit)}` },
  );
  return {
    problems: findings.flatMap(({ problem }) => problem ?? []),
    outcomes: [
      ...findings.flatMap(({ outcome }) => outcome ?? []),
      ...units.filter(({ lackedNode }) => lackedNode).map(() => 'released, and had to wait for a node'),
    ],
  };
}
