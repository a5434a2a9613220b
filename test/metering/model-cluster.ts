// Replicas with the real view, meter and recorder, over a model of the API server. Time moves a second at a step.
import { setImmediate } from 'node:timers/promises';
import { secondsOf, timeOf } from '../../src/api/calendar.ts';
import { DRA_CLAIM, typeMetaOf } from '../../src/api/resource.ts';
import { PROGRESS_RECORD, USAGE_RECORDS } from '../../src/api/usage-record.ts';
import { UsageRecorder } from '../../src/controllers/metering/recorder.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { openReport } from '../../src/operations/report.ts';
import { Meter } from '../../src/state/meter.ts';
import { namespace } from '../builders.ts';
import { clusterWith } from '../cluster.ts';
import { apiError } from '../in-memory-leader.ts';

/** A recorder is reconciled at each step, except for this many after it has failed or asked to be retried. */
const RETRY_STEPS = 3;

class ModelReplica {
  readonly cluster = clusterWith();
  readonly meter = new Meter(this.cluster.view);
  /** The watch events that it has yet to get. */
  readonly inbox = [];
  recorder?;
  isDead = false;
  pausedUntil = 0;
  watchDownUntil = 0;
  /** Until then its watch of pods delivers nothing, and reports no error. */
  watchSilentUntil = 0;
  /** How many steps apart a quiet watch of DRA claims is found to be current. */
  checkPeriod = 1;

  constructor(readonly api: ModelCluster) {
    Object.assign(this.cluster.clock, {
      now: () => api.now * 1000,
      monotonic: () => api.steps * 1000,
      after: (_, run) => (queueMicrotask(run), () => {}),
    });
    for (const object of api.objects.values()) this.#receive({ object });
  }

  get isPaused() {
    return this.pausedUntil > this.api.steps;
  }

  lead() {
    const failures = { report() {} };
    this.retryAt = 0;
    this.recorder = new UsageRecorder(
      { view: this.cluster.view, client: this.api.clientOf(this), failures },
      this.meter,
      this.api.monthsKept,
    );
  }

  /** It does not wait for a round that is under way to end. */
  stepDown() {
    const { recorder } = this;
    this.recorder = undefined;
    return Promise.resolve(this.round).then(() => recorder?.finish());
  }

  round?;
  retryAt = 0;

  step() {
    if (this.isPaused) return;
    const { view } = this.cluster;
    const isDown = this.watchDownUntil > this.api.steps;
    const isSilent = this.watchSilentUntil > this.api.steps;
    const events = this.inbox.splice(0);
    const isHeld = ({ object }) => object.kind === 'Pod' && (isDown || isSilent);
    this.inbox.push(...events.filter(isHeld));
    for (const event of events) if (!isHeld(event)) this.#receive(event);
    if (!isSilent) view.kinds.get('Pod').setWatchError(isDown ? apiError(500) : undefined);
    if (this.api.steps % this.checkPeriod === 0)
      view.kinds.get(DRA_CLAIM).bookmark(view.kinds.get(DRA_CLAIM).version);
    this.meter.tick();
    if (!this.recorder || this.round || this.api.steps < this.retryAt) return;
    const { recorder } = this;
    const rest = () => recorder === this.recorder && (this.retryAt = this.api.steps + RETRY_STEPS);
    this.round = recorder
      .reconcile()
      .then(({ requeueAfter }) => requeueAfter === RETRY_STEPS * 1000 && rest())
      .catch((error) => (rest(), error instanceof ApiError || this.api.errors.push(error)))
      .finally(() => (this.round = undefined));
  }

  /** As after a 410: the events that it missed are gone. */
  relistPods() {
    const cache = this.cluster.view.kinds.get('Pod');
    const missed = this.inbox.splice(0);
    for (const event of missed) if (event.object.kind !== 'Pod') this.inbox.push(event);
    const last = new Map(
      missed.filter(({ object }) => object.kind === 'Pod').map((one) => [one.object.metadata.name, one]),
    );
    for (const event of last.values()) this.#receive(event);
    cache.lists++;
  }

  #receive({ object, isGone = false }) {
    if (object.kind !== 'UsageRecord' || object.metadata.name === PROGRESS_RECORD)
      this.cluster[isGone ? 'remove' : 'store'](object);
  }
}

export class ModelCluster {
  steps = 0;
  monthsKept = 25;
  readonly objects = new Map();
  replicas = [];
  /** The names of the records that were written, in order. */
  readonly writes = [];
  readonly errors = [];
  /** What becomes of the next write: `lost request`, `lost reply`, `late`, or nothing. */
  mishap = (replica) => void replica;
  readonly #timers = [];
  #version = 0;

  /** `now` is the wall clock, in seconds. */
  constructor(
    public now: number,
    ...objects
  ) {
    for (const object of [namespace('a'), namespace('b'), ...objects]) this.store(object);
  }

  store(object, isGone = false) {
    const key = `${object.kind}/${object.metadata.name}`;
    if (isGone) this.objects.delete(key);
    else this.objects.set(key, object);
    for (const { inbox } of this.replicas) inbox.push({ object, isGone });
  }

  remove = (object) => this.store(object, true);

  damage = ({ metadata, spec, ...record }) =>
    this.store({
      ...record,
      metadata: { ...metadata, resourceVersion: String(++this.#version) },
      spec: { ...spec, rows: 'damaged' },
    });

  start() {
    this.replicas.push(new ModelReplica(this));
    return this.replicas.at(-1);
  }

  kill(replica) {
    replica.isDead = true;
    this.replicas = this.replicas.filter((one) => one !== replica);
  }

  after = (steps, run) => this.#timers.push({ at: this.steps + steps, run });

  async run(steps, onStep = () => {}) {
    for (let i = 0; i < steps; i++) {
      // What has just changed is seen in the same second.
      for (const replica of this.replicas) replica.step();
      await setImmediate();
      if (this.errors.length > 0) throw this.errors[0];
      onStep();
      this.steps++;
      this.now++;
      for (const timer of this.#timers.filter(({ at }) => at === this.steps)) timer.run();
    }
  }

  /** Without a replica, it is a reader's, and has no faults. */
  clientOf(replica?) {
    const running = async () => {
      if (replica?.isDead) await new Promise(() => {});
      while (replica?.isPaused) await new Promise((resume) => this.after(1, resume));
    };
    const write = async (_, object) => {
      await running();
      const mishap = this.mishap(replica);
      const commit = () => {
        const { name, resourceVersion } = object.metadata;
        if (this.objects.get(`UsageRecord/${name}`)?.metadata.resourceVersion !== resourceVersion)
          return undefined;
        const stored = {
          ...typeMetaOf(USAGE_RECORDS),
          ...object,
          metadata: { ...object.metadata, resourceVersion: String(++this.#version) },
        };
        this.writes.push(name);
        this.store(stored);
        return stored;
      };
      await running();
      if (mishap === 'late') this.after(3, commit);
      const stored = mishap === 'late' || mishap === 'lost request' ? undefined : commit();
      if (mishap || !stored) throw apiError(mishap ? 504 : 409);
      return stored;
    };
    return {
      create: write,
      update: write,
      get: async (_, { name }) => (await running(), this.objects.get(`UsageRecord/${name}`)),
      delete: async (_, { name }) => (await running(), this.objects.delete(`UsageRecord/${name}`)),
      forEach: async ({ kind }, visit, { query: { labelSelector = '', fieldSelector = '' } }) => {
        await running();
        const [label, value] = labelSelector.split('=');
        const matches = ({ metadata: { labels }, status }) =>
          label
            ? labels?.[label] && (value ?? labels[label]) === labels[label]
            : fieldSelector === `status.phase=${status.phase}`;
        [...this.objects.values()].filter((one) => one.kind === kind && matches(one)).forEach(visit);
      },
    };
  }

  /** What `berth report` would give for all time. */
  async report(by, range = { firstDay: 0, lastDay: 99_999 }) {
    const report = await openReport(this.clientOf(), {
      by,
      now: this.now,
      rangeFrom: () => range,
    });
    const rows = [];
    for await (const batch of report.batches()) rows.push(...batch);
    return { rows, gaps: report.gaps, since: report.since };
  }
}

export const START = secondsOf('2030-01-15T12:00:00Z');

/** A cluster with these objects, and one replica that has led for five seconds. */
export async function metering(...objects) {
  const api = new ModelCluster(START, ...objects);
  api.start().lead();
  await api.run(5);
  /** Rows as text, with device-seconds in place of hours. */
  const rows = async (by) =>
    (await api.report(by)).rows.map(({ values, hours, cost }) =>
      [...values, Math.round(hours * 3600), cost].join(' ').trim(),
    );
  /** Gaps as text, with times as seconds since `START`. */
  const gaps = async (range?) =>
    (await api.report('namespace', range)).gaps.map(({ from, to, reason, profile }) =>
      [secondsOf(from) - START, secondsOf(to) - START, reason, profile].join(' ').trim(),
    );
  const runFor = async (seconds, ...pods) => {
    for (const one of pods) api.store(one);
    await api.run(seconds);
    for (const one of pods) api.remove(one);
    await api.run(3);
  };
  return { api, rows, gaps, runFor };
}

/** A pod that has succeeded at a time, in seconds. */
export const finishedAt = (running, at) => ({
  ...running,
  status: {
    ...running.status,
    phase: 'Succeeded',
    containerStatuses: [{ name: 'main', state: { terminated: { finishedAt: timeOf(at) } } }],
  },
});
