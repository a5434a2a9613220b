// The nodes of a simulation of groups, with their kubelets, the scheduler and the controller that evicts from a dead node.
import { A100, labelsOf, simulatedNode } from '../../src/sandbox/fleet.ts';
import { GPU } from '../builders.ts';
import { hasEnded, isLive, targetOf } from '../queue/true-usage.ts';
import { labelsAt } from '../racks/domains.ts';
import { isReleased } from '../sharing/true-holdings.ts';
import { StockScheduler } from '../../src/offline/simulate/scheduler.ts';

export const NODE_SIZE = 4;
export const LEVELS = ['block', 'rack'];
/** Kubernetes gives every pod this toleration of a node that cannot be reached. */
const TOLERATION = 300_000;
const UNREACHABLE = ['NoSchedule', 'NoExecute'].map((effect) => ({
  key: 'node.kubernetes.io/unreachable',
  effect,
}));

const timestampOf = (time) => new Date(time - (time % 1000)).toISOString();

export const waitingReasonOf = ({ status }) =>
  [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].find(
    ({ state }) => state.waiting,
  )?.state.waiting.reason;

export class ModelNodes {
  /** By name: `isCordoned` and `isDead`. */
  readonly states = new Map();
  /** When a node was last cordoned, lost, given back or relabelled. */
  changedAt = -Infinity;
  relabelledAt = -Infinity;
  /** The place that each node had at first. */
  readonly built = [];
  /** By name: its block and its rack, as its labels give them now. */
  readonly #paths = new Map();
  readonly #scheduler;
  /** By node: what its kubelet will do once it is alive again. */
  readonly #postponed = new Map();

  constructor(readonly world) {
    this.#scheduler = new StockScheduler(world.sim.random);
  }

  get open() {
    return [...this.states.keys()].filter((name) => !Object.values(this.states.get(name)).includes(true));
  }

  isDead = (name) => this.states.get(name)?.isDead ?? false;
  podsOn = (name) => this.world.sim.all('Pod').filter((pod) => pod.spec.nodeName === name && !hasEnded(pod));

  placeOf = (name) => ({ name, path: this.#paths.get(name) });

  add(name, path = []) {
    this.built.push({ name, path });
    this.#paths.set(name, path);
    this.#set(name, { isCordoned: false, isDead: false });
  }

  #set(name, change?) {
    const { sim } = this.world;
    const state = change ? { ...this.states.get(name), ...change } : this.states.get(name);
    this.states.set(name, state);
    this.changedAt = sim.time;
    const fresh = simulatedNode(
      name,
      { ...labelsOf(A100), ...labelsAt(LEVELS, this.#paths.get(name)) },
      { [GPU]: NODE_SIZE },
    );
    const node = sim.get(fresh) ?? fresh;
    const metadata = { ...node.metadata, labels: fresh.metadata.labels };
    const spec = {
      ...(state.isCordoned && { unschedulable: true }),
      ...(state.isDead && { taints: UNREACHABLE }),
    };
    const conditions = [{ type: 'Ready', status: state.isDead ? 'Unknown' : 'True' }];
    this.#scheduler.setNode(sim.write({ ...node, metadata, spec, status: { ...node.status, conditions } }));
  }

  relabel(name, path) {
    this.#paths.set(name, path);
    this.relabelledAt = this.world.sim.time;
    this.#set(name);
  }

  drain(name) {
    this.#set(name, { isCordoned: true });
    for (const pod of this.podsOn(name)) this.delete(pod);
  }

  /** Its pods stay Running, and only cease to be ready. Once deleted, they stay until the node is back. */
  kill(name) {
    const { sim } = this.world;
    this.#set(name, { isDead: true });
    const state = this.states.get(name);
    for (const pod of this.podsOn(name)) this.#setReady(pod, false);
    sim.after(TOLERATION, () => {
      if (this.states.get(name) === state) for (const pod of this.podsOn(name)) this.delete(pod);
    });
  }

  restore(name) {
    const wasDead = this.isDead(name);
    this.#set(name, { isCordoned: false, isDead: false });
    for (const pod of wasDead ? this.podsOn(name) : [])
      this.#setReady(pod, pod.status.phase === 'Running' && !waitingReasonOf(pod));
    for (const act of this.#postponed.get(name)?.splice(0) ?? []) act();
  }

  #setReady(pod, isReady) {
    const conditions = [pod.status.conditions[0], { type: 'Ready', status: isReady ? 'True' : 'False' }];
    this.world.sim.write({ ...pod, status: { ...pod.status, conditions } });
  }

  /** Has a pod's kubelet act on it after a delay, if the pod is still there. */
  #later({ metadata, spec: { nodeName } }, delay, act) {
    const { sim } = this.world;
    const attempt = () => {
      const current = sim.all('Pod').find((pod) => pod.metadata.uid === metadata.uid);
      if (this.isDead(nodeName))
        this.#postponed.set(nodeName, [...(this.#postponed.get(nodeName) ?? []), attempt]);
      else if (current) act(current);
    };
    sim.after(delay, attempt);
  }

  /** `state` is that of its container, and `initState` that of its init container, if it has one. */
  #report(pod, phase, state, initState = { terminated: { exitCode: 0, reason: 'Completed' } }) {
    if (!isLive(pod)) return;
    const { spec, status } = pod;
    const ready = state.running !== undefined;
    const statusesOf = (containers, one) =>
      containers.map(({ name, image }) => ({ name, image, ready, restartCount: 0, state: one }));
    const reported = {
      phase,
      startTime: status.startTime ?? timestampOf(this.world.sim.time),
      conditions: [status.conditions[0], { type: 'Ready', status: ready ? 'True' : 'False' }],
      containerStatuses: statusesOf(spec.containers, state),
      ...(spec.initContainers && { initContainerStatuses: statusesOf(spec.initContainers, initState) }),
    };
    this.world.sim.write({ ...pod, status: reported });
  }

  #run = (pod) => this.#report(pod, 'Running', { running: { startedAt: timestampOf(this.world.sim.time) } });

  #start(pod) {
    const workload = this.#workloadOf(pod);
    const waiting = (reason) => ({ waiting: { reason } });
    const pull = (current) => {
      if (!workload.hasBadImage(current)) return this.#run(current);
      if (waitingReasonOf(current) !== 'ImagePullBackOff')
        this.#report(current, 'Pending', waiting('ImagePullBackOff'));
      this.#later(current, 60_000, pull);
    };
    if (pod.spec.initContainers) this.#report(pod, 'Pending', waiting('PodInitializing'), { running: {} });
    else this.#report(pod, 'Pending', waiting('ContainerCreating'));
    this.#later(pod, workload.timeToStart(pod), pull);
  }

  #workloadOf = (pod) => this.world.workloads.find(({ name }) => name === targetOf(pod));

  succeed(pod) {
    this.#report(pod, 'Succeeded', { terminated: { exitCode: 0, reason: 'Completed' } });
  }

  /** A pod that always restarts is back after `backOff`. Any other has failed. */
  crash(pod, backOff) {
    if (pod.spec.restartPolicy === 'Never')
      return this.#report(pod, 'Failed', { terminated: { exitCode: 1, reason: 'Error' } });
    this.#report(pod, 'Running', { waiting: { reason: 'CrashLoopBackOff' } });
    this.#later(pod, backOff, this.#run);
  }

  /** A pod without a node goes at once. Any other takes its workload's time, which may be longer than its grace. */
  delete(pod, grace = pod.spec.terminationGracePeriodSeconds) {
    const { sim } = this.world;
    if (!pod.spec.nodeName || hasEnded(pod)) return sim.remove(pod);
    if (pod.metadata.deletionTimestamp) return;
    const deletion = {
      deletionTimestamp: timestampOf(sim.time + grace * 1000),
      deletionGracePeriodSeconds: grace,
    };
    sim.write({ ...pod, metadata: { ...pod.metadata, ...deletion } });
    this.#later(pod, this.#workloadOf(pod).options.timeToEnd ?? grace * 500, (current) =>
      sim.remove(current),
    );
  }

  /** Call it after each write of a pod. */
  notice(pod) {
    if (!this.world.sim.get(pod) || hasEnded(pod)) this.#scheduler.removePod(pod);
  }

  /** Gives each released pod the node that the stock scheduler would. */
  schedule() {
    const { sim } = this.world;
    for (const pod of sim.all('Pod').filter((one) => isReleased(one) && !one.spec.nodeName)) {
      const nodeName = this.#scheduler.choose(pod);
      if (!nodeName) continue;
      this.#scheduler.addPod(pod, nodeName);
      const scheduled = { type: 'PodScheduled', status: 'True', lastTransitionTime: timestampOf(sim.time) };
      const status = { phase: 'Pending', conditions: [scheduled] };
      const bound = sim.write({ ...pod, spec: { ...pod.spec, nodeName }, status });
      this.#later(bound, 500, (current) => this.#start(current));
    }
  }
}
