// One run of a group, from the grant of its claim until that is closed or deleted.
import { MINUTE } from './world.ts';
import {
  causesOf,
  endingOf,
  gatedOf,
  isFirm,
  isWhole,
  releasedOf,
  runningOf,
  Timeline,
} from './true-state.ts';

/** How long room is kept for a pod that is to come. */
export const KEEP_TIME = 15 * MINUTE;
/** Ample for a watch, an idle leader's next plan, a new reading of a workload, and the writes that follow. */
export const SLACK = 40_000;

export class GroupRun {
  readonly startedAt;
  readonly timeline;
  /** When its latest stage was released, or else itself. */
  stageAt;
  /** When the present leader last saw more of its pods run than before, which lets a staged workload go on. */
  advancedAt = -Infinity;
  #mostRunning = 0;
  /** The most pods that it has had released at once. */
  peak = 0;
  wasEverWhole = false;
  /** When it had last been whole for long enough that a leader must know. */
  seenWholeAt;
  /** When it last gained or lost a pod, or the leader changed. */
  #changedAt;
  #members = '';
  #term;
  /** When it last had its minimum, counting the members that were then released and are now ending. */
  #keptFrom;
  /** The uids of those members. */
  #lastMembers = [];

  constructor(
    readonly workload,
    readonly claimUid,
  ) {
    const { sim } = workload.world;
    this.startedAt = this.stageAt = this.#changedAt = this.#keptFrom = sim.time;
    this.timeline = new Timeline(sim);
  }

  /** Call it after every write, and often besides. */
  observe(term) {
    const { workload, timeline } = this;
    const { time } = workload.world.sim;
    const released = releasedOf(workload);
    if (released.length > this.peak && workload.options.kind === 'StatefulSet') this.stageAt = time;
    this.peak = Math.max(this.peak, released.length);
    const members = `${released.length} ${endingOf(workload).length}`;
    if (members !== this.#members) [this.#members, this.#changedAt] = [members, time];
    // A new leader cannot tell when a pod was lost.
    if (term !== this.#term) [this.#term, this.#changedAt, this.#mostRunning] = [term, time, 0];
    const running = runningOf(workload).length;
    if (running > this.#mostRunning) [this.#mostRunning, this.advancedAt] = [running, time];

    const isFull = released.length >= workload.minimum;
    if (isFull) this.#lastMembers = released.map(({ metadata }) => metadata.uid);
    const leaving = endingOf(workload).filter(({ metadata }) => this.#lastMembers.includes(metadata.uid));
    const wasKept = time - this.#keptFrom < KEEP_TIME - SLACK;
    if (isFull || (wasKept && released.length + leaving.length >= workload.minimum)) this.#keptFrom = time;

    const whole = isWhole(workload);
    this.wasEverWhole ||= whole;
    if (timeline.note('whole under a leader', whole && term !== undefined) > SLACK) this.seenWholeAt = time;
    timeline.note('incomplete', !whole);
    timeline.note('short', !isFull);
    for (const cause of causesOf(workload)) {
      timeline.note(cause, true);
      timeline.note(cause, false);
    }
  }

  /** Any other group queues again once it has no pod left. An elastic one does when the first of its places lapses. */
  get outlivesItsPods() {
    const { workload, seenWholeAt } = this;
    return (
      isFirm(workload) &&
      !workload.options.minSize &&
      ['Job', 'StatefulSet'].includes(workload.options.kind) &&
      seenWholeAt !== undefined
    );
  }

  /** How many pods it is sure to have room for, with those that it has. */
  get leastPlaces() {
    const { workload } = this;
    const { world } = workload;
    const { length } = releasedOf(workload);
    // Nothing will replace a bare pod.
    const isOwed =
      (length > 0 || this.outlivesItsPods) &&
      workload.options.kind !== 'Bare' &&
      world.sim.time - this.#keptFrom < KEEP_TIME - SLACK;
    return isOwed ? Math.max(length, workload.minimum) : length;
  }

  /** How many pods it may have room for, with those that it has. */
  get mostPlaces() {
    const { workload } = this;
    const { wanted, options, world } = workload;
    const [released, ending] = [releasedOf(workload).length, endingOf(workload).length];
    const isKeeping = ending > 0 || world.sim.time - this.#changedAt < KEEP_TIME;
    const toCome = isKeeping ? wanted : Math.min(wanted, released + gatedOf(workload).length);
    // An elastic group keeps nothing for the pods that it started without.
    const limit = options.minSize && this.peak > 0 ? Math.max(this.peak, options.minSize) : Infinity;
    return Math.max(released + ending, Math.min(toCome, limit));
  }
}
