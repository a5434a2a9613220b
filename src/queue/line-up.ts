// Which pods start a group, once enough of them exist.
import { groupBy } from '../api/collections.ts';
import { KUEUE_GROUP, MAX_GROUP_SIZE } from '../api/terms.ts';
import { compareNumerically } from '../api/text.ts';
import { totalCount } from '../api/workload-kinds.ts';
import { groupClaimName } from '../quota/quota-claim-name.ts';
import type { QueuedPod } from '../quota/usage-entry.ts';
import {
  controllersOf,
  describeGroup,
  hasStoppedGrowing,
  ownClaimOf,
  podsOfRun,
  podsOutside,
  ungroupedPodsOf,
  withinPlaces,
  type Group,
} from './groups.ts';
import { devicesOf, missingPods, type MissingPods } from './member.ts';
import type { Reason } from './reason.ts';
import { type QueueSnapshot } from './snapshot.ts';
import type { UnpricedUnit } from './units.ts';

/**
 * The pods that have done their part of this run and that the group's declared size still counts, so that the retry
 * of a last pod does not wait for them. A workload's size leaves out its own pods that succeeded. Bare pods are never
 * counted, as they may be from an earlier run under the same name.
 */
function succeededUncounted({ key, ref, queued }: Group, snapshot: QueueSnapshot): number {
  const controllers = controllersOf(queued);
  if (ref.workload) controllers.delete(ref.workload.uid);
  return podsOfRun(snapshot.groups, key, ref.instance).filter(
    ({ demand: { withTerms } }) =>
      withTerms?.phase === 'succeeded' &&
      (ref.kind === KUEUE_GROUP || controllers.has(withTerms.controllerUid ?? '')),
  ).length;
}

/** Workers meet at a master, or at the lowest rank. So the smallest pod set is first, and then `master-0` before `worker-0`. */
function mostNeededFirst(pods: readonly QueuedPod[]): QueuedPod[] {
  const byName = pods.toSorted((a, b) => compareNumerically(a.name, b.name));
  return [...groupBy(byName, ({ demand }) => devicesOf(demand)).values()]
    .sort((a, b) => a.length - b.length)
    .flat();
}

function firstOf(sets: readonly MissingPods[], count: number): MissingPods[] {
  return sets.map((set) => {
    const taken = Math.min(set.count, count);
    count -= taken;
    return { ...set, count: taken };
  });
}

/** The pods that start a group. */
export interface LineUp extends Pick<UnpricedUnit, 'pods' | 'extraPods'> {
  /** Stand-ins for those that a staged workload has yet to make. */
  missing: MissingPods[];
}

/** `pods` are its queued ones, the oldest first. */
export function lineUp(group: Group, pods: readonly QueuedPod[], snapshot: QueueSnapshot): LineUp | Reason {
  const { key, ref, namespace, claim } = group;
  const name = groupClaimName({ ...ref, namespace });
  if (claim && !ownClaimOf(group)) return { code: 'EarlierRunActive', group: describeGroup(ref) };
  if (!claim && snapshot.groups.hasQuotaClaim({ namespace, name }))
    return { code: 'GroupClaimNameTaken', claim: name };

  const workload = ref.workload && snapshot.groups.workload(ref.workload.uid);
  if (ref.workload && !workload) return { code: 'ReadingWorkload', group: describeGroup(ref) };
  if (workload && 'error' in workload) return { code: 'WorkloadUnreadable', error: workload.error };
  const declared = workload ? totalCount(workload.podSets) : (ref.size ?? 1);
  if (declared === 0) return { code: 'NoPodsWanted', group: describeGroup(ref) };
  const accountedFor = podsOutside(group, snapshot.groups) + (succeededUncounted(group, snapshot) % declared);
  const size = Math.max(1, declared - accountedFor);
  if (size > MAX_GROUP_SIZE)
    return { code: 'GroupTooLarge', group: describeGroup(ref), size, limit: MAX_GROUP_SIZE };
  const minimum = Math.min(size, Math.max(1, (ref.minSize ?? workload?.minSize ?? declared) - accountedFor));
  if (
    minimum < size &&
    pods.length >= minimum &&
    (pods.length >= size || hasStoppedGrowing(pods, snapshot))
  ) {
    const ordered = mostNeededFirst(pods).slice(0, size);
    return { pods: ordered.slice(0, minimum), missing: [], extraPods: ordered.slice(minimum) };
  }
  if (pods.length >= size) return { pods: withinPlaces(pods, size), missing: [] };
  if (workload?.isStaged && pods.length < minimum) {
    const missing = missingPods(key, workload.podSets, [...pods, ...ungroupedPodsOf(pods, snapshot.groups)]);
    return { pods, missing: minimum < size ? firstOf(missing, minimum - pods.length) : missing };
  }
  const hasSeveralTemplates = (workload?.podSets.length ?? 0) > 1;
  return { code: 'MembersMissing', present: pods.length, size, hasSeveralTemplates };
}
