// One seeded run in which every borrower always wants more, on the real planner and the real past use, with no faults.
// It throws unless the idle time goes to them by their shares, at every level. What it expects shares no code with Berth.
import { NO_MEMORY, planAtOnce } from '../../src/queue/planner.ts';
import { PastUseTracker } from '../../src/state/past-use-tracker.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { berth, GPU, grant, namespace, pod, range } from '../builders.ts';
import { TimedCluster } from '../cluster.ts';
import { sum } from '../queue/true-usage.ts';
import { generator } from '../../src/api/random.ts';
import { poolGrant, runningOn, sharingSpec, treeThenPool } from './builders.ts';

const HOUR = 3_600_000;
const HOURS = 96;
/** How far a side's part of all the idle time may be from its due: two of the longest jobs on each GPU, since jobs are whole. */
export const TOLERANCE = (2 * 4) / HOURS;
const KINDS = ['Team', 'Department', 'Division'];

/**
 * Each team has a `share`, the names of its `path` from itself up, and the `hours` that one of its jobs takes. One without
 * `hours` runs nothing, so its share is what is idle. The others hold their share throughout, and borrow a GPU at a time.
 */
function worldOf(seed) {
  const random = generator(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const pathOf = (i) => {
    const department = pick([0, 1, 2]);
    return [`t${i}`, `d${department}`, `v${department % 2}`].slice(0, 1 + (seed % 3));
  };
  const borrowers = range(pick([2, 3, 4])).map(() => ({ share: pick([1, 1, 2, 3]), hours: pick([2, 3, 4]) }));
  const lenders = pick([[1], [1], [2], [1, 1]]).map((share) => ({ share }));
  const teams = [...borrowers, ...lenders].map((team, i) => ({ ...team, path: pathOf(i) }));
  return { teams, halfLife: pick([undefined, undefined, '72h']) };
}

const shareOf = (teams) => sum(teams, ({ share }) => share);
const isBorrower = ({ hours }) => hours !== undefined;

/** The teams of each side at one level. */
function sidesAt(level, teams) {
  const names = new Set(teams.map(({ path }) => path[level]));
  return [...names].map((name) => ({ name, level, teams: teams.filter(({ path }) => path[level] === name) }));
}

/** Divides some GPUs among the sides that want any, by their shares, and each side's part among those below it. */
function* duesOf(teams, level, gpus) {
  const sides = level < 0 ? [] : sidesAt(level, teams).filter((side) => side.teams.some(isBorrower));
  for (const side of sides) {
    const due = (gpus * shareOf(side.teams)) / sum(sides, (one) => shareOf(one.teams));
    yield { ...side, due, hasRival: sides.length > 1 };
    yield* duesOf(side.teams, level - 1, due);
  }
}

function objectsOf({ teams, halfLife }) {
  const kinds = KINDS.slice(0, teams[0].path.length);
  const spec = sharingSpec(
    { shares: kinds, minRunTime: '10m', halfLife },
    { consumers: treeThenPool(kinds) },
  );
  const labelsOf = (path) =>
    Object.fromEntries(kinds.map((kind, level) => [kind.toLowerCase(), path[level]]));
  return [
    ...teams.map(({ path }) => namespace(path[0], labelsOf(path))),
    poolGrant({ gpu: shareOf(teams) }),
    ...kinds.flatMap((kind, level) =>
      sidesAt(level, teams).map((side) =>
        grant(side.name, { gpu: shareOf(side.teams), 'gpu/preemptible': 100 }, { kind }),
      ),
    ),
    berth('DeviceProfile', 'gpu', { extendedResources: [GPU], ...spec }),
  ];
}

/** Gives the GPU-hours that each borrower has borrowed. */
function borrowedIn(world, idle) {
  let [hour, made, memory] = [0, 0, NO_MEMORY];
  const now = () => hour * HOUR;
  const cluster = new TimedCluster(now);
  for (const object of objectsOf(world)) cluster.store(object);
  const pastUse = new PastUseTracker(cluster.view).of;
  const borrowers = world.teams.filter(isBorrower);
  const borrowed = new Map(borrowers.map((team) => [team, 0]));
  /** By the name of its pod. */
  const jobs = new Map();
  const submit = (team) => {
    const metadata = { annotations: { 'berth.dev/workload': JSON.stringify({ preemptible: true }) } };
    const object = cluster.store(
      pod(team.path[0], `job-${made++}`, { gpus: 1, gates: ['berth.dev/quota'], metadata }),
    );
    jobs.set(object.metadata.name, { team, object });
  };
  const start = (job) => {
    const released = { ...job.object, spec: { ...job.object.spec, schedulingGates: undefined } };
    job.object = cluster.store(runningOn(released, 'n', now()));
    job.endsAt = hour + job.team.hours;
    borrowed.set(job.team, borrowed.get(job.team) + Math.min(job.endsAt, HOURS) - hour);
    submit(job.team);
  };
  for (const team of borrowers) {
    cluster.store(runningOn(pod(team.path[0], 'firm', { gpus: team.share }), 'n', now()));
    for (let i = 0; i < idle; i++) submit(team);
  }
  while (hour < HOURS) {
    const snapshot = queueSnapshotOf(cluster.view, { workloads: new Map(), mayEvict: true, pastUse });
    const plan = planAtOnce(snapshot, memory);
    memory = plan.memory;
    for (const step of plan.steps.filter(({ type }) => type !== 'wait')) {
      if (step.type !== 'release')
        throw new Error(`past use caused a step of type ${step.type}, in hour ${hour}`);
      start(jobs.get(step.pod.name));
    }
    const running = [...jobs.values()].filter(({ endsAt }) => endsAt !== undefined);
    if (running.length !== idle)
      throw new Error(`${running.length} of ${idle} idle GPUs are lent, in hour ${hour}`);
    hour = Math.min(...running.map(({ endsAt }) => endsAt));
    for (const { object } of running.filter(({ endsAt }) => endsAt === hour)) {
      cluster.remove(object);
      jobs.delete(object.metadata.name);
    }
  }
  return borrowed;
}

const percent = (part) => `${(100 * part).toFixed(1)}%`;

/** Gives a word for each side that had a rival, and for how far the worst was off. `given` has what is not left to the seed. */
export async function randomRun(seed, given = {}) {
  const world = { ...worldOf(seed), ...given };
  const { teams } = world;
  const idle = shareOf(teams.filter((team) => !isBorrower(team)));
  const borrowed = borrowedIn(world, idle);
  const outcomes = [];
  let worst = 0;
  for (const side of duesOf(teams, teams[0].path.length - 1, shareOf(teams))) {
    const borrowers = side.teams.filter(isBorrower);
    const due = (side.due - shareOf(borrowers)) / idle;
    const had = sum(borrowers, (team) => borrowed.get(team)) / (idle * HOURS);
    worst = Math.max(worst, Math.abs(had - due));
    if (worst > TOLERANCE)
      throw new Error(
        `unfair: ${KINDS[side.level]} ${side.name} had ${percent(had)} of the idle time, and its due is ${percent(due)}`,
      );
    if (side.hasRival) outcomes.push(`a ${KINDS[side.level]} had its due beside a rival`);
  }
  return [...outcomes, `off by at most ${Math.ceil(100 * worst)}%`];
}
