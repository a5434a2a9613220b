// Arrivals that chance alone seldom lines up. Each scene begins on an empty cluster, and is judged by the same promises as the rest of a run.
import { range } from '../builders.ts';
import { isBoundWhole } from './placement-promises.ts';
import { MIN_RUN_TIME } from './promises.ts';
import { H100S } from './true-holdings.ts';
import { capacityOf } from './true-room.ts';
import { TEAMS } from './world.ts';

/** Long enough for loans to be released and bound, and to have their minRunTime. */
const AGE = MIN_RUN_TIME + 2000;

/** A unit lacks room in both its user's limit and its team's. A smaller one of another user comes behind it, and fits. */
async function userAtLimit({ pick, run, users, teams }, add) {
  const team = pick(TEAMS.filter((one) => teams[one].gpu >= 3));
  const [user, other] = pick([Object.keys(users), Object.keys(users).reverse()]);
  const isPreemptible = pick([true, false]);
  const type = isPreemptible ? 'gpu/preemptible' : 'gpu';
  // One GPU of the team's limit stays free, and at most one of the user's.
  const ofTeam = teams[team][type] - 1;
  const ofUser = Math.min(ofTeam, users[user][type]);
  for (const i of range(ofTeam)) add(team, { isPreemptible, user: i < ofUser ? user : undefined });
  await run(2000);
  add(team, { isPreemptible, user, ...pick([{ gpus: 2 }, { size: 2 }]) });
  await run(pick([1000, 2000]));
  add(team, { isPreemptible, user: pick([other, undefined]) });
}

/** Loans hold every H100 while the pool has room in all, so only the shares of that model can decide. */
async function scarceModel({ pick, run, pool }, add) {
  const [hoarder, second, third] = pick(range(3).map((i) => [...TEAMS.slice(i), ...TEAMS.slice(0, i)]));
  const loan = { isPreemptible: true, model: 'h100' };
  for (const i of range(pool[H100S])) add(i === 0 ? pick([hoarder, second]) : hoarder, loan);
  for (let left = pick([0, 2, 3]); left > 0; left--) add(second, { ...loan, model: 'a100' });
  await run(AGE);
  add(third, { ...loan, isPreemptible: pick([true, true, false]), gpus: pick([1, 1, 2]) });
}

/** Loans fill the pool, and more units arrive while the first claimant's victims are ending. */
async function latecomers({ pick, run, pool, teams }, add) {
  const [owner, ...borrowers] = TEAMS.toSorted((a, b) => teams[b].gpu - teams[a].gpu);
  const loan = { isPreemptible: true, gpus: 2, priority: 10 };
  for (const i of range(pool.gpu / 2 - 1)) add(borrowers[i === 0 ? 0 : 1], loan);
  // This one would go first, but for any PodDisruptionBudget.
  add(borrowers[1], { ...loan, priority: 0, isProtected: true });
  await run(AGE);
  add(owner, { isPreemptible: pick([true, false]), gpus: 2 });
  await run(pick([700, 1200]));
  add(owner, { isPreemptible: pick([true, false]), gpus: pick([1, 2]), priority: 10 });
}

/** A group takes either model, and there are H100s for only some of its pods. Its leader dies as it starts, and meanwhile H100s are freed and wanted. */
async function splitGroup(world, add, stop) {
  const { pick, run, teams, workloads } = world;
  const [team, rival] = TEAMS;
  const isPreemptible = teams[team][H100S] >= 3 || pick([true, false]);
  add(rival, { isPreemptible: true, model: 'h100', gpus: 2 });
  const holder = workloads.at(-1);
  await run(2000);
  world.crashesAtStart = 1;
  add(team, { isPreemptible, size: 3, gpus: isPreemptible ? 2 : 1, isDra: false });
  await run(pick([500, 2000]));
  if (pick([true, false])) stop(holder);
  add(pick([team, rival]), { isPreemptible: true, model: 'h100', priority: 10 });
}

/** Loans fill the nodes of one model, and are slow to end for their owner. Meanwhile another team wants a node of the other. */
async function slowVictims(world, add) {
  const { pick, run, teams, nodeSizes } = world;
  const [owner, bystander, borrower] = TEAMS.toSorted((a, b) => teams[b].gpu - teams[a].gpu);
  // CPU fills what the pool's GPUs would not.
  for (const [i, size] of nodeSizes.entries())
    add(borrower, {
      isPreemptible: true,
      model: 'a100',
      gpus: i === 0 ? Math.min(size, 3) : 1,
      cpus: capacityOf({ size }).cpus,
    });
  await run(AGE);
  world.timeToEnd = 15_000;
  add(owner, { isPreemptible: pick([true, false]), model: 'a100' });
  await run(2000);
  add(bystander, { isPreemptible: pick([true, false]), model: 'h100' });
  await run(world.timeToEnd);
  world.timeToEnd = undefined;
}

/** A pod needs a whole node. Small ones keep coming for the same nodes, so that none would ever be empty by chance. */
async function steadyStream(world, add, stop) {
  const { sim, pick, run, teams, nodeSizes, fail } = world;
  const [owner, ...others] = TEAMS.toSorted((a, b) => teams[b].gpu - teams[a].gpu);
  const isPreemptible = pick([true, false]);
  const senders = others.filter((team) => isPreemptible || teams[team].gpu > 0);
  /** By small pod: how many seconds it has left to run. */
  const running = new Map();
  const stream = async () => {
    const model = isPreemptible ? pick(['a100', 'a100', 'h100']) : 'a100';
    if (running.size < 6) running.set(add(pick(senders), { isPreemptible, model }), pick([3, 4, 6]));
    for (const [small, secondsLeft] of running) {
      if (isBoundWhole(small)) running.set(small, secondsLeft - 1);
      if (secondsLeft === 0) stop(small);
      if (small.isStopped) running.delete(small);
    }
    await run(1000);
  };
  for (let second = 0; second < 5; second++) await stream();
  const { cpus } = capacityOf({ size: nodeSizes[0] });
  const large = add(owner, { isPreemptible: pick([true, false]), model: 'a100', gpus: 2, cpus });
  for (let waited = 0; !isBoundWhole(large); waited++) {
    if (waited > 30) fail(`starved: ${large.name} did not start under a stream of small pods`);
    await stream();
  }
  sim.outcomes.push('large pod started under a stream');
}

export const scenesFor = ({ hasUsers, hasModels, isOrderly, isPlaced }) => [
  ...(isOrderly && isPlaced ? [slowVictims, steadyStream] : []),
  ...(hasUsers ? [userAtLimit] : []),
  ...(hasModels ? [isOrderly ? scarceModel : splitGroup] : []),
  ...(isOrderly ? [latecomers] : []),
];
