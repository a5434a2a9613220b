import { faultActions } from '../queue/actions.ts';
import { isGated, isGranted, isGroupClaim, isLive, targetOf } from '../queue/true-usage.ts';
import { Claimants } from './claimants.ts';
import { evict, ModelWorkload, syncBudgets, syncDraClaims } from './model-cluster.ts';
import { schedule, unboundPods } from './model-scheduler.ts';
import { notable } from './notable.ts';
import {
  beyondClaim,
  budgetIgnored,
  canEverRun,
  entitledAndWaiting,
  evictedInPart,
  limitsPassed,
  mayKeepLoans,
  MIN_RUN_TIME,
  noteEntitled,
  roomNotKept,
  startedInPart,
  typesAboveShare,
  wronglyEvicted,
} from './promises.ts';
import { scenesFor } from './scenes.ts';
import { H100S, holdingsOf, isReleased, isSteered, MODELS, mostOf } from './true-holdings.ts';
import { TEAMS, worldOf } from './world.ts';

// One seeded run of three teams that borrow from each other, with the real queue and faults. It throws if a promise is broken.

const STEPS = 10;
/** No eviction for this long means that they have stopped: it is longer than a minRunTime, a grace and a resync. */
const QUIET = 14_000;
/** The longest pause or stall, a late write, the expiry of its hold, a backoff, and the wait for a stuck victim. */
const TIME_TO_REST = 400_000;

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

function follow(world) {
  const { sim, workloads, doomed, fail, isOrderly } = world;
  const workloadOf = (object) => workloads.find(({ name }) => name === targetOf(object));
  const claimants = new Claimants(world);
  const interruptStart = startInterrupter(world);
  let hasCutGroup = false;
  const doom = (victim) => {
    const released = victim.pods.filter(isReleased);
    if (released.every(({ metadata }) => doomed.has(metadata.uid))) return;
    if (!released.some(({ metadata }) => doomed.has(metadata.uid))) {
      [...wronglyEvicted(world, victim)].forEach(fail);
      [...claimants.evicted(victim, typesAboveShare(world, victim), holdingsOf(world))].forEach(fail);
    }
    victim.evictedAt = sim.time;
    for (const { metadata } of released) doomed.add(metadata.uid);
    sim.outcomes.push(released.length > 1 ? 'group evicted' : 'pod evicted');
    sim.outcomes.push(`evicted under nodePool ${world.nodePool ?? 'unset'}`);
    if (victim.options.isDra) sim.outcomes.push('evicted with its DRA claim');
  };
  sim.evict = (one, options) => {
    const victim = workloadOf(one);
    [...budgetIgnored(world, victim)].forEach(fail);
    if (!options.dryRun && isLive(one)) doom(victim);
    if (!evict(world, one, options)) return;
    world.lastEvictedAt = sim.time;
    victim.reconcile(sim.pick([0, 0, 1000]));
    // Once in each run with faults, the leader dies between two pods of a group, and the next has to finish.
    const { leadership } = world;
    if (isOrderly || hasCutGroup || !leadership.term || !victim.pods.some(isReleased)) return;
    hasCutGroup = true;
    const { replica } = leadership.term;
    sim.after(0, () => leadership.crash(replica));
  };
  // A victim that its owner deletes first still makes room for the claimant that it was chosen for.
  sim.onVictimGone = () => (world.victimsEndAt = Math.max(world.victimsEndAt, sim.time));
  const served = new Set();
  const checkRoomKept = (written, held) => {
    noteEntitled(world, held);
    const taker = workloadOf(written);
    // A group gets its room with its claim.
    const hasRoom =
      written.kind === 'Pod'
        ? taker.options.size === 1 && isReleased(written)
        : isGroupClaim(written) && isGranted(written);
    if (!hasRoom || served.has(written.metadata.uid)) return;
    served.add(written.metadata.uid);
    [...roomNotKept(world, held, taker), ...claimants.served(taker)].forEach(fail);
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
  sim.afterWrite = (written) => {
    if (!['Pod', 'ResourceClaim'].includes(written.kind)) return;
    if (written.kind === 'Pod' && !sim.get(written)) world.scheduler.removePod(written);
    const held = holdingsOf(world);
    [...limitsPassed(world, held)].forEach(fail);
    noteNarrowed(workloadOf(written), held);
    sim.outcomes.push(...notable(world, held, written));
    if (written.kind === 'Pod' && isReleased(written) && !written.spec.nodeName) {
      const workload = workloadOf(written);
      if (workload.pods.filter(isReleased).length === 1) workload.releasedAt = sim.time;
      [...beyondClaim(world, workload)].forEach(fail);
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
    if (isDue) return;
    isDue = true;
    sim.after(sim.pick([5, 50, 300]), () => {
      isDue = false;
      syncDraClaims(world);
      schedule(world);
      syncBudgets(world);
    });
  };
}

/** Lets time pass until evictions have stopped and `problems` gives none. */
async function settle(world, quiet, problems) {
  const { sim, workloads, run } = world;
  const began = sim.time;
  for (;;) {
    await run(2000);
    const isBusy = sim.asked.size + world.busyWith.size > 0 || workloads.some(({ isSettled }) => !isSettled);
    const isEvicting = sim.time - Math.max(began, world.lastEvictedAt) < quiet;
    const [problem] = isEvicting ? ['evictions never stopped'] : isBusy ? ['writes never ended'] : problems();
    if (problem === undefined) return;
    if (sim.time > began + TIME_TO_REST) throw new Error(`${problem}, at rest`);
  }
}

function problemsAtRest(world) {
  const { nodePool, doSharesFit } = world;
  return [
    ...evictedInPart(world),
    ...startedInPart(world),
    ...(nodePool === 'Fixed'
      ? []
      : unboundPods(world).map(({ metadata }) => `no node: ${metadata.name} has quota, and cannot run`)),
    ...(nodePool !== 'Fixed' && doSharesFit && !mayKeepLoans(world) ? entitledAndWaiting(world) : []),
  ];
}

/** Gives a word for each notable thing that happened. */
export async function randomRun(seed) {
  const world = worldOf(seed);
  const { sim, random, pick, workloads, hasFaults, run } = world;
  follow(world);
  const addWith = (team, options) =>
    workloads.push(new ModelWorkload(sim, team, `w${workloads.length}`, options));
  const add = (team, isPreemptible) =>
    addWith(team, {
      size: pick([1, 1, 2]),
      gpus: pick([1, 1, 2]),
      model: world.hasModels ? pick([undefined, undefined, ...MODELS]) : undefined,
      isDra: world.hasDra && pick([true, false]),
      user: pick([undefined, ...Object.keys(world.users)]),
      isPreemptible,
      priority: pick([0, 0, 10]),
      isProtected: pick([true, false, false]),
    });
  const stop = (workload) => {
    if (!workload || workload.isStopped) return;
    const amounts = Object.fromEntries(world.types.map((type) => [type, mostOf(workload, type)]));
    world.falls.push({ team: workload.team, at: sim.time, amounts });
    workload.stop();
  };
  const calm = { latency: sim.latency, lag: sim.lag, mishap: sim.mishap, lands: sim.lands };
  await run(1500);
  const borrower = pick(TEAMS);
  for (let i = 0; i < 4; i++) add(borrower, true);
  await run(1500);

  sim.latency = () => sim.pick([1, 2, 5, 5, 50, 200]);
  sim.lag = () => sim.pick([1, 1, 10, 200, hasFaults ? 2500 : 600]);
  if (hasFaults) {
    sim.mishap = () => (sim.random() < 0.02 ? sim.pick(['lost request', 'lost reply', 'late']) : undefined);
    sim.lands = () => (sim.random() < 0.05 ? sim.pick([300, 5000, Infinity]) : 1);
  }
  for (let step = 0; step < STEPS; step++) {
    const chance = random();
    if (hasFaults && chance > 0.88) pick(faultActions(world))();
    else if (chance < 0.2) stop(pick(workloads));
    else add(pick(TEAMS), chance < 0.6);
    await run(pick([0, 10, 300, 1500, 4000]));
  }
  Object.assign(sim, calm);
  world.hasFaults = false;
  world.crashesAtStart = 0;
  await settle(world, QUIET, () => problemsAtRest(world));

  // Everything that runs now ends, again and again, until all that could ever run has.
  const left = () => workloads.filter((one) => !one.isStopped && canEverRun(world, one));
  const started = () => left().filter((one) => one.pods.filter(isReleased).length === one.options.size);
  while (left().length > 0) {
    started().forEach(stop);
    await settle(world, 0, () =>
      left().length > 0 && started().length === 0 ? [`never ran: ${left().map(({ name }) => name)}`] : [],
    );
  }

  const scene = pick(scenesFor(world));
  if (!scene) return sim.outcomes;
  workloads.forEach(stop);
  // What has just ended excuses a wrong eviction until the leader has surely seen that.
  await run(world.isOrderly ? world.lag : 0);
  const plain = { size: 1, gpus: 1, priority: 0, isProtected: false, isDra: world.hasDra && random() < 0.3 };
  await scene(world, (team, options) => addWith(team, { ...plain, ...options }), stop);
  await settle(world, MIN_RUN_TIME, () => problemsAtRest(world));
  return [...sim.outcomes, `scene: ${scene.name}`];
}
