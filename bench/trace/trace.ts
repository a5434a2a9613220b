// npm run bench -- trace PATH [FOLDER]: a trace of jobs under fixed grants, and with sharing.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { printable } from '../../src/api/text.ts';
import { percentile, table } from '../report.ts';
import { useChart, waitChart } from './charts.ts';
import { readTrace } from './jobs.ts';
import { replay } from './replay.ts';

const LARGE = 16;
const PROGRESS_EVERY = 10_000;

const hoursOf = (jobs) => jobs.map(({ wait }) => wait / 3600);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / Math.max(1, values.length);
const inHours = (value = 0) => `${value.toFixed(2)} h`;

export function measure(trace, name, shares) {
  const started = performance.now();
  let shownAt = started;
  const result = replay(trace, shares, ({ finished }) => {
    if (performance.now() - shownAt < PROGRESS_EVERY) return;
    shownAt = performance.now();
    console.error(`${name}: ${finished} of ${trace.jobs.length} jobs have finished`);
  });
  const { jobs, evictions, lost } = result;
  const [all, large] = [hoursOf(jobs), hoursOf(jobs.filter(({ gpus }) => gpus >= LARGE))];
  const work = jobs.reduce((sum, { duration, gpus }) => sum + duration * gpus, 0);
  const figures = {
    'Mean wait': inHours(mean(all)),
    'p95 wait': inHours(percentile(all, 0.95)),
    'Longest wait': inHours(percentile(all, 1)),
    [`Mean wait, ${LARGE} GPUs or more`]: inHours(mean(large)),
    [`Longest wait, ${LARGE} GPUs or more`]: inHours(percentile(large, 1)),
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
  const read = readTrace(path);
  mkdirSync(folder, { recursive: true });
  const runs = [measure(read, 'Fixed grants', false), measure(read, 'Sharing', true)];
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
  for (const [name, content] of Object.entries({ waits: waitChart(read.teams, runs), use: useChart(runs) })) {
    const file = join(folder, `trace-${name}.svg`);
    writeFileSync(file, content);
    console.error(`wrote ${file}`);
  }
}
