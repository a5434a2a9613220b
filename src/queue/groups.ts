import { getOrCreate } from '../api/collections.ts';
import { groupStateOf, isGranted, type QuotaClaim } from '../api/quota-claim.ts';
import { objectKey } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import { isQueued, type PodEntry, type QueuedPod } from '../quota/usage-entry.ts';
import type { GroupReader } from './snapshot.ts';

/** One run of a group, with its pods that have not ended and are not being deleted. */
export interface Group {
  /** The object key of what its claim names. Successive runs share it. */
  key: string;
  namespace: string;
  ref: GroupRef;
  queued: QueuedPod[];
  released: PodEntry[];
  /** The claim under its name, which may be another run's. */
  claim?: QuotaClaim;
}

export const groupRefOf = (pod: PodEntry): GroupRef | undefined => pod.demand.withTerms?.terms.group;

/** The pods of one run of a group, in whatever phase. */
export const podsOfRun = (groups: GroupReader, key: string, instance: string | undefined): PodEntry[] =>
  groups.membersOf(key).filter((pod) => groupRefOf(pod)?.instance === instance);

export const controllersOf = (pods: readonly PodEntry[]): Set<string> =>
  new Set(pods.flatMap(({ demand }) => demand.withTerms?.controllerUid ?? []));

/** The pods that these members' controllers made before there was a group. Each stands in the place of a member. */
export const ungroupedPodsOf = (members: readonly PodEntry[], groups: GroupReader): PodEntry[] =>
  [...controllersOf(members)].flatMap((uid) => groups.ungroupedPodsOf(uid));

export const isActive = (pod: PodEntry): boolean => pod.demand.withTerms?.phase === 'active';

export type GroupFinder = (pod: PodEntry) => Group | undefined;

/** Finds each group once in a plan. */
export function groupFinder(groups: GroupReader): GroupFinder {
  const found = new Map<string, Group>();
  return (pod) => {
    const [ref, namespace] = [groupRefOf(pod), pod.namespace];
    if (!ref) return undefined;
    const key = objectKey({ ...ref, namespace });
    return getOrCreate(found, `${key} ${ref.instance ?? ''}`, () => {
      const active = podsOfRun(groups, key, ref.instance).filter(isActive);
      const released = active.filter((one) => !one.demand.queued);
      return {
        key,
        ref,
        namespace,
        queued: active.filter(isQueued),
        released,
        claim: groups.claims.get(key),
      };
    });
  };
}

/** The claim of this very run. */
export const ownClaimOf = ({ claim, ref }: Group): QuotaClaim | undefined =>
  claim && groupStateOf(claim).instance === ref.instance ? claim : undefined;

/** Whether a pod is known to be one that its group's claim was sized for. Any edit raises a pod's version, so the claim also names one. */
export function wasSizedFor({ uid, version }: PodEntry, claim: QuotaClaim): boolean {
  const { podsVersion, firstPod } = groupStateOf(claim);
  return version <= podsVersion || uid === firstPod;
}

/** Whether the group has had its quota, so that its queued pods now go one at a time. */
export function hasStarted(group: Group): boolean {
  const claim = ownClaimOf(group);
  return group.released.length > 0 || (claim !== undefined && isGranted(claim));
}

/** `Job train`, or `group train` for one that its pods declare. */
export const describeGroup = ({ workload, name }: GroupRef): string => `${workload?.kind ?? 'group'} ${name}`;

/** When the first of these preemptible pods was bound, or `known` if that is earlier. */
export const firstBoundAt = (pods: readonly PodEntry[], known?: number): number | undefined =>
  pods.reduce((first, { demand }) => {
    const boundAt = demand.evictable?.boundAt;
    return boundAt !== undefined && boundAt < (first ?? Infinity) ? boundAt : first;
  }, known);
