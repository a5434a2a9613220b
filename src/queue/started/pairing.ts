// Which of a started group's new pods is to fill which of its vacancies.
import { groupBy } from '../../api/collections.ts';
import type { PodEntry, QueuedPod } from '../../quota/usage-entry.ts';
import { hasStoppedGrowing } from '../groups.ts';
import { devicesOf } from '../member.ts';
import { byRank, participantOf, placesOf } from '../racks/bonds.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Roster } from './roster.ts';
import type { SeenMember } from './stand-ins.ts';

export interface Opening {
  /** The member that left, or else any other, if there is one. */
  like?: SeenMember;
  /** Set if `like` is not the member that left. */
  isGuessed?: boolean;
}

/** Gives each opening one of `offered`, while they last: one with the same devices if there is any. */
export function pairUp<T>(
  openings: readonly Opening[],
  offered: readonly T[],
  devices: (one: T) => string,
): (T | undefined)[] {
  const byDevices = groupBy(offered.toReversed(), devices);
  const alike = openings.map(({ like }) => byDevices.get(devicesOf(like?.pod.demand ?? {}))?.pop());
  const left = [...byDevices.values()].flat();
  return alike.map((one) => one ?? left.pop());
}

const rankOf = (pod: PodEntry | undefined) => pod?.demand.withTerms?.rank;

function rankKeyOf(pod: PodEntry | undefined): string | undefined {
  const rank = rankOf(pod);
  return rank?.index === undefined ? undefined : [rank.role, rank.job, rank.index].join();
}

/** A JobSet's pod has a rank only once it is known how many pods each Job has. So one in a segment waits a moment for the others. */
export function isStageForming(
  openings: readonly Opening[],
  { arriving }: Roster,
  snapshot: QueueSnapshot,
): boolean {
  const needsOthers = (pod: PodEntry) =>
    rankOf(pod)?.job !== undefined && pod.demand.withTerms?.terms.topology?.segmentSize !== undefined;
  return (
    arriving.length < openings.length &&
    openings.some(({ isGuessed }) => isGuessed) &&
    arriving.some(needsOthers) &&
    !hasStoppedGrowing(arriving, snapshot)
  );
}

/** Guessed openings have their nodes in the order of ranks, so a pod passes over one for each lower rank that has no pod yet. */
function openingsOf(pods: readonly PodEntry[], guessed: readonly Opening[], { seated }: Roster): Opening[] {
  const isNew = new Set(pods);
  const places = placesOf([...seated, ...pods].map((pod) => ({ ...participantOf(pod), pod })));
  /** How many seated pods have been passed, in each sequence of ranks. */
  const lower = new Map<string, number>();
  const chosen: Opening[] = [];
  let at = -1;
  for (const [{ pod, rank }, { segment }] of places) {
    const sequence = segment?.sequence ?? rank.role;
    const passed = lower.get(sequence) ?? 0;
    if (!isNew.has(pod)) {
      lower.set(sequence, passed + 1);
      continue;
    }
    const position = segment?.position ?? (rank.job ? 0 : (rank.index ?? 0));
    at = Math.min(Math.max(at + 1, position - passed), guessed.length - pods.length + chosen.length);
    chosen.push(...guessed.slice(at, at + 1));
  }
  return chosen;
}

/** A pod takes the place of the one that had its rank, and the others go in the order of their ranks. */
export function replacementsFor(
  openings: readonly Opening[],
  roster: Roster,
): Map<Opening, QueuedPod | undefined> {
  const byKey = groupBy(roster.arriving, rankKeyOf);
  byKey.delete(undefined);
  const paired = new Map(
    openings.map((one) => [one, one.isGuessed ? undefined : byKey.get(rankKeyOf(one.like?.pod))?.shift()]),
  );
  const taken = new Set(paired.values());
  const pods = roster.arriving
    .filter((pod) => !taken.has(pod))
    .sort((a, b) => byRank(participantOf(a), participantOf(b)));
  const open = openings.filter((one) => !paired.get(one));
  const left =
    pods.length > 0 && pods.length < open.length && open.every(({ isGuessed }) => isGuessed)
      ? openingsOf(pods, open, roster)
      : open;
  const others = pairUp(left, pods, ({ demand }) => devicesOf(demand));
  for (const [i, one] of left.entries()) paired.set(one, others[i]);
  return paired;
}
