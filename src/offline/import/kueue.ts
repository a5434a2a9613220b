// Kueue's ClusterQueues as limits. A nominal quota is a share, a root cohort is a pool, and any other a department.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { smaller } from '../../api/quantity.ts';
import { isGpuResource } from '../discover/known-devices.ts';
import type { Conversion } from './conversion.ts';
import { nameAlone } from './departments.ts';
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
import { total, type Department, type FlavorQuota, type Limit } from './limit.ts';
import { measureOfResource } from './measure.ts';
import { readSources, type Source } from './reading.ts';
import { topologiesOf } from './topologies.ts';

const nominalOf = (quotas: readonly Quota[]) => total(quotas.map(({ nominalQuota }) => nominalQuota));
const amountOfFlavors = (flavors: readonly FlavorQuota[]) => total(flavors.map(({ amount }) => amount));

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

const ofResource = (quotas: readonly Quota[], resource: string) =>
  quotas.filter(({ name }) => name === resource);

/** The cohorts above a queue, the root first, and the quotas of a cohort: its own, and all from there down. */
function readCohorts(queues: readonly Source<ClusterQueue>[], conversion: Conversion) {
  const { members: cohorts, lineageOf } = hierarchyOf(
    readSources(conversion, COHORTS, cohort),
    ({ spec }) => spec.parentName ?? spec.parent,
    conversion,
  );
  const cohortsAbove = ({ spec }: Source<ClusterQueue>) => {
    const name = spec.cohortName ?? spec.cohort;
    return name === undefined ? [] : lineageOf(name).reverse();
  };
  const under = groupBy(
    [
      ...queues.flatMap((queue) => cohortsAbove(queue).map((name) => ({ name, spec: queue.spec }))),
      ...cohorts.flatMap((one) => lineageOf(one.name).map((name) => ({ name, spec: one.spec }))),
    ],
    ({ name }) => name,
  );
  const own = new Map(cohorts.map(({ name, spec }) => [name, quotasOf(spec)]));
  const quotasOfCohort = (name: string, resource: string) => ({
    own: ofResource(own.get(name) ?? [], resource),
    subtree: ofResource(
      (under.get(name) ?? []).flatMap(({ spec }) => quotasOf(spec)),
      resource,
    ),
  });
  return { cohortsAbove, quotasOfCohort };
}

/** A queue borrows only in the flavors that it lists, and in each at most what its cohort can use. */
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
    amount: amountOfFlavors(flavors),
    flavors,
    borrowing: total(each.map(({ borrowing }) => borrowing)),
  };
}

/**
 * A cohort's share is all the nominal quota from there down, and its `borrowingLimit` comes on top of that.
 * A root has no parent to borrow from.
 */
function departmentOf(
  name: string,
  own: readonly Quota[],
  flavorShares: FlavorQuota[],
  parent: Department | undefined,
): Department {
  const flavors = (parent?.flavors ?? flavorShares).map((flavor) => {
    const limit = own.find((one) => one.flavor === flavor.name)?.borrowingLimit;
    const share = flavorShares.find((one) => one.name === flavor.name)?.amount ?? 0n;
    return limit === undefined ? flavor : { ...flavor, amount: smaller(share + limit, flavor.amount) };
  });
  const [amount, share] = [amountOfFlavors(flavors), amountOfFlavors(flavorShares)];
  const kind = parent ? 'InnerCohort' : COHORTS.kind;
  // Its queues' loans from each other count as borrowing too, so a `borrowingLimit` of 0 must not become a grant of 0.
  return { kind, name, amount, flavors, share, flavorShares, borrowing: amount };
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
  const { cohortsAbove, quotasOfCohort } = readCohorts(queues, conversion);

  const resources = new Set(queues.flatMap(({ spec }) => quotasOf(spec).map(({ name }) => name)));
  for (const { spec, note } of queues) {
    if (quotasOf(spec).length === 0) note('it has no quota of any resource');
    if (spec.preemption)
      note(
        'spec.preemption was not carried over: where Berth lends, it evicts only preemptible pods, always as with reclaimWithinCohort: Any, and for a pod with berth.dev/priority also as with withinClusterQueue: LowerPriority',
      );
  }
  if (resources.size === 0) return [];

  const { byQueue, whenExhausted } = namespacesOfClusterQueues(queues, conversion);
  noteResources(resources, conversion);
  const hasCohorts = queues.some((queue) => cohortsAbove(queue).length > 0);
  const known = new Map<string, Department>();
  const pathTo = (queue: Source<ClusterQueue>, resource: string) => {
    const path: Department[] = [];
    for (const name of cohortsAbove(queue))
      path.push(
        getOrCreate(known, `${name} ${resource}`, () => {
          const { own, subtree } = quotasOfCohort(name, resource);
          return departmentOf(name, own, flavorsOf(subtree), path.at(-1));
        }),
      );
    return path;
  };

  return queues.flatMap((queue) => {
    const { name, spec, note } = queue;
    const namespaces = byQueue.get(name);
    if (!namespaces) return [];
    return [...resources].flatMap((resource): Limit[] => {
      const own = ofResource(quotasOf(spec), resource);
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
      const [share, flavorShares] = [nominalOf(own), flavorsOf(own)];
      const [root, ...departments] = pathTo(queue, resource);
      // All the consumers of a profile that lends need a pool, so a queue with no cohort is its own.
      const pool = root ?? {
        kind: COHORTS.kind,
        name: nameAlone(queue),
        amount: share,
        flavors: flavorShares,
      };
      const { borrowing, ...reach } = reachOf(own, (departments.at(-1) ?? pool).flavors ?? []);
      const lends = root !== undefined || (measure.device !== undefined && hasCohorts);
      const lending = lends ? { pool, departments, share, flavorShares, borrowing } : undefined;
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
