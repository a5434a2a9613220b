import { constants, existsSync } from 'node:fs';
import { access, realpath, writeFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { messageOf } from '../api/object.ts';
import { JOBS_CSV_HEAD, jobsCsvRows } from '../history/jobs-csv.ts';
import { systemClock } from '../kube/clock.ts';
import { InputError } from '../offline/input/input-error.ts';
import { readInputs } from '../offline/input/manifests.ts';
import { readJobs } from '../offline/jobs-csv/read.ts';
import { chartOf } from '../offline/simulate/chart.ts';
import { withoutColumns, type IgnorableColumn } from '../offline/simulate/job.ts';
import { withChanges } from '../offline/simulate/scenario.ts';
import { rowsOf, simulate, type SimulatedRun } from '../offline/simulate/simulation.ts';
import { printData } from './output.ts';
import { RUN_NAMES, simulationTables } from './simulation-tables.ts';
import { note, print, progressLine, warn } from './terminal.ts';

export interface SimulateOptions {
  filename: string[];
  jobs: string;
  vs?: string[];
  recursive?: boolean;
  /** In milliseconds. */
  checkpoint: number;
  timeZone?: string;
  ignore?: IgnorableColumn[];
  chart?: string;
  history?: string;
  output: 'table' | 'json';
}

/** Both runs read the same files, and would say the same of them twice. */
function once(tell: (text: string) => void): (text: string) => void {
  const told = new Set<string>();
  return (text) => {
    if (!told.has(text)) tell(text);
    told.add(text);
  };
}

const realPathOf = async (path: string): Promise<string> =>
  existsSync(path) ? realpath(path) : resolve(path);

/** A replay can take minutes, so what would keep its files from being written is found first. */
async function checkOptions({ filename, jobs, vs = [], chart, history }: SimulateOptions): Promise<void> {
  const inputs = [...filename, ...vs, jobs];
  if (inputs.filter((path) => path === '-').length > 1)
    throw new InputError('standard input', 'can be read only once; give the others as files');
  if (chart !== undefined && !/\.svg$/i.test(chart))
    throw new InputError('--chart', `writes SVG, so its file must end in .svg, and is ${chart}`);
  const taken = new Set(await Promise.all(inputs.map(realPathOf)));
  for (const [flag, path] of Object.entries({ '--chart': chart, '--history': history })) {
    if (path === undefined) continue;
    if (taken.has(await realPathOf(path)))
      throw new InputError(flag, `${path} is already given to another option, and would be overwritten`);
    taken.add(await realPathOf(path));
    await access(existsSync(path) ? path : dirname(path), constants.W_OK).catch((error: unknown) => {
      throw new InputError(flag, `cannot write ${path}: ${messageOf(error)}`);
    });
  }
}

function* historyOf({ jobs }: SimulatedRun): Generator<string> {
  const batch = 1000;
  yield JOBS_CSV_HEAD;
  for (let i = 0; i < jobs.length; i += batch) yield jobsCsvRows(jobs.slice(i, i + batch).flatMap(rowsOf));
}

export async function simulateCommand(options: SimulateOptions): Promise<void> {
  await checkOptions(options);
  const { filename, vs, recursive, timeZone, ignore, chart, history } = options;
  const messages = { warn: once(warn), note: once(note) };
  const read = (paths: string[]) => readInputs(paths, messages.warn, { recursive, note: messages.note });
  const inputs = await read(filename);
  const inputsOfRuns = vs ? [inputs, withChanges(inputs, await read(vs), note)] : [inputs];
  const [checkpoint, now] = [options.checkpoint / 1000, Math.floor(systemClock.now() / 1000)];
  const inCsv = await readJobs(options.jobs, { checkpoint, now, timeZone, ...messages });
  const jobs = ignore ? inCsv.map((job) => withoutColumns(job, ignore)) : inCsv;

  const progress = progressLine();
  const onProgress = (run: number, done: number) => {
    progress.show(() => `${vs ? `run ${run + 1} of 2: ` : ''}${done} of ${jobs.length} jobs have ended`);
  };
  const runs = await simulate(inputsOfRuns, jobs, { checkpoint, onProgress, ...messages }).finally(
    progress.clear,
  );

  const figures = runs.map((run) => run.figures);
  if (options.output === 'json') printData({ runs: figures }, 'json');
  else print(simulationTables(figures));
  if (chart !== undefined) await writeFile(chart, chartOf(runs, RUN_NAMES));
  const last = runs.at(-1);
  if (history !== undefined && last) await writeFile(history, historyOf(last));
}
