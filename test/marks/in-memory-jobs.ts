// Jobs in a pool, with a model of their controller and of field managers, under real leaders that can be killed at any request.
import jsonPatch from 'fast-json-patch';
import { JOBS } from '../../src/api/workload-marks.ts';
import { MarkedWorkloads } from '../../src/controllers/marked-workloads.ts';
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { runControllers } from '../../src/controllers/runner.ts';
import { job as jobOf, pod } from '../builders.ts';
import { apiError, merged, RBAC_DENIAL } from '../in-memory-leader.ts';
import { poolWith } from '../sharing/in-memory-pool.ts';

const TICK = 250;
const FIELDS = ['suspend', 'activeDeadlineSeconds'];
const NEVER = new Promise(() => {});
const isMarked = (job) => job?.metadata.labels?.['berth.dev/marked'] !== undefined;
export const isGated = ({ spec }) => spec.schedulingGates?.length > 0;

/** Gives a field to a manager: alone if it changed the value, and else beside the others. */
function withOwner(entries, field, manager, isAlone) {
  const key = `f:${field}`;
  const all = entries.some((one) => one.manager === manager)
    ? entries
    : [...entries, { manager, fieldsV1: {} }];
  return all.map((one) =>
    one.manager === manager || isAlone
      ? merged(one, { fieldsV1: { 'f:spec': { [key]: one.manager === manager ? {} : null } } })
      : one,
  );
}

export function jobsWith(options = {}) {
  const pool = poolWith({ shares: [2, 0], pool: 2, sharing: { minRunTime: '1s' }, ...options });
  const { cluster, clock, view, client: base } = pool;
  const [jobs, podsOfJob, listeners] = [new Map(), new Map(), new Set()];
  const timestamp = (delay = 0) => new Date(clock.now() + delay).toISOString();
  let [version, made] = [0, 0];

  function store(job, manager?) {
    const old = jobs.get(job.metadata.name);
    const changed = FIELDS.filter((field) => job.spec[field] !== old?.spec[field]);
    const managedFields = changed
      .filter((field) => job.spec[field] !== undefined)
      .reduce((all, field) => withOwner(all, field, manager, true), job.metadata.managedFields ?? []);
    const generation = (old?.metadata.generation ?? 0) + Number(changed.length > 0);
    const stored = merged(job, {
      metadata: { managedFields, generation, resourceVersion: String(++version) },
    });
    jobs.set(job.metadata.name, stored);
    cluster.store(stored);
    if (isMarked(stored) || isMarked(old))
      for (const event of listeners)
        event({ type: isMarked(stored) ? 'MODIFIED' : 'DELETED', object: stored });
    return stored;
  }

  /** The pods that have the Job's finalizer, by name. */
  const tracked = new Set();
  const podsOf = (name) => podsOfJob.get(name).flatMap((one) => pool.stored(one) ?? []);
  const isLive = ({ metadata, status }) => !metadata.deletionTimestamp && status?.phase !== 'Succeeded';

  /** In the order of Kubernetes 1.34's syncJob. */
  async function syncJob(name) {
    const job = jobs.get(name);
    const {
      spec,
      metadata: { namespace, uid },
    } = job;
    const status = { startTime: timestamp(), failed: 0, conditions: [], ...job.status };
    if (status.conditions.some(({ type }) => type === 'Failed')) return;
    for (const one of podsOfJob.get(name)) {
      const stored = pool.stored(one);
      if ((!stored || stored.metadata.deletionTimestamp) && tracked.delete(one.metadata.name))
        status.failed++;
    }
    const live = podsOf(name).filter(isLive);
    if (!spec.suspend && clock.now() >= Date.parse(status.startTime) + spec.activeDeadlineSeconds * 1000)
      status.conditions = [{ type: 'Failed', status: 'True' }];
    else if (spec.suspend) {
      for (const one of live) {
        tracked.delete(one.metadata.name);
        const grace = one.spec.terminationGracePeriodSeconds;
        if (!one.spec.nodeName) cluster.remove(one);
        else
          cluster.store(
            merged(one, {
              metadata: { deletionTimestamp: timestamp(grace * 1000), deletionGracePeriodSeconds: grace },
            }),
          );
      }
      status.conditions = [{ type: 'Suspended', status: 'True' }];
    } else {
      if (status.conditions.length > 0) Object.assign(status, { conditions: [], startTime: timestamp() });
      for (let i = live.length; i < spec.parallelism; i++) {
        const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name, uid, controller: true }];
        const metadata = { ...spec.template.metadata, ownerReferences };
        const one = { ...pod(namespace, `${name}-${made++}`, { metadata }), spec: spec.template.spec };
        podsOfJob.get(name).push(one);
        tracked.add(one.metadata.name);
        await pool.add(one);
      }
    }
    if (JSON.stringify(status) !== JSON.stringify(job.status)) store({ ...jobs.get(name), status });
  }

  function syncPods(name) {
    for (const one of podsOf(name)) {
      if (one.metadata.deletionTimestamp && !world.podsLinger) cluster.remove(one);
      else if (world.hasNodes && !isGated(one) && !one.spec.nodeName) pool.start(one);
    }
  }

  /** Jobs, and pods by label, are served here. The rest is the in-memory leader's. */
  const server = {
    ...base,
    get: async (resource, target) =>
      resource.kind === 'Job' ? jobs.get(target.name) : base.get(resource, target),
    list: async (resource, options) =>
      resource.kind === 'Pod' && options.query
        ? podsOf(options.query.labelSelector.split('=')[1])
        : base.list(resource, options),
    async patch(resource, target, body, options) {
      if (resource.kind !== 'Job') return base.patch(resource, target, body, options);
      if (world.patchError) throw apiError(world.patchError);
      const old = jobs.get(target.name);
      const job = jsonPatch.applyPatch(structuredClone(old), body).newDocument;
      if (job.metadata.resourceVersion !== old.metadata.resourceVersion) throw apiError(409);
      world.onPatch?.(old, job);
      return store(job, 'berth');
    },
  };

  function clientOf(term) {
    const send =
      (verb) =>
      async (resource, ...rest) => {
        const line = `${verb} ${resource.plural}`;
        if (term.signal.aborted) return NEVER;
        world.requests.push(line);
        const answer = await server[verb](resource, ...rest);
        world.onRequest?.(line);
        return term.signal.aborted ? NEVER : answer;
      };
    let listed = 0;
    return {
      ...Object.fromEntries(
        ['get', 'list', 'create', 'update', 'patch', 'delete'].map((verb) => [verb, send(verb)]),
      ),
      async forEach(resource, visit) {
        if (resource !== JOBS) throw apiError(404);
        if (!base.isAllowed) throw apiError(403, RBAC_DENIAL);
        [...jobs.values()].filter(isMarked).forEach(visit);
        return String((listed = version));
      },
      watch(resource, { signal }, { event }) {
        for (const object of jobs.values())
          if (isMarked(object) && object.metadata.resourceVersion > listed)
            event({ type: 'MODIFIED', object });
        listeners.add(event);
        signal.addEventListener('abort', () => listeners.delete(event));
        return NEVER;
      },
    };
  }

  let term;
  const world = {
    ...pool,
    server,
    podsOf,
    requests: [],
    podsLinger: false,
    hasNodes: true,
    isControllerUp: true,
    /** The code with which Berth's patches of Jobs fail. */
    patchError: undefined,
    /** Called when a request has had its effect, and before the leader hears of that. */
    onRequest: undefined,
    onPatch: undefined,
    job: (name) => jobs.get(name),
    addJob(name, size, { spec = {}, metadata = {}, namespace = 'b', ...options } = {}) {
      const selector = { matchLabels: { job: name } };
      const built = jobOf(namespace, name, size, {
        gpus: 1,
        terminationGracePeriodSeconds: 30,
        ...options,
        spec: { suspend: false, selector, ...spec },
      });
      podsOfJob.set(name, []);
      store(merged(built, { metadata: { uid: `uid-of-${name}`, ...metadata } }), 'creator');
    },
    adopt: (name, one) => podsOfJob.get(name).push(one),
    edit: (name, manager, change) => store(merged(jobs.get(name), change), manager),
    /** A server-side apply of `suspend: true`. */
    applySuspend(name, manager) {
      const managedFields = withOwner(jobs.get(name).metadata.managedFields, 'suspend', manager, false);
      world.edit(name, manager, { metadata: { managedFields }, spec: { suspend: true } });
    },
    kill: () => term.abort(),
    hasLeader: () => term?.signal.aborted === false,
    elect() {
      term = new AbortController();
      const leader = { ...pool, client: clientOf(term), signal: term.signal };
      const marks = new MarkedWorkloads(leader);
      void runControllers([marks, new QueueController(leader, { isGranted: true }, {}, marks)], leader);
    },
    /** Lets time pass until the condition holds, or for this many seconds. Returns whether it held. */
    async pass(seconds, condition = () => false) {
      for (let left = seconds * 1000; left > 0 && !condition(); left -= TICK) {
        for (const name of jobs.keys()) {
          syncPods(name);
          if (world.isControllerUp) await syncJob(name);
        }
        view.kinds.get('Pod').bookmark(0n);
        await clock.advance(TICK);
      }
      return Boolean(condition());
    },
  };
  world.elect();
  return world;
}
