// The Hours view, from the rows that `berth report` prints.
import { dateOf, DAY, timeOf } from '../api/calendar.ts';
import { groupBy } from '../api/collections.ts';
import { describeEstimate } from '../metering/report-gaps.ts';
import { BUILT_IN_COLUMNS } from '../metering/report-request.ts';
import { describeGap, type ReportRow } from '../metering/report.ts';
import type { Report } from '../operations/report.ts';
import type { ViewData } from './protocol.ts';

/** More than this cannot be told apart by colour. */
const MAX_SERIES = 6;

const valueOf = ({ values: [value] }: ReportRow) => String(value ?? '');
const nameOf = (value: string) => value || '(none)';

/** The chart is of the type with most hours. Its largest few get a colour each. */
export function chartedOf(totals: readonly ReportRow[]) {
  const inOrder = totals.toSorted((a, b) => Number(b.hours) - Number(a.hours));
  const type = inOrder[0]?.resourceType ?? '';
  const all = [...new Set(inOrder.filter((row) => row.resourceType === type).map(valueOf))];
  const largest = all.length > MAX_SERIES ? all.slice(0, MAX_SERIES - 1) : all;
  return { type, largest, others: all.length - largest.length };
}

/** `totals` are by one column, and `daily` by that and the day. */
export function hoursReportOf(
  { columns: [by = ''], consumerKinds, range, since, gaps, ...times }: Omit<Report, 'batches'>,
  totals: readonly ReportRow[],
  daily: readonly ReportRow[],
): ViewData<'hours'>['report'] {
  const rows = totals
    .map((row) => ({
      name: nameOf(valueOf(row)),
      type: row.resourceType,
      hours: Number(row.hours),
      cost: row.cost === undefined ? undefined : Number(row.cost),
      currency: row.currency,
    }))
    .sort((a, b) => b.hours - a.hours);
  const days = Array.from({ length: range.lastDay - range.firstDay + 1 }, (_, i) =>
    dateOf(range.firstDay + i),
  );
  const { type, largest, others } = chartedOf(totals);
  const bySeries = groupBy(
    daily.filter((row) => row.resourceType === type),
    (row) => largest.indexOf(valueOf(row)),
  );
  const seriesOf = (name: string, index: number) => {
    const byDay = groupBy(bySeries.get(index) ?? [], ({ values }) => values[1]);
    return {
      name,
      hours: days.map((day) => (byDay.get(day) ?? []).reduce((sum, { hours }) => sum + Number(hours), 0)),
    };
  };

  return {
    month: dateOf(range.firstDay).slice(0, 7),
    by,
    choices: [...consumerKinds, ...BUILT_IN_COLUMNS.filter((column) => column !== 'day')],
    rows,
    days,
    chart: {
      type,
      series: [
        ...largest.map(nameOf).map(seriesOf),
        ...(others > 0 ? [seriesOf(`${others} others`, -1)] : []),
      ],
    },
    estimate: describeEstimate(times),
    gaps: [
      ...(since > range.firstDay * DAY ? [`nothing was counted before ${timeOf(since)}`] : []),
      ...gaps.map(describeGap),
    ],
  };
}
