// The Lease in a simulation. Its holder runs the real controllers, and one that has lost it may not know yet.
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { reservationController } from '../../src/controllers/reservations.ts';
import { runControllers } from '../../src/controllers/runner.ts';
import { every } from '../../src/kube/clock.ts';
import { createMetrics } from '../../src/telemetry/metrics.ts';
import { strictLog } from '../cluster.ts';
import { Replica } from '../ledger/simulation.ts';

const LEASE = 15_000;
const metrics = createMetrics();
const events = { withRate: () => events, record: () => true, hasRoomIn: () => true };

/** Makes a controller run less often than in production, or idle turns would take most of a run's time. */
const slowed = (controller, minInterval, leastRequeue) => ({
  name: controller.name,
  needs: controller.needs,
  inputs: () => controller.inputs(),
  watch: (wake) => controller.watch?.(wake),
  get minInterval() {
    return Math.max(minInterval, controller.minInterval);
  },
  async reconcile() {
    const { requeueAfter = Infinity } = await controller.reconcile();
    return { requeueAfter: Math.max(leastRequeue, requeueAfter) };
  },
});

export class Leadership {
  /** The replica that holds the Lease, the signal of its controllers, and its queue. */
  term;
  /** What each leader finds when it looks for an autoscaler. */
  showsNoAutoscaler = false;

  constructor(
    readonly sim,
    replicas,
    /** Told of a failure that is no API error, and so is a bug. */
    readonly onBug,
    /** The least time between two plans that no change has asked for. */
    readonly idlePlans = 4000,
  ) {
    for (let i = 0; i < replicas; i++) {
      const replica = new Replica(sim, () => this.term?.replica === sim.replicas[i]);
      if (i === 0) sim.after(500, () => this.#elect(replica));
    }
  }

  #elect(replica) {
    const { sim } = this;
    const term = (this.term = { replica, abort: new AbortController() });
    const note = ({ cause }) => /^cannot |aborted/.test(cause) || this.onBug(cause);
    const log = { ...strictLog, debug: note, info: note, warn: (fields) => fields.cause && note(fields) };
    const { view, ledger } = replica.admissionDeps;
    const client = sim.clientOf(replica);
    const failures = { report: (task, error) => note({ cause: error.message }) };
    const leader = { view, ledger, client, events, metrics, log, failures, signal: term.abort.signal };
    view.inventory.showsNoAutoscaler = this.showsNoAutoscaler;
    term.queue = new QueueController(leader, { isGranted: true });
    const controllers = [
      slowed(term.queue, 250, this.idlePlans),
      slowed(reservationController(leader), 2000, 8000),
    ];
    // A healthy watch is opened again every 30 s, however quiet it is.
    const hear = () => void (replica.stalled.has('Pod') || view.kinds.get('Pod').setWatchError(undefined));
    void every(replica.clock, 30_000, term.abort.signal, hear);
    term.replica.clock.after(0, () => void runControllers(controllers, leader));
  }

  /** Frees the Lease, for one of these replicas to take after a while. */
  #handOver(delay, candidates) {
    const { term, sim } = this;
    this.term = undefined;
    sim.after(delay, () => this.#elect(sim.pick(candidates)));
    sim.outcomes.push('new leader');
    return term;
  }

  crash(replica, successors = this.sim.replicas) {
    replica.restart();
    if (replica === this.term?.replica) this.#handOver(this.sim.pick([100, LEASE]), successors);
  }

  /** A leader that wakes from a long pause goes on for a moment beside its successor. */
  pause(replica, duration) {
    replica.pause(duration);
    if (replica !== this.term?.replica || duration < LEASE) return;
    const others = this.sim.replicas.filter((other) => other !== replica);
    const { abort } = this.#handOver(LEASE, others);
    this.sim.after(duration + this.sim.pick([10, 2000, 10_000]), () => abort.abort());
  }
}
