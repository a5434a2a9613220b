import t from 'tap';
import { rowsOf } from '../../src/offline/simulate/simulation.ts';
import { job, nodes, queueing, RACK, replayed, replayedOn, teams } from './replaying.ts';

t.test('waits and use, in all, by team and by size', async (t) => {
  const { figures } = await replayed(
    [queueing(), ...teams(8), ...nodes(2)],
    [job('x', 8, 0, 60), job('y', 8, 0, 120, { limit: 60 }), job('z', 1, 30, 90, { namespace: 'b' })],
  );
  const waits = (jobs, mean, max) => ({
    jobs,
    neverStarted: 0,
    meanWaitHours: mean,
    p95WaitHours: max,
    maxWaitHours: max,
    evictions: 0,
  });
  t.strictSame(figures, {
    ...waits(3, 0.3333, 1),
    allocatedPercent: 54.6875,
    workLostPercent: 0,
    fewestDomainsPercent: null,
    timedOut: 1,
    backfilled: 0,
    estimates: { count: 0, late: 0, medianErrorHours: null, p95ErrorHours: null },
    byConsumer: [
      { kind: 'Team', name: 'a', ...waits(2, 0.5, 1), gpuHours: 16 },
      { kind: 'Team', name: 'b', ...waits(1, 0, 0), gpuHours: 1.5 },
    ],
    bySize: [
      { minGpus: 1, maxGpus: 1, ...waits(1, 0, 0) },
      { minGpus: 8, maxGpus: 15, ...waits(2, 0.5, 1) },
    ],
    stranded: 0,
    unfinishedJobs: [],
  });
});

t.test('an estimate is judged against the start', async (t) => {
  const { figures } = await replayed(
    [queueing(), ...teams(8), ...nodes(1)],
    [job('x', 8, 0, 30, { limit: 59.5 }), job('y', 8, 5, 10)],
  );
  t.strictSame(figures.estimates, { count: 1, late: 0, medianErrorHours: 0.5, p95ErrorHours: 0.5 });
});

t.test('without a number of pods, a job is as few equal ones as the nodes allow', async (t) => {
  const given = [8, 12, 9, 11, 16].map((gpus, i) => job(`j${i}`, gpus, i, 1));
  const { jobs } = await replayed(
    [queueing(), ...teams(99), ...nodes(2)],
    [...given, job('uneven', 7, 9, 1, { pods: 3 })],
  );
  t.strictSame(
    jobs.flatMap(rowsOf).map(({ pods, outcome }) => `${pods} ${outcome}`),
    [1, 2, 3, 11, 2, 3].map((pods) => `${pods} Succeeded`),
  );
});

t.test("a run without a topology is judged by the other's racks", async (t) => {
  const rest = [...teams(99), ...nodes(4)];
  const runs = await replayedOn(
    [
      [queueing(), ...rest],
      [queueing({ topology: [{ name: 'rack', nodeLabel: RACK }] }), ...rest],
    ],
    [job('x', 8, 0, 60), job('pair', 16, 1, 10), job('three', 24, 20, 10)],
  );
  t.strictSame(
    runs.map(({ figures }) => figures.fewestDomainsPercent),
    [50, 100],
  );
});
