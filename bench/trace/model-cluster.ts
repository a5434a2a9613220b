// The cluster of a replay: the real view, with the trace's jobs as pods, and a model of the stock scheduler.
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { Patch } from '../../src/api/patch.ts';
import { topologyRequestOf } from '../../src/api/topology.ts';
import { OfflineCluster } from '../../src/offline/cluster.ts';
import { addAffinity } from '../../src/queue/release-patch.ts';
import { simulatedNode } from '../../src/sandbox/fleet.ts';
import { PastUseTracker } from '../../src/state/past-use-tracker.ts';
import { berth, GPU, grant, namespace, pod, range } from '../../test/builders.ts';
import { strictLog } from '../../test/cluster.ts';
import { generator } from '../../test/random.ts';
import { StockScheduler } from '../../test/stock-scheduler.ts';
import { NODE_SIZE } from './jobs.ts';

export const MIN_RUN_TIME = 600;
export const RACK_SIZE = 8;
const RACK_LABEL = 'example.com/rack';
const CLAIM = { apiVersion: 'berth.dev/v1alpha1', kind: 'ResourceClaim' };
/** A pod of eight GPUs asks for seven eighths of its node. The scheduler spreads by these, and not by GPUs. */
const requestsFor = (gpus) => ({ cpu: String(28 * gpus), memory: `${224 * gpus}Gi` });
const sizesOf = (gpus) =>
  range(Math.ceil(gpus / NODE_SIZE)).map((i) => Math.min(NODE_SIZE, gpus - i * NODE_SIZE));

/** Its objects are created at the time of the replay's clock. */
class TimedCluster extends OfflineCluster {
  protected override creationTimeOf() {
    return this.view.clock.now();
  }
}

export class ModelCluster {
  /** In seconds. */
  time = 0;
  /** What is known of each pod, by name: its attempt, its size and its object. */
  readonly pods = new Map();
  /** How many GPUs are in use. */
  busy = 0;
  readonly #scheduler = new StockScheduler(generator(1));
  readonly #store;
  /** By the name of the node. */
  readonly #racks = new Map();
  readonly #groupAnnotations;
  #attempts = 0;

  /**
   * The nodes are always in racks, and with `knowsRacks` the profile says so. `annotations` go on jobs of several nodes.
   * `sharing` has the fields to add to the profile's. With `departments`, the teams are dealt out to that many in turn.
   */
  constructor(teams, { sharing: fields, departments, knowsRacks, annotations }) {
    this.shares = fields !== undefined;
    this.#groupAnnotations = annotations;
    const now = () => this.time * 1000;
    const store = (this.#store = new TimedCluster(DEFAULT_INSTALLATION, { now, monotonic: now }, strictLog));
    this.view = store.view;
    this.size = teams.reduce((sum, team) => sum + team.grant, 0);
    const consumers = [
      { kind: 'Team', name: '{{ namespaceObject.metadata.labels.team }}' },
      ...(departments
        ? [{ kind: 'Department', name: '{{ namespaceObject.metadata.labels.department }}' }]
        : []),
      { kind: 'Cluster', name: 'all' },
    ];
    const shares = consumers.slice(0, -1).map(({ kind }) => kind);
    const sharing = fields && { pool: 'Cluster', shares, minRunTime: `${MIN_RUN_TIME}s`, ...fields };
    store.store(
      berth('DeviceProfile', 'gpu', {
        extendedResources: [GPU],
        consumers,
        whenExhausted: 'Queue',
        nodePool: 'Fixed',
        sharing,
        ...(knowsRacks && { topology: [{ name: 'rack', nodeLabel: RACK_LABEL }] }),
      }),
    );
    store.store(grant('all', { gpu: this.size }, { kind: 'Cluster' }));
    for (const i of range(this.size / NODE_SIZE)) {
      const [name, rack] = [`n${i}`, `rack-${Math.floor(i / RACK_SIZE)}`];
      this.#racks.set(name, rack);
      this.#scheduler.setNode(store.store(simulatedNode(name, { [RACK_LABEL]: rack }, { [GPU]: NODE_SIZE })));
    }
    for (const [i, team] of teams.entries()) {
      store.store(namespace(`t${i}`, { team: `t${i}`, department: `d${i % (departments ?? 1)}` }));
      store.store(grant(`t${i}`, { gpu: team.grant, 'gpu/preemptible': this.size }));
    }
    for (const i of range(departments ?? 0)) {
      const gpu = teams.reduce((sum, team, at) => sum + (at % departments === i ? team.grant : 0), 0);
      store.store(grant(`d${i}`, { gpu, 'gpu/preemptible': this.size }, { kind: 'Department' }));
    }
    this.pastUse = new PastUseTracker(this.view).of;
  }

  /** Makes a job's pods, gated. They keep one owner and one group name through evictions, as a Job's do. */
  enqueue(job) {
    const sizes = sizesOf(job.gpus);
    const target = { kind: 'Group.berth.dev', name: `job-${job.id}` };
    const isGroup = sizes.length > 1;
    const annotations = isGroup ? this.#groupAnnotations : undefined;
    const terms = {
      ...(isGroup && { group: { ...target, size: sizes.length }, prepaidAs: target }),
      topology: topologyRequestOf({ annotations }),
      ...(this.shares && { preemptible: true }),
    };
    const metadata = {
      annotations: { ...annotations, 'berth.dev/workload': JSON.stringify(terms) },
      ownerReferences: [
        { apiVersion: 'batch/v1', kind: 'Job', name: target.name, uid: target.name, controller: true },
      ],
    };
    const attempt = { job, names: sizes.map((_, i) => `p${this.#attempts}-${i}`), bound: 0 };
    this.#attempts++;
    for (const [i, name] of attempt.names.entries()) {
      const object = this.#store.store(
        pod(`t${job.team}`, name, {
          gpus: sizes[i],
          requests: requestsFor(sizes[i]),
          gates: ['berth.dev/quota'],
          metadata: { ...metadata, labels: { 'batch.kubernetes.io/job-completion-index': String(i) } },
        }),
      );
      this.pods.set(name, { attempt, gpus: sizes[i], object });
    }
    return attempt;
  }

  /** Gives a pod the node affinity of its release. The view sees that together with the scheduler's answer. */
  steer(release) {
    const one = this.pods.get(release.pod.name);
    const patch = new Patch(one.object);
    addAffinity(patch, release);
    one.object = patch.object;
  }

  /** Lifts a pod's gate if it has one, and returns whether it has got a node. */
  schedule(name) {
    const one = this.pods.get(name);
    const node = this.#scheduler.choose(one.object);
    if (!node && !one.object.spec.schedulingGates) return false;
    const spec = { ...one.object.spec, schedulingGates: undefined, nodeName: node };
    const conditions = [
      { type: 'PodScheduled', status: 'True', lastTransitionTime: new Date(this.time * 1000).toISOString() },
    ];
    one.object = this.#store.store({
      ...one.object,
      spec,
      status: node && { phase: 'Running', conditions },
    });
    if (!node) return false;
    this.#scheduler.addPod(one.object, node);
    this.busy += one.gpus;
    return true;
  }

  /** How many racks the scheduler has bound these pods in. */
  racksOf(names) {
    return new Set(names.map((name) => this.#racks.get(this.pods.get(name).object.spec.nodeName))).size;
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

  grant({ metadata, spec }) {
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
