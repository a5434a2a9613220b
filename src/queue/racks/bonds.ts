// The order of a group's ranks, and which of its pods must share a domain.
import { groupBy } from '../../api/collections.ts';
import { countedTogether, type PodRank } from '../../api/pod-rank.ts';
import { canonicalJson, compareNumerically, compareText } from '../../api/text.ts';
import type { Levels, TopologyTerms } from '../../api/topology.ts';
import { depthOf } from '../../devices/topology.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';

/** A pod of a group, or one that it has yet to get. */
export interface Participant {
  /** It orders the pods that have no index. One without a name comes last. */
  name?: string;
  rank: PodRank;
  request?: TopologyTerms;
  /** The position that it was released with. */
  position?: number;
  /** Whether something would make it again if it were taken back. */
  hasController: boolean;
}

/** One pod's place in its group. */
export interface Place extends Pick<Participant, 'request' | 'hasController'> {
  /** Its position among all the group's ranks. */
  order: number;
  /** `sequence` is equal for the pods that are cut into segments together, and `position` counts those from 0. */
  segment?: { sequence: string; position: number };
  /** Set if it starts an elastic group, which more pods are to join. */
  isJoinedLater?: boolean;
}

/** The pods whose bonds have the same key must be in one domain of this depth. */
export interface Bond {
  key: string;
  depth: number;
  /** Set for a segment. */
  size?: number;
}

export function participantOf({ name, demand: { withTerms } }: PodEntry): Participant {
  const { rank = { role: '' }, terms, position, controllerUid } = withTerms ?? {};
  return { name, rank, request: terms?.topology, position, hasController: controllerUid !== undefined };
}

const LAST = Number.MAX_SAFE_INTEGER;

export const byRank = (a: Participant, b: Participant): number =>
  Number(!a.rank.isLeader) - Number(!b.rank.isLeader) ||
  compareText(a.rank.role, b.rank.role) ||
  (a.rank.job ?? LAST) - (b.rank.job ?? LAST) ||
  (a.rank.index ?? LAST) - (b.rank.index ?? LAST) ||
  (a.name && b.name ? compareNumerically(a.name, b.name) : Number(!a.name) - Number(!b.name));

/** The pods that are cut into segments together, by the name of their sequence. */
function sequencesOf(ordered: readonly Participant[]): Map<string, Participant[]> {
  const sequences = new Map<string, Participant[]>();
  const segmented = ordered.filter(({ request }) => (request?.segmentSize ?? 1) > 1);
  for (const [asked, alike] of groupBy(segmented, ({ request }) => canonicalJson(request)))
    for (const [role, pods] of countedTogether(alike)) sequences.set(`${role} ${asked}`, pods);
  return sequences;
}

/** The position of each Job's index 0. The pods that were released say it best, since others may be missing. */
function startsOf(pods: readonly Participant[]): (job: number) => number {
  const known = new Map<number, number>();
  let perJob = 0;
  for (const { rank, position } of pods) {
    if (rank.isLeader || rank.index === undefined) continue;
    perJob = Math.max(perJob, rank.index + 1);
    if (position !== undefined) known.set(rank.job ?? 0, position - rank.index);
  }
  const leaders = pods.filter(({ rank }) => rank.isLeader).length;
  const [[first, start] = [0, leaders], second] = known;
  if (second) perJob = (second[1] - start) / (second[0] - first);
  return (job) => known.get(job) ?? start + Math.round((job - first) * perJob);
}

/** A pod's index gives its position, whichever others exist. One with no index takes the first that is free. */
function positionsOf(pods: readonly Participant[]): Map<Participant, number> {
  const [positions, startOf] = [new Map<Participant, number>(), startsOf(pods)];
  for (const pod of pods) {
    const { isLeader, job = 0, index } = pod.rank;
    const position = pod.position ?? (isLeader || index === undefined ? undefined : startOf(job) + index);
    if (position !== undefined) positions.set(pod, position);
  }
  const taken = new Set(positions.values());
  let free = 0;
  for (const pod of pods.filter((one) => !positions.has(one))) {
    while (taken.has(free)) free++;
    positions.set(pod, free++);
  }
  return positions;
}

/** The place of each of a group's pods. */
export function placesOf<T extends Participant>(participants: readonly T[]): Map<T, Place> {
  const ordered = participants.toSorted(byRank);
  const segments = new Map<Participant, Place['segment']>();
  for (const [sequence, pods] of sequencesOf(ordered))
    for (const [pod, position] of positionsOf(pods)) segments.set(pod, { sequence, position });
  return new Map(
    ordered.map((pod, order) => {
      const { request, hasController } = pod;
      return [pod, { order, request, hasController, segment: segments.get(pod) }];
    }),
  );
}

/** A pod's bonds, the widest first. Those that require a rack also share their block with those that require only that. */
export function bondsOf({ request, segment }: Place, levels: Levels, isPreferring = false): Bond[] {
  if (!request) return [];
  const depthOfLevel = (name: string | undefined) => (name === undefined ? 0 : (depthOf(levels, name) ?? 0));
  const whole = Math.max(depthOfLevel(request.require), isPreferring ? depthOfLevel(request.prefer) : 0);
  const bonds = Array.from({ length: whole }, (_, i): Bond => ({ key: String(i + 1), depth: i + 1 }));
  const depth = request.segmentIn === undefined ? levels.length : depthOfLevel(request.segmentIn);
  const size = request.segmentSize ?? 1;
  if (segment && depth > whole)
    bonds.push({ key: `${Math.floor(segment.position / size)} ${segment.sequence}`, depth, size });
  return bonds;
}

/** A level that a pod's own annotations cannot do without, and that Berth cannot place it by. */
export function missingLevelOf(request: TopologyTerms | undefined, levels: Levels = []): string | undefined {
  if (!request || request.isFromPolicy) return undefined;
  const segmentIn =
    (request.segmentSize ?? 1) > 1 ? (request.segmentIn ?? levels.at(-1)?.name ?? '') : undefined;
  return [request.require, segmentIn].find((name) => name !== undefined && !depthOf(levels, name));
}
