// `berth simulate`, from parsed inputs to figures.
import { timeOf } from '../../api/calendar.ts';
import type { JobRow } from '../../api/job-row.ts';
import { pluralize } from '../../api/text.ts';
import { JOBS } from '../../api/workload-marks.ts';
import type { Input } from '../input/manifests.ts';
import { DomainJudge } from './domains.ts';
import { figuresOf, type Figures } from './figures.ts';
import type { Job } from './job.ts';
import { replay } from './replay.ts';
import { timeLimitOf, type ReplayedJob } from './run.ts';
import { scenarioOf, type Messages, type Scenario } from './scenario.ts';

export interface SimulationOptions extends Messages {
  /** In seconds. */
  checkpoint: number;
  /** Hears which run it is, from 0, and how many of its jobs have ended. */
  onProgress?: (run: number, done: number) => void;
}

export interface SimulatedRun {
  jobs: ReplayedJob[];
  /** How many the nodes have. */
  gpus: number;
  figures: Figures;
}

const levelsOf = ({ hardware }: Scenario) => hardware.profile.spec.topology;

/** Leaves out the jobs whose model is that of another profile, such as `nic/*`. */
function jobsForGpus(given: readonly Job[], scenarios: readonly Scenario[], { note }: Messages): Job[] {
  const profiles = scenarios.map(({ hardware }) => hardware.profile);
  const isForGpus = ({ model = '' }: Job) =>
    !model.includes('/') || profiles.some(({ name }) => model.toLowerCase().startsWith(`${name}/`));
  const jobs = given.filter(isForGpus);
  if (jobs.length < given.length)
    note(
      `left out ${pluralize(given.length - jobs.length, 'job')} whose model is that of another profile than ${profiles[0]?.name ?? ''}`,
    );
  const pinned = jobs.filter(({ model }) => model !== undefined).length;
  if (pinned > 0 && profiles.some(({ models }) => models.length > 1))
    note(
      `the column model holds ${pluralize(pinned, 'job')} to one model; if they could use any, add --ignore model`,
    );
  return jobs;
}

/** Replays the jobs once for each set of inputs. A mistake in any of them is found before the first replay. */
export async function simulate(
  inputsOfRuns: readonly (readonly Input[])[],
  given: readonly Job[],
  { checkpoint, onProgress, ...messages }: SimulationOptions,
): Promise<SimulatedRun[]> {
  const scenarios: Scenario[] = [];
  for (const inputs of inputsOfRuns) scenarios.push(await scenarioOf(inputs, given, messages));
  const jobs = jobsForGpus(given, scenarios, messages);
  const runs: SimulatedRun[] = [];
  for (const [run, scenario] of scenarios.entries()) {
    const { cluster, hardware } = scenario;
    const replayed = await replay(jobs, scenario, {
      checkpoint,
      onProgress: (done) => onProgress?.(run, done),
    });
    // A run without a topology is judged by the other's, to show what that gains.
    const levels = [scenario, ...scenarios].map(levelsOf).find((some) => some?.length);
    const judge = levels && new DomainJudge(levels, cluster.view.inventory);
    runs.push({ jobs: replayed, gpus: hardware.gpus, figures: figuresOf(replayed, hardware.gpus, judge) });
  }
  return runs;
}

/** What `berth jobs` would list of a job after the replay. */
export const rowsOf = ({ job, shape, runs }: ReplayedJob): JobRow[] =>
  runs.map(({ submitted, started, ended, outcome, reason }) => {
    const timeLimit = timeLimitOf({ job, shape });
    return {
      namespace: job.namespace,
      kind: job.kind ?? JOBS.kind,
      name: job.name ?? `line-${job.line}`,
      user: job.user,
      pods: shape.request?.sizes.length ?? job.pods ?? 1,
      gpus: job.gpus,
      model: job.model,
      priority: shape.terms.priority,
      preemptible: shape.terms.preemptible ?? false,
      timeLimit: timeLimit < Infinity ? timeLimit : undefined,
      submitted: timeOf(submitted),
      started: started === undefined ? undefined : timeOf(started),
      duration: started === undefined || ended === undefined ? undefined : ended - started,
      outcome,
      reason,
    };
  });
