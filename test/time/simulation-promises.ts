// What must hold of estimates and backfill, judged from the record of a whole run. It shares no code with Berth.
import { History, isEstimate, outlasts, waitIn } from './simulation-history.ts';
import { fits } from './simulation-room.ts';
import { BEGINNING } from './simulation-world.ts';

/** How many units of each line get an estimate. */
const FRONT = 8;

const nameOf = ({ job }) => `job ${job.id}`;
const clock = (time) => `${time - BEGINNING} s`;

function lateness(unit, estimate, problem, excuse) {
  const facts = `${nameOf(unit)} was told ${clock(estimate.at)} at ${clock(estimate.time)}, and started at ${clock(unit.released.time)}`;
  return excuse ? { outcome: `${problem}, excused: ${excuse}` } : { problem: `${problem}: ${facts}` };
}

function* firstEstimate(history, unit) {
  const first = unit.waits.find(isEstimate);
  if (!first) return;
  yield { outcome: 'first estimate judged' };
  if (unit.released.time <= first.at) return;
  const excuse = history.excuseFor(unit, first) ?? history.excuseOfEarlyEnd(unit, first);
  yield lateness(unit, first, 'late', excuse);
}

/** An early end is no excuse if the unit would have fitted on time but for those that were backfilled. */
function* estimatesWhenPassed(history, unit) {
  const { world, units } = history;
  const passers = history.passersOf(unit).filter((one) => history.areRivals(one, unit));
  const isCause = ({ at }) => {
    const then = units.filter((one) => one.released?.time <= at && outlasts(one, at));
    const others = then.filter((one) => !passers.includes(one));
    return !fits(world, unit.job, then) && fits(world, unit.job, others);
  };
  const estimates = passers.map(({ released }) => waitIn(unit, released.plan)).filter(isEstimate);
  if (estimates.length > 0) yield { outcome: 'passed unit judged' };
  const passed = estimates.find(({ at }) => unit.released.time > at);
  if (!passed) return;
  // A published estimate stays through small changes, so what upset it may have come before the backfill.
  const missed = unit.waits.find(({ at }) => at === passed.at);
  const excuse =
    history.excuseFor(unit, missed) ?? (!isCause(missed) && history.excuseOfEarlyEnd(unit, missed));
  yield lateness(unit, missed, 'delayed', excuse);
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

function whyUnexplained(history, unit, { plan, code, unknown, isFirstBorrower }) {
  const waiting = history.waitingIn(plan).filter((one) => one !== unit);
  const ahead = waiting.filter((one) => history.mayBeAhead(one, unit));
  if (unknown === 'NotAtFront') {
    // One that this plan backfills still had its place in the line.
    const started = history.units.filter(
      (one) => one.released?.plan === plan && history.mayBeAhead(one, unit),
    );
    const inLineOf = ({ job }) => [...ahead, ...started].filter((one) => one.job.team === job.team);
    const isFarBack = (one) => inLineOf(one).length > FRONT && history.areRivals(one, unit);
    return inLineOf(unit).length >= FRONT || ahead.some(isFarBack) ? undefined : 'it was at the front';
  }
  if (unknown !== 'NoTimeLimit') return `it waited as ${code}, and was told no cause`;
  const isUnlimited = ({ job }) => job.limit === undefined;
  const unlimited = history
    .holdersIn(plan)
    .filter(isUnlimited)
    .map((one) => history.asSeenIn(plan, one));
  const keepsNodeOf = (one, { nodes }) =>
    nodes.some(({ name }) => waitIn(one, plan).kept?.names.includes(name));
  const mayStay = (one) =>
    isUnlimited(one) ||
    !isEstimate(waitIn(one, plan)) ||
    unlimited.some((holder) => keepsNodeOf(one, holder));
  // A later unit of another team can be due on its nodes before it has the quota.
  const later = history.world.isPlaced && code.endsWith('Quota') ? waiting.filter(isUnlimited) : [];
  // A first borrower waits for the loans on the nodes that it keeps.
  const isInTheWay =
    (isFirstBorrower && unlimited.some(({ job }) => job.isPreemptible)) ||
    !fits(history.world, unit.job, unlimited) ||
    [...ahead, ...later].some((one) => history.areRivals(one, unit) && mayStay(one));
  const exists = unlimited.length + later.length > 0 || ahead.some(isUnlimited);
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
