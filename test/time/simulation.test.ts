import t from 'tap';
import { range } from '../builders.ts';
import { unreachedBy } from '../seeds.ts';
import { judge } from './simulation-promises.ts';
import { BEGINNING, worldOf } from './simulation-world.ts';
import { randomRun, unitsOf } from './simulation.ts';

t.test('no unit starts later than it was told, whatever passes it, and all run in the end', async (t) => {
  const wanted = [
    /^first estimate judged/,
    /^passed unit judged/,
    /^pod backfilled by its end/,
    /^group backfilled by its end/,
    /^no estimate: NoTimeLimit/,
    /^no estimate: NotAtFront/,
  ];
  t.strictSame(await unreachedBy('time', randomRun, 20, wanted), []);
});

t.test("a backfill leaves another team's borrower the room of its estimate", async (t) => {
  const jobs = [
    { team: 'b', gpus: 4, limit: 7200 },
    { team: 'b', gpus: 4, limit: 7200 },
    { team: 'a', gpus: 4, limit: 300 },
    { team: 'a', gpus: 8, limit: 300, isPreemptible: true },
    { team: 'b', gpus: 8, limit: 300, isPreemptible: true, size: 2 },
    { team: 'b', gpus: 4, limit: 1200, isPreemptible: true },
  ].map((job, id) => ({
    id,
    size: 1,
    grace: 0,
    isPreemptible: false,
    submittedAt: BEGINNING + id,
    bindsAfter: 0,
    runsFor: job.limit,
    ...job,
  }));
  const teams = ['a', 'b'];
  const limits = [
    ...teams.map((team) => ({ of: { team, isPreemptible: false }, type: 'gpu', amount: 8 })),
    { of: {}, type: 'gpu', amount: 16 },
  ];
  const nodes = [{ name: 'n0', gpus: 16, model: 'h100', rack: 'rack-0' }];
  const units = unitsOf({ teams, nodes, limits, jobs, isPlaced: false, hasSharing: true });
  t.strictSame(
    units.filter(({ job }) => job.id === 3 || job.id === 5).map(({ released }) => released.time - BEGINNING),
    [302, 602],
  );
});

const eachStep = (change) => (world) => unitsOf(world, (steps) => steps.map(change));
const toldInstead = (start) => eachStep((step) => (step.start ? { ...step, start } : step));

/** The planner is told a quarter of each short job's true limit, so it backfills what does not end in time. */
function withShortJobsOverrunning(world) {
  const jobs = world.jobs.map((job) =>
    job.limit < 3600 ? { ...job, limit: Math.ceil(job.limit / 4) } : job,
  );
  return unitsOf({ ...world, jobs });
}

for (const [what, problem, pace, run] of [
  [
    'an estimate is a second too early',
    /^late: /,
    'prompt',
    eachStep((step) => (step.start?.at ? { ...step, start: { at: step.start.at - 1000 } } : step)),
  ],
  [
    'a unit that passed another is still there when that one is due',
    /^delayed: /,
    'late',
    withShortJobsOverrunning,
  ],
  ['the same happens where other jobs end early', /^delayed: /, 'early', withShortJobsOverrunning],
  [
    'a backfill allows no time to bind',
    /^overran: /,
    'late',
    (world) => unitsOf({ ...world, jobs: world.jobs.map((job) => ({ ...job, runsFor: job.runsFor + 60 })) }),
  ],
  [
    'a time limit is said to be missing',
    /^no estimate: .* in its way/,
    'prompt',
    toldInstead({ unknown: 'NoTimeLimit' }),
  ],
  [
    'the first unit is said to be far back',
    /^no estimate: .* at the front/,
    'prompt',
    toldInstead({ unknown: 'NotAtFront' }),
  ],
  ['a wait has no estimate and no cause', /^no estimate: .* no cause/, 'prompt', toldInstead(undefined)],
  [
    'no group is started',
    /^never ran: /,
    'prompt',
    (world) => unitsOf(world, (steps) => steps.filter(({ type }) => type !== 'startGroup')),
  ],
])
  t.test(`the checks fail if ${what}`, async (t) => {
    const isFound = range(30).some((seed) => {
      const world = worldOf(seed, { pace, hasSharing: false, hasUnlimited: false });
      return judge(world, run(world)).problems.some((one) => problem.test(one));
    });
    t.ok(isFound);
  });
