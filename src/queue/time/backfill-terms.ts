// What a backfill binds a unit to, and how that goes from a step to its pods and its group's claim.
import { getOrCreate } from '../../api/collections.ts';
import { MAX_SECONDS } from '../../api/duration.ts';
import { ANNOTATIONS } from '../../api/keys.ts';
import type { Backfill } from '../../api/placement.ts';
import { encodeGroupState, groupStateOf, isGranted, type QuotaClaim } from '../../api/quota-claim.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { ownClaimOf, podsOfRun, wasSizedFor, type Group } from '../groups.ts';
import { hasTimePassed, type QueueSnapshot } from '../snapshot.ts';
import type { DesiredGroupClaim, PodRelease, Release, StartGroup } from '../steps.ts';
import { BINDING_TIME, endOrNever, gracePeriodOf } from './ends.ts';

const TO_BIND = BINDING_TIME / 1000;

/** The terms that meet all of these. It is `undefined` if none of them binds a unit to anything. */
export function strictestOf(...terms: (Backfill | undefined)[]): Backfill | undefined {
  const endsBy = terms.reduce((first, one) => Math.min(first, one?.endsBy ?? first), Infinity);
  const [ends, yields] = [endOrNever(endsBy * 1000) < Infinity, terms.some((one) => one?.yields)];
  if (!ends) return yields ? { yields } : undefined;
  const { reservation } = terms.find((one) => one?.endsBy === endsBy) ?? {};
  return { endsBy, ...(reservation !== undefined && { reservation }), ...(yields && { yields }) };
}

/** The terms that bind every one of these pods. */
function commonTo(pods: readonly PodEntry[]): Backfill | undefined {
  if (!pods[0]?.demand.backfill) return undefined;
  const endsBy = pods.reduce((last, { demand }) => Math.max(last, demand.backfill?.endsBy ?? Infinity), 0);
  return strictestOf({
    endsBy,
    reservation: pods.find(({ demand }) => demand.backfill?.endsBy === endsBy)?.demand.backfill?.reservation,
    yields: pods.every(({ demand }) => demand.backfill?.yields) || undefined,
  });
}

/** A plan makes each `Group` anew, and asks once for each of its members. */
const OF_GROUPS = new WeakMap<Group, { terms?: Backfill }>();

/** The terms on which a group started. One that a reservation prepays has no claim, so its released pods tell. */
export function backfillOfGroup(group: Group): Backfill | undefined {
  return getOrCreate(OF_GROUPS, group, () => {
    const claim = ownClaimOf(group);
    return { terms: claim && isGranted(claim) ? groupStateOf(claim).backfill : commonTo(group.released) };
  }).terms;
}

/** For how many seconds after `time` a pod's Job can still run. */
const jobTimeLeft = ({ jobDeadline }: PodDemand, time: number): number =>
  Math.min(jobDeadline?.left ?? Infinity, (jobDeadline?.endsAt ?? Infinity) - Math.floor(time / 1000));

/**
 * Whether it is too late to release a gated pod. One that joins its group's work makes do with what is left, if it can
 * bind and run at all. One that `isNewWork` would lose that work if it were cut short, and needs all of its time.
 */
function isTooLateFor(
  { demand }: PodEntry,
  endsBy: number,
  isNewWork: boolean,
  snapshot: QueueSnapshot,
): boolean {
  const own = demand.unbound?.timeLimit ?? Infinity;
  const needed = Math.min(
    isNewWork ? TO_BIND + own : Math.min(own, TO_BIND + 1),
    jobTimeLeft(demand, snapshot.time),
  );
  return hasTimePassed((endsBy - needed - gracePeriodOf(demand)) * 1000, snapshot);
}

const SUCCESSES = new WeakMap<Group, { hasAny: boolean }>();

/** Once a pod has succeeded, the next may be for a Job's next completion, and replace nothing. */
const hasSuccess = (group: Group, { groups }: QueueSnapshot): boolean =>
  getOrCreate(SUCCESSES, group, () => {
    const [claim, pods] = [ownClaimOf(group), podsOfRun(groups, group.key, group.ref.instance)];
    const wasRecorded = Boolean(claim && groupStateOf(claim).succeeded);
    return { hasAny: wasRecorded || pods.some(({ demand }) => demand.withTerms?.phase === 'succeeded') };
  }).hasAny;

/** Whether a backfilled group has no time left for one of these gated pods. If they are no members, they are beyond its size. */
export function hasNoTimeFor(
  group: Group,
  { pods, isMember }: { pods: readonly PodEntry[]; isMember?: boolean },
  snapshot: QueueSnapshot,
): boolean {
  const { endsBy } = backfillOfGroup(group) ?? {};
  if (endsBy === undefined) return false;
  const isNewWork = (pod: PodEntry) =>
    !isMember || (hasSuccess(group, snapshot) && !(group.claim && wasSizedFor(pod, group.claim)));
  return pods.some((pod) => isTooLateFor(pod, endsBy, isNewWork(pod), snapshot));
}

/** Whether a backfilled group must give up its claim: its end has come, or none of its pods runs and one never could. */
export function isClaimOutOfTime(
  claim: QuotaClaim,
  group: Group | undefined,
  snapshot: QueueSnapshot,
): boolean {
  const { endsBy } = groupStateOf(claim).backfill ?? {};
  if (endsBy === undefined || !isGranted(claim)) return false;
  if (hasTimePassed(endsBy * 1000, snapshot)) return true;
  if (!group || group.released.length > 0) return false;
  const pods = group.queued;
  return (
    !pods.some(({ uid }) => snapshot.progress.inFlight.has(uid)) &&
    hasNoTimeFor(group, { pods, isMember: true }, snapshot)
  );
}

/**
 * The `activeDeadlineSeconds` to write as a pod is released at `time`, unless its own will do. One that must be cut
 * leaves it time to bind, so that its end holds even if no replica leads when it starts.
 */
function limitAtRelease(demand: PodDemand, endsBy: number, time: number): number | undefined {
  const own = demand.unbound?.timeLimit ?? Infinity;
  const limit = Math.min(own, jobTimeLeft(demand, time));
  const left = Math.floor(endsBy - time / 1000) - gracePeriodOf(demand);
  const lowered = Math.max(1, Math.min(MAX_SECONDS, limit <= left ? limit : left - TO_BIND));
  return lowered < own ? lowered : undefined;
}

function releaseOn<R extends PodRelease>(release: R, own: Backfill | undefined, time: number): R {
  const backfill = strictestOf(own, release.groupBackfill);
  if (!backfill) return release;
  const { endsBy } = backfill;
  const timeLimit = endsBy === undefined ? undefined : limitAtRelease(release.pod.demand, endsBy, time);
  return { ...release, backfill, timeLimit };
}

function claimOn({ metadata, spec }: DesiredGroupClaim, backfill: Backfill): DesiredGroupClaim {
  const state = encodeGroupState({ ...groupStateOf({ metadata }), backfill });
  const annotations = { ...metadata.annotations, [ANNOTATIONS.groupState]: state };
  return { metadata: { ...metadata, annotations }, spec };
}

/** A release as it is to be written at `time`, in milliseconds since the epoch. */
export const releaseToWrite = (step: Release, time: number): Release => releaseOn(step, step.backfill, time);

/** A group's start as it is to be written at `time`, with its terms on its claim and on each member. */
export function startToWrite(step: StartGroup, time: number): StartGroup {
  const { backfill, claim, members } = step;
  return {
    ...step,
    members: members.map((member) => releaseOn(member, backfill, time)),
    claim: claim && backfill ? claimOn(claim, backfill) : claim,
  };
}
