// The pods and vacancies of a started group, each with its place and its node.
import type { PodEntry } from '../../quota/usage-entry.ts';
import { storedMemberOf } from '../group-claim.ts';
import { ownClaimOf, placedNodeOf, type Group } from '../groups.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { StartedGroup } from '../started/started-group.ts';
import type { OpenVacancy } from '../started/vacancies.ts';
import { participantOf, placesOf, type Participant } from './bonds.ts';
import type { Occupier } from './site.ts';

/** A pod's uid, or a vacancy. One that is filled, and its replacement, are the same occupier. */
export type OccupierKey = string | OpenVacancy;

function participantFor({ like, isGuessed, replacement, standIn }: OpenVacancy): Participant {
  const left = like && !isGuessed ? participantOf(like.pod) : undefined;
  const own = replacement && participantOf(replacement);
  // A pod with no index takes over the position of the one that left.
  if (own) return { ...own, position: own.rank.index === undefined ? left?.position : undefined };
  const { request } = standIn.participant;
  return left ?? { ...standIn.participant, request: request && { ...request, segmentSize: undefined } };
}

export function occupiersOf(
  group: Group,
  started: StartedGroup | undefined,
  snapshot: QueueSnapshot,
): Map<OccupierKey, Occupier> {
  const [claim, context, vacancies] = [
    ownClaimOf(group),
    snapshot.context(group.namespace),
    started?.vacancies ?? [],
  ];
  const nodeOf = (pod: PodEntry) => {
    const step = snapshot.progress.inFlight.get(pod.uid);
    const sent = step?.type === 'release' ? step.needs[0]?.node : undefined;
    return placedNodeOf(pod) ?? sent ?? (claim && context && storedMemberOf(pod, claim, context)?.node);
  };
  const replacements = new Set(vacancies.map(({ replacement }) => replacement?.uid));
  const ofPod = (pod: PodEntry) => {
    // A pod beyond the group's size must not take a member's segment.
    const isMember = started?.roster.members.has(pod.uid) ?? true;
    return {
      ...participantOf(pod),
      ...(!isMember && { name: undefined }),
      keys: [pod.uid],
      node: nodeOf(pod),
    };
  };
  const participants: (Participant & { keys: OccupierKey[]; node?: string })[] = [
    ...vacancies.map((one) => ({
      ...participantFor(one),
      keys: one.replacement ? [one, one.replacement.uid] : [one],
      node: one.replacement && nodeOf(one.replacement),
    })),
    ...[...group.released, ...group.queued].filter(({ uid }) => !replacements.has(uid)).map(ofPod),
  ];
  const occupiers = new Map<OccupierKey, Occupier>();
  for (const [{ keys, node }, place] of placesOf(participants)) {
    const occupier = { place, node };
    for (const key of keys) occupiers.set(key, occupier);
  }
  return occupiers;
}
