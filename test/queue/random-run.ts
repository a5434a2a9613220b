// One seeded run of groups, pods and faults, with the real queue on whichever replica leads. It throws if a promise is broken.
import { A100, H100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, gpuProfile, grant, namespace, plainProfile } from '../builders.ts';
import { faultActions, isRunning, NAMESPACES, succeed, tenantActions } from './actions.ts';
import { Leadership } from './leadership.ts';
import { ModelApi } from './model-api.ts';
import { brokenByRequest, brokenByWrite, canStillRun, leaks, overtaken, unreleased } from './promises.ts';
import { CLAIM, isGranted, isGroupClaim, targetOf } from './true-usage.ts';

/**
 * Runs take turns at these. An orderly run is slow but has no faults, and nothing but the queue takes room, so more can
 * be asked of it. Rivals are reservations, and under `Deny` also single pods, which then pass the queue by.
 */
const MODES = [
  { whenExhausted: 'Queue', isOrderly: true },
  { whenExhausted: 'Queue' },
  { whenExhausted: 'Queue', hasRivals: true },
  { whenExhausted: 'Deny', hasRivals: true },
];
const STEPS = 12;
/** The longest pause or stall, a late write, the expiry of its hold, a backoff, and the room kept for a replacement. */
const TIME_TO_REST = 300_000;

function worldOf(seed) {
  const sim = new ModelApi(seed);
  const mode = MODES[seed % MODES.length];
  // A limited model doubles the buckets, and the time that a run takes.
  const hasModels = seed % 3 === 0;
  const limits = { gpu: sim.pick([3, 4, 6]), ...(hasModels && { 'gpu/h100': sim.pick([2, 3]) }) };
  const objects = [
    ...NAMESPACES.map((name) => namespace(name, { team: 'a' })),
    (hasModels ? gpuProfile : plainProfile)({ whenExhausted: mode.whenExhausted }),
    grant('a', limits),
    simulatedNode('h100', labelsOf(H100), { [GPU]: 8 }),
    simulatedNode('a100', labelsOf(A100), { [GPU]: 8 }),
  ];
  for (const object of objects) sim.write(object);
  let failure;
  const fail = (problem) => (failure ??= new Error(`${problem}, at ${Math.round(sim.time)} ms`));
  const run = async (duration) => {
    await sim.run(duration, () => failure);
    if (failure) throw failure;
  };
  const leadership = new Leadership(sim, 2, fail);
  return { sim, mode, hasModels, limits, groups: new Map(), leadership, fail, run, checksUntil: 0 };
}

/** Lets time pass until `problems` gives none. */
async function settle({ sim, groups, run }, problems) {
  const deadline = sim.time + TIME_TO_REST;
  for (let pause = 1000; ; pause = Math.min(2 * pause, 8000)) {
    await run(pause);
    const isBusy = sim.asked.size > 0 || [...groups.values()].some(({ isSettled }) => !isSettled);
    const [problem] = isBusy ? ['writes never ended'] : problems();
    if (problem === undefined) return;
    if (sim.time > deadline) throw new Error(`${problem}, at rest`);
  }
}

/** Gives a word for each notable thing that happened. */
export async function randomRun(seed) {
  const world = worldOf(seed);
  const { sim, mode, fail, run } = world;
  const { pick } = sim;
  const { addGroup, all: tenants } = tenantActions(world);
  const faults = faultActions(world);
  const calm = { latency: sim.latency, lag: sim.lag, mishap: sim.mishap, lands: sim.lands };
  let faultChance = mode.isOrderly ? 0 : 0.15;
  const served = new Set();
  // A group gets its room with its claim.
  const hasRoom = (object) =>
    object.kind === 'Pod'
      ? isRunning(object) && !world.groups.has(targetOf(object))
      : isGroupClaim(object) && isGranted(object);
  sim.afterWrite = (written) => {
    if (mode.isOrderly && !world.hasModels && hasRoom(written) && !served.has(written.metadata.uid)) {
      served.add(written.metadata.uid);
      [...overtaken(world, written)].forEach(fail);
    }
    for (const problem of brokenByWrite(world, written)) fail(problem);
    // A group is most at risk between the first write of its claim and the release of its last pod.
    if (isGroupClaim(written) && sim.random() < 2 * faultChance) sim.after(pick([0, 5, 300]), pick(faults));
  };
  if (mode.isOrderly) sim.onAsked = (object) => [...brokenByRequest(world, object)].forEach(fail);
  await run(1500);

  sim.latency = () => pick([1, 2, 5, 5, 50, 400]);
  sim.lag = () => pick([1, 1, 10, 200, mode.isOrderly ? 600 : 2500]);
  if (!mode.isOrderly) {
    sim.mishap = () => (sim.random() < 0.04 ? pick(['lost request', 'lost reply', 'late']) : undefined);
    sim.lands = () => (sim.random() < 0.1 ? pick([300, 5000, 30_000, Infinity]) : 1);
  }
  addGroup();
  for (let step = 0; step < STEPS; step++) {
    await run(pick([0, 10, 300, 1500, 1500, 4000, 12_000]));
    pick(sim.random() < faultChance ? faults : tenants)();
  }
  await run(Math.max(3000, world.checksUntil - sim.time));
  Object.assign(sim, calm);
  faultChance = 0;
  await settle(world, () => [...unreleased(world), ...leaks(world)]);

  // Everything that runs now succeeds, again and again, until all that could ever run has.
  for (const claim of sim.all(CLAIM).filter((one) => !isGroupClaim(one))) {
    const group = world.groups.get(targetOf(claim));
    if (group) group.hasLostReservation = true;
    sim.remove(claim);
  }
  while (canStillRun(world) || sim.all('Pod').some(isRunning)) {
    for (const one of sim.all('Pod').filter(isRunning)) succeed(world, one);
    await settle(world, () => unreleased(world));
    if (canStillRun(world) && !sim.all('Pod').some(isRunning)) await settle(world, () => leaks(world));
  }
  await settle(world, () => leaks(world));
  return sim.outcomes;
}
