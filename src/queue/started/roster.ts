// Which pods of a started group are its members. Only those have its place in the line, and its room.
import { groupStateOf, type QuotaClaim } from '../../api/quota-claim.ts';
import type { PodEntry, QueuedPod } from '../../quota/usage-entry.ts';
import {
  isActive,
  oldestFirst,
  podsOfRun,
  podsOutside,
  wasSizedFor,
  withinPlaces,
  type Group,
} from '../groups.ts';
import { totalCount } from '../../api/workload-kinds.ts';
import type { GroupReader, KnownWorkload, QueueSnapshot } from '../snapshot.ts';

export interface Roster {
  group: Group;
  /** Absent where a reservation prepays all of the group. */
  claim?: QuotaClaim;
  /** The pods of this run, in whatever phase. */
  pods: readonly PodEntry[];
  /** Absent for a group that its pods declare, and while its workload is not known. */
  workload?: KnownWorkload;
  /** Whether its workload has yet to be read, or could not be for now. */
  isUnread: boolean;
  /** The pods that it started with. It follows a scale-down at once, and a scale-up as pods are released. It is absent only while `isUnread`. */
  size?: number;
  /** How many members have succeeded. */
  succeeded: number;
  /** How many members it may have now: its size, or fewer if it wants fewer. */
  places: number;
  /** The members that have been released, or were given their room when it started. */
  seated: readonly PodEntry[];
  /** The members that were made since, and are still gated. The oldest is first. */
  arriving: readonly QueuedPod[];
  /** The uids of all those. */
  members: ReadonlySet<string>;
}

/** How many members have succeeded, counting those that `old` knew of, whose pods may have been deleted since. */
function succeededOf(
  pods: readonly PodEntry[],
  claim: QuotaClaim | undefined,
  old: Roster | undefined,
): number {
  // Bare pods of an earlier run can have the same group's name.
  const isOfThisRun = (pod: PodEntry) =>
    !claim ||
    wasSizedFor(pod, claim) ||
    (pod.demand.withTerms?.created ?? '') >= (claim.metadata.creationTimestamp ?? '');
  const done = pods.filter((pod) => pod.demand.withTerms?.phase === 'succeeded' && isOfThisRun(pod));
  const known = old
    ? old.succeeded + done.filter(({ uid }) => old.members.has(uid)).length
    : claim && groupStateOf(claim).succeeded;
  // With no claim, only those that a plan has seen as members can be told to be of this run.
  return Math.max(claim ? done.length : 0, known ?? 0);
}

/** How many pods its workload, or its declared size, has yet to see succeed. */
function wantedOf(
  group: Group,
  workload: KnownWorkload | undefined,
  succeeded: number,
  groups: GroupReader,
): number | undefined {
  const { size, name, workload: ref } = group.ref;
  if (workload?.generation !== undefined && name !== `${ref?.name ?? ''}-${workload.generation}`) return 0;
  const left = workload ? totalCount(workload.podSets) : size && size - succeeded;
  return left === undefined ? undefined : Math.max(0, left - podsOutside(group, groups));
}

/** A member that has run out its time limit takes its place with it, so that its replacement waits its turn. */
function sizeLeftOf({ size, seated }: Roster, pods: readonly PodEntry[], time: number): number | undefined {
  const timedOut = seated.filter(({ demand }) => (demand.endsAt ?? Infinity) * 1000 <= time);
  const staying = timedOut.length > 0 ? new Set(pods.filter(isActive).map(({ uid }) => uid)) : undefined;
  return size && size - timedOut.filter(({ uid }) => !staying?.has(uid)).length;
}

/** `old` is that of the last plan. */
export function rosterOf(
  group: Group,
  claim: QuotaClaim | undefined,
  old: Roster | undefined,
  { groups, time }: QueueSnapshot,
): Roster {
  const { key, ref, queued, released } = group;
  const info = ref.workload && groups.workload(ref.workload.uid);
  const workload = info && 'podSets' in info ? info : undefined;
  const isUnread = ref.workload !== undefined && (!info || 'isTransient' in info);
  const [state, pods] = [claim && groupStateOf(claim), podsOfRun(groups, key, ref.instance)];
  const succeeded = succeededOf(pods, claim, old);
  const wanted = wantedOf(group, workload, succeeded, groups);

  const isAssigned = (pod: PodEntry) => claim && state?.assignment && wasSizedFor(pod, claim);
  const seated = [...released, ...queued.filter(isAssigned)];
  const sizes = [
    old ? sizeLeftOf(old, pods, time) : state?.size,
    wanted === undefined ? undefined : wanted + succeeded,
  ].filter((one) => one !== undefined);
  if (sizes.length === 0 && !isUnread) sizes.push(seated.length + queued.length);
  const size = sizes.length === 0 ? undefined : Math.max(Math.min(...sizes), released.length);
  const places = Math.min(wanted ?? Infinity, size ?? Infinity);
  // A further pod never takes a place that comes free: the pod that is made for it may be the master.
  const further = new Set(old?.group.queued.flatMap(({ uid }) => (old.members.has(uid) ? [] : uid)));
  const isFurther = ({ uid, version }: PodEntry) =>
    further.has(uid) || (state?.assignment && version <= state.podsVersion);
  const gated = queued.filter((pod) => !isAssigned(pod)).sort(oldestFirst);
  // Unless none will be, as when the workload has been scaled down, and has deleted a member in its place.
  const hasAllItsPods = workload !== undefined && seated.length + gated.length >= (wanted ?? Infinity);
  const made = withinPlaces(
    gated.filter((pod) => !isFurther(pod)),
    places - seated.length,
  );
  const left = hasAllItsPods ? places - seated.length - made.length : 0;
  const arriving = [...withinPlaces(gated.filter(isFurther), left), ...made];
  const members = new Set([...seated, ...arriving].map(({ uid }) => uid));
  return { group, claim, pods, workload, isUnread, size, succeeded, places, seated, arriving, members };
}
