import { getOrCreate } from '../api/collections.ts';
import { groupStateOf, isGranted, type QuotaClaim } from '../api/quota-claim.ts';
import { shortDigest, unpackAssignment } from '../api/packed-assignment.ts';
import { compareVersions } from '../api/resource-version.ts';
import { compareText } from '../api/text.ts';
import { nodeOf } from '../quota/pod-demand.ts';
import { objectKey } from '../api/resource.ts';
import type { GroupRef } from '../api/terms.ts';
import { isQueued, type PodEntry, type QueuedPod } from '../quota/usage-entry.ts';
import { hasTimePassed, type GroupReader, type QueueSnapshot } from './snapshot.ts';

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

/** How many pods count toward a group's declared size, and are not of the group. */
export const podsOutside = ({ key, queued, released }: Group, groups: GroupReader): number =>
  ungroupedPodsOf([...queued, ...released], groups).length + groups.nonMembers(key);

/** Creation times are whole seconds, so resourceVersions order the pods within one. */
export const oldestFirst = (a: QueuedPod | undefined, b: QueuedPod | undefined): number =>
  a && b
    ? compareText(a.demand.queued.created, b.demand.queued.created) || compareVersions(a.version, b.version)
    : 0;

/** The node that a pod is bound to, or else the one that Berth chose when it released it. */
export const placedNodeOf = ({ demand }: PodEntry): string | undefined =>
  nodeOf(demand) ?? demand.unbound?.node;

/** A terminating pod is charged until then. */
export const isInGracePeriod = ({ demand }: PodEntry, { time }: QueueSnapshot): boolean =>
  time < (demand.afterDeletion?.deadline ?? 0);

/** A replacement is often made before the old pod has gone. */
export const hasEndingPod = ({ key }: Group, snapshot: QueueSnapshot): boolean =>
  snapshot.groups.membersOf(key).some((pod) => isInGracePeriod(pod, snapshot));

/** Tells apart the runs of a group. */
export const runKeyOf = (key: string, instance = ''): string => `${key} ${instance}`;

export const isActive = (pod: PodEntry): boolean => pod.demand.withTerms?.phase === 'active';

export type GroupFinder = (pod: PodEntry) => Group | undefined;

/** Finds each group once in a plan. */
export function groupFinder(groups: GroupReader): GroupFinder {
  const found = new Map<string, Group>();
  return (pod) => {
    const [ref, namespace] = [groupRefOf(pod), pod.namespace];
    if (!ref) return undefined;
    const key = objectKey({ ...ref, namespace });
    return getOrCreate(found, runKeyOf(key, ref.instance), () => {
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

/**
 * Whether a pod is known to be one that its group's claim was sized for. A claim with no assignment goes by versions,
 * and since any edit raises a pod's, it also names one pod.
 */
export function wasSizedFor({ uid, version }: PodEntry, claim: QuotaClaim): boolean {
  const { podsVersion, firstPod, assignment } = groupStateOf(claim);
  return assignment
    ? unpackAssignment(assignment).has(shortDigest(uid))
    : version <= podsVersion || uid === firstPod;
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

/** A group that need not have all its pods waits this long for each further one, since its controller may be making them. */
const NEXT_POD_TIME = 5000;

/** `pods` has the oldest first. */
export function hasStoppedGrowing(pods: readonly QueuedPod[], snapshot: QueueSnapshot): boolean {
  const newest = Date.parse(pods.at(-1)?.demand.queued.created ?? '');
  return hasTimePassed(newest + NEXT_POD_TIME, snapshot);
}

/** Of more pods than a group has places for, the highest indexes go without, as a scale-down has it, and then the last. */
export function withinPlaces(pods: readonly QueuedPod[], places: number): QueuedPod[] {
  if (pods.length <= places) return [...pods];
  const indexOf = ({ demand }: QueuedPod) => demand.withTerms?.rank?.index ?? 0;
  const chosen = new Set(pods.toSorted((a, b) => indexOf(a) - indexOf(b)).slice(0, Math.max(0, places)));
  return pods.filter((pod) => chosen.has(pod));
}
