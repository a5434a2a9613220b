// Teams a to d in one pool, with the real queue controller over a cluster in memory.

import { PODS } from '../../src/api/resource.ts';
import { planAtOnce } from '../../src/queue/planner.ts';
import { describeReason } from '../../src/queue/reason.ts';
import { queueSnapshotOf } from '../../src/state/queue-snapshot.ts';
import { grant, namespace, plainProfile, pod, range } from '../builders.ts';
import { queueWith } from '../queue/in-memory-queue.ts';
import { poolGrant, preemptible, runningOn, sharingSpec, WITH_DEPARTMENTS } from './builders.ts';

/**
 * `shares` and `pool` are amounts of `gpu`, or allowances by type. Loans are protected for a minute. `departments` has
 * each one's share, by its name, which is those of its teams, such as `ab`.
 */
export function poolWith({
  shares,
  pool,
  cap = 100,
  sharing = {},
  departments = undefined,
  profile = plainProfile,
  objects = [],
  ...spec
}) {
  const byType = (amount) => (typeof amount === 'number' ? { gpu: amount } : amount);
  const departmentOf = (team) => Object.keys(departments ?? {}).find((name) => name.includes(team));
  const tree = departments ? [{ shares: ['Team', 'Department'] }, { consumers: WITH_DEPARTMENTS }] : [];
  const queue = queueWith(
    profile(sharingSpec({ minRunTime: '1m', ...tree[0], ...sharing }, { ...tree[1], ...spec })),
    ...Object.entries(departments ?? {}).map(([name, share]) =>
      grant(name, { 'gpu/preemptible': cap, ...byType(share) }, { kind: 'Department', name: `of-${name}` }),
    ),
    poolGrant(byType(pool)),
    ...shares.flatMap((share, i) => [
      namespace('abcd'[i], { team: 'abcd'[i], ...(departments && { department: departmentOf('abcd'[i]) }) }),
      grant('abcd'[i], { ...byType(share), 'gpu/preemptible': cap }),
    ]),
    ...objects,
  );
  queue.cluster.creationTimeOf = () => queue.clock.now();
  const stored = ({ metadata }) => queue.stored(PODS, metadata.name, metadata.namespace);
  const namesIn = (writes, verb) =>
    writes
      .filter((line) => line.startsWith(verb) && !line.endsWith('(dry run)'))
      .map((line) => line.split(' ')[2]);
  const start = (one, node = 'n') => queue.cluster.store(runningOn(one, node, queue.clock.now()));
  return {
    ...queue,
    stored,
    start,
    /** Creates pods, has them released, and runs them on a node. Each call is two seconds after the last. */
    async run(pods, node = 'n') {
      await queue.add(...pods);
      await queue.settle();
      for (const one of pods.map(stored)) {
        if (one.spec.schedulingGates?.length) throw new Error(`${one.metadata.name} was not released`);
        start(one, node);
      }
      await queue.after(2000);
    },
    /** Lets every loan have its minRunTime. */
    age: () => queue.after(61_000),
    /** Creates pods, and gives the names of those that are then evicted, and of those that are released. */
    async submit(...pods) {
      await queue.add(...pods);
      return this.outcomeAfter(0);
    },
    async outcomeAfter(delay) {
      const writes = await queue.after(delay);
      return {
        evicted: namesIn(writes, 'create pods/eviction').sort(),
        released: namesIn(writes, 'patch pods ').sort(),
      };
    },
    /** Ends pods, and gives the outcome. */
    async finish(ns, ...names) {
      for (const name of names)
        queue.cluster.store({ ...queue.stored(PODS, name, ns), status: { phase: 'Succeeded' } });
      return this.outcomeAfter(0);
    },
    /** Why a unit waits, as the controller's last plan has it. */
    waitOf: (name) => queue.controller().waiting.find((step) => step.name === name)?.reason,
    /** Why a unit waits, as a fresh plan has it. */
    reasonOf(name) {
      const snapshot = queueSnapshotOf(queue.view, { mayEvict: queue.evictionRight.isGranted });
      const { reason } = planAtOnce(snapshot).steps.find((step) => step.name === name) ?? {};
      return reason && describeReason(reason);
    },
  };
}

export const loans = (ns, count, options = {}, prefix = ns) =>
  range(count).map((i) => preemptible(ns, `${prefix}${i}`, options));
export const firm = (ns, name, gpus = 1, options = {}) => pod(ns, name, { gpus, ...options });
export const NOTHING = { evicted: [], released: [] };
/** The outcome where these are evicted, and their pods end at once. */
export const swap = (evicted, ...released) => ({ evicted, released });
export const withPriority = (priority, options = {}) => ({
  ...options,
  metadata: { annotations: { 'berth.dev/priority': String(priority) } },
});
