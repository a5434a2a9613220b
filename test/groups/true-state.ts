// How the groups of a simulation truly stand. It shares no code with Berth, and reads none of Berth's annotations.
import { hasEnded, isGated, isLive, sum } from '../queue/true-usage.ts';
import { isReleased } from '../sharing/true-holdings.ts';
import { NODE_SIZE, waitingReasonOf } from './model-nodes.ts';

const STARTING = ['ContainerCreating', 'PodInitializing'];

export const isFirm = ({ options }) => !options.isPreemptible;
export const gatedOf = ({ pods }) => pods.filter((pod) => isLive(pod) && isGated(pod));
export const releasedOf = ({ pods }) => pods.filter(isReleased);
export const endingOf = ({ pods }) => pods.filter((pod) => !isLive(pod) && !hasEnded(pod));
/** Its pods that hold devices, or may at any moment. */
export const holdersOf = (workload) => [...releasedOf(workload), ...endingOf(workload)];

export const isRunning = ({ nodes }, pod) =>
  isLive(pod) && pod.status?.phase === 'Running' && !waitingReasonOf(pod) && !nodes.isDead(pod.spec.nodeName);

/** Whether it is pulling its image or running an init container, or its kubelet is about to. */
export const isStarting = ({ nodes }, pod) =>
  isLive(pod) &&
  pod.spec.nodeName !== undefined &&
  !nodes.isDead(pod.spec.nodeName) &&
  pod.status.phase === 'Pending' &&
  [undefined, ...STARTING].includes(waitingReasonOf(pod));

export const runningOf = (workload) => workload.pods.filter((pod) => isRunning(workload.world, pod));
const startingOf = (workload) => workload.pods.filter((pod) => isStarting(workload.world, pod));

/** A pod that has succeeded is no longer wanted, and so is left out on both sides. */
export const isWhole = (workload) => runningOf(workload).length >= workload.minimum;

/** Whether all that it lacks are pods that are starting, and the later stages that wait for those. */
export function isProgressing(workload) {
  const [running, starting] = [runningOf(workload).length, startingOf(workload).length];
  const awaitsStage =
    workload.options.kind === 'StatefulSet' && running + starting === workload.pods.filter(isLive).length;
  return starting > 0 && (awaitsStage || running + starting >= workload.minimum);
}

/** Whether a member has an error, or its node has. */
export const hasError = (workload) =>
  releasedOf(workload).some(
    (pod) => pod.spec.nodeName && !isRunning(workload.world, pod) && !isStarting(workload.world, pod),
  );

/** Each true answer to why a group is incomplete, as `describeCause` writes one of Berth's. */
export function* causesOf(workload) {
  const { world, pods, wanted, surplus } = workload;
  // A pod beyond the group's size is no member.
  if (pods.filter(isLive).length < wanted + surplus) yield 'PodsMissing';
  for (const pod of pods) {
    const [{ name }, { nodeName }, reason] = [pod.metadata, pod.spec, waitingReasonOf(pod)];
    if (pod.status?.phase === 'Failed') yield `PodFailed ${name}`;
    if (hasEnded(pod)) continue;
    if (world.nodes.isDead(nodeName)) yield `NodeNotReady ${name} ${nodeName}`;
    if (!isLive(pod)) yield `PodTerminating ${name}`;
    else if (isGated(pod)) yield `PodGated ${name}`;
    else if (!nodeName) yield `PodUnscheduled ${name}`;
    else if (isStarting(world, pod)) yield `PodStarting ${name}`;
    else if (reason) yield `PodFailing ${name} ${reason}`;
  }
}

export const describeCause = ({ code, pod, node, reason }) =>
  [code, pod, node, code === 'PodFailing' && reason].filter(Boolean).join(' ');

/** How many pods of so many GPUs these nodes have room for, if only the pods that `stays` accepts were there. */
export function slotsFor({ nodes, workloads }, gpus, stays = () => true, names = nodes.open) {
  const takenOn = (node) =>
    sum(
      workloads,
      (one) =>
        holdersOf(one).filter((pod) => pod.spec.nodeName === node && stays(pod, one)).length *
        one.options.gpus,
    );
  return sum(names, (node) => Math.floor((NODE_SIZE - takenOn(node)) / gpus));
}

/** The GPUs that these workloads hold, each with room for at least `placesOf` it pods. */
export const heldBy = (workloads, placesOf = () => 0) =>
  sum(workloads, (one) => Math.max(holdersOf(one).length, placesOf(one)) * one.options.gpus);

/** As `heldBy`, but a pod whose grace period is over holds no quota, as under a ResourceQuota. */
export function chargedTo(workloads, placesOf) {
  const isCharged = ({ world }, { metadata }) => !(Date.parse(metadata.deletionTimestamp) <= world.sim.time);
  const podsOf = (one) => holdersOf(one).filter((pod) => isCharged(one, pod)).length;
  return sum(workloads, (one) => Math.max(podsOf(one), placesOf(one)) * one.options.gpus);
}

export const firmOf = ({ workloads }, team) => workloads.filter((one) => one.team === team && isFirm(one));

/** Since when each of some statements has been true without a break, and when it last was. */
export class Timeline {
  readonly #since = new Map();
  readonly #until = new Map();

  constructor(readonly sim) {}

  /** Gives how long it has been true, or -1 if it is not. */
  note(statement, isTrue) {
    if (isTrue || this.#since.has(statement)) this.#until.set(statement, this.sim.time);
    if (!isTrue) this.#since.delete(statement);
    else if (!this.#since.has(statement)) this.#since.set(statement, this.sim.time);
    return this.lasted(statement);
  }

  lasted = (statement) => (this.#since.has(statement) ? this.sim.time - this.#since.get(statement) : -1);
  wasWithin = (statement, time) => this.sim.time - (this.#until.get(statement) ?? -Infinity) <= time;
}
