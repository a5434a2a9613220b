// Plays the part of the jobs' controllers, the scheduler and the kubelets. Times are in seconds since the epoch.
import { timeOf } from '../../api/calendar.ts';
import type { Outcome } from '../../api/job-row.ts';
import type { JsonObject } from '../../api/object.ts';
import type { NamespacedName } from '../../api/resource.ts';
import { DEADLINE_FIELD } from '../../api/workload-marks.ts';
import type { Cancel } from '../../kube/clock.ts';
import type { Evict, PodRelease, Shorten } from '../../queue/steps.ts';
import { DEFAULT_GRACE_PERIOD } from '../../quota/evictable.ts';
import { refOf } from '../cluster.ts';
import type { Queued } from './backlog.ts';
import type { SimulatedCluster, SimulatedPod } from './cluster.ts';
import { timeLimitOf, type ReplayedJob, type Run } from './run.ts';
import { podsOf } from './templates.ts';

/** A run that has yet to end. */
export interface LiveRun extends Queued {
  replayed: ReplayedJob;
  run: Run;
  /** The seconds of work that its job has left. */
  left: number;
  /** By name. It has none until it is shown. */
  pods: Map<string, SimulatedPod>;
  /** How many of them have a node. */
  bound: number;
  claim?: NamespacedName;
  cancelEnd?: Cancel;
}

export interface WorkloadEvents {
  /** A run is to join the queue. */
  onSubmit(live: LiveRun): void;
  /** A job has ended for good. */
  onDone(): void;
}

/** Jobs of one second keep their order, whichever is shown first. The digits are too few to count as a millisecond. */
const creationTimestampOf = ({ run, order }: LiveRun): string =>
  timeOf(run.submitted).replace('Z', `.000${String(order).padStart(9, '0')}Z`);

const isUngatedGroup = ({ shape }: LiveRun): boolean => !shape.queues && shape.templates.length > 1;

/** Equal for pods that would find the same nodes. */
function needOf({ scheduled }: SimulatedPod, live: LiveRun): string {
  const { containers, affinity } = scheduled?.spec ?? {};
  const required = affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;
  return JSON.stringify([containers, required, isUngatedGroup(live) && live.pods.size]);
}

export class Workloads {
  /** How many runs have started, and have yet to end. */
  running = 0;
  /** Goes up whenever a pod has gone. */
  removals = 0;
  /** By the name of each of its pods. */
  readonly #live = new Map<string, LiveRun>();
  /** The released pods that have no node, oldest first, each with a key that is equal for those that need the same. */
  readonly #pending = new Map<SimulatedPod, { live: LiveRun; key: string }>();
  #submitted = 0;

  constructor(
    private readonly cluster: SimulatedCluster,
    /** In seconds. With 0, an evicted job starts from the beginning. */
    private readonly checkpoint: number,
    private readonly events: WorkloadEvents,
  ) {}

  runOf(pod: { name: string } | undefined): LiveRun | undefined {
    return pod && this.#live.get(pod.name);
  }

  submit(replayed: ReplayedJob, left = replayed.job.duration): void {
    const { job, shape } = replayed;
    const run: Run = { submitted: this.cluster.clock.time, outcome: 'Waiting' };
    replayed.runs.push(run);
    this.events.onSubmit({
      namespace: job.namespace,
      shape,
      order: this.#submitted++,
      timeLimit: timeLimitOf(replayed),
      isShown: false,
      replayed,
      run,
      left,
      pods: new Map(),
      bound: 0,
    });
  }

  /** The pods that a run's controller makes. */
  manifestsOf(live: LiveRun): JsonObject[] {
    const naming = {
      job: `job-${live.replayed.job.line}`,
      pods: `run-${live.order}`,
      creationTimestamp: creationTimestampOf(live),
    };
    return podsOf(live.shape, naming, live.timeLimit);
  }

  /** Takes note of a run's pods once they are stored. */
  adopt(live: LiveRun, objects: readonly JsonObject[]): void {
    for (const object of objects) {
      const [{ name }, pod] = [refOf(object), this.cluster.podOf(object)];
      live.pods.set(name, pod);
      this.#live.set(name, live);
    }
    const failed = new Set<string>();
    for (const pod of live.pods.values()) if (pod.scheduled) this.#schedule(pod, live, failed);
  }

  release(live: LiveRun, release: PodRelease): void {
    const pod = live.pods.get(release.pod.name);
    if (!pod) return;
    live.timeLimit = Math.min(live.timeLimit, release.timeLimit ?? Infinity);
    this.cluster.release(pod, release);
    this.#schedule(pod, live);
  }

  /** Call it once pods have gone. */
  schedulePending(): void {
    const failed = new Set<string>();
    for (const [pod, { live }] of this.#pending) this.#schedule(pod, live, failed);
  }

  shorten(live: LiveRun, { pod: { name }, field, seconds }: Shorten): void {
    const pod = live.pods.get(name);
    // An evicted pod already has no more grace than Berth allows.
    if (!pod || field !== 'activeDeadlineSeconds') return;
    this.cluster.update(pod, DEADLINE_FIELD, seconds);
    live.timeLimit = Math.min(live.timeLimit, seconds);
    if (live.run.started !== undefined) this.#endInTime(live, live.run.started);
  }

  /** The job loses its work since its last checkpoint. Once its pods have gone, new ones join the back of the queue. */
  evict(live: LiveRun, { reclaim, message }: Evict): void {
    const [{ cluster, checkpoint }, { run, replayed, pods }] = [this, live];
    if (run.outcome === 'Evicted') return;
    const { time } = cluster.clock;
    const ran = time - (run.started ?? time);
    const kept = checkpoint > 0 ? ran - (ran % checkpoint) : 0;
    replayed.lost += ran - kept;
    this.#close(live, 'Evicted', message);
    const deadline = time + Math.min(DEFAULT_GRACE_PERIOD, reclaim?.maxGracePeriodSeconds ?? Infinity);
    for (const [name, pod] of pods)
      if (pod.node === undefined) this.#remove(live, name);
      else cluster.terminate(pod, deadline);
    cluster.clock.at(pods.size > 0 ? deadline : time, () => {
      this.#removePods(live);
      if (replayed.job.endsIfEvicted && run.started !== undefined) this.events.onDone();
      else this.submit(replayed, live.left - kept);
    });
  }

  /** For a run that will never start. */
  giveUp(live: LiveRun, reason: string | undefined): void {
    this.#close(live, 'Waiting', reason);
    for (const name of live.pods.keys()) this.#remove(live, name);
    this.events.onDone();
  }

  /** `failed` has the keys of the pods that have found no node since room last came free. */
  #schedule(pod: SimulatedPod, live: LiveRun, failed?: Set<string>): void {
    const known = this.#pending.get(pod)?.key ?? (failed?.size ? needOf(pod, live) : undefined);
    const isHopeless = known !== undefined && failed?.has(known);
    if (isHopeless || !this.#mayBind(live) || this.cluster.schedule(pod) === undefined) {
      const key = known ?? needOf(pod, live);
      if (!this.#pending.has(pod)) this.#pending.set(pod, { live, key });
      failed?.add(key);
      live.run.reason = 'it was admitted, and the scheduler found no node for it';
      return;
    }
    this.#pending.delete(pod);
    if (++live.bound === live.pods.size) this.#start(live);
  }

  /** Two jobs that Berth does not start whole could each get some of their nodes, and wait for ever. People would notice, and a replay would not. */
  #mayBind(live: LiveRun): boolean {
    return !isUngatedGroup(live) || live.bound > 0 || this.cluster.hasRoomFor(live.pods.values());
  }

  #start(live: LiveRun): void {
    const { run, pods } = live;
    const nodes = [...new Set([...pods.values()].flatMap(({ node }) => node ?? []))];
    Object.assign(run, { started: this.cluster.clock.time, outcome: 'Running', reason: undefined });
    if (nodes.length > 1) run.nodes = nodes;
    this.running++;
    this.#endInTime(live, this.cluster.clock.time);
  }

  #endInTime(live: LiveRun, started: number): void {
    live.cancelEnd?.();
    live.cancelEnd = this.cluster.clock.at(started + Math.min(live.left, live.timeLimit), () => {
      if (live.left > live.timeLimit) this.#close(live, 'Failed', 'DeadlineExceeded');
      else this.#close(live, 'Succeeded');
      this.#removePods(live);
      this.events.onDone();
    });
  }

  /** A leader deletes a group's claim as soon as no pod of it is active. Doing that here saves a plan. */
  #close(live: LiveRun, outcome: Outcome, reason?: string): void {
    live.cancelEnd?.();
    Object.assign(live.run, { outcome, reason });
    if (live.claim) this.cluster.removeGroupClaim(live.claim);
  }

  #removePods(live: LiveRun): void {
    for (const name of live.pods.keys()) this.#remove(live, name);
    live.run.ended = this.cluster.clock.time;
    if (live.run.started !== undefined) this.running--;
  }

  #remove({ pods }: LiveRun, name: string): void {
    const pod = pods.get(name);
    if (!pod) return;
    this.cluster.removePod(pod);
    this.#pending.delete(pod);
    this.#live.delete(name);
    pods.delete(name);
    this.removals++;
  }
}
