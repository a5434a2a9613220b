// Replays a few jobs on small clusters. Times are in minutes from the first.
import { parseInputs } from '../../src/offline/input/manifests.ts';
import { simulate } from '../../src/offline/simulate/simulation.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU, grant, namespace, plainProfile, range } from '../builders.ts';
import { poolGrant, sharingSpec } from '../sharing/builders.ts';

export const BEGINNING = Date.parse('2030-01-01T00:00:00Z') / 1000;
export const dateAt = (minutes) => new Date((BEGINNING + minutes * 60) * 1000).toISOString();
export const RACK = 'example.com/rack';

/** Each has 8 GPUs, and each two are a rack. */
export const nodes = (count) =>
  range(count).map((i) => simulatedNode(`n${i}`, { [RACK]: `r${Math.floor(i / 2)}` }, { [GPU]: 8 }));

/** The teams a and b, with these limits. */
export const teams = (a, b = a, more = {}) => [
  namespace('a'),
  namespace('b'),
  grant('a', { gpu: a, ...more }),
  grant('b', { gpu: b, ...more }),
];

export const queueing = (spec = {}) => plainProfile({ whenExhausted: 'Queue', nodePool: 'Fixed', ...spec });

/** Two nodes, of which each team has one as its share. */
export const lending = (sharing = {}) => [
  queueing(sharingSpec({ minRunTime: '10m', ...sharing })),
  poolGrant({ gpu: 16 }),
  ...teams(8, 8, { 'gpu/preemptible': 16 }),
  ...nodes(2),
];

export const job = (name, gpus, at, minutes, { limit = undefined, ...more } = {}) => ({
  namespace: 'a',
  name,
  gpus,
  preemptible: false,
  submitted: BEGINNING + at * 60,
  duration: minutes * 60,
  timeLimit: limit && limit * 60,
  ...more,
});

export const inputsOf = (objects) => parseInputs(JSON.stringify(objects), 'cluster.json', () => {});

/** `objects` has those of each run. `starts` has the start of each of a job's runs. */
export async function replayedOn(objects, given, checkpoint = 1800) {
  const said = [];
  const say = (text) => said.push(text);
  const jobs = given.map((one, i) => ({ line: i + 2, ...one }));
  const runs = await simulate(objects.map(inputsOf), jobs, { checkpoint, warn: say, note: say });
  return runs.map((run) => ({
    ...run,
    said,
    starts: Object.fromEntries(
      run.jobs.map((one) => [
        one.job.name,
        one.runs.flatMap(({ started }) => (started === undefined ? [] : (started - BEGINNING) / 60)),
      ]),
    ),
  }));
}

export const replayed = async (objects, jobs, checkpoint?) =>
  (await replayedOn([objects], jobs, checkpoint))[0];
