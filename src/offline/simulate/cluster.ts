// The real view and planner on a simulated clock, with a model of the scheduler. Times are in seconds since the epoch.
import { timeOf } from '../../api/calendar.ts';
import { DEFAULT_INSTALLATION } from '../../api/names.ts';
import { valueAt, type JsonObject } from '../../api/object.ts';
import { Patch, withValue } from '../../api/patch.ts';
import { grantedCondition, QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { NODES, typeMetaOf, type NamespacedName } from '../../api/resource.ts';
import { NO_MEMORY, planAtOnce, type PlannerMemory } from '../../queue/planner.ts';
import { addAffinity } from '../../queue/release-patch.ts';
import type { DesiredGroupClaim, PodRelease, Step, UpdateGroupClaim } from '../../queue/steps.ts';
import { PastUseTracker } from '../../state/past-use-tracker.ts';
import { queueSnapshotOf } from '../../state/queue-snapshot.ts';
import type { Logger } from '../../telemetry/logger.ts';
import { OfflineCluster } from '../cluster.ts';
import type { SimulatedClock } from './clock.ts';
import { schedulerNode, schedulerPod, StockScheduler, type SchedulerPod } from './scheduler.ts';

/** How often a plan is made while a reclaim is under way, as on a leader. */
const WHILE_RECLAIMING = 10;

/** Simulated groups are declared by their pods' labels, so there is no workload to read. */
const NO_WORKLOADS = new Map<string, never>();

const CLAIM_TYPE = typeMetaOf(QUOTA_CLAIMS);
const GRANTED = { conditions: [grantedCondition('held for the pods of this group')] };

export interface SimulatedPod {
  object: JsonObject;
  /** Set once it has no gate. */
  scheduled?: SchedulerPod;
  node?: string;
}

export interface Plan {
  steps: Step[];
  memory: PlannerMemory;
  /** When a plan could differ though nothing else has happened. */
  validUntil: number;
}

const runningSince = (time: number) => ({
  phase: 'Running',
  conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: timeOf(time) }],
});

export class SimulatedCluster extends OfflineCluster {
  /** What the last plan that was carried out left for the next. */
  memory = NO_MEMORY;
  readonly #scheduler: StockScheduler;
  readonly #pastUse: PastUseTracker;

  constructor(
    readonly clock: SimulatedClock,
    log: Logger,
  ) {
    super(DEFAULT_INSTALLATION, clock, log);
    this.#scheduler = new StockScheduler(clock.random);
    this.#pastUse = new PastUseTracker(this.view);
  }

  override store(given: JsonObject): JsonObject {
    if (given.kind === NODES.kind) this.#scheduler.setNode(schedulerNode.parse(given));
    return super.store(given);
  }

  protected override creationTimeOf(): number {
    return this.clock.now();
  }

  /** It changes nothing, so a caller may drop it. One that carries it out sets `memory`. */
  plan(): Plan {
    let validUntil = Infinity;
    const onDeadline = (at: number) => (validUntil = Math.min(validUntil, Math.ceil(at / 1000)));
    const options = { workloads: NO_WORKLOADS, mayEvict: true, pastUse: this.#pastUse.of, onDeadline };
    const { steps, memory } = planAtOnce(queueSnapshotOf(this.view, options), this.memory);
    const { claimants, searched } = memory.reclaims;
    if (claimants.size + searched.size > 0) onDeadline((this.clock.time + WHILE_RECLAIMING) * 1000);
    return { steps, memory, validUntil };
  }

  /** Takes a pod that is stored. */
  podOf(object: JsonObject): SimulatedPod {
    const isGated = valueAt(object, ['spec', 'schedulingGates', 0]) !== undefined;
    return { object, scheduled: isGated ? undefined : schedulerPod.parse(object), node: undefined };
  }

  /** Lifts a pod's gate. The view sees that with the pod's next write, which is usually its binding. */
  release(pod: SimulatedPod, release: PodRelease): void {
    const patch = new Patch(withValue(pod.object, ['spec', 'schedulingGates'], undefined));
    addAffinity(patch, release);
    pod.object = patch.object;
    pod.scheduled = schedulerPod.parse(pod.object);
  }

  /** Binds a released pod and starts it, if some node has room. */
  schedule(pod: SimulatedPod): string | undefined {
    const { object, scheduled } = pod;
    pod.node = scheduled && this.#scheduler.choose(scheduled);
    if (scheduled && pod.node !== undefined) {
      this.#scheduler.addPod(scheduled, pod.node);
      const status = runningSince(this.clock.time);
      pod.object = this.store({ ...withValue(object, ['spec', 'nodeName'], pod.node), status });
    } else if (!object.status) this.update(pod, ['status', 'phase'], 'Pending');
    return pod.node;
  }

  /** Whether there is room for all these released pods at once. */
  hasRoomFor(pods: Iterable<SimulatedPod>): boolean {
    const all = [...pods].flatMap(({ scheduled }) => scheduled ?? []);
    const hasRoom = all.every((pod) => {
      const node = this.#scheduler.choose(pod);
      if (node !== undefined) this.#scheduler.addPod(pod, node);
      return node !== undefined;
    });
    for (const pod of all) this.#scheduler.removePod(pod);
    return hasRoom;
  }

  update(pod: SimulatedPod, field: readonly string[], value: unknown): void {
    pod.object = this.store(withValue(pod.object, field, value));
  }

  terminate(pod: SimulatedPod, deadline: number): void {
    this.update(pod, ['metadata', 'deletionTimestamp'], timeOf(deadline));
  }

  removePod({ object, scheduled }: SimulatedPod): void {
    if (scheduled) this.#scheduler.removePod(scheduled);
    this.remove(object);
  }

  grantGroupClaim({ metadata, spec }: DesiredGroupClaim): void {
    this.store({ ...CLAIM_TYPE, metadata, spec, status: GRANTED });
  }

  updateGroupClaim({ claim, updated }: UpdateGroupClaim): void {
    this.grantGroupClaim({ ...updated, metadata: { ...claim.metadata, ...updated.metadata } });
  }

  removeGroupClaim({ namespace, name }: NamespacedName): void {
    const stored = this.get({ kind: QUOTA_CLAIMS.key, namespace, name });
    if (stored) this.remove(stored);
  }
}
