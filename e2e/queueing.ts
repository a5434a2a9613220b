// What the tests of the queue ask of a World.
import { PODS } from '../src/api/resource.ts';
import { systemClock as clock } from '../src/kube/clock.ts';
import { eventHandlerStore, listAndWatch } from '../src/kube/reflector.ts';
import { A100, addNode, labelsOf, simulatedNode } from '../src/sandbox/fleet.ts';
import { GPU, plainProfile, range } from '../test/builders.ts';
import { eventually, waitFor } from './world.ts';

/** A profile for the extended resource `example.com/NAME`. By default it has no reason to change a new pod. */
export const exampleProfile = (name, spec = {}) =>
  plainProfile(
    {
      extendedResources: [`example.com/${name}`],
      deviceClasses: undefined,
      drivers: undefined,
      tolerations: undefined,
      ...spec,
    },
    name,
  );

/** How the reason of a wait for room ends where pods have no time limit. */
export const NO_LIMIT = '; no start estimate: it depends on a pod with no time limit';

/** A node so large that tests which run at once never compete for it. */
export const addLargeNode = (world, devices = {}) =>
  addNode(world.admin, simulatedNode('a100-large', labelsOf(A100), { [GPU]: 1000, ...devices }));

const holdsQuota = ({ metadata, spec, status }) =>
  !spec.schedulingGates &&
  !['Succeeded', 'Failed'].includes(status.phase) &&
  // A deletion with no grace is two events, and the first already puts the pod past its deadline.
  metadata.deletionGracePeriodSeconds !== 0;

/** Without the random suffix of a generated name, so that `train-0-x7k2p` is `train-0`. */
export const nameOf = ({ metadata: { name, generateName } }) =>
  generateName && name.length === generateName.length + 5 ? generateName.slice(0, -1) : name;

export const podsOf = (name, count) => range(count).map((i) => `${name}-${i}`);

export function queueOf(world) {
  const running = async (ns) => (await world.pods(ns)).filter(holdsQuota);
  const released = async (ns) => (await running(ns)).map(nameOf).sort();
  const messages = async (ns, name, reason = 'QuotaQueued') =>
    (await world.events(ns, reason))
      .filter(({ involvedObject }) => involvedObject.name === name)
      .map(({ message }) => message);
  return {
    running,
    released,
    messages,
    expectReleased: (t, ns, ...names) =>
      eventually(t, () => released(ns), names.sort(), `released: ${names.join() || 'none'}`),
    expectUsed: (t, ns, amount, type?) => eventually(t, () => world.used(ns, type), amount, `${amount} used`),
    /** Waits for an Event on the object of this name. `^` and `$` in `cause` match at the ends of each message. */
    told: (t, ns, name, cause, reason?) =>
      eventually(
        t,
        async () => (await messages(ns, name, reason)).join('\n'),
        new RegExp(cause, 'm'),
        `what ${name} is told`,
      ),
    /** Ends pods as their kubelet would, once they run. */
    async end(phase, ...pods) {
      for (const pod of pods) {
        await world.nodeOf(pod);
        await world.patch(pod, { status: { phase } }, 'status');
      }
    },
  };
}

/** Watches every pod. For a namespace it gives the pods that held quota together, after each change. */
export function watchHolders(t, world) {
  const holders = new Map();
  const history = [];
  const note = (pod, holds) => {
    const { namespace, uid } = pod.metadata;
    if (holds === holders.has(uid)) return;
    if (holds) holders.set(uid, pod);
    else holders.delete(uid);
    history.push({
      namespace,
      pods: [...holders.values()].filter((one) => one.metadata.namespace === namespace),
    });
  };
  const store = eventHandlerStore(
    (pod) => note(pod, holdsQuota(pod)),
    (pod) => note(pod, false),
  );
  const watching = new AbortController();
  const watch = listAndWatch(world.admin, PODS, store, { clock, signal: watching.signal });
  t.teardown(() => (watching.abort(), watch));

  const states = (ns) => history.filter(({ namespace }) => namespace === ns).map(({ pods }) => pods);
  return {
    states,
    /** The most pods that held quota at once. */
    peak: (ns) => Math.max(0, ...states(ns).map((pods) => pods.length)),
    /** The pods in the order of their release. */
    order: (ns) => [...new Set(states(ns).flat())].map(nameOf),
  };
}

const leads = async ({ metricsUrl }) => /^berth_leader 1/m.test(await (await fetch(metricsUrl)).text());

/** The replica that leads, once all that should be up are ready. */
export const leaderOf = ({ sandbox }) =>
  waitFor('a settled leader', async () => {
    const up = sandbox.replicas.filter(({ restarts }) => restarts);
    const roles = await Promise.all(up.map(leads));
    return up.every(({ ready }) => ready) && up[roles.indexOf(true)];
  });
