// Under `Deny`, a pod that finds no room is refused. Its controller tries again, here whenever room may have come free.
import { getOrCreate } from '../../api/collections.ts';
import type { JsonObject } from '../../api/object.ts';
import type { SimulatedCluster } from './cluster.ts';
import type { Shape } from './templates.ts';
import type { LiveRun, Workloads } from './workloads.ts';

/** The runs that admission judges by the room that there is, until it has let them in. */
export class Unadmitted {
  /** Oldest first. While one is refused, those behind it would be too. */
  readonly #lanes = new Map<Shape, LiveRun[]>();
  readonly #refused = new Set<Shape>();

  constructor(
    private readonly cluster: SimulatedCluster,
    private readonly workloads: Workloads,
  ) {}

  get isEmpty(): boolean {
    return this.#lanes.size === 0;
  }

  add(live: LiveRun): void {
    getOrCreate(this.#lanes, live.shape, (): LiveRun[] => []).push(live);
  }

  /** Call it when a pod has gone, or a limit may have changed. */
  forgetRefusals(): void {
    this.#refused.clear();
  }

  async submit(): Promise<void> {
    for (let live = this.#oldest(); live; live = this.#oldest()) {
      const admitted = await this.#admit(live);
      if (typeof admitted === 'string') {
        live.run.reason = admitted;
        this.#refused.add(live.shape);
        continue;
      }
      const lane = this.#lanes.get(live.shape) ?? [];
      lane.shift();
      if (lane.length === 0) this.#lanes.delete(live.shape);
      this.workloads.adopt(live, admitted);
    }
  }

  /** Returns a run's pods as they were stored, or why one was refused. */
  async #admit(live: LiveRun): Promise<JsonObject[] | string> {
    const admitted: JsonObject[] = [];
    for (const manifest of this.workloads.manifestsOf(live)) {
      const { object, refusal } = await this.cluster.apply(manifest);
      if (refusal) {
        for (const pod of admitted) this.cluster.remove(pod);
        return refusal.status.message;
      }
      admitted.push(object);
    }
    return admitted;
  }

  #oldest(): LiveRun | undefined {
    let oldest: LiveRun | undefined;
    for (const [shape, [first]] of this.#lanes)
      if (first && !this.#refused.has(shape) && first.order < (oldest?.order ?? Infinity)) oldest = first;
    return oldest;
  }
}
