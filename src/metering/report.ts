// Sums of daily totals. They are exact until a row is rounded, once, to six decimals.

import { dateOf } from '../api/calendar.ts';
import { getOrCreate } from '../api/collections.ts';
import { NANOS_PER_UNIT, ONE_UNIT, parseNanos } from '../api/quantity.ts';
import { compareText } from '../api/text.ts';
import type { ReportGap } from './gaps.ts';
import { daysOf, type Totals } from './record.ts';
import type { DateRange } from './report-request.ts';
import type { UsageRow } from './usage-row.ts';

export interface ReportRow {
  /** One for each column asked for. */
  values: (string | boolean)[];
  resourceType: string;
  hours: string;
  /** Absent where nothing in the row has a price. */
  cost?: string;
  currency: string;
}

/** The use of the rows that share their columns, weight and price. Numbers add up much faster than bigints. */
interface Series {
  row: UsageRow;
  /** Device-seconds by day. A report without the `day` column keeps its one sum under the key Infinity. */
  seconds: Map<number, number>;
}

interface Sum extends Pick<ReportRow, 'values' | 'resourceType' | 'currency'> {
  day: number;
  /** Device-seconds times the weight in thousandths, and times the hourly price in billionths. */
  weighted: bigint;
  priced?: bigint;
}

function sixDecimals(amount: bigint, perUnit: bigint): string {
  const millionths = (amount * 2_000_000n + perUnit) / (2n * perUnit);
  return `${millionths / 1_000_000n}.${String(millionths % 1_000_000n).padStart(6, '0')}`;
}

function valueOf(row: UsageRow, column: string, day: number): string | boolean {
  if (column === 'day') return dateOf(day);
  if (column === 'namespace' || column === 'model' || column === 'user' || column === 'preemptible')
    return row[column];
  return row.consumers
    .filter(({ kind }) => kind === column)
    .map(({ name }) => name)
    .join('+');
}

export class ReportSums {
  readonly #series = new Map<string, Series>();
  readonly #isDaily: boolean;

  constructor(
    private readonly columns: readonly string[],
    private readonly range: DateRange,
    /** If given, the first column's other values are added up as one, `OTHER_VALUES`. */
    private readonly named?: ReadonlySet<string>,
  ) {
    this.#isDaily = columns.includes('day');
  }

  add(record: Totals): void {
    const { firstDay, lastDay } = this.range;
    for (const row of record.rows) {
      const key = JSON.stringify([
        this.#valuesOf(row),
        row.resourceType,
        row.currency,
        row.weight,
        row.hourlyPrice,
      ]);
      const { seconds } = getOrCreate(this.#series, key, () => ({
        row: { ...row, seconds: undefined },
        seconds: new Map<number, number>(),
      }));
      for (const [day, amount] of daysOf(record, row)) {
        const at = this.#isDaily ? day : Infinity;
        if (day >= firstDay && day <= lastDay) seconds.set(at, (seconds.get(at) ?? 0) + amount);
      }
    }
  }

  /** Removes and returns the rows of the days before `day`, or all rows without it, sorted by day and then by columns. */
  take(day?: number): ReportRow[] {
    const done = new Map<string, Sum>();
    for (const [key, { row, seconds }] of this.#series) {
      for (const [at, amount] of seconds) {
        if (day !== undefined && at >= day) continue;
        this.#addTo(done, row, at, amount);
        seconds.delete(at);
      }
      if (seconds.size === 0) this.#series.delete(key);
    }
    return [...done]
      .sort(([a, one], [b, other]) => (one.day === other.day ? compareText(a, b) : one.day - other.day))
      .map(([, { values, resourceType, currency, weighted, priced }]) => ({
        values,
        resourceType,
        hours: sixDecimals(weighted, 3600n * ONE_UNIT),
        cost: priced === undefined ? undefined : sixDecimals(priced, 3600n * NANOS_PER_UNIT),
        currency,
      }));
  }

  #valuesOf(row: UsageRow, day?: number) {
    return this.columns.map((column, i) => {
      if (column === 'day' && day === undefined) return '';
      const value = valueOf(row, column, day ?? 0);
      return i === 0 && this.named?.has(String(value)) === false ? OTHER_VALUES : value;
    });
  }

  #addTo(sums: Map<string, Sum>, row: UsageRow, day: number, seconds: number): void {
    const { resourceType, currency, weight, hourlyPrice } = row;
    const values = this.#valuesOf(row, day);
    const sum = getOrCreate(sums, JSON.stringify([...values, resourceType, currency]), (): Sum => ({
      values,
      resourceType,
      currency,
      day,
      weighted: 0n,
    }));
    sum.weighted += BigInt(seconds) * BigInt(weight);
    if (hourlyPrice) sum.priced = (sum.priced ?? 0n) + BigInt(seconds) * parseNanos(hourlyPrice);
  }
}

export const OTHER_VALUES = '(the rest)';

const GAP_CAUSES: Record<ReportGap['reason'], string> = {
  NotWatching: "Berth's leader was not watching, so a pod that was deleted then may lack some of its use",
  MeteringOff: 'no profile had metering, so nothing was counted',
  ClockWentBack: 'a clock went back, so what was used while it repeated these times was not counted',
  NotCountedYet:
    'Berth has not written its records, so nothing is counted yet; if this lasts, run berth doctor',
  ProgressLost: 'the progress record was lost, so it is not known what was missed',
  RecordsLost: 'a record was deleted or damaged, so some use is missing; restore them all from a backup',
  Expired: 'the records have passed their retention, and been deleted',
  ModelUnknown:
    "some devices had no model label or ResourceSlice, and have the profile's own price; --by model shows them as (unknown)",
  ConsumerUnknown:
    "some use has no consumer, as its namespace was gone or lacked what a consumer's name is made from; --by namespace includes it",
};

export function describeGap({ from, to, reason, profile }: ReportGap): string {
  const cause =
    reason === 'MeteringOff' && profile
      ? `the profile ${profile} had no metering, so its use was not counted`
      : GAP_CAUSES[reason];
  return `from ${from} to ${to}, ${cause}`;
}
