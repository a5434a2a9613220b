// The cluster that the ledger's tests start from, and an account of its true usage that shares no code with Berth.
import {
  A100,
  deviceClasses,
  GPU_DRIVER,
  gpuDevice,
  H100,
  labelsOf,
  simulatedNode,
  sliceOf,
} from '../../src/sandbox/fleet.ts';
import {
  claimPolicy,
  configMap,
  GPU,
  gpuProfile,
  grant,
  namespace,
  ON_A100,
  pod,
  registration,
} from '../builders.ts';
import { Replica, Simulation } from './simulation.ts';

export const QUOTA_CLAIM = 'ResourceClaim.berth.dev';
export const DRA_CLAIM = 'ResourceClaim.resource.k8s.io';

/** A ConfigMap costs what its data says, in two types. */
export const sized = (ns, name, maps, bytes = 0) =>
  configMap(ns, name, { maps: String(maps), bytes: String(bytes) });
export const granted = (claim) => ({
  ...claim,
  status: { conditions: [{ type: 'Granted', status: 'True', reason: 'QuotaAvailable' }] },
});

/** Takes all the room that is free, so that blocks meet every other rule at the limit. */
export const greedy = (free) => free;

export const gpuPod = (name, gpus = 2, ns = 'a') => pod(ns, name, { gpus, ...ON_A100 });

export const statusOf = (sim, type = 'gpu') =>
  sim.all('AllowanceBucket.berth.dev').find(({ spec }) => spec.resourceType === type).status;

export function scenario(seed, limits, replicas = 2) {
  const sim = new Simulation(seed);
  const cards = { h100: H100, a100: A100 };
  const objects = [
    namespace('a'),
    gpuProfile(),
    registration('maps'),
    registration('bytes'),
    claimPolicy('maps', 'v1 ConfigMap', {
      maps: '{{ trigger.data.maps }}',
      bytes: '{{ trigger.data.bytes }}',
    }),
    grant('a', limits),
    ...deviceClasses(),
    ...Object.entries(cards).flatMap(([name, card]) => [
      simulatedNode(name, labelsOf(card), { [GPU]: 8 }),
      sliceOf(name, GPU_DRIVER, [gpuDevice('gpu-0', card), gpuDevice('gpu-1', card)]),
    ]),
  ];
  for (const object of objects) sim.write(object);
  for (let i = 0; i < replicas; i++) new Replica(sim, () => i === 0);
  return sim;
}

function costs(sim) {
  const pods = sim.all('Pod').map(({ metadata, spec, status }) => {
    const gpu =
      spec.schedulingGates || status?.phase === 'Succeeded'
        ? 0
        : Number(spec.containers[0].resources.requests[GPU]);
    const mayBeH100 = spec.nodeName
      ? spec.nodeName === 'h100'
      : !JSON.stringify(spec.nodeSelector ?? {}).includes('A100');
    return { group: `${metadata.namespace}/${metadata.name}`, gpu, 'gpu/h100': mayBeH100 ? gpu : 0 };
  });
  const draClaims = sim.all(DRA_CLAIM).map(({ spec, status }) => {
    const { count, deviceClassName } = spec.devices.requests[0].exactly;
    const results = status?.allocation.devices.results;
    const gpu = results?.length ?? (deviceClassName === GPU_DRIVER ? count : 0);
    return { gpu, 'gpu/h100': results?.filter(({ pool }) => pool === 'h100').length ?? gpu };
  });
  const maps = sim
    .all('ConfigMap')
    .map(({ data }) => ({ maps: Number(data.maps), bytes: Number(data.bytes) }));
  const claims = sim
    .all(QUOTA_CLAIM)
    .filter(({ status }) => status)
    .map(({ metadata, spec }) => ({
      group: spec.resourceRef && `${metadata.namespace}/${spec.resourceRef.name}`,
      prepays: true,
      ...Object.fromEntries(spec.requests.map(({ resourceType, amount }) => [resourceType, amount])),
    }));
  return [...pods, ...draClaims, ...maps, ...claims];
}

/** What the stored objects hold of a type. Every namespace belongs to the one team. */
export function trueUsage(sim, type) {
  const groups = new Map();
  for (const cost of costs(sim)) {
    const sides = groups.get(cost.group ?? cost) ?? [0, 0];
    sides[cost.prepays ? 1 : 0] += cost[type] ?? 0;
    groups.set(cost.group ?? cost, sides);
  }
  return [...groups.values()].reduce((sum, sides) => sum + Math.max(...sides), 0);
}
