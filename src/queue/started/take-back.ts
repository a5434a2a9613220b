// When an incomplete group is evicted, and how long it then waits before it may start again.
import { parseDuration } from '../../api/duration.ts';
import { describeGroup, type Group } from '../groups.ts';
import { describeIncomplete } from '../incomplete-group.ts';
import { type QueueSnapshot } from '../snapshot.ts';
import { pauseFor, rememberedOf, type Pause } from '../pause.ts';
import type { Evict } from '../steps.ts';
import type { StartedGroup } from './started-group.ts';

/** How long a group that has never been whole may keep others waiting. */
const FORMING_MINUTES = 30;
/** A pod that goes may no longer be wanted, which only the next read of its workload shows. */
export const SETTLING_TIME = 5000;
/** It doubles each time, until the group has been whole. */
const FIRST_PAUSE = 60_000;

/** For a group that has been taken back. A new leader has none. */
export interface GroupPause extends Pause {
  /** The `firstSeenAt` of the start that was taken back last. */
  start: number;
}

/** A workload that is deleted and made again, perhaps mended, starts afresh. */
export function pauseKeyOf({ key, ref, queued, released }: Group): string {
  const pod = released[0] ?? queued[0];
  return `${key} ${ref.workload?.uid ?? pod?.demand.withTerms?.controllerUid ?? ''}`;
}

export function pausesLeft(
  old: ReadonlyMap<string, GroupPause>,
  started: Iterable<StartedGroup>,
  snapshot: QueueSnapshot,
): Map<string, GroupPause> {
  const pauses = rememberedOf(old, snapshot);
  for (const { roster, completeness } of pauses.size > 0 ? started : [])
    if (completeness?.wasWhole && !completeness.shortfall) pauses.delete(pauseKeyOf(roster.group));
  return pauses;
}

/** An eviction that is tried again counts once. */
export function nextPause(
  old: GroupPause | undefined,
  { firstSeenAt: start }: StartedGroup,
  snapshot: QueueSnapshot,
): GroupPause {
  return { ...pauseFor((old?.count ?? 0) + Number(old?.start !== start), FIRST_PAUSE, snapshot), start };
}

/** A time at which a group is taken back, in milliseconds since the epoch. */
export interface TimeLimit {
  at: number;
  /** Set if it applies only while another unit waits for what the group holds. */
  ifWanted?: true;
  /** How long the group has then been incomplete, and why that is too long. */
  why: string;
}

/** The earliest first. There are none while the group is making progress, or if nothing would make a pod again. */
export function timeLimitsOf({ roster: { group }, completeness }: StartedGroup): TimeLimit[] {
  const { shortfall, wasWhole } = completeness ?? {};
  if (shortfall?.stuckSince === undefined || group.released.length === 0) return [];
  const all = group.released.flatMap(({ demand }) => demand.withTerms ?? []);
  if (all.some(({ controllerUid }) => controllerUid === undefined)) return [];
  const { maxIncompleteTime = '', policy = '' } =
    all.find(({ terms }) => terms.maxIncompleteTime)?.terms ?? {};
  const [limits, ofPolicy]: [TimeLimit[], number | undefined] = [[], parseDuration(maxIncompleteTime)];
  const earliest = shortfall.stuckSince + SETTLING_TIME;
  if (ofPolicy !== undefined)
    limits.push({
      at: Math.max(earliest, shortfall.countedFrom + ofPolicy),
      why: `has been incomplete for ${maxIncompleteTime}, which is the maxIncompleteTime of WorkloadPolicy ${policy}`,
    });
  if (!wasWhole)
    limits.push({
      at: Math.max(earliest, shortfall.countedFrom + FORMING_MINUTES * 60_000),
      ifWanted: true,
      why: `has not become whole in ${FORMING_MINUTES} minutes, and other pods wait for what it holds`,
    });
  return limits.sort((a, b) => a.at - b.at);
}

export function takeBack(
  { roster: { group, claim }, completeness }: StartedGroup,
  { why }: TimeLimit,
): Evict {
  const [{ key, namespace, ref, released }, shortfall] = [group, completeness?.shortfall];
  const overdue = released.find((pod) => pod === shortfall?.pod) ?? released[0];
  return {
    type: 'evict',
    cause: 'Incomplete',
    key,
    namespace,
    overdue,
    others: released.filter((pod) => pod !== overdue),
    openClaim: claim,
    message: `${describeGroup(ref)} ${why}, so all its pods go${shortfall ? `; ${describeIncomplete(shortfall, namespace)}` : ''}`,
  };
}
