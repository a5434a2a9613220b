// Kueue's ClusterQueues as limits. A nominal quota is a share, and a tree of cohorts is a pool.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { smaller } from '../../api/quantity.ts';
import { isGpuResource } from '../discover/known-devices.ts';
import type { Conversion } from './conversion.ts';
import { hierarchyOf } from './hierarchy.ts';
import { CLUSTER_QUEUES, COHORTS, FLAVORS, TOPOLOGIES } from './kinds.ts';
import {
  clusterQueue,
  cohort,
  kueueTopology,
  quotasOf,
  resourceFlavor,
  type ClusterQueue,
  type KueueTopology,
  type Quota,
} from './kueue-kinds.ts';
import { namespacesOfClusterQueues } from './kueue-namespaces.ts';
import { total, type FlavorQuota, type Limit } from './limit.ts';
import { measureOfResource } from './measure.ts';
import { readSources, type Source } from './reading.ts';
import { topologiesOf } from './topologies.ts';

const nominalOf = (quotas: readonly Quota[]) => total(quotas.map(({ nominalQuota }) => nominalQuota));

/** Returns a function that adds quotas up by flavor. */
function readFlavors(
  topologies: readonly Source<KueueTopology>[],
  conversion: Conversion,
): (quotas: readonly Quota[]) => FlavorQuota[] {
  const flavors = new Map(
    readSources(conversion, FLAVORS, resourceFlavor).map(({ name, spec, note }) => {
      if (Object.keys(spec.nodeLabels).length > 0)
        note("Berth does not add its nodeLabels to pods, so a queue's pods may run on other nodes");
      const topology = topologies.find((one) => one.name === spec.topologyName);
      if (spec.topologyName && !topology)
        note(
          `its Topology ${spec.topologyName} is not among the inputs, or was left out, so it gives no levels`,
        );
      return [name, { nodeLabels: spec.nodeLabels, topology }];
    }),
  );
  return (quotas) =>
    [...groupBy(quotas, ({ flavor }) => flavor)].map(([name, own]) => {
      if (!flavors.has(name))
        conversion.note(
          `the ResourceFlavor ${name} is not among the inputs, so it is taken to have no nodeLabels`,
        );
      return { name, nodeLabels: {}, ...flavors.get(name), amount: nominalOf(own) };
    });
}

/** The root cohort of a queue, and all the quota under each root. */
function readCohorts(queues: readonly Source<ClusterQueue>[], conversion: Conversion) {
  const { members: cohorts, lineageOf } = hierarchyOf(
    readSources(conversion, COHORTS, cohort),
    ({ spec }) => spec.parentName ?? spec.parent,
    conversion,
  );
  const rootOfCohort = (name?: string) => (name === undefined ? undefined : lineageOf(name).at(-1));
  const rootOf = ({ spec }: Source<ClusterQueue>) => rootOfCohort(spec.cohortName ?? spec.cohort);
  for (const { name, spec, note } of cohorts) {
    const root = rootOfCohort(name) ?? name;
    if (root !== name)
      note(
        `Berth has one level of pool, so its queues borrow from all of ${root}, with no limit on this cohort`,
      );
    if (quotasOf(spec).length > 0)
      note(`its own quota is added to the pool ${root}, and is no queue's share`);
  }
  const members = [
    ...queues.map((queue) => ({ root: rootOf(queue), quotas: quotasOf(queue.spec) })),
    ...cohorts.map(({ name, spec }) => ({ root: rootOfCohort(name), quotas: quotasOf(spec) })),
  ];
  const quotasByRoot = new Map(
    [...groupBy(members, ({ root }) => root)].map(([root, own]) => [
      root,
      own.flatMap(({ quotas }) => quotas),
    ]),
  );
  return { rootOf, quotasByRoot };
}

/** A queue borrows only in the flavors that it lists, and in each at most what its cohort has. */
function reachOf(
  own: readonly Quota[],
  pooled: readonly FlavorQuota[],
): { amount: bigint; flavors: FlavorQuota[]; borrowing: bigint } {
  const each = [...groupBy(own, ({ flavor }) => flavor)].flatMap(([name, quotas]) => {
    const inPool = pooled.find((flavor) => flavor.name === name);
    if (!inPool) return [];
    const borrowing = total(quotas.map(({ borrowingLimit }) => borrowingLimit ?? inPool.amount));
    return [
      { flavor: { ...inPool, amount: smaller(nominalOf(quotas) + borrowing, inPool.amount) }, borrowing },
    ];
  });
  const flavors = each.map(({ flavor }) => flavor);
  return {
    amount: total(flavors.map(({ amount }) => amount)),
    flavors,
    borrowing: total(each.map(({ borrowing }) => borrowing)),
  };
}

/** A queue's resources are named after Kueue's configuration has been applied, and that is no API object. */
function noteResources(resources: ReadonlySet<string>, { note }: Conversion): void {
  note(
    "Berth does not limit a resource that no ClusterQueue covers, though Kueue may keep its workloads waiting; Kueue's configuration, which can exclude, rename or map resources, is not read",
  );
  for (const name of resources)
    if (measureOfResource(name)?.device && !isGpuResource(name))
      note(
        `${name} is taken to be an extended resource; if Kueue derives it from other resources or from DeviceClasses, its limits hold nothing until the profile lists those`,
      );
}

function readQueues(topologies: readonly Source<KueueTopology>[], conversion: Conversion): Limit[] {
  const queues = readSources(conversion, CLUSTER_QUEUES, clusterQueue);
  const flavorsOf = readFlavors(topologies, conversion);
  const { rootOf, quotasByRoot } = readCohorts(queues, conversion);

  const resources = new Set(queues.flatMap(({ spec }) => quotasOf(spec).map(({ name }) => name)));
  for (const { spec, note } of queues)
    if (quotasOf(spec).length === 0) note('it has no quota of any resource');
  if (resources.size === 0) return [];

  const { byQueue, whenExhausted } = namespacesOfClusterQueues(queues, conversion);
  noteResources(resources, conversion);
  const hasCohorts = queues.some((queue) => rootOf(queue) !== undefined);
  const pools = new Map<string, FlavorQuota[]>();

  return queues.flatMap((queue) => {
    const { name, spec, note } = queue;
    const namespaces = byQueue.get(name);
    if (!namespaces) return [];
    const root = rootOf(queue);
    return [...resources].flatMap((resource): Limit[] => {
      const ofResource = (quotas: Quota[] = []) => quotas.filter((one) => one.name === resource);
      const own = ofResource(quotasOf(spec));
      const measure = measureOfResource(resource);
      if (!measure) {
        if (own.length > 0) note(`${resource} was not carried over: it is not a resource that pods ask for`);
        return [];
      }
      if (own.length === 0) {
        // A limit of 0 on cpu or memory would refuse nearly every pod.
        note(`it does not cover ${resource}, so it gets ${measure.device ? 'none' : 'no limit on that'}`);
        if (!measure.device) return [];
      }
      const pooled =
        root === undefined
          ? flavorsOf(own)
          : getOrCreate(pools, `${root} ${resource}`, () => flavorsOf(ofResource(quotasByRoot.get(root))));
      const { borrowing, ...reach } = reachOf(own, pooled);
      // All the consumers of a profile that lends need a pool, so a queue with no cohort is its own.
      const pool = {
        kind: COHORTS.kind,
        name: root ?? `${name.slice(0, 240)}/alone`,
        amount: total(pooled.map((flavor) => flavor.amount)),
      };
      const lends = root !== undefined || (measure.device !== undefined && hasCohorts);
      const lending = lends
        ? {
            pool: { ...pool, flavors: pooled },
            share: nominalOf(own),
            flavorShares: flavorsOf(own),
            borrowing,
          }
        : undefined;
      const payer = { kind: CLUSTER_QUEUES.kind, name, namespaces };
      return [{ measure, payer, ...reach, whenExhausted, lending }];
    });
  });
}

export function readKueue(conversion: Conversion): Limit[] {
  const topologies = readSources(conversion, TOPOLOGIES, kueueTopology);
  const limits = readQueues(topologies, conversion);
  const used = topologiesOf(limits);
  for (const { note } of topologies.filter((one) => !used.includes(one)))
    note('not carried over, as no imported quota of a device is in a flavor that names it');
  return limits;
}
