// The real queue controller over a cluster in memory, on a manual clock. Pods get their terms from the real mutation.
import { QueueController } from '../../src/controllers/queue/controller.ts';
import { PODS } from '../../src/api/resource.ts';
import { grant, inGroup, plainProfile, pod, range } from '../builders.ts';
import { leaderWith } from '../in-memory-leader.ts';

export const queueProfile = (spec = {}) => plainProfile({ whenExhausted: 'Queue', ...spec });
export const teamWith = (gpu, ...objects) => [queueProfile(), grant('a', { gpu }), ...objects];

export const single = (name, gpus = 1, spec = {}) => pod('a', name, { gpus, ...spec });
export const member = (group, size, name, spec = {}) =>
  single(name, 1, { metadata: inGroup(group, size), ...spec });
/** The pods `g0`, `g1` and so on, of one GPU each. */
export const members = (group, size) => range(size).map((i) => member(group, size, `${group}${i}`));

export function queueWith(...objects) {
  const leader = leaderWith(...objects);
  const { cluster, view, clock, stored } = leader;
  const evictionRight = { isGranted: true };
  let controller = new QueueController(leader, evictionRight);
  const get = (name) => stored(PODS, name, 'a');

  /** Plans until there is nothing more to do, and gives the writes. No time passes. */
  async function settle() {
    const writes = [];
    for (let quiet = 0; quiet < 2;) {
      const sent = await leader.reconcile(controller);
      quiet = sent.length > 0 ? 0 : quiet + 1;
      if (writes.push(...sent) > 200) throw new Error(`the queue never rests: ${sent}`);
    }
    return writes;
  }

  return {
    ...leader,
    evictionRight,
    get,
    settle,
    controller: () => controller,
    /** Starts the steps of one plan, and does not wait for them. */
    planOnce: () => controller.reconcile().then(() => clock.advance()),
    changeLeader: () => (controller = new QueueController(leader, evictionRight)),
    async add(...added) {
      for (const object of added) {
        const { refusal } = await cluster.apply(object);
        if (refusal) throw new Error(refusal.status.message);
      }
    },
    end: (name, phase) => cluster.store({ ...get(name), status: { phase } }),
    bind: (name, nodeName = 'n') => cluster.store({ ...get(name), spec: { ...get(name).spec, nodeName } }),
    /** Lets time pass, with the watch of pods alive, and then settles. */
    async after(delay) {
      await clock.advance(delay);
      view.kinds.get('Pod').bookmark(0n);
      return settle();
    },
    waiting: () => [...view.usage.queued].map(({ name }) => name).sort(),
    /** The GPUs of each group's claim. */
    claims: () => [...view.quotaClaims.ofGroups].map(({ ofGroup }) => ofGroup.spec.requests[0].amount),
  };
}
