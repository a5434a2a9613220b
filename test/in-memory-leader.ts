// What a controller is given, in memory: the real view, a client that writes straight to it, and a manual clock.
import { setImmediate } from 'node:timers/promises';
import jsonPatch from 'fast-json-patch';
import { isObject } from '../src/api/object.ts';
import { kindKey, typeMetaOf } from '../src/api/resource.ts';
import { runControllers } from '../src/controllers/runner.ts';
import { ApiError } from '../src/kube/api-error.ts';
import { TallyWithHolds } from '../src/quota/tally.ts';
import { kindsNotSynced } from '../src/state/not-synced.ts';
import { EventRecorder } from '../src/telemetry/events.ts';
import { FailureLog } from '../src/telemetry/failure-log.ts';
import { createMetrics } from '../src/telemetry/metrics.ts';
import { clusterWith, strictLog } from './cluster.ts';

export const RBAC_DENIAL = 'forbidden: User "berth" cannot do that';
export const apiError = (code, detail = `HTTP ${code}`, verb = 'list', resource = 'pods') =>
  new ApiError({ verb, group: '', resource }, code, detail);

/** Starts at 2030-01-01, and moves only when told to. Its backoffs have no jitter. */
export function manualClock() {
  const timers = new Set();
  let time = 0;
  const next = () => [...timers].sort((a, b) => a.at - b.at)[0];
  /** Lets time pass, and runs all the code that wakes meanwhile. */
  async function advance(delay = 0) {
    const end = time + delay;
    for (await setImmediate(); next()?.at <= end; await setImmediate()) {
      const timer = next();
      timers.delete(timer);
      time = timer.at;
      timer.run();
    }
    time = end;
  }
  return {
    now: () => Date.parse('2030-01-01T00:00:00Z') + time,
    monotonic: () => time,
    random: () => 1,
    after(delay, run) {
      const timer = { at: time + delay, run };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    advance,
    timers,
    /** Lets as much time pass as the promise needs. */
    async finish(promise) {
      let done = false;
      const stop = () => (done = true);
      promise.then(stop, stop);
      for (await advance(); !done; await advance(next().at - time))
        if (timers.size === 0) throw new Error('the promise waits for something other than the clock');
      return promise;
    },
  };
}

/** Applies a JSON merge patch. */
export function merged(object, patch) {
  if (!isObject(patch)) return patch;
  const changes = Object.entries(patch).map(([key, value]) => [key, merged(object?.[key], value)]);
  const entries = Object.entries({ ...object, ...Object.fromEntries(changes) });
  return Object.fromEntries(entries.filter(([, value]) => value !== null));
}

/**
 * Checks names and resourceVersions as the API server does, but calls no webhook. `writes` has a line for each
 * write that was sent, such as `update resourcegrants/status a`. A request fails with what `fault` gives for its line.
 */
function clientOf(cluster) {
  const find = (resource, { namespace = '', name }) =>
    cluster.get({ kind: kindKey(resource), namespace, name });
  const store = (resource, object) =>
    cluster.store(JSON.parse(JSON.stringify({ ...typeMetaOf(resource), ...object })));

  function send(verb, resource, { name }, { subresource, query } = {}) {
    const path = subresource ? `${resource.plural}/${subresource}` : resource.plural;
    const line = [verb, path, name, query?.dryRun && '(dry run)'].filter(Boolean).join(' ');
    if (verb !== 'get') client.writes.push(line);
    const error = client.fault(line);
    if (error) throw error;
  }

  function existing(resource, target, version) {
    const old = find(resource, target);
    if (!old) throw apiError(404);
    if (version !== undefined && version !== old.metadata.resourceVersion) throw apiError(409);
    return old;
  }

  /** `cluster.store` would raise the generation, which a write to status must not. */
  function storeStatus(resource, old, status) {
    const { resourceVersion } = cluster.store({ apiVersion: 'v1', kind: 'Counter', metadata: {} }).metadata;
    Object.assign(old, { status, metadata: { ...old.metadata, resourceVersion } });
    cluster.view.kinds.get(kindKey(resource)).upsert(structuredClone(old));
    return old;
  }

  function endPod(resource, target, { preconditions, dryRun, gracePeriodSeconds }) {
    const old = existing(resource, target, preconditions.resourceVersion);
    if ((preconditions.uid ?? old.metadata.uid) !== old.metadata.uid) throw apiError(409);
    if (dryRun) return old;
    const grace = gracePeriodSeconds ?? old.spec.terminationGracePeriodSeconds ?? 0;
    const deletionTimestamp = new Date(cluster.clock.now() + grace * 1000).toISOString();
    if (grace > 0) cluster.store({ ...old, metadata: { ...old.metadata, deletionTimestamp } });
    else cluster.remove(old);
    return old;
  }

  function evict(resource, eviction) {
    const { metadata, deleteOptions } = eviction;
    client.bodies.push(eviction);
    send('create', resource, metadata, { subresource: 'eviction', query: deleteOptions });
    endPod(resource, metadata, deleteOptions);
    return eviction;
  }

  /** Only conditions are merged by key. */
  function strategicallyMerged(old, patch) {
    if (patch.metadata.uid !== old.metadata.uid) throw apiError(422, 'metadata.uid: field is immutable');
    const byType = new Map(
      [...(old.status?.conditions ?? []), ...patch.status.conditions].map((one) => [one.type, one]),
    );
    return merged(old, { ...patch, status: { conditions: [...byType.values()] } });
  }

  const client = {
    writes: [],
    fault: () => undefined,
    /** What the webhooks say of a dry run of a create. */
    warnings: [],
    /** What the authorizer says when Berth asks about its own rights. */
    isAllowed: true,
    deniedVerbs: [],
    /** The body of each eviction and each access review that was sent. */
    bodies: [],
    async get(resource, target) {
      send('get', resource, target);
      return find(resource, target);
    },
    /** Only PodDisruptionBudgets and pods are listed. The view here never lags, so pods would show nothing new. */
    async list({ kind }, { namespace }) {
      if (kind === 'ResourceClaim')
        return [...cluster.view.quotaClaims.ofGroups].map(({ ofGroup }) => ofGroup);
      return kind === 'Pod' ? [] : cluster.view.disruptionBudgets.in(namespace);
    },
    async create(resource, object, options) {
      if (options?.subresource === 'eviction') return evict(resource, object);
      send('create', resource, object.metadata, options);
      if (resource.kind === 'SelfSubjectAccessReview')
        return (
          client.bodies.push(object),
          {
            status: {
              allowed: client.isAllowed && !client.deniedVerbs.includes(object.spec.resourceAttributes.verb),
            },
          }
        );
      if (options?.query?.dryRun) return (client.warnings.forEach(options.onWarning), object);
      if (find(resource, object.metadata)) throw apiError(409);
      return store(resource, object);
    },
    async update(resource, object, options) {
      send('update', resource, object.metadata, options);
      const old = existing(resource, object.metadata, object.metadata.resourceVersion);
      return options?.subresource
        ? storeStatus(resource, old, object.status)
        : store(resource, resource.isWrittenWhole ? object : { ...object, status: old.status });
    },
    async apply(resource, object) {
      send('apply', resource, object.metadata);
      return store(resource, object);
    },
    async patch(resource, target, body, options) {
      send('patch', resource, target, { ...options, subresource: target.subresource });
      const old = structuredClone(existing(resource, target));
      const merge = options?.isStrategic ? strategicallyMerged : merged;
      const object = Array.isArray(body) ? jsonPatch.applyPatch(old, body).newDocument : merge(old, body);
      existing(resource, target, object.metadata.resourceVersion);
      return options?.query?.dryRun ? object : store(resource, object);
    },
    async delete(resource, target, options) {
      send('delete', resource, target, { query: options });
      if (resource.kind === 'Pod') return find(resource, target) && endPod(resource, target, options);
      if (find(resource, target))
        cluster.remove(existing(resource, target, options?.preconditions?.resourceVersion));
    },
  };
  return client;
}

/** A LeaderContext over `clusterWith(...objects)`, with what a test needs to drive it and to see what it did. */
export function leaderWith(...objects) {
  const cluster = clusterWith(...objects);
  const { view } = cluster;
  const clock = Object.assign(cluster.clock, manualClock());
  const client = clientOf(cluster);
  const leadership = new AbortController();
  const [recorded, warnings] = [[], []];
  const log = { ...strictLog, warn: (fields, message) => warnings.push({ ...fields, message }) };
  const metrics = createMetrics();
  const failures = new FailureLog(log, metrics, clock);
  return {
    view,
    client,
    log,
    failures,
    ledger: {
      buckets: [],
      bucketListeners: new Set(),
      room: (account, chargeKey) => view.quota.room(account, chargeKey),
      tallyWithHolds: (account) => new TallyWithHolds(view.quota.tally(account)),
    },
    events: new EventRecorder({ create: async (resource, event) => recorded.push(event) }, clock, failures),
    metrics,
    signal: leadership.signal,

    cluster,
    clock,
    warnings,
    resign: () => leadership.abort(),
    stored: (resource, name, namespace = '') => cluster.get({ kind: kindKey(resource), namespace, name }),
    /** The Events since the last call. */
    newEvents: () =>
      recorded
        .splice(0)
        .map(({ type, reason, involvedObject: { kind, name }, message }) =>
          [type, reason, kind, `${name}:`, message].join(' '),
        ),
    /** Fails the watch of a kind, until the function that it gives is called. */
    breakWatch(kind, error = apiError(500)) {
      view.kinds.get(kind).setWatchError(error);
      return () => view.kinds.get(kind).setWatchError(undefined);
    },
    /** Hands controllers to the real runner, which reconciles them as the clock advances. */
    start: (...controllers) => runControllers(controllers, { view, failures, signal: leadership.signal }),
    /** Reconciles once if the kinds that it needs are synced, and gives the writes that were sent since the last call. */
    async reconcile(controller) {
      if (!kindsNotSynced(view.kinds, controller.needs ?? []))
        await clock.finish(controller.reconcile().then(() => controller.idle?.()));
      return client.writes.splice(0);
    },
  };
}
