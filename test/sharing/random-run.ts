import { faultActions } from '../queue/actions.ts';
import { isGranted, isGroupClaim, isLive, targetOf } from '../queue/true-usage.ts';
import { evict, ModelWorkload, syncBudgets, syncDraClaims } from './model-cluster.ts';
import { schedule, unboundPods } from './model-scheduler.ts';
import { notable } from './notable.ts';
import {
  canEverRun,
  entitledAndWaiting,
  evictedInPart,
  limitsPassed,
  noteEntitled,
  roomNotKept,
  wronglyEvicted,
} from './promises.ts';
import { H100S, holdingsOf, isReleased, MODELS, mostOf } from './true-holdings.ts';
import { TEAMS, worldOf } from './world.ts';

// One seeded run of three teams that borrow from each other, with the real queue and faults. It throws if a promise is broken.

const STEPS = 10;
/** No eviction for this long means that they have stopped: it is longer than a minRunTime, a grace and a resync. */
const QUIET = 14_000;
/** The longest pause or stall, a late write, the expiry of its hold, a backoff, and the wait for a stuck victim. */
const TIME_TO_REST = 400_000;

function follow(world) {
  const { sim, workloads, doomed, fail } = world;
  const workloadOf = (object) => workloads.find(({ name }) => name === targetOf(object));
  const isOrderly = !world.hasFaults;
  let hasCutGroup = false;
  const doom = (victim) => {
    const released = victim.pods.filter(isReleased);
    if (released.every(({ metadata }) => doomed.has(metadata.uid))) return;
    if (!released.some(({ metadata }) => doomed.has(metadata.uid)))
      [...wronglyEvicted(world, victim)].forEach(fail);
    for (const { metadata } of released) doomed.add(metadata.uid);
    sim.outcomes.push(released.length > 1 ? 'group evicted' : 'pod evicted');
    sim.outcomes.push(`evicted under nodePool ${world.nodePool ?? 'unset'}`);
    if (victim.options.isDra) sim.outcomes.push('evicted with its DRA claim');
  };
  sim.evict = (one, options) => {
    const victim = workloadOf(one);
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
    [...roomNotKept(world, held, taker)].forEach(fail);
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
    const held = holdingsOf(world);
    [...limitsPassed(world, held)].forEach(fail);
    noteNarrowed(workloadOf(written), held);
    sim.outcomes.push(...notable(world, held, written));
    if (isOrderly) checkRoomKept(written, held);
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

/** Gives a word for each notable thing that happened. */
export async function randomRun(seed) {
  const world = worldOf(seed);
  const { sim, random, pick, workloads, hasFaults, run } = world;
  follow(world);
  const add = (team, isPreemptible) => {
    const options = {
      size: pick([1, 1, 2]),
      gpus: pick([1, 1, 2]),
      model: world.hasModels ? pick([undefined, undefined, ...MODELS]) : undefined,
      isDra: world.hasDra && pick([true, false]),
      user: pick([undefined, ...Object.keys(world.users)]),
      isPreemptible,
      priority: pick([0, 0, 10]),
      isProtected: pick([true, false, false]),
    };
    workloads.push(new ModelWorkload(sim, team, `w${workloads.length}`, options));
  };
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
  await settle(world, QUIET, () => [
    ...evictedInPart(world),
    ...(world.nodePool === 'Fixed'
      ? []
      : unboundPods(world).map(({ metadata }) => `no node: ${metadata.name} has quota, and cannot run`)),
    ...(world.honoursEveryShare ? entitledAndWaiting(world) : []),
  ]);

  // Everything that runs now ends, again and again, until all that could ever run has.
  const left = () => workloads.filter((one) => !one.isStopped && canEverRun(world, one));
  const started = () => left().filter((one) => one.pods.filter(isReleased).length === one.options.size);
  while (left().length > 0) {
    started().forEach(stop);
    await settle(world, 0, () =>
      left().length > 0 && started().length === 0 ? [`never ran: ${left().map(({ name }) => name)}`] : [],
    );
  }
  return sim.outcomes;
}
