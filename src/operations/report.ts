import { DAY, monthNameOf, periodAt, utcMonthAt, utcMonths, type Period } from '../api/calendar.ts';
import { PROGRESS_RECORD, USAGE_RECORDS } from '../api/usage-record.ts';
import type { KubeClient } from '../kube/client.ts';
import { forEachRecordOf, startOfOldestMonth } from '../kube/usage-records.ts';
import { withGap, type ReportGap } from '../metering/gaps.ts';
import { progressOf } from '../metering/progress.ts';
import { extended } from '../metering/record.ts';
import { parseColumns, type DateRange } from '../metering/report-request.ts';
import { doubtsAbout, gapsIn, reportedUntil, timeZonesOf, touches } from '../metering/report-gaps.ts';
import { ReportSums, type ReportRow } from '../metering/report.ts';

export interface ReportRequest {
  rangeFrom: (today: number) => DateRange;
  by: string;
  /** Leaves out every other namespace. */
  namespace?: string;
  /** The only values of the first column to tell apart. */
  named?: ReadonlySet<string>;
  /** In seconds since the epoch. */
  now: number;
  onProgress?: (done: number, months: number) => void;
}

/** Reads the progress record, and gives the rest of a report as it is read, a month at a time. */
export async function openReport(client: Pick<KubeClient, 'get' | 'forEach'>, request: ReportRequest) {
  const { now } = request;
  const stored = await client.get(USAGE_RECORDS, { name: PROGRESS_RECORD });
  if (!stored)
    throw new Error(
      'nothing has been metered in this cluster; set spec.metering on a DeviceProfile, where {} is enough',
    );
  const progress = progressOf(USAGE_RECORDS.schema.parse(stored));
  const columns = parseColumns(request.by, progress.consumerKinds);
  const today = periodAt(now, 'Day', timeZonesOf(progress)[0]).firstDay;
  const range = request.rangeFrom(today);
  const until = reportedUntil(progress, now, range.firstDay <= today && today <= range.lastDay);
  // A progress record that was deleted begins again, and the records from before it are still bills.
  const firstMonth = utcMonthAt(progress.since);
  const oldest = range.firstDay < firstMonth.firstDay ? await startOfOldestMonth(client) : Infinity;
  const since = oldest < firstMonth.start ? oldest : progress.since;
  // A date can begin a day before it does in UTC, and end a day after.
  const months = [
    ...utcMonths(
      Math.max((range.firstDay - 1) * DAY, progress.keptSince, since),
      Math.min((range.lastDay + 2) * DAY, until + DAY),
    ),
  ];

  let gaps = gapsIn(progress, range, { now, until, recordedSince: since });
  const addGap = ({ start, end }: Period, reason: ReportGap['reason']) => {
    gaps = withGap(gaps, start, Math.min(end, now), reason);
  };

  async function* batches(): AsyncGenerator<ReportRow[]> {
    const sums = new ReportSums(columns, range, request.named);
    for (const [i, month] of months.entries()) {
      request.onProgress?.(i, months.length);
      const doubts = new Set<ReportGap['reason']>();
      const { names, hasDamage } = await forEachRecordOf(client, month, (record) => {
        const rows = record.rows.filter(({ namespace }) => (request.namespace ?? namespace) === namespace);
        const counted = extended({ ...record, rows }, progress, until);
        sums.add(counted);
        for (const reason of doubtsAbout(counted, range)) doubts.add(reason);
      });
      const prefix = monthNameOf(month);
      const isMissing = (name: string) => name.startsWith(prefix) && !names.has(name);
      if (
        (hasDamage || progress.records?.some(isMissing)) &&
        touches(progress, range, month.start, month.end)
      )
        doubts.add('RecordsLost');
      for (const reason of doubts) addGap(month, reason);
      yield sums.take(month.endDay - 1);
    }
    request.onProgress?.(months.length, months.length);
    yield sums.take();
  }
  return {
    columns,
    consumerKinds: progress.consumerKinds,
    range,
    since,
    until,
    observedUntil: progress.countedUntil,
    batches,
    /** Some show only in the records themselves, so read this after `batches`. */
    get gaps() {
      return gaps;
    },
  };
}

export type Report = Awaited<ReturnType<typeof openReport>>;
