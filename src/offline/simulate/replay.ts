// Replays jobs on a simulated cluster, from one event to the next. Times are in seconds since the epoch.
import type { SimulatedCluster } from './cluster.ts';
import type { Hardware } from './hardware.ts';
import { SimulatedHours } from './hours.ts';
import type { Job } from './job.ts';
import { SimulatedLeader } from './leader.ts';
import type { ReplayedJob } from './run.ts';
import type { Scenario } from './scenario.ts';
import { shapeKeyOf, shapeOf, type Shape } from './templates.ts';
import { Unadmitted } from './unadmitted.ts';
import { Workloads } from './workloads.ts';

/** Once nothing runs and no job is to come, this many timers may pass with no start before the rest are given up. */
const MAX_IDLE_ROUNDS = 1000;

export interface ReplayOptions {
  /** In seconds. */
  checkpoint: number;
  /** Shows the planner every job that waits, and plans after every change. It is slow, and is what the shortcuts are tested against. */
  isExhaustive?: boolean;
  /** Hears how many jobs have ended. */
  onProgress?: (done: number) => void;
}

class Replay {
  readonly replayed: ReplayedJob[] = [];
  readonly #shapes = new Map<string, Shape>();
  readonly #workloads: Workloads;
  readonly #leader: SimulatedLeader;
  readonly #unadmitted: Unadmitted;
  readonly #hours: SimulatedHours;
  #done = 0;
  #seenRemovals = 0;
  /** When a grant next starts or ends, or a budget renews. */
  #limitsChangeAt = -Infinity;

  constructor(
    private readonly jobs: readonly Job[],
    private readonly cluster: SimulatedCluster,
    private readonly hardware: Hardware,
    options: ReplayOptions,
  ) {
    this.#workloads = new Workloads(cluster, options.checkpoint, {
      onSubmit: (live) => {
        if (live.shape.never !== undefined) this.#workloads.giveUp(live, live.shape.never);
        else (live.shape.queues ? this.#leader.backlog : this.#unadmitted).add(live);
      },
      onDone: () => {
        this.#done++;
        options.onProgress?.(this.#done);
      },
    });
    this.#leader = new SimulatedLeader(cluster, this.#workloads, options.isExhaustive);
    this.#unadmitted = new Unadmitted(cluster, this.#workloads);
    this.#hours = new SimulatedHours(cluster);
  }

  async run(): Promise<void> {
    const { clock } = this.cluster;
    for (let idleRounds = 0; idleRounds < MAX_IDLE_ROUNDS && this.#done < this.jobs.length;) {
      const nextJobAt = this.jobs[this.replayed.length]?.submitted ?? Infinity;
      const timers = [clock.nextTimerAt, this.#leader.nextPlanAt, this.#limitsChangeAt];
      const next = Math.max(clock.time, Math.min(nextJobAt, ...timers));
      if (next === Infinity) break;
      clock.advanceTo(next);
      await this.#round();
      idleRounds = nextJobAt < Infinity || this.#workloads.running > 0 ? 0 : idleRounds + 1;
    }
    this.#explainWaits();
  }

  /** What has ended has gone. Its room goes first to the pods that have been admitted, and then to the queue. */
  async #round(): Promise<void> {
    const { cluster, jobs, replayed } = this;
    cluster.view.repricer.tick();
    this.#hours.publish();
    if (cluster.clock.time >= this.#limitsChangeAt) this.#noteNewLimits();
    if (this.#seenRemovals !== this.#workloads.removals) {
      this.#seenRemovals = this.#workloads.removals;
      this.#workloads.schedulePending();
      this.#unadmitted.forgetRefusals();
    }
    for (let job; (job = jobs[replayed.length]) && job.submitted <= cluster.clock.time;) {
      const key = shapeKeyOf(job);
      const shape = this.#shapes.get(key) ?? (await shapeOf(job, this.hardware, cluster));
      this.#shapes.set(key, shape);
      const one = { job, shape, runs: [], lost: 0 };
      replayed.push(one);
      this.#workloads.submit(one);
    }
    if (!this.#unadmitted.isEmpty) await this.#unadmitted.submit();
    this.#leader.settle();
  }

  #noteNewLimits(): void {
    const { view, clock } = this.cluster;
    const nextDate = Math.ceil(view.grants.nextDate(clock.now()) / 1000);
    this.#limitsChangeAt = Math.min(nextDate, this.#hours.renewsAt);
    this.#leader.limitsMayChange = nextDate < Infinity;
    this.#leader.nextPlanAt = clock.time;
    this.#unadmitted.forgetRefusals();
  }

  /** A job that was never tried waits for the same reason as the one like it that was. */
  #explainWaits(): void {
    this.#leader.explainWaits();
    const reasons = new Map<Shape, string | undefined>();
    for (const { shape, runs } of this.replayed) {
      const run = runs.at(-1);
      if (run?.outcome === 'Waiting') reasons.set(shape, (run.reason ??= reasons.get(shape)));
    }
  }
}

/** `jobs` are in the order of their submission, and the cluster's clock is at the first. */
export async function replay(
  jobs: readonly Job[],
  { cluster, hardware }: Scenario,
  options: ReplayOptions,
): Promise<ReplayedJob[]> {
  const one = new Replay(jobs, cluster, hardware, options);
  await one.run();
  return one.replayed;
}
