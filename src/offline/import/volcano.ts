// Volcano's Queues as limits. A capability is the most, and what a queue deserves or is guaranteed is its share.
import { z } from 'zod';
import { groupBy } from '../../api/collections.ts';
import { metadataOf, ownValue } from '../../api/object.ts';
import { formatAmount, larger, smaller } from '../../api/quantity.ts';
import type { Conversion } from './conversion.ts';
import { hierarchyOf } from './hierarchy.ts';
import { VOLCANO_QUEUES } from './kinds.ts';
import { total, union, type Limit, type Pool } from './limit.ts';
import { measureOfDeviceClass, measureOfResource, type Measure } from './measure.ts';
import { namespacesOf, namespacesOfQueues } from './queue-namespaces.ts';
import { optionalName, quantities, readSources, type Source } from './reading.ts';

/** On a namespace, the queue of its workloads that name none. */
const QUEUE_ANNOTATION = 'scheduling.volcano.sh/queue-name';
const HIERARCHY_ANNOTATION = 'volcano.sh/hierarchy';
const ROOT = 'root';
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

/** Volcano lends the whole cluster, whose size only the root queue can give. */
function poolOf(
  resource: string,
  leaves: readonly Queue[],
  root: Queue | undefined,
  conversion: Conversion,
): Pool {
  const pool = { kind: 'Cluster', name: 'all' };
  const capability = root && capabilityOf(root, resource);
  if (capability !== undefined) return { ...pool, amount: capability };
  conversion.note(
    `no root Queue has a capability of ${resource}, so the pool Cluster all has only enough for the queues' shares, or for the largest capability; raise its grant, and the borrowing of queues with no capability, to what the cluster has`,
  );
  const shares = total(leaves.map((one) => shareOf(one, resource) ?? capabilityOf(one, resource) ?? 0n));
  return {
    ...pool,
    amount: leaves.reduce((most, one) => larger(most, capabilityOf(one, resource) ?? 0n), shares),
  };
}

/** The amounts of a queue that workloads can use. With no pool, only its capability limits it. */
function amountsOf(
  queue: Queue,
  resource: string,
  pool: Pool | undefined,
): Pick<Limit, 'amount' | 'lending'> | undefined {
  const [capability, given] = [capabilityOf(queue, resource), shareOf(queue, resource)];
  const share = given ?? capability;
  if (!pool || share === undefined) {
    if (given !== undefined)
      queue.note(`its share of ${resource} was not carried over: Berth guarantees only devices`);
    if (capability === undefined)
      queue.note(`it has no capability of ${resource}, so it gets no limit on that`);
    return capability === undefined ? undefined : { amount: capability };
  }
  if (given === undefined) queue.note(`it has only a capability of ${resource}, so all of that is its share`);
  const guarantee = ownValue(queue.spec.guarantee.resource, resource) ?? 0n;
  if (guarantee > 0n)
    queue.note(
      `Volcano keeps its guarantee of ${formatAmount(guarantee)} ${resource} free, and Berth lends that while it is idle, so its pods may wait for borrowers to be evicted`,
    );
  const borrowing = capability === undefined ? pool.amount : capability - share;
  return { amount: capability ?? pool.amount, lending: { pool, share, borrowing } };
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
    (resource) => measureOf(resource)?.device && leaves.some((leaf) => shareOf(leaf, resource) !== undefined),
  );
  const root = queues.find(({ name }) => name === ROOT);
  const leavesUnder = groupBy(
    leaves.flatMap((leaf) => lineageOf(leaf.name).map((ancestor) => ({ ancestor, leaf }))),
    ({ ancestor }) => ancestor,
  );

  return resources.flatMap((resource) => {
    const measure = measureOf(resource);
    const pool = measure?.device && lends ? poolOf(resource, leaves, root, conversion) : undefined;
    return queues.flatMap((queue): Limit[] => {
      const { name, note } = queue;
      if (!measure) {
        if (resourcesOf(queue).includes(resource))
          note(`${resource} was not carried over: it is not a resource that pods ask for`);
        return [];
      }
      if (!parents.has(name)) {
        const namespaces = byQueue.get(name);
        const amounts = namespaces && amountsOf(queue, resource, pool);
        const kind = VOLCANO_QUEUES.kind;
        return amounts ? [{ measure, whenExhausted, payer: { kind, name, namespaces }, ...amounts }] : [];
      }
      if (shareOf(queue, resource) !== undefined)
        note(`its share of ${resource} was not carried over: only a queue with no children has one in Berth`);
      const amount = capabilityOf(queue, resource);
      if (amount === undefined || (pool && queue === root)) return [];
      const under = leavesUnder.get(name) ?? [];
      const namespaces = union(under.flatMap(({ leaf }) => byQueue.get(leaf.name) ?? []));
      if (!namespaces)
        note(`its capability of ${resource} was not carried over, as no namespace pays into it`);
      else if (pool)
        note(
          `nothing is evicted for its capability of ${resource}, so while its queues borrow up to that, one of them can wait for its own share`,
        );
      return namespaces
        ? [{ measure, whenExhausted, amount, payer: { kind: 'ParentQueue', name, namespaces } }]
        : [];
    });
  });
}
