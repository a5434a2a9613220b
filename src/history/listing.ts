// The rows that `berth jobs` lists, and what it says of those that it cannot.
import { secondsOf, timeOf } from '../api/calendar.ts';
import { parseJobsRecorded } from '../api/job-record.ts';
import type { DatedJobRow } from '../api/job-row.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { metadataOf, type JsonObject } from '../api/object.ts';
import type { QuotaSummary } from '../api/quota-summary.ts';
import { clip } from '../api/text.ts';
import { GapFinder, type JobGap } from './gaps.ts';
import { isReadable, MergeFilter, partOf, type Handover } from './part.ts';
import { mostRecent, RECENT_ROWS } from './recent.ts';
import { MAX_BYTES, rowOf, type Unit } from './unit.ts';

/** Times are in seconds since the epoch. A unit is listed if it waited or ran at any time from `from` up to `until`. */
export interface JobsRequest {
  from: number;
  until: number;
  namespace?: string;
  user?: string;
  now: number;
}

export type ListedJob = DatedJobRow & { expectedStart?: string };

/** What the rows do not show. It is complete only once they have all been read. */
export interface JobsReport {
  /** Nothing that ended before this is listed. */
  since?: string;
  gaps: JobGap[];
  notes: string[];
}

/** A leader that works is never this many seconds behind. */
const BEHIND = 60;

function isWanted(
  { from, until, namespace, user }: JobsRequest,
  one: Pick<Unit, 'namespace' | 'user' | 'submitted' | 'ended'>,
): boolean {
  return (
    one.ended >= from &&
    one.submitted < until &&
    (namespace ?? one.namespace) === one.namespace &&
    (user === undefined || clip(user, MAX_BYTES.user) === one.user)
  );
}

export const liveRows = (live: readonly LiveUnit[], request: JobsRequest): ListedJob[] =>
  live
    .filter(({ unit }) => isWanted(request, unit))
    .map(({ unit, expectedStart }) => ({ ...rowOf(unit), expectedStart }));

export interface LiveUnit {
  unit: Unit;
  /** Those of its pods. If the history has one of them, it has ended since they were listed. */
  ids: number[];
  expectedStart?: string;
}

export interface Live {
  /** It takes the leader's notes of when groups began, which their pods may no longer show. */
  units(runs?: Handover['runs']): LiveUnit[];
}

/** Gives the rows a part at a time, and then fills in the report. `lease` is Berth's, if it could be read. */
export function* fromRecords(
  records: readonly JsonObject[],
  live: Live,
  lease: JsonObject | undefined,
  request: JobsRequest,
  report: JobsReport,
): Generator<ListedJob[]> {
  const { from, until, namespace, now } = request;
  const finder = new GapFinder((start, end) => end >= from && start < until);
  const filter = new MergeFilter();
  const liveIds = new Set(live.units().flatMap(({ ids }) => ids));
  const justEnded = new Set<number>();
  for (const object of records) {
    const found = partOf(object);
    if (found && !isReadable(found)) finder.addUnreadable(found);
    const part = found && isReadable(found) ? filter.next(found) : undefined;
    if (!part) continue;
    finder.add(part);
    for (const { id } of part.units) if (liveIds.has(id)) justEnded.add(id);
    yield part.units.filter((unit) => isWanted(request, unit)).map(rowOf);
  }
  const { handover } = finder;
  const stillLive = live.units(handover?.runs).filter(({ ids }) => !ids.some((id) => justEnded.has(id)));
  yield liveRows(stillLive, request);

  const recorded = parseJobsRecorded(metadataOf(lease ?? {}).annotations?.[ANNOTATIONS.jobsRecorded]);
  finder.expectUpTo(recorded?.part ?? 0);
  report.gaps = finder.gaps.filter(
    (gap) => gap.reason !== 'Dropped' || (namespace ?? gap.namespace) === gap.namespace,
  );
  // The Lease moves on while there is nothing to write, so only with that can it be told that the records are behind.
  const recordedUntil = Math.max(recorded?.until ?? 0, handover?.recordedUntil ?? 0);
  if (lease && recordedUntil > 0 && recordedUntil < Math.min(now - BEHIND, until) && from <= now)
    report.gaps.push({ reason: 'NotRecordedYet', from: timeOf(recordedUntil), to: timeOf(now) });
  if (handover) {
    const { since, expiredUntil } = handover;
    report.since = timeOf(expiredUntil ?? since);
    const why = expiredUntil === undefined ? 'nothing was recorded before then' : 'older rows have expired';
    if (from < (expiredUntil ?? since)) report.notes.push(`the history begins at ${report.since}: ${why}`);
  }
}

/** For whoever may read only a namespace's summaries. */
export function fromSummaries(
  summaries: readonly QuotaSummary[],
  live: Live,
  request: JobsRequest,
  report: JobsReport,
): ListedJob[][] {
  report.notes.push(
    `you may not list jobrecords.berth.dev, so this has only the namespace's last ${RECENT_ROWS} jobs to end, with those that run or wait; an admin can list the rest, and any gaps`,
  );
  if (summaries.some(({ status }) => !status?.devices))
    report.notes.push(
      'jobs are missing, because the leader has not published the history; an admin can run berth doctor to see why',
    );
  const ended = mostRecent(summaries.flatMap(({ status }) => status?.recent ?? []))
    .filter((row) =>
      isWanted(request, { ...row, submitted: secondsOf(row.submitted), ended: secondsOf(row.ended ?? '') }),
    )
    .reverse();
  return [ended, liveRows(live.units(), request)];
}
