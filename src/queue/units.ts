import { getOrCreate } from '../api/collections.ts';
import { POD } from '../api/resource.ts';
import { compareText } from '../api/text.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { groupRefOf, hasStarted, type Group, type Groups } from './groups.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { Pausable } from './steps.ts';

/** What the queue releases as one: a group that has yet to start, or a pod. */
export interface Unit {
  key: string;
  namespace: string;
  kind: string;
  name: string;
  /** Its queued pods, oldest first. */
  pods: UsageEntry[];
  /** For a group that has yet to start. */
  group?: Group;
  /** For a pod of a group that has started. */
  startedGroup?: Group;
  priority: number;
}

/** Creation times are whole seconds, so resourceVersions order the pods within one. */
const oldestFirst = (a: UsageEntry | undefined, b: UsageEntry | undefined): number =>
  compareText(a?.demand.queued?.created ?? '', b?.demand.queued?.created ?? '') ||
  (a?.version ?? 0) - (b?.version ?? 0);

const priorityOf = (pod: UsageEntry) => pod.demand.queued?.priority ?? 0;

/** The units in queue order: the pods of started groups, and then by priority and by age. */
export function* unitsOf(snapshot: QueueSnapshot, groups: Groups): Pausable<Unit[]> {
  const units: Unit[] = [];
  const seen = new Map<Group, boolean>();
  for (const pod of [...snapshot.queued]) {
    const { uid: key, namespace, name } = pod;
    const context = snapshot.context(namespace);
    // Once no profile enforces anything here, there is nothing for a group to wait for.
    const group =
      context && groupRefOf(pod) && enforcingProfiles(context).length > 0 ? groups.of(pod) : undefined;
    const isNew = group && !seen.has(group);
    if (!group || getOrCreate(seen, group, () => hasStarted(group))) {
      units.push({
        key,
        namespace,
        kind: POD,
        name,
        pods: [pod],
        startedGroup: group,
        priority: priorityOf(pod),
      });
    } else if (isNew && group.queued.length > 0) {
      const priority = group.queued.reduce((most, one) => Math.max(most, priorityOf(one)), -Infinity);
      units.push({
        key: group.key,
        namespace,
        kind: group.ref.kind,
        name: group.ref.name,
        pods: group.queued.toSorted(oldestFirst),
        group,
        priority,
      });
    }
    yield;
  }
  return units.sort(
    (a, b) =>
      Number(!a.startedGroup) - Number(!b.startedGroup) ||
      b.priority - a.priority ||
      oldestFirst(a.pods[0], b.pods[0]),
  );
}
