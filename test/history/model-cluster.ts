// Replicas with the real view, watch and recorder, over a model of the API server. Time moves a second at a step.
import { setImmediate } from 'node:timers/promises';
import { timeOf } from '../../src/api/calendar.ts';
import { GapFiller } from '../../src/controllers/history/gap-filler.ts';
import { JobRecorder } from '../../src/controllers/history/recorder.ts';
import { fromRecords } from '../../src/history/listing.ts';
import { BOUNDS } from '../../src/history/part.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { JobWatch } from '../../src/state/job-watch.ts';
import { gpuProfile, namespace, pod } from '../builders.ts';
import { clusterWith, fleet } from '../cluster.ts';
import { apiError, merged } from '../in-memory-leader.ts';

export const START = Date.parse('2030-01-01T00:00:00Z') / 1000;
const SETUP = [
  gpuProfile(),
  namespace('b'),
  namespace('flood'),
  ...fleet().filter(({ kind }) => kind === 'Node'),
];

class ModelReplica {
  readonly cluster = clusterWith(...SETUP);
  readonly pods = this.cluster.view.kinds.get('Pod');
  readonly jobs;
  readonly filler;
  recorder?;
  /** While it is set, its watch of pods fails, and the events are lost. */
  isCutOff = false;
  #leadership?;
  #round?;

  constructor(readonly api: ModelCluster) {
    Object.assign(this.cluster.clock, {
      now: () => api.now * 1000,
      monotonic: () => api.now * 1000,
      random: () => 0,
    });
    this.#list();
    this.jobs = new JobWatch(this.cluster.view, api.newBacklog());
    this.filler = new GapFiller(this.#contextWith(new AbortController()), this.jobs, api.bounds);
  }

  #contextWith({ signal }) {
    const { api } = this;
    const failures = { report: (_, error) => error instanceof ApiError || api.errors.push(error) };
    const log = { warn: (message) => api.warnings.push(message) };
    return { view: this.cluster.view, client: api.client, failures, log, signal };
  }

  #list() {
    const list = this.pods.beginList();
    for (const key of [...this.api.pods.keys()].sort()) list.add(this.api.pods.get(key));
    list.commit(BigInt(++this.api.version));
  }

  cutOff() {
    this.isCutOff = true;
    this.pods.setWatchError(apiError(500));
  }

  /** As after a 410: the watch opens, and then there is a new list. */
  reconnect() {
    this.isCutOff = false;
    this.pods.setWatchError(undefined);
    this.#list();
  }

  lead() {
    const { daysKept, bounds } = this.api;
    this.#leadership = new AbortController();
    this.recorder = new JobRecorder(this.#contextWith(this.#leadership), this.jobs, daysKept, bounds);
  }

  async stepDown() {
    const { recorder } = this;
    this.recorder = undefined;
    this.#leadership.abort();
    await this.#round;
    await recorder.finish();
  }

  step() {
    if (!this.isCutOff) this.pods.bookmark(BigInt(this.api.version));
    this.#round ??= this.recorder
      ?.reconcile()
      .catch((error) => error instanceof ApiError || this.api.errors.push(error))
      .finally(() => (this.#round = undefined));
  }
}

export class ModelCluster {
  now = START;
  version = 1000;
  daysKept = 35;
  bounds = BOUNDS;
  newBacklog = () => undefined;
  readonly pods = new Map();
  readonly records = new Map();
  replicas: ModelReplica[] = [];
  /** The one that holds the Lease. Another may still believe that it does. */
  leader?: ModelReplica;
  /** What the Lease says of the history. */
  recorded?;
  hasCrd = true;
  readonly writes = [];
  readonly errors = [];
  readonly warnings = [];
  /** What becomes of the next write: `lost request`, `lost reply`, `late`, or nothing. */
  mishap = (): string | undefined => undefined;
  #late = [];

  start() {
    const replica = new ModelReplica(this);
    this.replicas.push(replica);
    if (this.recorded) replica.jobs.noteRecorded(this.recorded);
    return replica;
  }

  elect(replica = this.replicas[0]) {
    this.leader = replica;
    replica.lead();
    return replica;
  }

  kill(replica = this.leader) {
    this.replicas = this.replicas.filter((one) => one !== replica);
    if (replica === this.leader) this.leader = undefined;
  }

  async pass(seconds) {
    for (let i = 0; i < seconds; i++) {
      this.now++;
      for (const { arrive } of this.#late.filter(({ at }) => at === this.now)) arrive();
      for (const replica of this.replicas) replica.step();
      await setImmediate();
      this.recorded = this.leader?.recorder?.progress() ?? this.recorded;
      for (const { jobs, filler } of this.replicas.filter(({ recorder }) => this.recorded && !recorder)) {
        jobs.noteRecorded(this.recorded);
        void filler.fill(this.recorded);
      }
    }
  }

  #tell(object, how) {
    const stored = merged(object, { metadata: { resourceVersion: String(++this.version) } });
    for (const { pods, isCutOff } of this.replicas) if (!isCutOff) pods[how](stored);
    return stored;
  }

  /** Makes a pod with a GPU. `terms` are its `berth.dev/workload`, and `options` those of `pod`. */
  create(ns, name, { terms = undefined, metadata = {}, ...options } = {}) {
    const annotations = terms && { 'berth.dev/workload': JSON.stringify(terms) };
    const own = {
      uid: `uid-${++this.version}`,
      creationTimestamp: timeOf(this.now),
      annotations,
      ...metadata,
    };
    this.pods.set(
      name,
      this.#tell(pod(ns, name, { gpus: 1, gates: ['berth.dev/quota'], ...options, metadata: own }), 'upsert'),
    );
  }

  patch(name, patch) {
    this.pods.set(name, this.#tell(merged(this.pods.get(name), patch), 'upsert'));
  }

  bind(name, nodeName = 'a100-1') {
    const conditions = [{ type: 'PodScheduled', status: 'True', lastTransitionTime: timeOf(this.now) }];
    this.patch(name, { spec: { schedulingGates: null } });
    this.patch(name, { spec: { nodeName }, status: { phase: 'Running', conditions } });
  }

  finish(name, exitCode = 0, reason = exitCode ? 'Error' : 'Completed') {
    const state = { terminated: { exitCode, reason, finishedAt: timeOf(this.now) } };
    const phase = exitCode ? 'Failed' : 'Succeeded';
    this.patch(name, { status: { phase, containerStatuses: [{ name: 'main', state }] } });
  }

  disrupt(name, reason, message = '') {
    const { conditions = [] } = this.pods.get(name).status ?? {};
    this.patch(name, {
      status: { conditions: [...conditions, { type: 'DisruptionTarget', status: 'True', reason, message }] },
    });
  }

  /** With a grace period, the pod stays until it is deleted again without one. */
  delete(name, grace = 0) {
    this.patch(name, {
      metadata: { deletionTimestamp: timeOf(this.now + grace), deletionGracePeriodSeconds: grace },
    });
    if (grace > 0) return;
    this.#tell(this.pods.get(name), 'remove');
    this.pods.delete(name);
  }

  /** A pod that runs and succeeds at once, and is deleted. */
  flash(ns, name, options?) {
    this.create(ns, name, options);
    this.bind(name);
    this.finish(name);
    this.delete(name);
  }

  /** Changes a record behind the leader's back. */
  tamper(name, spec) {
    this.records.set(
      name,
      merged(this.records.get(name), { metadata: { resourceVersion: String(++this.version) }, spec }),
    );
  }

  async #write(verb, name, resourceVersion, object?) {
    const mishap = this.mishap();
    if (mishap === 'lost request') throw apiError(0);
    if (mishap === 'late') await new Promise((arrive) => this.#late.push({ at: this.now + 25, arrive }));
    const old = this.records.get(name);
    if (!old && verb === 'delete') return undefined;
    if (!old && verb === 'update') throw apiError(404);
    if (old?.metadata.resourceVersion !== resourceVersion) throw apiError(409);
    this.writes.push(`${verb} ${name}`);
    if (object)
      this.records.set(name, {
        metadata: { name, resourceVersion: String(++this.version) },
        spec: object.spec,
      });
    else this.records.delete(name);
    if (mishap === 'lost reply') throw apiError(0);
    return this.records.get(name);
  }

  #sorted = () => [...this.records.keys()].sort().map((name) => this.records.get(name));

  readonly client = {
    get: async (_, { name }) => this.records.get(name),
    forEach: async (_, visit) => {
      if (!this.hasCrd) throw apiError(404);
      this.#sorted().forEach(visit);
    },
    create: (_, object) => this.#write('create', object.metadata.name, undefined, object),
    update: (_, object) =>
      this.#write('update', object.metadata.name, object.metadata.resourceVersion, object),
    delete: (_, { name }, { preconditions }) => this.#write('delete', name, preconditions.resourceVersion),
  };

  /** What `berth jobs` would list of the units that have ended. */
  list(request = {}) {
    const report = { gaps: [], notes: [] };
    const lease = {
      metadata: { annotations: { 'berth.dev/jobs-recorded': JSON.stringify(this.recorded ?? null) } },
    };
    const asked = { from: 0, until: Infinity, now: this.now, ...request };
    const rows = [...fromRecords(this.#sorted(), { units: () => [] }, lease, asked, report)].flat();
    return { rows, names: rows.map(({ name }) => name), ...report };
  }
}

/** A cluster in which one replica leads and any others stand by. */
export async function ledCluster(replicas = 1, settings = {}) {
  const api = Object.assign(new ModelCluster(), settings);
  for (let i = 0; i < replicas; i++) api.start();
  api.elect();
  await api.pass(1);
  return api;
}

export const inGroup = (name, more = {}) => ({
  terms: { group: { kind: 'Job.batch', name, instance: `uid-of-${name}`, ...more } },
});

/** Seconds since the start, for a time in a row. */
export const at = (time) => time && Date.parse(time) / 1000 - START;
