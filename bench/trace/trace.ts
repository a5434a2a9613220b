// [RUNS=NAME,...] npm run bench -- trace PATH [FOLDER]: `berth simulate` on a trace of jobs, under fixed grants, with
// backfill, with sharing, in racks, and in departments. The folder keeps each run's inputs, figures and chart.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { printable } from '../../src/api/text.ts';
import { range } from '../../test/builders.ts';
import { chosenBy, table } from '../report.ts';
import { csvOf, namespaceOf, objectsOf } from './inputs.ts';
import { readTrace } from './jobs.ts';

const BERTH = join(import.meta.dirname, '../../dist/main.js');
const PRINTS_PEAK = `data:text/javascript,import{writeSync}from'node:fs';process.on('exit',()=>writeSync(3,String(process.resourceUsage().maxRSS)))`;

const RUNS = {
  fixed: { name: 'Fixed grants' },
  backfill: { name: 'With backfill', limitFactor: 2 },
  sharing: { name: 'Sharing', sharing: {} },
  racks: { name: 'With `topology`', sharing: {}, knowsRacks: true },
  prefer: {
    name: 'Waiting 30m for a rack',
    sharing: {},
    knowsRacks: true,
    topology: { prefer: 'rack', waitFor: '30m' },
  },
  forgetful: { name: 'No past use', sharing: { halfLife: '0s' }, departments: 3 },
  departments: { name: 'Past use', sharing: {}, departments: 3 },
  rebalance: { name: 'With `rebalanceAfter: 4h`', sharing: { rebalanceAfter: '4h' }, departments: 3 },
  week: { name: 'The first week', sharing: {}, days: 7 },
  tenfold: { name: 'That week ten times', sharing: {}, days: 7, copies: 10 },
};

const count = (value) => value.toLocaleString('en');
const inHours = (value) => (value === null ? '' : `${value.toFixed(2)} h`);
const inPercent = (value, digits) => (value === null ? '' : `${value.toFixed(digits)}%`);

/** Each copy begins where the submissions of the last end. */
function repeated(all, { days = Infinity, copies = 1 }) {
  const jobs = all.filter(({ submitted }) => submitted - all[0].submitted < days * 86_400);
  const span = jobs.at(-1).submitted - jobs[0].submitted + 1;
  return range(copies).flatMap((i) => jobs.map((job) => ({ ...job, submitted: job.submitted + i * span })));
}

function simulate({ teams, jobs }, key, folder) {
  const setup = RUNS[key];
  const [objects, csv, json, chart] = ['objects.json', 'jobs.csv', 'figures.json', 'chart.svg'].map((name) =>
    join(folder, `${key}-${name}`),
  );
  writeFileSync(objects, JSON.stringify([...objectsOf(teams, setup)]));
  writeFileSync(csv, csvOf(repeated(jobs, setup), setup));
  console.error(`replaying: ${setup.name}`);
  const started = performance.now();
  const { status, output } = spawnSync(
    process.execPath,
    [
      '--import',
      PRINTS_PEAK,
      BERTH,
      'simulate',
      '-f',
      objects,
      '--jobs',
      csv,
      '--chart',
      chart,
      '-o',
      'json',
    ],
    { stdio: ['ignore', 'pipe', 'inherit', 'pipe'], encoding: 'utf8', maxBuffer: Infinity },
  );
  if (status !== 0) throw new Error(`berth simulate ended with ${status}`);
  writeFileSync(json, output[1]);
  const [figures] = JSON.parse(output[1]).runs;
  return { ...figures, seconds: (performance.now() - started) / 1000, peak: Number(output[3]) / 1024 };
}

function rowsOf({ estimates, bySize, ...run }) {
  const large = bySize.filter(({ minGpus, meanWaitHours }) => minGpus >= 16 && meanWaitHours !== null);
  const sum = (of) => large.reduce((total, size) => total + of(size) * (size.jobs - size.neverStarted), 0);
  const ofLarge = (hours) => (large.length > 0 ? inHours(hours) : '');
  return {
    Jobs: count(run.jobs),
    'Never started': count(run.neverStarted),
    'Mean wait': inHours(run.meanWaitHours),
    'p95 wait': inHours(run.p95WaitHours),
    'Longest wait': inHours(run.maxWaitHours),
    'Mean wait, 16 GPUs or more': ofLarge(sum((size) => size.meanWaitHours) / sum(() => 1)),
    'Longest wait, 16 GPUs or more': ofLarge(Math.max(...large.map((size) => size.maxWaitHours))),
    'Starts on several nodes in the fewest racks': inPercent(run.fewestDomainsPercent, 1),
    'Jobs backfilled': count(run.backfilled),
    Estimates: count(estimates.count),
    'From the start: median, p95': [estimates.medianErrorHours, estimates.p95ErrorHours]
      .map(inHours)
      .join(', '),
    'Starts after the estimate': count(estimates.late),
    Evictions: count(run.evictions),
    'Work lost': inPercent(run.workLostPercent, 2),
    'Time to replay': `${Math.round(run.seconds)} s`,
    'Peak resident': `${Math.round(run.peak)} MB`,
  };
}

export function trace(path, given) {
  if (path === undefined) throw new Error('give the path of a trace: npm run bench -- trace PATH [FOLDER]');
  const [chosen, read] = [chosenBy('RUNS', RUNS), readTrace(path)];
  const folder = given ?? mkdtempSync(join(tmpdir(), 'berth-trace-'));
  mkdirSync(folder, { recursive: true });
  if (given === undefined) process.on('exit', () => rmSync(folder, { recursive: true }));
  const runs = chosen.map((key) => simulate(read, key, folder));

  const [names, columns] = [chosen.map((key) => RUNS[key].name), runs.map(rowsOf)];
  const figures = Object.keys(columns[0]).map((row) => [row, ...columns.map((column) => column[row])]);
  const teams = read.teams.map(({ name, grant }, team) => [
    printable(name).replaceAll('|', '\\|'),
    grant,
    ...runs.map(({ byConsumer }) =>
      inHours(byConsumer.find((one) => one.name === namespaceOf(team))?.meanWaitHours ?? null),
    ),
  ]);
  console.log(`${table(['', ...names], figures)}\n\n${table(['Team', 'Grant', ...names], teams)}`);
}
