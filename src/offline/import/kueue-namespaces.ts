// Which namespaces use which ClusterQueue.
import { matchesSelector, requirementsOf } from '../../api/selector.ts';
import type { Conversion } from './conversion.ts';
import { CLUSTER_QUEUES, LOCAL_QUEUES } from './kinds.ts';
import { localQueue, type ClusterQueue } from './kueue-kinds.ts';
import { NAME_LABEL, selected, type Namespaces } from './limit.ts';
import { namespacesOf, namespacesOfQueues, type QueueNamespaces } from './queue-namespaces.ts';
import { readSources, type Source } from './reading.ts';

type Queue = Source<ClusterQueue>;

/** Kueue gives the LocalQueue of this name to workloads that name none. */
const DEFAULT_QUEUE = 'default';

function usesOf(queues: readonly Queue[], conversion: Conversion) {
  const byName = new Map(queues.map((queue) => [queue.name, queue]));
  const known = new Map(namespacesOf(conversion).map(({ name, labels }) => [name, labels ?? {}]));
  return readSources(conversion, LOCAL_QUEUES, localQueue)
    .sort((a, b) => Number(b.name === DEFAULT_QUEUE) - Number(a.name === DEFAULT_QUEUE))
    .flatMap(({ namespace, spec: { clusterQueue: queue }, note }) => {
      if (queue === undefined) {
        note('was not carried over: it names no ClusterQueue');
        return [];
      }
      if (!byName.has(queue)) {
        note(`was not carried over: its ClusterQueue ${queue} is not among the inputs`);
        return [];
      }
      const selector = byName.get(queue)?.spec.namespaceSelector;
      const canTell = known.has(namespace) || requirementsOf(selector).every(({ key }) => key === NAME_LABEL);
      if (
        !selector ||
        (canTell && !matchesSelector(selector, { ...known.get(namespace), [NAME_LABEL]: namespace }))
      ) {
        note(`was not carried over: the namespaceSelector of ${queue} does not select ${namespace}`);
        return [];
      }
      if (!canTell) note(`its Namespace is not among the inputs, so ${queue} is taken to select it`);
      return [{ namespace, queue }];
    });
}

/** Each queue's selector, if they tell the queues apart. An empty one only says that any namespace may use it. */
function bySelector(queues: readonly Queue[]): Map<string, Namespaces> | undefined {
  if (queues.some(({ spec }) => requirementsOf(spec.namespaceSelector).length === 0)) return undefined;
  const all = new Map(queues.map(({ name, spec }) => [name, selected(spec.namespaceSelector)]));
  const keyed = [...all.values()].filter((one) => 'key' in one);
  const values = keyed.flatMap((one) => one.values);
  const areApart =
    keyed.length === all.size &&
    keyed.every(({ key }) => key === keyed[0]?.key) &&
    new Set(values).size === values.length;
  return all.size === 1 || areApart ? all : undefined;
}

export function namespacesOfClusterQueues(queues: readonly Queue[], conversion: Conversion): QueueNamespaces {
  const open = queues.filter(({ spec }) => spec.namespaceSelector);
  for (const { spec, note } of queues)
    if (!spec.namespaceSelector)
      note('its limits were not carried over: it has no namespaceSelector, so no namespace may use it');
  return namespacesOfQueues(
    {
      kind: CLUSTER_QUEUES.kind,
      label: 'cluster-queue',
      names: open.map(({ name }) => name),
      uses: usesOf(queues, conversion),
      selected: bySelector(open),
    },
    conversion,
  );
}
