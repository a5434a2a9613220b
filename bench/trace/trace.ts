// [RUNS=NAME,...] npm run bench -- trace PATH [FOLDER]: a trace of jobs under fixed grants, with backfill, with sharing, in racks, and in departments.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ANNOTATIONS } from '../../src/api/keys.ts';
import { printable } from '../../src/api/text.ts';
import { chosenBy, percentile, table } from '../report.ts';
import { useChart, waitChart } from './charts.ts';
import { NODE_SIZE, readTrace } from './jobs.ts';
import { replay, TICK } from './replay.ts';

const RUNS = {
  fixed: { name: 'Fixed grants' },
  backfill: { name: 'With backfill', limitFactor: 2 },
  sharing: { name: 'Sharing', sharing: {} },
  racks: { name: 'With `topology`', sharing: {}, knowsRacks: true },
  prefer: {
    name: 'Waiting 30m for a rack',
    sharing: {},
    knowsRacks: true,
    annotations: { [ANNOTATIONS.preferTopology]: 'rack', [ANNOTATIONS.preferTopologyFor]: '30m' },
  },
  forgetful: { name: 'No past use', sharing: { halfLife: '0s' }, departments: 3 },
  departments: { name: 'Past use', sharing: {}, departments: 3 },
  rebalance: { name: 'With `rebalanceAfter: 4h`', sharing: { rebalanceAfter: '4h' }, departments: 3 },
};
/** The charts compare these, and are drawn only if both have run. */
const CHARTED = ['fixed', 'sharing'];
const PROGRESS_EVERY = 10_000;

const hoursOf = (jobs) => jobs.map(({ wait }) => wait / 3600);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / Math.max(1, values.length);
const inHours = (value = 0) => `${value.toFixed(2)} h`;

/** How far the first estimates were from the starts. Jobs end before their limits, so most start early. */
function estimateFigures(jobs) {
  const estimated = jobs.filter(({ estimate }) => estimate);
  const early = estimated.map(({ estimate, startedAt }) => (estimate.at - startedAt) / 3600);
  const foreseen = estimated.map(({ estimate }) => (estimate.at - estimate.madeAt) / 3600);
  const late = early.filter((hours) => hours < -TICK / 3600).map(Math.abs);
  const medianAndP95 = (hours) =>
    hours.length > 0 ? [0.5, 0.95].map((share) => inHours(percentile(hours, share))).join(', ') : '';
  return {
    'Jobs backfilled': jobs.filter(({ isBackfilled }) => isBackfilled).length.toLocaleString('en'),
    'Jobs with an estimate': estimated.length.toLocaleString('en'),
    'Wait left by the first estimate: median, p95': medianAndP95(foreseen),
    'Start before the first estimate: median, p95': medianAndP95(early),
    'Jobs that started after it': late.length.toLocaleString('en'),
    'By how much: median, p95': medianAndP95(late),
  };
}

function measure(trace, { name, ...setup }) {
  const started = performance.now();
  let shownAt = started;
  const result = replay(trace, setup, ({ finished }) => {
    if (performance.now() - shownAt < PROGRESS_EVERY) return;
    shownAt = performance.now();
    console.error(`${name}: ${finished} of ${trace.jobs.length} jobs have finished`);
  });
  const { jobs, evictions, lost, groupStarts, inFewestRacks } = result;
  const [all, large] = [hoursOf(jobs), hoursOf(jobs.filter(({ gpus }) => gpus > NODE_SIZE))];
  const work = jobs.reduce((sum, { duration, gpus }) => sum + duration * gpus, 0);
  const longest = jobs.reduce((a, b) => (b.wait > a.wait ? b : a));
  const figures = {
    'Mean wait': inHours(mean(all)),
    'p95 wait': inHours(percentile(all, 0.95)),
    'Longest wait': inHours(percentile(all, 1)),
    'The job that waited longest': `${longest.gpus} GPUs for ${inHours(longest.duration / 3600)}, of ${printable(trace.teams[longest.team].name).replaceAll('|', '\\|')}`,
    'Mean wait, several nodes': inHours(mean(large)),
    'Longest wait, several nodes': inHours(percentile(large, 1)),
    'Starts on several nodes': groupStarts.toLocaleString('en'),
    'Of those, in the fewest racks':
      groupStarts > 0 ? `${((100 * inFewestRacks) / groupStarts).toFixed(1)}%` : '',
    ...estimateFigures(jobs),
    'Jobs evicted': evictions.toLocaleString('en'),
    'Work lost': `${((100 * lost) / Math.max(1, work)).toFixed(2)}%`,
    'Pods released with no node': result.unplaced.toLocaleString('en'),
    Plans: result.plans.toLocaleString('en'),
    'Time to replay': `${Math.round((performance.now() - started) / 1000)} s`,
  };
  const hours = trace.teams.map((_, team) => mean(hoursOf(jobs.filter((job) => job.team === team))));
  return { name, figures, hours, busy: result.busy };
}

export function trace(path, folder = '.') {
  if (path === undefined)
    throw new Error('give the path of a trace: npm run bench -- trace PATH [FOLDER FOR CHARTS]');
  const chosen = chosenBy('RUNS', RUNS);
  const isCharted = CHARTED.every((key) => chosen.includes(key));
  const read = readTrace(path);
  if (isCharted) mkdirSync(folder, { recursive: true });
  const runs = chosen.map((key) => measure(read, RUNS[key]));
  const names = runs.map(({ name }) => name);
  console.log(
    table(
      ['', ...names],
      Object.keys(runs[0].figures).map((row) => [row, ...runs.map(({ figures }) => figures[row])]),
    ),
  );
  const rows = read.teams.map(({ name, grant }, team) => [
    printable(name).replaceAll('|', '\\|'),
    grant,
    ...runs.map(({ hours }) => inHours(hours[team])),
  ]);
  console.log(`\n${table(['Team', 'Grant', ...names], rows)}`);
  if (!isCharted) return;
  const charted = CHARTED.map((key) => runs[chosen.indexOf(key)]);
  for (const [name, content] of Object.entries({
    waits: waitChart(read.teams, charted),
    use: useChart(charted),
  })) {
    const file = join(folder, `trace-${name}.svg`);
    writeFileSync(file, content);
    console.error(`wrote ${file}`);
  }
}
