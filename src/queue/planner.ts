import { Capacity } from './capacity.ts';
import { collect } from './collect.ts';
import { FirstBorrowers, NO_FIRST_BORROWERS, type FirstBorrowerMemory } from './first-borrowers.ts';
import type { IncompleteGroup } from './incomplete-group.ts';
import { Line } from './line.ts';
import { NO_NODE_MEMORY, NodePlan, type NodeMemory } from './nodes/plan.ts';
import { takeBackStranded } from './nodes/stranded.ts';
import { firstFit, optionsFor } from './options.ts';
import { closestFirst } from './racks/closest-first.ts';
import { isForNodes } from './reason.ts';
import { withExtraPods } from './elastic.ts';
import { FirstReleases } from './started/first-releases.ts';
import { reviewIncomplete } from './started/incomplete.ts';
import { VacantNodes } from './started/vacant-nodes.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Step } from './steps.ts';
import { Lookahead, NO_TIME_MEMORY, type TimeMemory } from './time/lookahead.ts';
import { keepUp, type UpkeepMemory } from './upkeep.ts';
import { NO_RECLAIMS, resumeReclaims, type ReclaimMemory } from './victims/memory.ts';
import { Reclaimer } from './victims/reclaimer.ts';
import { clearBookedNodes } from './reservations/clearing.ts';
import { IdleBookings } from './reservations/waiting.ts';

/** What one plan must tell the next. A new leader starts with none, so it keeps nodes afresh, and forgets any pause. */
export interface PlannerMemory extends UpkeepMemory {
  reclaims: ReclaimMemory;
  nodes: NodeMemory;
  firstBorrowers: FirstBorrowerMemory;
  time: TimeMemory;
  /** The uids of the members of started groups that wait for a node. */
  homeless: ReadonlySet<string>;
  /** The started groups whose lack of pods is worth telling. */
  incomplete: readonly IncompleteGroup[];
}

export const NO_MEMORY: PlannerMemory = {
  unboundSince: new Map(),
  groups: new Map(),
  pauses: new Map(),
  reclaims: NO_RECLAIMS,
  nodes: NO_NODE_MEMORY,
  firstBorrowers: NO_FIRST_BORROWERS,
  time: NO_TIME_MEMORY,
  homeless: new Set(),
  incomplete: [],
};

/**
 * The queue's planner. It yields what to do, and why each other unit waits, and returns what the next plan must
 * remember. It also yields `undefined` wherever its caller may pause. The snapshot may change during a pause: that
 * can make a step useless, but never unsafe, because the ledger judges every write again.
 */
export function* plan(
  snapshot: QueueSnapshot,
  memory: PlannerMemory,
): Generator<Step | undefined, PlannerMemory> {
  // 1. Keep up groups and timers.
  const upkeep = yield* clearBookedNodes(snapshot, yield* keepUp(snapshot, memory, memory.homeless));
  const reclaims = yield* resumeReclaims(snapshot, upkeep, memory.reclaims);
  const nodes = yield* NodePlan.begin(snapshot, upkeep, memory.nodes, reclaims.memory.claimants);
  const capacity = new Capacity(snapshot, upkeep, nodes);
  const vacantNodes = new VacantNodes(capacity);
  yield* vacantNodes.keepTheirOwn();
  yield* takeBackStranded(nodes, snapshot, upkeep);
  const reclaimer = new Reclaimer(capacity, reclaims);
  const firstBorrowers = new FirstBorrowers(capacity, reclaimer, memory.firstBorrowers);
  const line = new Line(capacity, reclaimer, firstBorrowers);
  const firstReleases = new FirstReleases(snapshot, line.waitingMembers);
  const idleBookings = new IdleBookings(nodes);
  const lookahead = new Lookahead(capacity, reclaimer, memory.time);
  // 2. Collect the units. 3. Pick the next.
  for (const turn of line.turns(collect(capacity))) {
    if (!turn || 'step' in turn) {
      if (turn) yield* lookahead.add(turn);
      yield;
      continue;
    }
    if (!turn.unit.isPrepaid) yield* firstReleases.flush();
    // 4. List its options. 5. Try each.
    yield* vacantNodes.beforeTurn(turn);
    yield* nodes.beginTurn(turn);
    turn.unit.variants = yield* closestFirst(turn.unit, capacity);
    const fit = yield* firstFit(turn, optionsFor(turn, capacity), capacity);
    if (fit.result === 'taken') {
      const assignment = yield* withExtraPods(turn, fit.assignment, capacity);
      yield firstReleases.hold(turn.unit, line.admit(turn, assignment));
    } else if (fit.result === 'notEntitled') line.demote(turn);
    else {
      // 6. Look for victims. 7. Wait, and keep what it lacks.
      const outcome = yield* reclaimer.makeRoom(turn, fit.lacks);
      yield outcome.step;
      const lack = yield* firstBorrowers.lackToKeep(turn, outcome.lack, fit.lacks);
      reclaimer.wants.writeOff(turn, lack);
      const kept = yield* capacity.keep(turn, lack);
      kept.reason = yield* idleBookings.addTo(kept.reason, lack.unplaced?.need);
      yield* lookahead.add(line.wait(turn, kept));
      yield;
    }
  }
  yield* firstReleases.flush();
  // 8. Tell of the groups that are incomplete, and take back those whose time is up.
  const incomplete = yield* reviewIncomplete(capacity, line.waitingMembers, memory.incomplete);
  // 9. Backfill the units that wait, or say why they do, and until when.
  yield* lookahead.finish(line);
  const homeless = new Set(
    [...line.waitingMembers].flatMap(([uid, reason]) => (isForNodes(reason) ? uid : [])),
  );
  return {
    ...upkeep.memory,
    reclaims: reclaims.memory,
    nodes: nodes.memory,
    firstBorrowers: firstBorrowers.memory,
    time: lookahead.memory,
    homeless,
    incomplete,
  };
}

/** Runs a plan to its end, for a caller that has nothing else to do meanwhile. */
export function planAtOnce(
  snapshot: QueueSnapshot,
  memory = NO_MEMORY,
): { steps: Step[]; memory: PlannerMemory } {
  const steps: Step[] = [];
  for (const planning = plan(snapshot, memory); ;) {
    const next = planning.next();
    if (next.done) return { steps, memory: next.value };
    if (next.value) steps.push(next.value);
  }
}
