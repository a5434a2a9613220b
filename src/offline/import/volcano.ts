// Volcano's Queues as limits. A capability is the most, and what a queue deserves or is guaranteed is its share.
import { z } from 'zod';
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { metadataOf, ownValue } from '../../api/object.ts';
import { larger, smaller } from '../../api/quantity.ts';
import type { Conversion } from './conversion.ts';
import { hierarchyOf } from './hierarchy.ts';
import { VOLCANO_QUEUES } from './kinds.ts';
import { total, union, type Department, type Limit, type Pool } from './limit.ts';
import { measureOfDeviceClass, measureOfResource, type Measure } from './measure.ts';
import { namespacesOf, namespacesOfQueues } from './queue-namespaces.ts';
import { optionalName, quantities, readSources, type Source } from './reading.ts';

/** On a namespace, the queue of its workloads that name none. */
const QUEUE_ANNOTATION = 'scheduling.volcano.sh/queue-name';
const HIERARCHY_ANNOTATION = 'volcano.sh/hierarchy';
const ROOT = 'root';
const PARENT_KIND = 'ParentQueue';
const DEVICE_CLASS_PREFIX = 'deviceclass/';

const queueSpec = z.object({
  capability: quantities,
  deserved: quantities,
  guarantee: z.object({ resource: quantities }).prefault({}),
  parent: optionalName,
});
type Queue = Source<z.infer<typeof queueSpec>>;

const resourcesOf = ({ spec }: Queue) =>
  Object.keys({ ...spec.capability, ...spec.deserved, ...spec.guarantee.resource });

function measureOf(resource: string): Measure | undefined {
  if (resource.startsWith(DEVICE_CLASS_PREFIX))
    return measureOfDeviceClass(resource.slice(DEVICE_CLASS_PREFIX.length));
  // The first are a capacity of a class's devices, and the second a count of objects, which Volcano ignores.
  return /\.deviceclass\/|^count\//.test(resource) ? undefined : measureOfResource(resource);
}

/** Volcano reads a capability of 0 as no limit for these, and as 0 for any other. */
function capabilityOf({ spec }: Queue, resource: string): bigint | undefined {
  const amount = ownValue(spec.capability, resource);
  const zeroIsUnset = resource === 'cpu' || resource === 'memory' || resource.startsWith(DEVICE_CLASS_PREFIX);
  return amount === 0n && zeroIsUnset ? undefined : amount;
}

function shareOf(queue: Queue, resource: string): bigint | undefined {
  const [deserved, guarantee] = [queue.spec.deserved, queue.spec.guarantee.resource].map((list) =>
    ownValue(list, resource),
  );
  if (deserved === undefined && guarantee === undefined) return undefined;
  const share = larger(deserved ?? 0n, guarantee ?? 0n);
  return smaller(share, capabilityOf(queue, resource) ?? share);
}

/** The queues by their place below the root. A parent need not be among the inputs. */
interface Tree {
  byName: ReadonlyMap<string, Queue>;
  /** The queues just below the root. */
  tops: readonly string[];
  /** The parents of a queue, the widest first, without the root. */
  above(name: string): string[];
  /** For a leaf, that is itself. */
  leavesUnder(name: string): Queue[];
}

/** A queue with no capability has that of its nearest parent. That matters only where it has no share either. */
function leafShareOf(leaf: Queue, resource: string, tree: Tree): bigint | undefined {
  const lineage = [...tree.above(leaf.name).flatMap((name) => tree.byName.get(name) ?? []), leaf];
  return shareOf(leaf, resource) ?? lineage.flatMap((one) => capabilityOf(one, resource) ?? []).at(-1);
}

/** A parent that gives no share has those of its leaves, within its capability. */
function subtreeShareOf(name: string, resource: string, tree: Tree): bigint {
  const queue = tree.byName.get(name);
  const ofLeaves = total(tree.leavesUnder(name).map((leaf) => leafShareOf(leaf, resource, tree) ?? 0n));
  if (!queue) return ofLeaves;
  return shareOf(queue, resource) ?? smaller(ofLeaves, capabilityOf(queue, resource) ?? ofLeaves);
}

/** A parent's guarantee includes its children's. */
function guaranteeOf(name: string, resource: string, tree: Tree): bigint {
  const own = (queue: Queue | undefined) => ownValue(queue?.spec.guarantee.resource, resource) ?? 0n;
  const guarantee = larger(own(tree.byName.get(name)), total(tree.leavesUnder(name).map(own)));
  return smaller(guarantee, subtreeShareOf(name, resource, tree));
}

/** Volcano lends the whole cluster, whose size only the root queue can give. */
function poolOf(resource: string, tree: Tree, conversion: Conversion): Pool {
  const keptFree = total(tree.tops.map((name) => guaranteeOf(name, resource, tree)));
  const pool = { kind: 'Cluster', name: 'all', keptFree };
  const root = tree.byName.get(ROOT);
  const capability = root && capabilityOf(root, resource);
  if (capability !== undefined) return { ...pool, amount: capability };
  conversion.note(
    `no root Queue has a capability of ${resource}, so the pool Cluster all has only enough for the queues' shares, or for the largest capability; raise its grant, and the borrowing of queues with no capability, to what the cluster has`,
  );
  const shares = total(tree.tops.map((name) => subtreeShareOf(name, resource, tree)));
  const capabilities = [...tree.byName.values()].map((one) => capabilityOf(one, resource) ?? 0n);
  return { ...pool, amount: capabilities.reduce(larger, shares) };
}

function departmentOf(name: string, resource: string, pool: Pool, tree: Tree): Department {
  const queue = tree.byName.get(name);
  const amount = (queue && capabilityOf(queue, resource)) ?? pool.amount;
  // Its children's loans from each other count as borrowing too, so its share is not taken off.
  return { kind: PARENT_KIND, name, amount, share: subtreeShareOf(name, resource, tree), borrowing: amount };
}

/** The amounts of a queue that workloads can use. With no pool, only its capability limits it. */
function amountsOf(
  queue: Queue,
  resource: string,
  tree: Tree,
  lent: { pool: Pool; departments: Department[] } | undefined,
): Pick<Limit, 'amount' | 'lending'> | undefined {
  const [capability, given] = [capabilityOf(queue, resource), shareOf(queue, resource)];
  const share = leafShareOf(queue, resource, tree);
  if (!lent || share === undefined) {
    if (given !== undefined)
      queue.note(`its share of ${resource} was not carried over: Berth guarantees only devices`);
    if (capability === undefined)
      queue.note(`it has no capability of ${resource}, so it gets no limit on that`);
    return capability === undefined ? undefined : { amount: capability };
  }
  if (given === undefined)
    queue.note(
      `it has only ${capability === undefined ? "its parent's" : 'a'} capability of ${resource}, so all of that is its share`,
    );
  const borrowing = capability === undefined ? lent.pool.amount : capability - share;
  return { amount: capability ?? lent.pool.amount, lending: { ...lent, share, borrowing } };
}

export function readVolcano(conversion: Conversion): Limit[] {
  const { members: queues, lineageOf } = hierarchyOf(
    readSources(conversion, VOLCANO_QUEUES, queueSpec),
    ({ name, spec }) => (name === ROOT ? undefined : (spec.parent ?? ROOT)),
    conversion,
  );
  const parents = new Set([ROOT, ...queues.flatMap(({ name }) => lineageOf(name).slice(1))]);
  const names = new Set(queues.map(({ name }) => name));
  for (const queue of queues) {
    const { parent = ROOT } = queue.spec;
    if (parent !== ROOT && !names.has(parent))
      queue.note(`its parent ${parent} is not among the inputs, so no limit of that applies`);
    if (metadataOf(queue.input.value).annotations?.[HIERARCHY_ANNOTATION] !== undefined)
      queue.note(`${HIERARCHY_ANNOTATION} and its weights were not carried over`);
    if (resourcesOf(queue).length === 0)
      queue.note('it has no capability, deserved or guarantee, so it gets no limit of its own');
  }
  const resources = [...new Set(queues.flatMap(resourcesOf))];
  if (resources.length === 0) return [];

  const leaves = queues.filter(({ name }) => !parents.has(name));
  const uses = namespacesOf(conversion).flatMap(({ name: namespace, annotations }) => {
    const queue = ownValue(annotations, QUEUE_ANNOTATION);
    return queue !== undefined && names.has(queue) && !parents.has(queue) ? [{ namespace, queue }] : [];
  });
  const { byQueue, whenExhausted } = namespacesOfQueues(
    { kind: VOLCANO_QUEUES.kind, label: 'volcano-queue', names: leaves.map(({ name }) => name), uses },
    conversion,
  );
  const lends = resources.some(
    (resource) =>
      measureOf(resource)?.device &&
      queues.some((one) => one.name !== ROOT && shareOf(one, resource) !== undefined),
  );
  const belowRoot = (name: string) =>
    lineageOf(name)
      .filter((one) => one !== ROOT)
      .reverse();
  const under = groupBy(
    leaves.flatMap((leaf) => lineageOf(leaf.name).map((ancestor) => ({ ancestor, leaf }))),
    ({ ancestor }) => ancestor,
  );
  const tree: Tree = {
    byName: new Map(queues.map((queue) => [queue.name, queue])),
    tops: [...new Set(leaves.flatMap(({ name }) => belowRoot(name).slice(0, 1)))],
    above: (name) => belowRoot(name).slice(0, -1),
    leavesUnder: (name) => (under.get(name) ?? []).map(({ leaf }) => leaf),
  };

  return resources.flatMap((resource) => {
    const measure = measureOf(resource);
    const pool = measure?.device && lends ? poolOf(resource, tree, conversion) : undefined;
    const known = new Map<string, Department>();
    const lentTo = (leaf: string) =>
      pool && {
        pool,
        departments: tree
          .above(leaf)
          .map((name) => getOrCreate(known, name, () => departmentOf(name, resource, pool, tree))),
      };
    return queues.flatMap((queue): Limit[] => {
      const { name, note } = queue;
      if (!measure) {
        if (resourcesOf(queue).includes(resource))
          note(`${resource} was not carried over: it is not a resource that pods ask for`);
        return [];
      }
      if (!parents.has(name)) {
        const namespaces = byQueue.get(name);
        const amounts = namespaces && amountsOf(queue, resource, tree, lentTo(name));
        const kind = VOLCANO_QUEUES.kind;
        return amounts ? [{ measure, whenExhausted, payer: { kind, name, namespaces }, ...amounts }] : [];
      }
      // With a pool, each leaf's limit carries its parents.
      if (pool) return [];
      if (shareOf(queue, resource) !== undefined)
        note(`its share of ${resource} was not carried over: Berth guarantees only devices`);
      const amount = capabilityOf(queue, resource);
      if (amount === undefined) return [];
      const namespaces = union(tree.leavesUnder(name).flatMap((leaf) => byQueue.get(leaf.name) ?? []));
      if (!namespaces)
        note(`its capability of ${resource} was not carried over, as no namespace pays into it`);
      return namespaces
        ? [{ measure, whenExhausted, amount, payer: { kind: PARENT_KIND, name, namespaces } }]
        : [];
    });
  });
}
