// The real view, ledger and validation code, on a model API server whose time and chance come from a seed.
import { setImmediate as flush } from 'node:timers/promises';
import { admit } from '../../src/admission/admit.ts';
import { BUCKETS } from '../../src/api/allowance-bucket.ts';
import { getOrCreate } from '../../src/api/collections.ts';
import { DEFAULT_INSTALLATION } from '../../src/api/names.ts';
import { larger } from '../../src/api/quantity.ts';
import { versionOf } from '../../src/api/resource-version.ts';
import { kindKey, objectKey, parseTypeMeta } from '../../src/api/resource.ts';
import { ApiError } from '../../src/kube/api-error.ts';
import { every } from '../../src/kube/clock.ts';
import { ampleRoomOnly } from '../../src/ledger/block.ts';
import { Ledger } from '../../src/ledger/ledger.ts';
import { refOf } from '../../src/offline/cluster.ts';
import { bucketName } from '../../src/quota/account.ts';
import { View } from '../../src/state/view.ts';
import { ALWAYS_WATCHED } from '../../src/state/watches.ts';
import { strictLog } from '../cluster.ts';
import { generator } from '../../src/api/random.ts';

/** The API server gives up on a write this long after its request began. */
export const WRITE_DEADLINE = 34_000;
/** ConfigMaps come last, so that the policies on them are known when they are listed. */
export const KINDS = [...ALWAYS_WATCHED, { group: '', version: 'v1', kind: 'ConfigMap' }];

/**
 * Runs take turns at where their resourceVersions begin: as on GKE; near the largest; just before they gain a digit;
 * and as on a new etcd. In all but the last, successive versions are one and the same JavaScript number.
 */
const FIRST_VERSIONS = [1771433134872271011n, 2n ** 128n - 10n ** 9n, 10n ** 19n - 60n, 0n];

/** Awaited from a promise, a tick comes once no other is ready to go on. That is quicker than a turn of the event loop. */
const promisesSettled = () => new Promise((resolve) => process.nextTick(resolve));

export class Simulation {
  time = 0;
  /** How many changes there have been. */
  changes = 0;
  readonly #firstVersion: bigint;
  readonly random;
  readonly objects = new Map();
  /** Every change, oldest first. */
  readonly history = [];
  readonly replicas: Replica[] = [];
  /** How the network treats each call of a replica, and each watch event. */
  latency = () => 5;
  lag = () => 1;
  mishap: () => 'lost request' | 'lost reply' | 'late' | undefined = () => undefined;
  afterWrite = () => {};
  afterBucketWrite = () => {};
  sizing = ampleRoomOnly;
  kinds = KINDS;
  /** What `all` has given for each kind since its last change. */
  readonly #lists = new Map();
  #timers = [];
  #ids = 0;

  constructor(seed) {
    this.random = generator(seed);
    this.#firstVersion = FIRST_VERSIONS[seed % FIRST_VERSIONS.length];
  }

  versionAfter = (changes) => this.#firstVersion + BigInt(changes);

  pick = (items) => items[Math.floor(this.random() * items.length)];

  after(delay, run) {
    const timer = { at: this.time + Math.max(delay, 0), run };
    // Latest first, and among equals the newest first, so that the next to run is the last.
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => (timer.run = undefined);
  }

  /** Lets time pass, or stops sooner once `done` is true. */
  async run(duration, done = () => false) {
    const end = this.time + duration;
    await flush();
    while (!done() && this.#timers.at(-1)?.at <= end) {
      const { at, run } = this.#timers.pop();
      this.time = at;
      if (!run) continue;
      run();
      await promisesSettled();
    }
    if (!done()) this.time = end;
  }

  get = (object) => this.objects.get(objectKey(refOf(object)));
  all = (kind) =>
    getOrCreate(this.#lists, kind, () =>
      Object.freeze(
        [...this.objects].filter(([key]) => key.startsWith(`${kind}/`)).map(([, object]) => object),
      ),
    );

  /** Stores or deletes with no admission. */
  write(object, deleted = false) {
    const ref = refOf(object);
    const uid = object.metadata.uid ?? `uid-${++this.#ids}`;
    const old = this.get(object);
    const isSameSpec = old?.spec && old.spec === object.spec;
    const generation = ref.kind === BUCKETS.key ? 1 : isSameSpec ? old.metadata.generation : this.changes + 1;
    const stored = {
      ...object,
      metadata: {
        ...object.metadata,
        uid,
        generation,
        resourceVersion: String(this.versionAfter(++this.changes)),
      },
    };
    if (deleted) this.objects.delete(objectKey(ref));
    else this.objects.set(objectKey(ref), stored);
    this.#lists.delete(ref.kind);
    this.history.push({ kind: ref.kind, key: objectKey(ref), object: stored, deleted });
    for (const replica of this.replicas) replica.notify(ref.kind);
    if (ref.kind === BUCKETS.key) this.afterBucketWrite(stored);
    else this.afterWrite(stored);
    return stored;
  }

  remove(object) {
    if (this.get(object)) this.write(this.get(object), true);
  }

  /** The AdmissionReview of a write. */
  review(given, { update = false, subResource = '', username = 'user', dryRun = false } = {}) {
    const oldObject = update ? this.get(given) : undefined;
    const object = {
      ...given,
      metadata: { ...given.metadata, uid: oldObject?.metadata.uid ?? `uid-${++this.#ids}` },
    };
    const ref = refOf(object);
    return {
      ...ref,
      uid: `request-${++this.#ids}`,
      key: ref.kind,
      kind: parseTypeMeta(object),
      operation: update ? 'UPDATE' : 'CREATE',
      userInfo: { username },
      dryRun,
      subResource,
      object,
      oldObject,
    };
  }

  /** Sends a write through a replica. If admitted, it lands after `lands`, unless it is too late or the object has moved on. */
  request(replica, given, { lands = 1, ...options } = {}) {
    const started = this.time;
    const review = this.review(given, options);
    const { object, oldObject, dryRun } = review;
    const result = { code: undefined, message: undefined, incarnation: replica.incarnation };
    replica.clock.after(0, async () => {
      const arrived = this.time;
      const { refusal } = await admit('validate', review, replica.admissionDeps, 8000);
      const { code = 200, message } = refusal?.status ?? {};
      Object.assign(result, { code, message, took: this.time - arrived });
      if (refusal || dryRun || this.time + lands > started + WRITE_DEADLINE) return;
      this.after(lands, () => this.get(object) === oldObject && this.write(object));
    });
    return result;
  }

  /** Sends a request, and lets time pass until it is answered. */
  async ask(...args) {
    const result = this.request(...args);
    await this.run(10_000, () => result.code !== undefined);
    await this.run(10);
    return result.code;
  }
}

export class Replica {
  /** The kinds whose watches deliver nothing for now. */
  readonly stalled = new Set<string>();
  #pausedUntil = 0;
  /** How long its machine has been suspended in all, which its monotonic clock does not count. */
  #suspended = 0;
  lag?: () => number;
  incarnation = 0;
  clock;
  view: View;
  admissionDeps;
  #watches;

  constructor(
    readonly sim: Simulation,
    readonly leads: () => boolean,
  ) {
    sim.replicas.push(this);
    this.restart();
  }

  /** Loses all memory. Nothing that the old process was waiting for reaches the new one. */
  restart() {
    const { sim } = this;
    const incarnation = ++this.incarnation;
    const origin = sim.random() * 1e6;
    const after = (delay, run) => {
      const fire = () => {
        if (this.incarnation !== incarnation) return;
        if (sim.time < this.#pausedUntil) cancel = sim.after(this.#pausedUntil - sim.time, fire);
        else run();
      };
      let cancel = sim.after(delay, fire);
      return () => cancel();
    };
    const clock = (this.clock = {
      now: () => sim.time,
      monotonic: () => origin + sim.time - this.#suspended,
      random: sim.random,
      after,
    });
    const view = (this.view = new View(DEFAULT_INSTALLATION, clock, strictLog));
    const ledger = new Ledger({
      view,
      store: this.#store(clock),
      replica: `${sim.replicas.indexOf(this)}.${incarnation}`,
      sizing: (free, amount) => sim.sizing(free, amount),
      onWrite() {},
    });
    const get = (resource, target) =>
      this.call(clock, () => sim.objects.get(objectKey({ ...target, kind: kindKey(resource) })));
    this.admissionDeps = { view, ledger, apiReader: { get } };

    this.#watches = new Map([[BUCKETS.key, { sink: ledger.bucketStore }]]);
    for (const kind of sim.kinds) {
      const sink = view.kinds.add(kindKey(kind));
      sink.setServed({ ...kind, plural: `${kind.kind.toLowerCase()}s`, namespaced: true, subresources: [] });
      this.#watches.set(kindKey(kind), { sink });
    }
    for (const kind of this.#watches.keys()) this.relist(kind);
    void every(
      clock,
      1000,
      new AbortController().signal,
      () => (view.repricer.tick(), ledger.maintain(this.leads())),
    );
  }

  pause(duration) {
    this.#pausedUntil = Math.max(this.#pausedUntil, this.sim.time + duration);
  }

  suspend(duration) {
    if (this.sim.time < this.#pausedUntil) return;
    this.pause(duration);
    this.sim.after(duration, () => (this.#suspended += duration));
  }

  /** Lists a kind as it was after some changes, which may be fewer than the view has seen, and watches from there. */
  relist(kind, changes = this.sim.changes) {
    const watch = this.#watches.get(kind);
    const list = watch.sink.beginList();
    const latest = new Map(
      this.sim.history
        .slice(0, changes)
        .filter((change) => change.kind === kind)
        .map((change) => [change.key, change]),
    );
    for (const { object, deleted } of latest.values()) if (!deleted) list.add(object);
    list.commit(this.sim.versionAfter(changes));
    watch.changes = changes;
    this.notify(kind);
  }

  stall(kind, duration) {
    this.stalled.add(kind);
    this.sim.after(duration, () => this.resume(kind));
  }

  resume(kind) {
    this.stalled.delete(kind);
    this.notify(kind);
  }

  notify(kind) {
    const watch = this.#watches.get(kind);
    if (!watch || watch.pending) return;
    watch.pending = true;
    const upTo = this.sim.changes;
    this.clock.after((this.lag ?? this.sim.lag)(), () => {
      watch.pending = false;
      if (this.stalled.has(kind)) return;
      for (; watch.changes < upTo; watch.changes++) {
        const change = this.sim.history[watch.changes];
        if (change.kind === kind) watch.sink[change.deleted ? 'remove' : 'upsert'](change.object);
      }
      if (this.sim.history.slice(upTo).some((change) => change.kind === kind)) this.notify(kind);
    });
  }

  /** One round trip. It is carried out when it arrives, whether or not its sender is still there. */
  call(clock, carryOut) {
    const { sim } = this;
    const mishap = sim.mishap();
    return new Promise((resolve, reject) => {
      if (mishap)
        clock.after(3000, () =>
          reject(new ApiError({ verb: 'reach', group: '', resource: 'the server' }, 0, mishap)),
        );
      if (mishap === 'lost request') return;
      sim.after(mishap === 'late' ? 3000 + sim.random() * 30_000 : sim.latency(), () => {
        const reply = (settle) => (value) => mishap || clock.after(sim.latency(), () => settle(value));
        Promise.resolve(carryOut()).then(reply(resolve), reply(reject));
      });
    });
  }

  #store(clock) {
    const { sim } = this;
    const type = { apiVersion: 'berth.dev/v1alpha1', kind: BUCKETS.kind };
    const read = (name) => sim.get({ ...type, metadata: { name } });
    const unchanged = ({ metadata }) =>
      read(metadata.name)?.metadata.resourceVersion === metadata.resourceVersion;
    const call = (carryOut) => this.call(clock, carryOut);
    return {
      read: (account) => call(() => read(bucketName(account))),
      create: (account) =>
        call(() => {
          const bucket = {
            ...type,
            metadata: { name: bucketName(account) },
            spec: { consumer: account.consumer, resourceType: account.type },
          };
          return read(bucketName(account)) ? undefined : sim.write(bucket);
        }),
      write: (seen, status) =>
        call(() => (unchanged(seen) ? sim.write({ ...type, ...seen, status }) : undefined)),
      delete: (seen) => call(() => unchanged(seen) && sim.remove({ ...type, ...seen })),
      versionOf: (object) => call(() => versionOf(sim.objects.get(objectKey(object)))),
      newestVersion: (kind) => call(() => sim.all(kind).map(versionOf).reduce(larger, 0n)),
    };
  }
}
