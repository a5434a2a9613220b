import { faultActions } from '../queue/actions.ts';
import { follow } from './following.ts';
import { addWorkload, stopWorkload } from './model-cluster.ts';
import { MACHINE_ACTIONS, restoreMachines } from './model-machines.ts';
import { unboundPods } from './model-scheduler.ts';
import {
  canEverRun,
  entitledAndWaiting,
  evictedInPart,
  mayKeepLoans,
  MIN_RUN_TIME,
  startedInPart,
} from './promises.ts';
import { scenesFor } from './scenes.ts';
import { sharingTraitsOf } from './share-tree.ts';
import { isReleased, MODELS } from './true-holdings.ts';
import { capacityOf, CPUS_PER_GPU, slotsIn } from './true-room.ts';
import { sum } from '../queue/true-usage.ts';
import { TEAMS, worldOf } from './world.ts';

// One seeded run of three teams that borrow from each other, with the real queue and faults. It throws if a promise is broken.

const STEPS = 10;
/** No eviction for this long means that they have stopped: it is longer than a rebalanceAfter, a grace and a resync. */
const QUIET = 14_000;
/** The longest pause or stall, a late write, the expiry of its hold, a backoff, and the wait for a stuck victim. */
const TIME_TO_REST = 400_000;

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
  const { isPlaced, doSharesFit } = world;
  return [
    ...evictedInPart(world),
    ...startedInPart(world),
    ...(isPlaced
      ? []
      : unboundPods(world).map(({ metadata }) => `no node: ${metadata.name} has quota, and cannot run`)),
    ...(!isPlaced && doSharesFit && !mayKeepLoans(world) ? entitledAndWaiting(world) : []),
  ];
}

/** The pods of a workload. Where Berth places, some need a whole node or much of its CPU, but one model's nodes can hold them all. */
export function anyShape(world) {
  const { pick, isPlaced, nodeSizes } = world;
  const [size, gpus] = [pick([1, 1, 2]), pick(isPlaced ? [1, 1, 1, 2, 2, 4] : [1, 1, 2])];
  const cpus = pick([0, gpus, CPUS_PER_GPU * gpus, ...(isPlaced ? [6, 12] : [])]);
  const slots = sum(nodeSizes, (nodeSize) => slotsIn(capacityOf({ size: nodeSize }), { gpus, cpus }));
  return isPlaced && slots < size ? anyShape(world) : { size, gpus, cpus };
}

/** Gives a word for each notable thing that happened. */
export async function randomRun(seed) {
  const world = worldOf(seed, { hasRacks: seed % 5 < 2, ...sharingTraitsOf(seed) });
  const { sim, random, pick, workloads, hasFaults, run } = world;
  follow(world);
  sim.outcomes.push(`levels of shares: ${world.shape.length + 1}`);
  const add = (team, isPreemptible) =>
    addWorkload(world, team, {
      ...anyShape(world),
      model: world.hasModels ? pick([undefined, undefined, ...MODELS]) : undefined,
      isDra: world.hasDra && pick([true, false]),
      user: pick([undefined, ...Object.keys(world.users)]),
      isPreemptible,
      priority: pick([0, 0, 10]),
      ownPriority: world.anyPriority(),
      isProtected: pick([true, false, false]),
    });
  const stop = (workload) => stopWorkload(world, workload);
  const calm = { latency: sim.latency, lag: sim.lag, mishap: sim.mishap, lands: sim.lands };
  // In the other runs, nothing excuses a unit that does not start.
  const hasMachineActions = world.isPlaced && random() < 0.5;
  const upsetMachines = (chance) => hasMachineActions && random() < chance && pick(MACHINE_ACTIONS)(world);
  upsetMachines(1);
  await run(hasMachineActions && !hasFaults ? world.lag : 1500);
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
    upsetMachines(0.2);
    await run(pick([0, 10, 300, 1500, 4000]));
  }
  Object.assign(sim, calm);
  world.hasFaults = false;
  world.crashesAtStart = 0;
  await settle(world, QUIET, () => problemsAtRest(world));

  restoreMachines(world);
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
  const plain = {
    size: 1,
    gpus: 1,
    cpus: 1,
    priority: 0,
    isProtected: false,
    isDra: world.hasDra && random() < 0.3,
  };
  await scene(world, (team, options) => addWorkload(world, team, { ...plain, ...options }), stop);
  await settle(world, MIN_RUN_TIME, () => problemsAtRest(world));
  return [...sim.outcomes, `scene: ${scene.name}`];
}
