// What happens to the nodes of a sharing simulation that Berth has no say in.
import { pod } from '../builders.ts';
import { bind } from './model-scheduler.ts';

/** No profile governs it. */
export const SYSTEM = 'system';
const NOT_READY = { key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' };

/** It comes whenever it likes, and outranks every tenant. If no node has room, it does not come at all. */
function addUngovernedPod(world) {
  const { sim, scheduler, pick } = world;
  const name = `agent-${sim.changes}`;
  const requests = { cpu: String(pick([2, 6, 12])) };
  const one = pod(SYSTEM, name, { requests, priority: 1000, metadata: { uid: name } });
  const node = scheduler.choose(one);
  if (!node) return;
  world.disturbedAt = sim.time;
  bind(world, one, node);
  sim.outcomes.push('ungoverned pod took CPU');
}

export const isUngoverned = ({ metadata }) => metadata.namespace === SYSTEM;
const ungovernedPods = ({ sim }) => sim.all('Pod').filter(isUngoverned);

function removeUngovernedPod(world) {
  const one = world.pick(ungovernedPods(world));
  if (one) world.sim.remove(one);
}

function setState(world, node, spec, isReady) {
  const { sim, scheduler } = world;
  const old = sim.all('Node').find(({ metadata }) => metadata.name === node.name);
  const conditions = [{ type: 'Ready', status: isReady ? 'True' : 'Unknown' }];
  node.isClosed = spec !== undefined;
  world.disturbedAt = sim.time;
  scheduler.setNode(sim.write({ ...old, spec, status: { ...old.status, conditions } }));
}

/** Small nodes are many, and losing one of them would change little. */
const anyNode = ({ nodes, pick }) => pick(nodes.filter(({ size }) => size > 1));

function cordon(world) {
  setState(world, anyNode(world), { unschedulable: true }, true);
  world.sim.outcomes.push('node cordoned');
}

/** Its pods are deleted. A single one is replaced, and a group fails. */
function failNode(world) {
  const { sim, workloads } = world;
  const node = anyNode(world);
  const isOnIt = ({ spec }) => spec.nodeName === node.name;
  setState(world, node, { taints: [NOT_READY] }, false);
  for (const workload of workloads.filter(({ pods }) => pods.some(isOnIt))) {
    world.noteFall(workload);
    if (workload.options.size > 1) workload.stop();
    for (const one of workload.pods.filter(isOnIt)) sim.remove(one);
    workload.reconcile();
  }
  for (const one of ungovernedPods(world).filter(isOnIt)) sim.remove(one);
  sim.outcomes.push('node failed');
}

const reopen = (world, node) => node && setState(world, node, undefined, true);
const closedNodes = ({ nodes }) => nodes.filter(({ isClosed }) => isClosed);
const reopenOne = (world) => reopen(world, world.pick(closedNodes(world)));

export const MACHINE_ACTIONS = [
  addUngovernedPod,
  addUngovernedPod,
  addUngovernedPod,
  removeUngovernedPod,
  cordon,
  failNode,
  reopenOne,
];

/** Gives the tenants every node back, whole. */
export function restoreMachines(world) {
  for (const node of closedNodes(world)) reopen(world, node);
  for (const one of ungovernedPods(world)) world.sim.remove(one);
}
