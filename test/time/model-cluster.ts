// The simulated cluster of `berth simulate`, with jobs whose pods a test makes, binds and ends itself.
import { topologyRequestOf } from '../../src/api/topology.ts';
import { SimulatedClock } from '../../src/offline/simulate/clock.ts';
import { SimulatedCluster } from '../../src/offline/simulate/cluster.ts';
import { pod } from '../builders.ts';
import { strictLog } from '../cluster.ts';

/** Times are in seconds. */
export class ModelCluster extends SimulatedCluster {
  /** By name. Each also has its `attempt`. */
  readonly pods = new Map();
  #attempts = 0;
  #deadlineAt = -1;

  constructor(objects) {
    super(new SimulatedClock(0), strictLog);
    for (const object of objects) this.store(object);
  }

  /** Gives the steps of one plan. If a unit waits, it sets a timer for when the next plan could differ. */
  nextSteps() {
    const { steps, memory, validUntil } = this.plan();
    this.memory = memory;
    const next = this.#deadlineAt > this.clock.time ? this.#deadlineAt : Infinity;
    if (validUntil < next && steps.some(({ type }) => type === 'wait'))
      this.clock.at((this.#deadlineAt = validUntil), () => {});
    return steps;
  }

  /**
   * Makes a job's pods, gated, each from the options of `pod`. Several are a group, which has the `annotations`. They keep
   * one owner and one group name through evictions, as a Job's do.
   */
  enqueue(job, { namespace, pods, terms: given, annotations: ofGroup }) {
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
    for (const [i, name] of attempt.names.entries()) {
      const object = this.store(
        pod(namespace, name, {
          ...pods[i],
          gates: ['berth.dev/quota'],
          metadata: { ...metadata, labels: { 'batch.kubernetes.io/job-completion-index': String(i) } },
        }),
      );
      this.pods.set(name, { ...this.podOf(object), attempt });
    }
    return attempt;
  }

  /** The attempt that a step is for, if it has gated pods. */
  attemptOf({ pods }) {
    return this.pods.get(pods[0].name).attempt;
  }

  /** Lifts a pod's gate, and leaves it without a node. */
  liftGate(release) {
    const one = this.pods.get(release.pod.name);
    this.release(one, release);
    one.object = this.store(one.object);
  }

  forget(name) {
    this.removePod(this.pods.get(name));
    this.pods.delete(name);
  }

  /** Carries out a step that writes a group's claim. It throws for any other that changes something. */
  writeClaim(step) {
    if (step.type === 'startGroup') this.grantGroupClaim(step.claim);
    else if (step.type === 'updateGroupClaim') this.updateGroupClaim(step);
    else if (step.type === 'deleteGroupClaim') this.removeGroupClaim(step.claim.metadata);
    else if (step.type !== 'reportStranded')
      throw new Error(`the model cannot carry out a step of type ${step.type}: ${step.message}`);
  }
}
