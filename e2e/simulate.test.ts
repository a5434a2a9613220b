// A scripted day of jobs on the real control plane, exported with `berth jobs`, and replayed with `berth simulate`.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import t from 'tap';
import { job, TOGETHER } from '../test/builders.ts';
import { PREEMPTIBLE } from '../test/sharing/builders.ts';
import { poolOf } from './lending.ts';
import { queueOf } from './queueing.ts';
import { BERTH, run, waitFor, World } from './world.ts';

const world = await World.start(t, { fleet: false });
const { running, end } = queueOf(world);
const { teams, asking } = await poolOf(world, 'gpu', {
  shares: [4, 4],
  pool: 8,
  nodes: [4, 4],
  nodePool: 'Fixed',
  sharing: { maxGracePeriod: '1s' },
});
const [a, b] = teams;

const jobOf = (ns, name, pods, count, labels = {}) => job(ns, name, pods, { ...asking({ count }), labels });
const JOBS = {
  sweep: jobOf(b, 'sweep', 1, 4, PREEMPTIBLE),
  pair: jobOf(b, 'pair', 2, 2, { ...PREEMPTIBLE, ...TOGETHER }),
  small: jobOf(b, 'small', 1, 2, PREEMPTIBLE),
  train: jobOf(a, 'train', 1, 4),
  eval: jobOf(a, 'eval', 1, 4),
};

const isOf = (name) => (pod) => pod.metadata.ownerReferences[0].name === name;
const podsOf = async (name, list) => (await list(JOBS[name].metadata.namespace)).filter(isOf(name));
const has = (name, what, test) =>
  waitFor(
    `${name} ${what}`,
    async () => (await podsOf(name, world.pods)).filter(test).length === JOBS[name].spec.parallelism,
  );
const runs = (name) =>
  has(name, 'to run', ({ metadata, status }) => status.phase === 'Running' && !metadata.deletionTimestamp);
const waits = (name) => has(name, 'to wait', ({ spec }) => spec.schedulingGates);
const submit = (name) => world.mustCreate(JOBS[name]);
const finish = async (name) => end('Succeeded', ...(await podsOf(name, running)));

/** Two ends can come four seconds closer: a replay gives an evicted pod its second of grace, and three times are cut short. */
const ROUNDING = 5000;
let slowest = 0;
/**
 * The export has whole seconds, and a replay has none of the delays of a control plane. So for their order to be the
 * same, the events of the day must be further apart than those delays can add up to.
 */
async function event(act, ...outcomes) {
  const began = Date.now();
  await act();
  for (const outcome of outcomes) await outcome();
  slowest = Math.max(slowest, Date.now() - began);
  const next = Date.now() + ROUNDING + slowest;
  await waitFor('the time of the next event', () => Date.now() > next, { timeout: 60_000 });
}

/** The order of starts, and what was evicted. */
const storyOf = (csv) =>
  parse(csv, { columns: true })
    .sort((x, y) => Date.parse(x.started) - Date.parse(y.started))
    .map(({ name, pods, gpus, outcome }) => `${name}, ${gpus} in ${pods}: ${outcome}`);

await t.test('a replay of what berth jobs exports has the same starts and evictions', async (t) => {
  await event(
    () => submit('sweep'),
    () => runs('sweep'),
  );
  await event(
    () => submit('pair'),
    () => runs('pair'),
  );
  await event(
    () => submit('small'),
    () => waits('small'),
  );
  await event(
    () => submit('train'),
    () => runs('train'),
    () => waits('pair'),
  );
  await event(
    () => submit('eval'),
    () => waits('eval'),
  );
  await event(
    () => finish('sweep'),
    () => runs('small'),
  );
  await event(
    () => finish('train'),
    () => runs('eval'),
  );
  await event(
    () => finish('small'),
    () => runs('pair'),
  );
  for (const name of ['eval', 'pair']) await finish(name);

  const story = [
    'sweep, 4 in 1: Succeeded',
    'pair, 4 in 2: Evicted',
    'train, 4 in 1: Succeeded',
    'small, 2 in 1: Succeeded',
    'eval, 4 in 1: Succeeded',
    'pair, 4 in 2: Succeeded',
  ];
  const exported = await waitFor(
    'every job to be in the history',
    async () => {
      const { stdout } = await world.berth(['jobs', '-o', 'csv']);
      return stdout.split('Succeeded').length > 5 && stdout;
    },
    { timeout: 60_000 },
  );
  t.strictSame(storyOf(exported), story, 'on the control plane');

  const folder = t.testdir();
  const [cluster, jobs, history] = ['cluster.yaml', 'jobs.csv', 'history.csv'].map((name) =>
    join(folder, name),
  );
  const kinds = 'nodes,namespaces,deviceprofiles,resourcegrants,workloadpolicies,nodereservations';
  writeFileSync(cluster, (await world.kubectl(['get', kinds, '-o', 'yaml'])).stdout);
  writeFileSync(jobs, exported);
  const { code, stderr } = await run([
    ...BERTH,
    'simulate',
    '-f',
    cluster,
    '--jobs',
    jobs,
    '--checkpoint',
    '1s',
    '--history',
    history,
  ]);
  t.match([code, stderr], [0, /^note: [^\n]*joined 1 run[^\n]*\n$/]);
  t.strictSame(storyOf(readFileSync(history, 'utf8')), story, 'in the replay');
});
