import t from 'tap';
import { sum } from '../queue/true-usage.ts';
import { countOutcomes } from '../seeds.ts';
import { follow } from './following.ts';
import { addWorkload, stopWorkload } from './model-cluster.ts';
import { isBoundWhole } from './placement-promises.ts';
import { anyShape } from './random-run.ts';
import { mostOf } from './true-holdings.ts';
import { TEAMS, worldOf } from './world.ts';

const HOUR = 3_600_000;
const STEP = 5000;
/** The teams take turns at wanting the whole pool. */
const SHIFT = 1_200_000;

t.test('through an hour of churn, every reclaim starts its claimant', async (t) => {
  const world = worldOf(1, {
    ...{ nodePool: 'Fixed', isPlaced: true, nodeSizes: [4, 4], cap: 8, scale: 2, isWide: false },
    ...{ hasFaults: false, hasModels: false, hasDra: false, hasUsers: false },
    ...{ whenExhausted: 'Queue', maxEnding: undefined },
  });
  const { sim, random, pick, run } = world;
  follow(world);
  /** By workload: how much longer it has to run. */
  const jobs = new Map();
  const submit = (team, shape, isPreemptible, duration) => {
    const options = { ...shape, isPreemptible, isDra: false, priority: 0, isProtected: false };
    jobs.set(addWorkload(world, team, options), duration);
  };
  const gpusAskedBy = (team) => sum([...jobs.keys()], (job) => (job.team === team ? mostOf(job) : 0));
  await run(STEP);
  while (sim.time < HOUR) {
    const turn = Math.floor(sim.time / SHIFT);
    const [borrower, ...owners] = TEAMS.map((_, i) => TEAMS[(turn + i) % TEAMS.length]);
    const small = { size: pick([1, 1, 1, 2]), gpus: pick([1, 2]), cpus: pick([1, 4]) };
    if (gpusAskedBy(borrower) < world.pool.gpu - 1)
      submit(borrower, small, true, pick([SHIFT / 4, SHIFT / 2]));
    const [owner, shape] = [pick(owners), anyShape(world)];
    if (gpusAskedBy(owner) + shape.size * shape.gpus <= world.teams[owner].gpu && random() < 0.25)
      submit(owner, shape, pick([true, false]), pick([5000, 10_000, 30_000]));
    await run(STEP);
    for (const [job, left] of jobs) {
      if (isBoundWhole(job)) jobs.set(job, left - STEP);
      if (left <= 0) stopWorkload(world, job);
      if (job.isStopped) jobs.delete(job);
    }
  }
  await run(30_000);
  const counts = {};
  countOutcomes(counts, sim.outcomes);
  t.ok(counts.reclaim >= 36, `there were ${counts.reclaim} reclaims`);
  t.equal(counts['reclaim started its claimant'], counts.reclaim);
});
