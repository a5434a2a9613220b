// What `berth jobs` reads: the JobRecords, or for whoever may not list those, the summaries of one namespace.
import { BUCKETS } from '../api/allowance-bucket.ts';
import { secondsOf, timeOf } from '../api/calendar.ts';
import { JOB_RECORDS, parseJobsRecorded } from '../api/job-record.ts';
import type { DatedJobRow } from '../api/job-row.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { DEFAULT_INSTALLATION } from '../api/names.ts';
import { metadataOf, type JsonObject } from '../api/object.ts';
import { LEASES } from '../api/resource.ts';
import { clip } from '../api/text.ts';
import { GapFinder, type JobGap } from '../history/gaps.ts';
import { isReadable, MergeFilter, partOf } from '../history/part.ts';
import { mostRecent, RECENT_ROWS } from '../history/recent.ts';
import { MAX_BYTES, rowOf, type Unit } from '../history/unit.ts';
import { hasCode, ignoreCodes } from '../kube/api-error.ts';
import type { KubeClient } from '../kube/client.ts';
import { discover } from '../kube/discovery.ts';
import type { Warn } from '../telemetry/logger.ts';
import { readLiveJobs, type LiveUnit } from './live-jobs.ts';
import { QueueReader } from './queue-reader.ts';
import { Sources } from './sources.ts';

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
const NO_CRD =
  "jobs that have ended are not recorded: the cluster lacks the JobRecord CRD; run helm upgrade with this release's chart";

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

const liveRows = (live: readonly LiveUnit[], request: JobsRequest): ListedJob[] =>
  live
    .filter(({ unit }) => isWanted(request, unit))
    .map(({ unit, expectedStart }) => ({ ...rowOf(unit), expectedStart }));

type Live = Pick<Awaited<ReturnType<typeof readLiveJobs>>, 'units'>;

/** The records stay compressed until their turn. Printing them as they came could outlast the list's `continue` token. */
function* fromRecords(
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

async function fromSummaries(queue: QueueReader, live: Live, request: JobsRequest, report: JobsReport) {
  const { namespace = '' } = request;
  const summaries = (await queue.summaries())?.();
  if (!summaries)
    throw new Error(
      `not permitted to list quotasummaries.berth.dev in the namespace "${namespace}"; check its name, or ask for the view role there`,
    );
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

/** The rows come in batches: those that have ended, oldest first, and then those that run or wait. */
export async function openJobs(
  client: KubeClient,
  request: JobsRequest,
  warn: Warn,
): Promise<{ batches: Iterable<ListedJob[]>; report: JobsReport }> {
  const { namespace, now } = request;
  if (!(await discover(client, BUCKETS))) throw new Error('Berth is not installed in this cluster');
  const report: JobsReport = { gaps: [], notes: [] };
  const sources = new Sources(client, warn);
  const queue = new QueueReader(client, sources, namespace);
  // The pods are read first, so that a unit which ends meanwhile is seen twice, and can be listed once.
  const live = await ignoreCodes(readLiveJobs({ client, sources, queue, warn }, namespace, now), 403);
  report.notes.push(...(live?.notes ?? ['jobs that run or wait are left out: you may not list pods']));
  const units = live ?? { units: () => [] };
  // And the Lease before the records, so that it names no part that they lack.
  const lease = await ignoreCodes(client.get(LEASES, DEFAULT_INSTALLATION), 403);
  try {
    const records = await client.list(JOB_RECORDS, { pageSize: 50 });
    return { batches: fromRecords(records, units, lease, request, report), report };
  } catch (error) {
    if (hasCode(error, 404)) {
      report.notes.push(NO_CRD);
      return { batches: [liveRows(units.units(), request)], report };
    }
    if (!hasCode(error, 403)) throw error;
  }
  if (namespace === undefined)
    throw new Error(
      "not permitted to list jobrecords.berth.dev; to see your own namespace's jobs, add -n NAMESPACE",
    );
  return { batches: await fromSummaries(queue, units, request, report), report };
}
