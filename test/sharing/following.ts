// Connects a sharing simulation's controllers and promises to each write and eviction.
import { faultActions } from '../queue/actions.ts';
import { isGated, isGranted, isGroupClaim, isLive, targetOf } from '../queue/true-usage.ts';
import { Claimants } from './claimants.ts';
import { EntitledWaits } from './entitled-waits.ts';
import { endPod, isKeptByBudget, syncBudgets, syncDraClaims } from './model-cluster.ts';
import { isUngoverned } from './model-machines.ts';
import { schedule } from './model-scheduler.ts';
import { notable } from './notable.ts';
import { PlacementJudge, tooManyNodesNamed } from './placement-promises.ts';
import {
  beyondClaim,
  budgetIgnored,
  hasGatedPod,
  keptFreeTaken,
  limitsPassed,
  noteEntitled,
  roomNotKept,
  TIME_TO_NOTICE,
  wronglyEvicted,
} from './promises.ts';
import { Reclaims } from './reclaims.ts';
import { H100S, holdingsOf, isReleased, isSteered } from './true-holdings.ts';

const isDisruptionTarget = ({ status }) =>
  status?.conditions?.some(({ type }) => type === 'DisruptionTarget');

/** Kills the leader between the grant of a group's claim and the release of its last pod, so the next has to steer the rest. */
function startInterrupter(world) {
  const { sim, leadership } = world;
  const interrupted = new Map();
  return (workload, written) => {
    const { size, model, isDra } = workload.options;
    if (size === 1 || model || isDra || !sim.get(written)) return;
    const live = workload.pods.filter(isLive);
    const isStarting = written.kind === 'Pod' ? isReleased(written) : isGranted(written);
    if (isStarting && live.some(isGated) && leadership.term && !interrupted.has(workload)) {
      if (sim.random() >= world.crashesAtStart) return;
      const { term } = leadership;
      interrupted.set(workload, term);
      sim.after(0, () => leadership.crash(term.replica));
    }
    const isByNewLeader =
      leadership.term && leadership.term !== (interrupted.get(workload) ?? leadership.term);
    const isSplit = live.some(isSteered) && !live.every(isSteered);
    if (isByNewLeader && isSplit && !written.spec.nodeName && live.filter(isReleased).length === size)
      sim.outcomes.push('group split between models by a new leader');
  };
}

/** Gives the reclaim that is under way, with its claimant. Reclaims run one at a time, and each reads its claimant just before it evicts. */
function followReclaims({ sim, leadership }, workloadOf) {
  let turn = {};
  sim.onVictimChanged = () => (turn.wasCutShort = true);
  sim.onRead = (object) => {
    const isFor = ({ pods }) => pods.some(({ uid }) => uid === object.metadata.uid);
    if (leadership.term?.queue.waiting?.some(isFor)) turn = { claimant: workloadOf(object) };
  };
  return () => turn;
}

function startJudge(world, judge) {
  const check = () => {
    [...judge.overdue()].forEach(world.fail);
    world.sim.after(500, check);
  };
  check();
  return judge;
}

export function follow(world) {
  const { sim, workloads, doomed, fail, isOrderly } = world;
  const workloadOf = (object) => workloads.find(({ name }) => name === targetOf(object));
  const claimants = new Claimants(world);
  const interruptStart = startInterrupter(world);
  const placements = isOrderly && world.isPlaced ? startJudge(world, new PlacementJudge(world)) : undefined;
  const reclaims = isOrderly ? startJudge(world, new Reclaims(world)) : undefined;
  const isBounded = isOrderly && !world.isPlaced && world.doSharesFit;
  const waits = isBounded ? startJudge(world, new EntitledWaits(world)) : undefined;
  const currentReclaim = followReclaims(world, workloadOf);
  let hasCutGroup = false;
  const doom = (victim) => {
    const released = victim.pods.filter(isReleased);
    if (released.every(({ metadata }) => doomed.has(metadata.uid))) return;
    if (!released.some(({ metadata }) => doomed.has(metadata.uid))) {
      [...wronglyEvicted(world, victim)].forEach(fail);
      [...claimants.evicted(victim, holdingsOf(world))].forEach(fail);
      const turn = currentReclaim();
      // The read of a claimant whose release is already on its way is not told from any other.
      const isKnown =
        turn.claimant && (hasGatedPod(turn.claimant) || sim.time - turn.claimant.releasedAt < TIME_TO_NOTICE);
      if (reclaims && isKnown) {
        [...reclaims.evicting(victim, turn)].forEach(fail);
        // It may have been entitled for too short a time to be seen so.
        world.onceEntitled.add(turn.claimant);
      }
    }
    victim.evictedAt = sim.time;
    for (const { metadata } of released) doomed.add(metadata.uid);
    sim.outcomes.push(released.length > 1 ? 'group evicted' : 'pod evicted');
    sim.outcomes.push(
      `evicted under nodePool ${world.nodePool ?? (world.isPlaced ? 'taken as Fixed' : 'unset')}`,
    );
    if (victim.options.isDra) sim.outcomes.push('evicted with its DRA claim');
  };
  const end = (one, options, how) => {
    const victim = workloadOf(one);
    const isOverride = how.isDeletion && isKeptByBudget(world, one);
    if (!options.dryRun && isLive(one)) doom(victim);
    if (!endPod(world, one, options, how)) return;
    if (isOverride) {
      reclaims?.overrode(victim);
      sim.outcomes.push('budget overridden');
    }
    world.lastEvictedAt = sim.time;
    placements?.evictedFor(currentReclaim().claimant);
    victim.reconcile(sim.pick([0, 0, 1000]));
    // Once in each run with faults, the leader dies between two pods of a group, and the next has to finish.
    const { leadership } = world;
    if (isOrderly || hasCutGroup || !leadership.term || !victim.pods.some(isReleased)) return;
    hasCutGroup = true;
    const { replica } = leadership.term;
    sim.after(0, () => leadership.crash(replica));
  };
  sim.evict = (one, options) => {
    [...budgetIgnored(world, workloadOf(one))].forEach(fail);
    end(one, options, { isDeletion: false });
  };
  sim.deletePod = (one, options) => {
    if (!doomed.has(one.metadata.uid)) [...claimants.deleting(workloadOf(one))].forEach(fail);
    if (!options.dryRun && !isDisruptionTarget(one))
      fail(`unmarked: ${one.metadata.name} was deleted without its condition`);
    end(one, options, { isDeletion: true });
  };
  // A victim that its owner deletes first still makes room for the claimant that it was chosen for.
  sim.onVictimGone = () => (world.victimsEndAt = Math.max(world.victimsEndAt, sim.time));
  const served = new Set();
  const checkRoomKept = (written, held) => {
    noteEntitled(world, held);
    waits?.note();
    const taker = workloadOf(written);
    // A group gets its room with its claim.
    const hasRoom =
      written.kind === 'Pod'
        ? taker.options.size === 1 && isReleased(written)
        : isGroupClaim(written) && isGranted(written);
    if (!hasRoom || served.has(written.metadata.uid)) return;
    served.add(written.metadata.uid);
    taker.releasedAt = sim.time;
    [
      ...roomNotKept(world, held, taker),
      ...keptFreeTaken(world, held, taker),
      ...claimants.served(taker),
    ].forEach(fail);
    placements?.served(taker, held);
  };
  let before = holdingsOf(world);
  // Until a pod is bound, it holds H100s if it could get them.
  const noteNarrowed = (workload, held) => {
    const amount = world.hasModels ? before([workload], H100S) - held([workload], H100S) : 0;
    if (
      amount > 0 &&
      !workload.isStopped &&
      workload.pods.some((one) => isReleased(one) && !doomed.has(one.metadata.uid))
    )
      world.falls.push({ team: workload.team, at: sim.time, amounts: { [H100S]: amount } });
    before = held;
  };
  let isDue = false;
  const wakeControllers = () => {
    if (isDue) return;
    isDue = true;
    sim.after(sim.pick([5, 50, 300]), () => {
      isDue = false;
      syncDraClaims(world);
      schedule(world);
      syncBudgets(world);
    });
  };
  const bound = new Set();
  const followPod = (pod) => {
    const { metadata, spec } = pod;
    if (!sim.get(pod)) world.scheduler.removePod(pod);
    if (!spec.nodeName) return;
    if (!sim.get(pod) || !isLive(pod)) placements?.vacated();
    else if (!isUngoverned(pod) && !bound.has(metadata.uid)) {
      const workload = workloadOf(pod);
      workload.boundAt = sim.time;
      waits?.bound(workload);
      [...(placements?.bound(workload, pod) ?? [])].forEach(fail);
    }
    bound.add(metadata.uid);
  };
  sim.afterWrite = (written) => {
    if (!['Pod', 'ResourceClaim', 'Node'].includes(written.kind)) return;
    wakeControllers();
    if (written.kind === 'Pod') followPod(written);
    if (written.kind === 'Node' || isUngoverned(written)) return;
    const held = holdingsOf(world);
    [...limitsPassed(world, held)].forEach(fail);
    noteNarrowed(workloadOf(written), held);
    sim.outcomes.push(...notable(world, held, written));
    if (
      written.kind === 'Pod' &&
      isReleased(written) &&
      !written.spec.nodeName &&
      !isDisruptionTarget(written)
    ) {
      const workload = workloadOf(written);
      if (workload.pods.filter(isReleased).length === 1) workload.releasedAt = sim.time;
      [...beyondClaim(world, workload), ...tooManyNodesNamed(world, written)].forEach(fail);
    }
    claimants.note();
    if (isOrderly) checkRoomKept(written, held);
    else if (world.hasModels) interruptStart(workloadOf(written), written);
    if (written.status?.conditions?.[0].reason === 'Closed' && sim.get(written)) {
      doom(workloadOf(written));
      // A group is most at risk between the closing of its claim and the eviction of its last pod.
      if (world.hasFaults && sim.random() < 0.5)
        sim.after(sim.pick([0, 10, 50]), sim.pick(faultActions(world)));
    }
  };
}
