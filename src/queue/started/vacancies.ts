// The places of a started group that keep their room with no pod: for a replacement, or for a later stage.
import { isInGracePeriod, placedNodeOf } from '../groups.ts';
import type { PodEntry, QueuedPod } from '../../quota/usage-entry.ts';
import { storedNodesOf } from '../group-claim.ts';
import { type Member } from '../member.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { isStageForming, pairUp, replacementsFor, type Opening } from './pairing.ts';
import type { Roster } from './roster.ts';
import { standInsFor, type SeenMember } from './stand-ins.ts';

/** A Job's back-off reaches 10 minutes. Nothing makes a bare pod again, unless someone is quick. */
export const KEPT_FOR = { withController: 900_000, bare: 60_000 };

export interface Vacancy extends Opening {
  /** On the snapshot's monotonic clock. */
  until: number;
  /** The node that it had last. The plan that keeps another sets this. */
  node?: string;
  /** The gated pod that is to fill it. */
  replacement?: QueuedPod;
}

export interface OpenVacancy extends Vacancy {
  standIn: Member;
  /** Whether the member that left is still in its grace period. */
  isOccupied: boolean;
}

export interface VacancyMemory {
  /** By uid. */
  seated: ReadonlyMap<string, SeenMember>;
  vacancies: readonly OpenVacancy[];
  /** Set while its new pods wait for the rest of their stage. */
  isStageForming?: boolean;
}

const seen = (pod: PodEntry, { pods }: QueueSnapshot): SeenMember => ({
  pod,
  draClaims: pods.draClaimsOf(pod),
});

function untilFor(like: SeenMember | undefined, now: number): number {
  const { controllerUid, terms } = like?.pod.demand.withTerms ?? {};
  const isBare = like && !(controllerUid ?? terms?.group?.workload);
  return now + (isBare ? KEPT_FOR.bare : KEPT_FOR.withController);
}

/** Those that the last plan left open, and those of the members that have failed or been deleted since. */
function carriedOver(
  { pods }: Roster,
  seated: VacancyMemory['seated'],
  old: VacancyMemory,
  snapshot: QueueSnapshot,
): Vacancy[] {
  const phases = new Map(pods.map(({ uid, demand }) => [uid, demand.withTerms?.phase]));
  const isFilled = (uid = '') => seated.has(uid) || phases.get(uid) === 'succeeded';
  const opened = [...old.seated].flatMap(([uid, like]) =>
    isFilled(uid) ? [] : [{ like, until: untilFor(like, snapshot.now), node: placedNodeOf(like.pod) }],
  );
  // The time counts from when the old pod has gone, since some controllers wait for that.
  const renewed = (one: Vacancy) =>
    phases.get(one.like?.pod.uid ?? '') === 'terminating'
      ? { ...one, until: untilFor(one.like, snapshot.now) }
      : one;
  return [
    ...old.vacancies.filter(({ replacement }) => !isFilled(replacement?.uid)).map(renewed),
    ...opened,
  ].filter(({ until }) => !snapshot.hasPassed(until));
}

/** Every free place is open, when a leader first sees a group and at each new stage. */
function allOpen(
  roster: Roster,
  open: readonly Vacancy[],
  peer: SeenMember | undefined,
  snapshot: QueueSnapshot,
): Vacancy[] {
  const { group, claim, places, seated, pods } = roster;
  const [until, context] = [untilFor(peer, snapshot.now), snapshot.context(group.namespace)];
  const leaving =
    open.length > 0 ? [] : pods.filter(({ demand }) => demand.withTerms?.phase === 'terminating');
  const known = [...open, ...leaving.map((pod) => ({ like: seen(pod, snapshot), node: placedNodeOf(pod) }))];
  const homes =
    open.length === 0 && claim && context ? storedNodesOf(claim, [...seated, ...leaving], context) : [];
  const unknown = Array.from({ length: places - seated.length - known.length }, (_, i) => ({
    like: peer,
    isGuessed: true,
    node: homes[i],
  }));
  // If there are too many, the last stay open.
  return [...unknown, ...known].map((one) => ({ ...one, until }));
}

/** Returns `undefined` while it cannot be told how many places the group has. */
export function vacanciesOf(
  roster: Roster,
  old: VacancyMemory | undefined,
  snapshot: QueueSnapshot,
): VacancyMemory | undefined {
  const { places, arriving, workload } = roster;
  if (roster.size === undefined) return undefined;
  const seated = new Map(roster.seated.map((pod) => [pod.uid, seen(pod, snapshot)]));
  const [free, peer] = [places - seated.size, roster.seated.at(-1) ?? arriving[0] ?? roster.pods[0]];
  if (!peer && !old && !workload) return undefined;
  if (free <= 0) return { seated, vacancies: [] };

  const carried = old ? carriedOver(roster, seated, old, snapshot) : [];
  const isNewStage = workload?.isStaged && [...seated.keys()].some((uid) => !old?.seated.has(uid));
  const open = (
    !old || isNewStage ? allOpen(roster, carried, peer && seen(peer, snapshot), snapshot) : carried
  ).slice(-free);
  if (open.length === 0) return { seated, vacancies: [] };
  const offered = standInsFor(
    roster,
    open.flatMap(({ like }) => like ?? []),
    snapshot,
  ).flatMap((set) =>
    Array.from({ length: Math.min(set.count, open.length) }, (_, index) => ({ set, index })),
  );
  const standIns = pairUp(open, offered, ({ set }) => set.devices);
  const isForming = isStageForming(open, roster, snapshot);
  const replacements = isForming ? undefined : replacementsFor(open, roster);
  const ending = new Set(roster.pods.filter((pod) => isInGracePeriod(pod, snapshot)).map(({ uid }) => uid));
  const vacancies = open.flatMap((one, i) => {
    const standIn = standIns[i]?.set.memberAt(standIns[i].index);
    return standIn
      ? [
          {
            ...one,
            standIn,
            replacement: replacements?.get(one),
            isOccupied: ending.has(one.like?.pod.uid ?? ''),
          },
        ]
      : [];
  });
  return { seated, vacancies, isStageForming: isForming };
}
