// One seeded run of jobs with time limits, on the real planner and a simulated clock. It throws if a promise is broken.
import { ModelCluster } from './model-cluster.ts';
import { judge } from './simulation-promises.ts';
import { fits } from './simulation-room.ts';
import { BEGINNING, objectsOf, templateOf, worldOf } from './simulation-world.ts';

/** Longer than all the jobs of a run take one after another, several times over. */
const LAST_TIME = BEGINNING + 10 * 24 * 3600;
const MAX_PLANS = 5000;

/**
 * Records each unit, which is one attempt at a job. Plans are numbered, since several can be made in one second. A unit has
 * `queued`, `released`, `bound` and `gone`, each a time and the first plan after it or that made it, and what each plan said of its wait.
 */
class Run {
  readonly units = [];
  readonly #unbound = new Set();
  #plans = 0;

  /** `alter` can change each plan's steps, to show what the checks make of a planner that is wrong. */
  constructor(
    readonly world,
    readonly alter = (steps) => steps,
  ) {
    this.cluster = new ModelCluster(objectsOf(world));
    for (const job of world.jobs.filter((one) => fits(world, one, [])))
      this.cluster.clock.at(job.submittedAt, () => this.#submit(job));
  }

  get #now() {
    return { time: this.cluster.clock.time, plan: this.#plans };
  }

  play() {
    const { cluster } = this;
    while (cluster.clock.nextTimerAt < LAST_TIME) {
      cluster.clock.advanceTo(cluster.clock.nextTimerAt);
      for (const name of this.#unbound) this.#bind(name);
      while (this.#plan());
    }
    return this.units;
  }

  #submit(job) {
    const unit = this.cluster.enqueue(job, templateOf(job));
    this.units.push(Object.assign(unit, { queued: this.#now, waits: [], nodes: [] }));
  }

  /** Returns whether it changed anything. */
  #plan() {
    const { cluster } = this;
    if (this.#plans > MAX_PLANS) throw new Error(`no rest: there were more than ${MAX_PLANS} plans`);
    const steps = this.alter(cluster.nextSteps());
    for (const step of steps) {
      if (step.type === 'release' || step.type === 'startGroup') this.#noteRoomGiven(step);
      if (step.type === 'wait') this.#noteWait(step);
      else if (step.type === 'release') this.#release(step);
      else if (step.type === 'reclaim') for (const victim of step.victims) this.#evict(victim);
      else cluster.writeClaim(step);
    }
    this.#plans++;
    return steps.some(({ type }) => type !== 'wait' && type !== 'reportStranded');
  }

  #noteRoomGiven(step) {
    const unit = this.cluster.attemptOf(step);
    unit.released ??= this.#now;
    unit.backfill ??= step.backfill;
  }

  #noteWait(step) {
    const { reason, start } = step;
    const unit = this.cluster.attemptOf(step);
    const at = start?.at === undefined ? undefined : start.at / 1000;
    if (!unit.released) unit.waits.push({ ...this.#now, ...reason, at, unknown: start?.unknown });
  }

  #release(step) {
    const { cluster } = this;
    const { name } = step.pod;
    const { bindsAfter } = cluster.attemptOf(step).job;
    cluster.liftGate(step);
    if (bindsAfter === 0) this.#bind(name);
    else cluster.clock.at(cluster.clock.time + bindsAfter, () => this.#bind(name));
  }

  #bind(name) {
    const { cluster } = this;
    const unit = cluster.pods.get(name)?.attempt;
    this.#unbound.delete(name);
    if (!unit || unit.evicted) return;
    const node = cluster.schedule(cluster.pods.get(name));
    if (!node) {
      unit.lackedNode = true;
      this.#unbound.add(name);
      return;
    }
    unit.bound = this.#now;
    unit.nodes.push(this.world.nodes.find((one) => one.name === node));
    // A group ends with its first pod.
    if (unit.nodes.length === 1)
      cluster.clock.at(cluster.clock.time + unit.job.runsFor, () => this.#remove(unit));
  }

  #remove(unit) {
    if (unit.gone) return;
    unit.gone = this.#now;
    for (const name of unit.names) this.cluster.forget(name);
  }

  /** The job starts again once its pods have gone. */
  #evict({ others, openClaim, reclaim }) {
    const { cluster } = this;
    const unit = cluster.attemptOf({ pods: others });
    const deadline = cluster.clock.time + Math.min(unit.job.grace, reclaim.maxGracePeriodSeconds);
    unit.evicted = { ...this.#now, cause: reclaim.cause };
    if (openClaim) cluster.removeGroupClaim(openClaim.metadata);
    for (const name of unit.names) cluster.terminate(cluster.pods.get(name), deadline);
    cluster.clock.at(deadline, () => this.#remove(unit));
    cluster.clock.at(deadline + 1, () => this.#submit(unit.job));
  }
}

export const unitsOf = (world, alter?) => new Run(world, alter).play();

/** Gives a word for each notable thing that happened. `given` has what is not left to the seed. */
export async function randomRun(seed, given = {}) {
  const world = worldOf(seed, given);
  const { problems, outcomes } = judge(world, unitsOf(world));
  if (problems.length > 0) throw new Error(problems[0]);
  return outcomes;
}
