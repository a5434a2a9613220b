// One seeded run of some hours in which nodes and members fail, with the real queue. It throws if a promise is broken.
import { follow } from './following.ts';
import { NODE_SIZE } from './model-nodes.ts';
import { addWorkload } from './model-workload.ts';
import { anyRequest, rackActions, racksOf, restoreLabels, startUnderStream } from './random-racks.ts';
import { isWhole, runningOf } from './true-state.ts';
import { BORROWER, MINUTE, OWNERS, worldOf } from './world.ts';

const STEPS = 14;
/** The longest start, back-off and wait after a take-back that a run can have, with some to spare. */
const TIME_TO_REST = 120 * MINUTE;

export const addSingle = (world, team, gpus = world.pick([2, NODE_SIZE])) =>
  addWorkload(world, team, { kind: 'Single', size: 1, gpus, isPreemptible: team === BORROWER });

function addGroup(world) {
  const { pick, random, limits } = world;
  const [team, kind] = [
    pick(['a', ...OWNERS]),
    pick(['Job', 'Job', 'Job', 'StatefulSet', 'StatefulSet', 'Operator', 'Bare']),
  ];
  const shapes = [2, 3, 4].flatMap((size) => [2, NODE_SIZE, NODE_SIZE].map((gpus) => ({ size, gpus })));
  const { size, gpus } = pick(shapes.filter((shape) => shape.size * shape.gpus <= limits[team]));
  addWorkload(world, team, {
    ...{ kind, size, gpus },
    minSize: ['Job', 'Operator'].includes(kind) && size > 2 && random() < 0.3 ? 2 : undefined,
    isPreemptible: kind !== 'Bare' && random() < 0.1,
    backOff: kind === 'StatefulSet' ? 0 : pick([0, 10_000, 160_000, 360_000, 20 * MINUTE]),
    timeToEnd: pick([undefined, undefined, undefined, 4 * MINUTE]),
    badIndex: random() < 0.25 ? pick([0, size - 1]) : undefined,
    slowStart: pick([undefined, undefined, undefined, undefined, 5 * MINUTE, 40 * MINUTE]),
    hasInit: random() < 0.3,
    topology: world.hasRacks ? anyRequest(world, { size, gpus }) : undefined,
  });
}

function actionsOf(world) {
  const { sim, pick, nodes, workloads, leadership } = world;
  const withSome = (candidates, act) => () => {
    const chosen = pick(candidates());
    if (chosen) act(chosen);
  };
  const withWorkload = (test, act) =>
    withSome(() => workloads.filter((one) => !one.isStopped && test(one)), act);
  const isRunningGroup = (one) => one.isGroup && runningOf(one).length > 0;
  const withMemberNode = (act) =>
    withSome(
      () =>
        workloads
          .filter(isRunningGroup)
          .flatMap(runningOf)
          .map(({ spec }) => spec.nodeName),
      act,
    );
  const crash = withWorkload(isRunningGroup, (one) =>
    nodes.crash(pick(runningOf(one)), pick([10_000, 5 * MINUTE])),
  );
  const hasFixedSize = ({ options }) => ['Job', 'StatefulSet'].includes(options.kind) && !options.minSize;
  return [
    () => addGroup(world),
    () => addGroup(world),
    () => addSingle(world, pick(OWNERS)),
    () => addSingle(world, 'a'),
    () => [1, 2, 3].forEach(() => addSingle(world, BORROWER)),
    crash,
    crash,
    withMemberNode((node) => (nodes.drain(node), sim.outcomes.push('node drained'))),
    withMemberNode((node) => (nodes.kill(node), sim.outcomes.push('node died'))),
    withSome(
      () => [...nodes.states.keys()].filter((node) => !nodes.open.includes(node)),
      (node) => nodes.restore(node),
    ),
    withWorkload(
      () => true,
      (one) => one.stop(),
    ),
    withWorkload(
      (one) => one.options.kind === 'Job' && hasFixedSize(one) && one.wanted > 1 && isWhole(one),
      (one) => nodes.succeed(pick(runningOf(one))),
    ),
    withWorkload(
      (one) => hasFixedSize(one) && one.wanted > 2 && !one.options.topology?.segmentSize,
      (one) => one.scaleDown(),
    ),
    withWorkload(
      (one) => one.options.kind === 'Operator' && isRunningGroup(one),
      (one) => one.surplus++,
    ),
    () => leadership.term && leadership.crash(leadership.term.replica),
    ...(world.hasRacks ? [() => addGroup(world), ...rackActions(world)] : []),
  ];
}

/** With every node back and every image there, each group in turn must become whole. It then ends. */
async function finish(world) {
  const { sim, nodes, workloads, run } = world;
  restoreLabels(world);
  for (const node of nodes.states.keys()) nodes.restore(node);
  for (const { options } of workloads)
    Object.assign(options, { badIndex: undefined, slowStart: undefined, backOff: 0 });
  const left = () => workloads.filter(({ isStopped }) => !isStopped);
  const deadline = sim.time + TIME_TO_REST;
  while (left().length > 0) {
    for (const one of left()) if (!one.isGroup || one.options.kind === 'Bare' || isWhole(one)) one.stop();
    await run(20_000);
    if (sim.time > deadline) throw new Error(`never whole: ${left().map(({ name }) => name)}`);
  }
}

/** Gives a word for each notable thing that happened. */
export async function randomRun(seed) {
  const world = worldOf(seed, seed % 3 === 0 ? racksOf(seed) : {});
  const { sim, pick, run } = world;
  follow(world);
  await run(2000);
  sim.latency = () => sim.pick([1, 2, 5, 5, 50, 200]);
  sim.lag = () => sim.pick([1, 1, 10, 200, 600]);
  const actions = actionsOf(world);
  addGroup(world);
  await run(pick([0, 5000]));
  // In half of the runs no node stays idle.
  for (let i = pick([0, world.nodes.open.length]); i > 0; i--) addSingle(world, BORROWER);
  for (let step = 0; step < STEPS; step++) {
    await run(pick([300, 10_000, 10_000, MINUTE, MINUTE, 3 * MINUTE, 3 * MINUTE, 17 * MINUTE]));
    world.disturbedAt = sim.time;
    pick(actions)();
  }
  await run(pick([3, 35]) * MINUTE);
  await finish(world);
  if (world.hasRacks) await startUnderStream(world);
  return sim.outcomes;
}
