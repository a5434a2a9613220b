// Which pods of a started group are its members. Only those have its place in the line, and its room.
import { groupStateOf, type QuotaClaim } from '../../api/quota-claim.ts';
import type { PodEntry, QueuedPod } from '../../quota/usage-entry.ts';
import { oldestFirst, podsOfRun, podsOutside, wasSizedFor, type Group } from '../groups.ts';
import { totalCount } from '../../api/workload-kinds.ts';
import type { KnownWorkload, QueueSnapshot } from '../snapshot.ts';

export interface Roster {
  group: Group;
  /** Absent where a reservation prepays all of the group. */
  claim?: QuotaClaim;
  /** The pods of this run, in whatever phase. */
  pods: readonly PodEntry[];
  /** Absent for a group that its pods declare, and while its workload is not known. */
  workload?: KnownWorkload;
  /** Whether its workload has yet to be read. */
  isUnread: boolean;
  /** The pods that it started with, or the most that it has had at once. It is absent only while `isUnread`. */
  size?: number;
  /** How many members it may have now: its size, or fewer if its workload wants fewer. */
  places: number;
  /** The members that have been released, or were given their room when it started. */
  seated: readonly PodEntry[];
  /** The members that were made since, and are still gated. The oldest is first. */
  arriving: readonly QueuedPod[];
  /** The uids of all those. */
  members: ReadonlySet<string>;
}

/** `knownSize` is its size in the last plan. */
export function rosterOf(
  group: Group,
  claim: QuotaClaim | undefined,
  knownSize: number | undefined,
  { groups }: QueueSnapshot,
): Roster {
  const { key, ref, queued, released } = group;
  const info = ref.workload && groups.workload(ref.workload.uid);
  const workload = info && 'podSets' in info ? info : undefined;
  const isUnread = ref.workload !== undefined && !info;
  const state = claim && groupStateOf(claim);
  const declared = workload ? totalCount(workload.podSets) : ref.size;
  const wanted = declared === undefined ? undefined : Math.max(0, declared - podsOutside(group, groups));

  const isAssigned = (pod: PodEntry) => claim && state?.assignment && wasSizedFor(pod, claim);
  const seated = [...released, ...queued.filter(isAssigned)];
  const started =
    knownSize ?? state?.size ?? wanted ?? (isUnread ? undefined : seated.length + queued.length);
  const size = started === undefined ? undefined : Math.max(started, released.length);
  const places = Math.min(wanted ?? Infinity, size ?? Infinity);
  const arriving = queued
    .filter((pod) => !isAssigned(pod))
    .sort(oldestFirst)
    .slice(0, Math.max(0, places - seated.length));
  const pods = podsOfRun(groups, key, ref.instance);
  const members = new Set([...seated, ...arriving].map(({ uid }) => uid));
  return { group, claim, pods, workload, isUnread, size, places, seated, arriving, members };
}
