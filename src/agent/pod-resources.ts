import { z } from 'zod';
import { groupBy } from '../api/collections.ts';
import type { NamespacedName } from '../api/resource.ts';
import { compareText } from '../api/text.ts';

export interface PluginDevice {
  resource: string;
  id: string;
  /** Empty if the device plugin reports no NUMA affinity for it. */
  numaNodes: number[];
}

/**
 * The devices and CPUs that the kubelet has given one pod. The API gives no pod uid, and leaves out init
 * containers.
 */
export interface PodResources {
  namespace: string;
  name: string;
  devices: PluginDevice[];
  cpus: number[];
}

/** The kubelet's PodResources API. A failure has a gRPC `code`. */
export interface Kubelet {
  get(pod: NamespacedName): Promise<PodResources>;
  list(): Promise<PodResources[]>;
  allocatable(): Promise<PluginDevice[]>;
}

const entries = z.array(
  z.object({
    resourceName: z.string(),
    deviceIds: z.array(z.string()),
    topology: z.object({ nodes: z.array(z.object({ ID: z.number() })) }).nullish(),
  }),
);

/** The kubelet gives one entry for each device and NUMA node, in no fixed order. */
function devicesIn(all: z.infer<typeof entries>): PluginDevice[] {
  const flat = all.flatMap(({ resourceName: resource, deviceIds, topology }) =>
    deviceIds.map((id) => ({
      resource,
      id,
      numaNodes: topology?.nodes.map(({ ID }) => ID).filter((node) => node >= 0) ?? [],
    })),
  );
  return [...groupBy(flat, ({ resource, id }) => `${resource} ${id}`)]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, same]) => ({ ...same[0], numaNodes: [...new Set(same.flatMap(({ numaNodes }) => numaNodes))] }));
}

const pod = z
  .object({
    namespace: z.string(),
    name: z.string(),
    containers: z.array(z.object({ devices: entries, cpuIds: z.array(z.number()) })),
  })
  .transform(({ containers, ...named }) => ({
    ...named,
    devices: devicesIn(containers.flatMap(({ devices }) => devices)),
    cpus: containers.flatMap(({ cpuIds }) => cpuIds),
  }));

export const REPLIES = {
  get: z.object({ podResources: pod }).transform((reply) => reply.podResources),
  list: z.object({ podResources: z.array(pod) }).transform((reply) => reply.podResources),
  allocatable: z.object({ devices: entries }).transform((reply) => devicesIn(reply.devices)),
};
