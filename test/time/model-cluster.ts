// The real view and planner on a simulated clock, with jobs as pods, and a model of the stock scheduler.
import TinyQueue from 'tinyqueue';
import { Patch } from '../../src/api/patch.ts';
import { topologyRequestOf } from '../../src/api/topology.ts';
import { NO_MEMORY, planAtOnce } from '../../src/queue/planner.ts';
import { addAffinity } from '../../src/queue/release-patch.ts';
import { PastUseTracker } from '../../src/state/past-use-tracker.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { pod } from '../builders.ts';
import { TimedCluster } from '../cluster.ts';
import { generator } from '../random.ts';
import { StockScheduler } from '../stock-scheduler.ts';

const CLAIM = { apiVersion: 'berth.dev/v1alpha1', kind: 'ResourceClaim' };
/** How often a plan is made while a reclaim is under way. */
const RESYNC = 60;

/** Times are in seconds. */
export class ModelCluster {
  time = 0;
  /** What is known of each pod, by name: its attempt, its size and its object. */
  readonly pods = new Map();
  /** How many GPUs are in use. */
  busy = 0;
  readonly #events = new TinyQueue([], (a, b) => a.at - b.at || a.order - b.order);
  readonly #scheduler = new StockScheduler(generator(1));
  readonly #store = new TimedCluster(() => this.time * 1000);
  readonly view = this.#store.view;
  readonly #pastUse;
  #memory = NO_MEMORY;
  #order = 0;
  #attempts = 0;
  #deadlineAt = -1;

  constructor(objects) {
    for (const object of objects) {
      const stored = this.#store.store(object);
      if (object.kind === 'Node') this.#scheduler.setNode(stored);
    }
    this.#pastUse = new PastUseTracker(this.view).of;
  }

  at(at, run) {
    this.#events.push({ at, run, order: this.#order++ });
  }

  get nextEventAt() {
    return this.#events.peek()?.at;
  }

  /** Moves the clock, and then runs all that is due. */
  advanceTo(time) {
    this.time = time;
    while (this.nextEventAt <= time) this.#events.pop().run();
  }

  /** Gives the steps of one plan. If a unit waits, it sets an event for when the next plan could differ. */
  plan() {
    let deadline = Infinity;
    const onDeadline = (at) => (deadline = Math.min(deadline, Math.ceil(at / 1000)));
    const options = { workloads: new Map(), mayEvict: true, pastUse: this.#pastUse, onDeadline };
    const { steps, memory } = planAtOnce(queueSnapshotOf(this.view, options), this.#memory);
    this.#memory = memory;
    if (memory.reclaims.claimants.size > 0) onDeadline((this.time + RESYNC) * 1000);
    const next = this.#deadlineAt > this.time ? this.#deadlineAt : Infinity;
    if (deadline < next && steps.some(({ type }) => type === 'wait'))
      this.at((this.#deadlineAt = deadline), () => {});
    return steps;
  }

  /**
   * Makes a job's pods, gated, each from the options of `pod`. Several are a group, which has the `annotations`. They keep
   * one owner and one group name through evictions, as a Job's do.
   */
  enqueue(job, { namespace, pods, terms: given, annotations: ofGroup, createdAt }) {
    const target = { kind: 'Group.berth.dev', name: `job-${job.id}` };
    const isGroup = pods.length > 1;
    const annotations = isGroup ? ofGroup : undefined;
    const terms = {
      ...(isGroup && { group: { ...target, size: pods.length }, prepaidAs: target }),
      topology: topologyRequestOf({ annotations }),
      ...given,
    };
    const metadata = {
      annotations: { ...annotations, 'berth.dev/workload': JSON.stringify(terms) },
      ownerReferences: [
        { apiVersion: 'batch/v1', kind: 'Job', name: target.name, uid: target.name, controller: true },
      ],
    };
    const attempt = { job, names: pods.map((_, i) => `p${this.#attempts}-${i}`) };
    this.#attempts++;
    this.#store.createdAt = createdAt && createdAt * 1000;
    for (const [i, name] of attempt.names.entries()) {
      const object = this.#store.store(
        pod(namespace, name, {
          ...pods[i],
          gates: ['berth.dev/quota'],
          metadata: { ...metadata, labels: { 'batch.kubernetes.io/job-completion-index': String(i) } },
        }),
      );
      this.pods.set(name, { attempt, gpus: pods[i].gpus, object });
    }
    this.#store.createdAt = undefined;
    return attempt;
  }

  /** The attempt that a step is for, if it has gated pods. */
  attemptOf({ pods }) {
    return this.pods.get(pods[0].name).attempt;
  }

  /** Gives a pod the node affinity of its release. The view sees that with the next `liftGate` or `schedule`. */
  steer(release) {
    const one = this.pods.get(release.pod.name);
    const patch = new Patch(one.object);
    addAffinity(patch, release);
    one.object = patch.object;
  }

  liftGate(name) {
    const one = this.pods.get(name);
    one.object = this.#store.store({
      ...one.object,
      spec: { ...one.object.spec, schedulingGates: undefined },
    });
  }

  /** Lifts a pod's gate if it has one, and returns its node if it has got one. */
  schedule(name) {
    const one = this.pods.get(name);
    const node = this.#scheduler.choose(one.object);
    if (!node) {
      if (one.object.spec.schedulingGates) this.liftGate(name);
      return undefined;
    }
    const now = new Date(this.time * 1000).toISOString();
    one.object = this.#store.store({
      ...one.object,
      spec: { ...one.object.spec, schedulingGates: undefined, nodeName: node },
      status: {
        phase: 'Running',
        conditions: [{ type: 'PodScheduled', status: 'True', lastTransitionTime: now }],
      },
    });
    this.#scheduler.addPod(one.object, node);
    this.busy += one.gpus;
    return node;
  }

  terminate(name, deadline) {
    const one = this.pods.get(name);
    const metadata = { ...one.object.metadata, deletionTimestamp: new Date(deadline * 1000).toISOString() };
    one.object = this.#store.store({ ...one.object, metadata });
  }

  remove(name) {
    const { gpus, object } = this.pods.get(name);
    if (object.spec.nodeName) this.busy -= gpus;
    this.#scheduler.removePod(object);
    this.pods.delete(name);
    this.#store.remove(object);
  }

  /** Carries out a step that writes a group's claim. It throws for any other that changes something. */
  writeClaim(step) {
    if (step.type === 'startGroup') this.#grant(step.claim);
    else if (step.type === 'updateGroupClaim')
      this.#grant({ ...step.updated, metadata: { ...step.claim.metadata, ...step.updated.metadata } });
    else if (step.type === 'deleteGroupClaim') this.removeClaim(step.claim);
    else if (step.type !== 'reportStranded')
      throw new Error(`the model cannot carry out a step of type ${step.type}: ${step.message}`);
  }

  #grant({ metadata, spec }) {
    this.#store.store({
      ...CLAIM,
      metadata,
      spec,
      status: { conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }] },
    });
  }

  removeClaim({ metadata }) {
    this.#store.remove({ ...CLAIM, metadata });
  }
}
