// The scheduler and the autoscaler of a sharing simulation.
import {
  A100,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  simulatedNode,
  sliceOf,
} from '../../src/sandbox/fleet.ts';
import { GPU, range } from '../builders.ts';
import { labelsAt } from '../racks/domains.ts';
import { runningOn } from './builders.ts';
import { DRA_CLAIM, draClaimOf, isReleased, modelsOf } from './true-holdings.ts';
import { capacityOf } from './true-room.ts';

const CARDS = { h100: H100, a100: A100 };
export const LEVELS = ['block', 'rack'];
const AUTOSCALED_SIZE = 2;
const SCHEDULER = 'system:kube-scheduler';

/** A node has its GPUs by a device plugin or by DRA. Its name begins with its model. */
export function addNode({ sim, nodes, scheduler, hasRacks }, { model, size, isDra }) {
  const name = `${model}-${nodes.length}`;
  const devices = isDra ? range(size).map((i) => `gpu-${i}`) : [];
  // Racks of three cut across the models, and across the two ways to have GPUs.
  const path = hasRacks ? [`b${Math.floor(nodes.length / 6)}`, `r${Math.floor(nodes.length / 3) % 2}`] : [];
  const labels = { ...labelsOf(CARDS[model]), ...labelsAt(LEVELS, path) };
  nodes.push({ name, model, size, isDra, devices });
  const resources = { cpu: capacityOf({ size }).cpus, ...(!isDra && { [GPU]: size }) };
  scheduler.setNode(sim.write(simulatedNode(name, labels, resources)));
  const published = devices.map((device) => gpuDevice(device, CARDS[model]));
  if (isDra) sim.write(sliceOf(name, GPU_DRIVER, published));
}

function freeDevicesOn({ sim, allocating }, { name, devices }) {
  const taken = [...sim.all(DRA_CLAIM), ...allocating]
    .flatMap(({ status }) => status?.allocation.devices.results ?? [])
    .filter(({ pool }) => pool === name);
  return devices.filter((device) => !taken.some((result) => result.device === device));
}

export function bind({ sim, scheduler }, pod, node) {
  scheduler.addPod(pod, node);
  sim.write(runningOn(pod, node, sim.time - (sim.time % 1000)));
}

/** An allocation passes through Berth's webhook. One that is refused is tried again, so a run cannot come to rest without it. */
async function allocate(world, pod, claim, node) {
  const { sim, scheduler, allocating, busyWith, fail } = world;
  const results = freeDevicesOn(world, node)
    .slice(0, claim.spec.devices.requests[0].exactly.count)
    .map((device) => ({ request: 'gpu', driver: GPU_DRIVER, pool: node.name, device }));
  const allocated = { ...claim, status: { allocation: { devices: { results } } } };
  busyWith.add(pod.metadata.uid);
  allocating.add(allocated);
  scheduler.addPod(pod, node.name);
  try {
    await sim.submit(allocated, { update: true, subResource: 'status', username: SCHEDULER });
    sim.outcomes.push('DRA claim allocated');
  } catch (error) {
    if (error.code === undefined) fail(error.stack);
    await sim.wait(1000);
    scheduler.removePod(pod);
  }
  allocating.delete(allocated);
  busyWith.delete(pod.metadata.uid);
  schedule(world);
}

async function scaleUp(world, pod, model, isDra) {
  const { sim, busyWith } = world;
  busyWith.add(pod.metadata.uid);
  await sim.wait(sim.pick([300, 2000, 6000]));
  addNode(world, { model, size: AUTOSCALED_SIZE, isDra });
  sim.outcomes.push('node added');
  busyWith.delete(pod.metadata.uid);
  schedule(world);
}

export const unboundPods = ({ sim }) => sim.all('Pod').filter((pod) => isReleased(pod) && !pod.spec.nodeName);

/** Gives each released pod the node that the stock scheduler would. */
export function schedule(world) {
  const { sim, scheduler, nodes, nodePool, busyWith } = world;
  for (const pod of unboundPods(world).filter(({ metadata }) => !busyWith.has(metadata.uid))) {
    const [claim, models] = [draClaimOf(sim, pod), modelsOf(sim, pod)];
    if (claim?.status?.allocation) {
      bind(world, pod, claim.status.allocation.devices.results[0].pool);
      continue;
    }
    const isDra = pod.spec.resourceClaims !== undefined;
    const nodeNamed = (name) => nodes.find((one) => one.name === name);
    const hasDevices = (node) =>
      models.includes(node.model) &&
      freeDevicesOn(world, node).length >= claim.spec.devices.requests[0].exactly.count;
    const chosen = scheduler.choose(pod, (name) => !isDra || hasDevices(nodeNamed(name)));
    if (chosen && claim) void allocate(world, pod, claim, nodeNamed(chosen));
    else if (chosen) bind(world, pod, chosen);
    else if (nodePool === 'Autoscaled' && models.length > 0)
      void scaleUp(world, pod, sim.pick(models), isDra);
  }
}
