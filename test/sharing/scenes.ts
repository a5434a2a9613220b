// Arrivals that chance alone seldom lines up. Each scene begins on an empty cluster, and is judged by the same promises as the rest of a run.
import { accountOf } from '../../src/quota/account.ts';
import { range } from '../builders.ts';
import { sum } from '../queue/true-usage.ts';
import { IDLE_PLANS } from './entitled-waits.ts';
import { isBoundWhole } from './placement-promises.ts';
import { MIN_RUN_TIME } from './promises.ts';
import { pathOf, sidesBetween } from './share-tree.ts';
import { H100S, isReleased } from './true-holdings.ts';
import { capacityOf } from './true-room.ts';
import { TEAMS } from './world.ts';

/** Long enough for loans to be released and bound, and to have their minRunTime. */
const AGE = MIN_RUN_TIME + 2000;

/** Any order of the teams. */
const anyOrder = ({ pick }) => pick(range(3).map((i) => [...TEAMS.slice(i), ...TEAMS.slice(0, i)]));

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
  const [hoarder, second, third] = anyOrder({ pick });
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

/** Fills the pool with loans of one and two GPUs, a team at a time. `optionsOf` gives what else each has. */
function fillPool({ pick, pool, keepFree, cap }, add, [first, second], optionsOf = () => ({})) {
  const lent = pool.gpu - (keepFree.gpu ?? 0);
  const ofFirst = Math.min(lent, cap, pick([3, 4, 5, 6, 8]));
  for (const [team, amount] of [
    [first, ofFirst],
    [second, lent - ofFirst],
  ])
    for (let left = amount; left > 0;) {
      const shape = pick(
        [{ gpus: 1 }, { gpus: 2 }, { gpus: 2 }, { gpus: 2, size: 2 }].filter(
          ({ gpus, size = 1 }) => gpus * size <= left,
        ),
      );
      add(team, { isPreemptible: true, ...shape, ...optionsOf() });
      left -= shape.gpus * (shape.size ?? 1);
    }
}

/** Old loans of several sizes fill the pool, and one unit comes. Some sets of victims would do more harm than others. */
async function choiceOfVictims(world, add) {
  const { pick, run } = world;
  const teams = anyOrder(world);
  fillPool(world, add, teams, () => ({ priority: pick([0, 10]) }));
  await run(AGE + 3000);
  add(teams[2], {
    isPreemptible: pick([true, true, false]),
    ...pick([{ gpus: 1 }, { gpus: 2 }, { size: 3 }]),
  });
}

/** Every loan has a PodDisruptionBudget, and an owner comes, sometimes while they are young. */
async function protectedLoans(world, add) {
  const { pick, run, teams } = world;
  const [owner, ...borrowers] = TEAMS.toSorted((a, b) => teams[b].gpu - teams[a].gpu);
  fillPool(world, add, borrowers.toReversed(), () => ({ isProtected: true }));
  await run(pick([1000, AGE]));
  add(owner, { isPreemptible: pick([true, false]), ...pick([{ gpus: 2 }, { size: 3 }]) });
}

/** Every team wants more than it can have, for long enough to evict by priority and to rebalance several times over. */
async function contest(world, add) {
  const { pick, run, anyPriority } = world;
  const teams = anyOrder(world);
  fillPool(world, add, teams, () => ({ ownPriority: anyPriority() }));
  await run(1500);
  for (const team of [...teams, teams[0], teams[2]])
    add(team, { isPreemptible: true, gpus: pick([1, 2]), ownPriority: anyPriority() });
  await run(20_000);
}

/** The team with the largest share stays away. One of the others borrows all that it can, and then the second wants as much. */
async function lateBorrower({ pick, run, teams, cap }, add) {
  const borrowers = TEAMS.toSorted((a, b) => teams[a].gpu - teams[b].gpu).slice(0, 2);
  for (const team of pick([borrowers, borrowers, borrowers.toReversed()])) {
    for (const gpus of [1, 1, 2, 2, 2].slice(0, cap === 8 ? 5 : 4)) add(team, { isPreemptible: true, gpus });
    await run(1500);
  }
  await run(20_000);
}

/** Each borrower that a stream of another team's pods could starve, with the most that it can ask for beside that team's share. */
const largeBorrowersIn = (world) =>
  TEAMS.flatMap((team) =>
    TEAMS.filter((sender) => sender !== team).flatMap((sender) => {
      const apart = pathOf(world, sender).filter(({ teams }) => !teams.includes(team));
      const common = pathOf(world, sender).filter(({ teams }) => teams.includes(team));
      const room = Math.min(
        world.pool.gpu - (world.keepFree.gpu ?? 0),
        ...common.map(({ limits }) => limits['gpu/preemptible']),
      );
      const lent = room - Math.max(...apart.map(({ limits }) => limits.gpu));
      const size = Math.min(3, Math.floor(lent / 2));
      const mayStarve =
        size > 1 && 2 * size > world.teams[team].gpu && 2 * size + world.cap > world.pool.gpu + 2;
      // A group takes one model, and the sender's share entitles it to some of each.
      const ofEachModel = sum(world.nodeSizes, (gpus) => gpus);
      const isSplit =
        world.isPlaced && world.hasModels && ofEachModel < 2 * size + world.teams[sender].gpu / 2;
      // With no share, it waits for its past use to fade first.
      return mayStarve && !isSplit && world.teams[team].gpu > 0 ? [{ team, sender, size }] : [];
    }),
  );

/** For its share, where the two are compared. The other's borrowers then go first. */
function hasMorePastUse(world, team, other) {
  const [own, others] = sidesBetween(world, team, other).map(
    ({ kind, name, limits }) =>
      world.leadership.term.queue.pastUse.of(accountOf({ kind, name }, 'gpu')) / limits.gpu,
  );
  return own > others;
}

/** A group can only borrow. Small borrowers end one at a time, and another is always waiting, so the pool never has room for it by chance. */
async function largeBorrower(world, add, stop) {
  const { sim, pick, run, fail } = world;
  const { team, sender, size } = pick(largeBorrowersIn(world));
  const addSmall = () => add(sender, { isPreemptible: true, gpus: 2 });
  const smalls = range(5).map(addSmall);
  const turn = 2000;
  await run(turn);
  // DRA claims that take any model would need that many H100s.
  const large = add(team, { isPreemptible: true, gpus: 2, size, isDra: false });
  // It keeps room after a minRunTime. Each small pod that has started by then has to end, and an autoscaler may be slow.
  const patience = MIN_RUN_TIME + IDLE_PLANS + 6 * turn + 6000;
  let aheadSince = sim.time;
  while (!large.pods.some(isReleased)) {
    if (hasMorePastUse(world, team, sender)) aheadSince = sim.time;
    if (sim.time > aheadSince + patience)
      fail(`starved: ${large.name} did not borrow under a stream of small borrowers`);
    await run(turn);
    const oldest = smalls
      .filter((one) => one.pods.some(isReleased))
      .toSorted((a, b) => a.releasedAt - b.releasedAt)[0];
    stop(oldest);
    if (oldest) smalls.push(addSmall());
  }
  sim.outcomes.push('large borrower started under a stream');
}

export function scenesFor(world) {
  const { hasUsers, hasModels, isOrderly, isPlaced, shape, departmentShares } = world;
  // A sibling's firm pods could fill the department of the large pod.
  const isShortOfShare = shape.length > 0 && departmentShares === 'less';
  return [
    ...(isOrderly && isPlaced ? [slowVictims, ...(isShortOfShare ? [] : [steadyStream])] : []),
    ...(hasUsers ? [userAtLimit] : []),
    ...(hasModels ? [isOrderly ? scarceModel : splitGroup] : []),
    ...(isOrderly ? [latecomers] : []),
    ...(isOrderly && !isPlaced && !hasModels ? [choiceOfVictims, choiceOfVictims, choiceOfVictims] : []),
    ...(isOrderly && world.maxEnding !== undefined && world.maxProtectionTime ? [protectedLoans] : []),
    ...(isOrderly && (world.hasPriorities || world.rebalanceAfter) ? [contest] : []),
    ...(isOrderly && world.rebalanceAfter ? [lateBorrower, lateBorrower] : []),
    ...(isOrderly && largeBorrowersIn(world).length > 0 ? [largeBorrower] : []),
  ];
}
