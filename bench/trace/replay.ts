// Replays a trace through the real planner, on a simulated clock. Times are in seconds.
import { Backlog } from './backlog.ts';
import { RACK_SIZE, TraceCluster } from './trace-cluster.ts';

const CHECKPOINT = 1800;
/** Kubernetes' default. An evicted pod uses all of it. */
const GRACE = 30;
/** Whatever happens within one tick is planned for together, at its end. */
export const TICK = 30;
const SAMPLE = 6 * 3600;

class Replay {
  readonly #pending = new Set();
  readonly totals = {
    evictions: 0,
    lost: 0,
    unplaced: 0,
    plans: 0,
    finished: 0,
    groupStarts: 0,
    inFewestRacks: 0,
    busy: [],
  };

  constructor({ teams, jobs }, setup) {
    this.cluster = new TraceCluster(teams, setup);
    this.lines = teams.map(() => new Backlog(this.cluster.shares, setup.limitFactor !== undefined));
    this.jobs = jobs.map((job, id) => ({ ...job, id, left: job.duration, wait: 0 }));
    for (const job of this.jobs) this.cluster.at(job.submitted, () => this.#submit(job, job.submitted));
  }

  run(onProgress) {
    const { cluster, totals } = this;
    while (cluster.nextEventAt !== undefined) {
      const tick = Math.ceil(cluster.nextEventAt / TICK) * TICK;
      const start = this.jobs[0].submitted;
      while (start + totals.busy.length * SAMPLE < tick) totals.busy.push(cluster.busy / cluster.size);
      cluster.advanceTo(tick);
      for (const name of this.#pending) this.#schedule(name);
      while (this.#plan());
      onProgress(totals);
    }
    if (totals.finished < this.jobs.length)
      throw new Error(`${this.jobs.length - totals.finished} jobs never ran`);
    return { jobs: this.jobs, ...totals };
  }

  #submit(job, at) {
    job.queuedAt = at;
    this.lines[job.team].add(job);
  }

  /** Returns whether another plan may have more to do at once. */
  #plan() {
    const { cluster } = this;
    for (const job of this.lines.flatMap((line) => line.reveal())) cluster.submit(job);
    const { usage, quotaClaims } = cluster.view;
    if (
      usage.queued.size === 0 &&
      [...quotaClaims.ofGroups].every(({ target }) =>
        usage.members.has(`${target.kind}/${target.namespace}/${target.name}`),
      )
    )
      return false;

    const steps = cluster.plan();
    this.totals.plans++;
    for (const step of steps) this.#carryOut(step);
    return (
      steps.some(({ type }) => type !== 'wait' && type !== 'release') ||
      this.lines.some((line) => line.hasMoreToReveal)
    );
  }

  #carryOut(step) {
    if (step.backfill) this.cluster.attemptOf(step).job.isBackfilled = true;
    if (step.type === 'wait') this.#noteEstimate(step);
    else if (step.type === 'release') this.#release(step);
    else if (step.type === 'reclaim') for (const victim of step.victims) this.#evict(victim);
    else this.cluster.writeClaim(step);
  }

  #noteEstimate(step) {
    if (step.start?.at === undefined) return;
    this.cluster.attemptOf(step).job.estimate ??= { at: step.start.at / 1000, madeAt: this.cluster.time };
  }

  #release(step) {
    this.cluster.steer(step);
    this.#schedule(step.pod.name);
    if (this.#pending.has(step.pod.name)) this.totals.unplaced++;
  }

  #schedule(name) {
    const { cluster } = this;
    if (!cluster.schedule(name)) return void this.#pending.add(name);
    this.#pending.delete(name);
    const { attempt } = cluster.pods.get(name);
    const { job, names } = attempt;
    attempt.bound = (attempt.bound ?? 0) + 1;
    if (attempt.bound < names.length) return;
    attempt.startedAt = cluster.time;
    if (names.length > 1) this.#countRacks(names);
    job.startedAt ??= cluster.time;
    job.wait += cluster.time - job.queuedAt;
    this.lines[job.team].remove(job);
    cluster.at(cluster.time + job.left, () => {
      if (attempt.isEvicted) return;
      for (const one of names) cluster.remove(one);
      this.totals.finished++;
    });
  }

  /** Each pod of a job needs a node of its own, and only the last rack can be short of nodes. */
  #countRacks(names) {
    this.totals.groupStarts++;
    if (this.cluster.racksOf(names) === Math.ceil(names.length / RACK_SIZE)) this.totals.inFewestRacks++;
  }

  /** The job loses its work since its last checkpoint. Its new pods are made at once, and join the back of the queue. */
  #evict({ others, openClaim }) {
    const { cluster, totals } = this;
    const { attempt } = cluster.pods.get(others[0].name);
    const { job, names, startedAt } = attempt;
    attempt.isEvicted = true;
    if (openClaim) cluster.removeClaim(openClaim);
    for (const name of names) {
      this.#pending.delete(name);
      cluster.terminate(name, cluster.time + GRACE);
    }
    cluster.at(cluster.time + GRACE, () => names.forEach((name) => cluster.remove(name)));
    const ran = cluster.time - (startedAt ?? cluster.time);
    job.left -= ran - (ran % CHECKPOINT);
    totals.lost += (ran % CHECKPOINT) * job.gpus;
    totals.evictions++;
    if (startedAt === undefined) this.lines[job.team].remove(job);
    this.#submit(job, startedAt === undefined ? job.queuedAt : cluster.time);
  }
}

/**
 * Gives the totals, and each job with its `wait`, its first `estimate` and its first start. `setup` is that of
 * `TraceCluster`. With its `sharing`, every job is preemptible.
 */
export const replay = (trace, setup, onProgress = () => {}) => new Replay(trace, setup).run(onProgress);
