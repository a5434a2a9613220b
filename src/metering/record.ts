// The totals in a UsageRecord, which is one part of one month of UTC.
// Records never overlap, since each counts only the instants of its own month.

import { z } from 'zod';
import { monthNameOf, periodAt, secondsOf, timeOf, utcMonthAt, type Period } from '../api/calendar.ts';
import { getOrCreate } from '../api/collections.ts';
import { LABELS } from '../api/keys.ts';
import type { JsonObject } from '../api/object.ts';
import { USAGE_RECORDS } from '../api/usage-record.ts';
import { decode, encode } from './encoding.ts';
import type { Timeline } from './journal.ts';
import type { Progress } from './progress.ts';
import { keyOfRow, rowOfKey, usageRow, type UsageRow } from './usage-row.ts';

const total = usageRow.extend({
  /** The devices that were in use at the record's `countedUntil`. */
  devices: z.int().nonnegative(),
  /** Device-seconds for each date in the row's time zone, from the day before the month's first. */
  seconds: z.array(z.number().nonnegative()),
});
export type Total = z.infer<typeof total>;
const totals = z.array(total);

export interface Totals {
  month: Period;
  countedUntil: number;
  rows: Total[];
}

/** Tenants can make up users' names. Past this many rows, a record no longer tells new users apart. */
export const MAX_ROWS = 3000;
/** A full record has this many more rows for the namespaces that have few, so that one cannot hide the users of all. */
const SPARE_ROWS = { inAll: 1000, forNamespace: 50 };
/** A row of more bytes than this counts as several, so that a full record fits in etcd whatever its names are. */
const ROW_BYTES = 256;
export const OTHER_USERS = '(others)';

export const recordName = (month: Period, part: number): string =>
  `${monthNameOf(month)}-part-${String(part).padStart(2, '0')}`;

export const monthOfRecord = (name: string): Period =>
  utcMonthAt(secondsOf(`${name.slice(0, 7)}-01T00:00:00Z`));

export const partOfRecord = (name: string): number => Number(name.slice(-2));

export const emptyTotals = (month: Period): Totals => ({ month, countedUntil: month.start, rows: [] });

/** Gives `undefined` for a record that is damaged. */
export function totalsOf(object: JsonObject): Totals | undefined {
  const record = USAGE_RECORDS.schema.safeParse(object).data;
  const rows = record && decode(totals, record.spec.rows);
  return (
    rows && {
      month: monthOfRecord(record.metadata.name),
      countedUntil: secondsOf(record.spec.countedUntil),
      rows,
    }
  );
}

export const recordOf = ({ month, countedUntil, rows }: Totals, part: number) => ({
  metadata: { name: recordName(month, part), labels: { [LABELS.month]: monthNameOf(month) } },
  spec: { countedUntil: timeOf(countedUntil), rows: encode(rows) },
});

/** The date that `seconds[0]` is for. A zone behind UTC is still in the month before. */
const firstDayOf = ({ month }: Totals): number => month.firstDay - 1;

/** Adds the use between two instants to a row, split by the dates of its time zone. */
function addTo(
  row: Total,
  firstDay: number,
  from: number,
  to: number,
  deviceSeconds: (from: number, to: number) => number,
): void {
  for (let at = from; at < to;) {
    const day = periodAt(at, 'Day', row.timeZone);
    const next = Math.min(to, day.end);
    const [index, amount] = [day.firstDay - firstDay, deviceSeconds(at, next)];
    while (amount > 0 && row.seconds.length <= index) row.seconds.push(0);
    if (amount > 0) row.seconds[index] = (row.seconds[index] ?? 0) + amount;
    at = next;
  }
}

/**
 * Counts on to `until` with the devices that were in use when the record was written. The progress record says that
 * they have not changed, which is why a steady load needs no writes. It says nothing of a record older than `since`.
 */
export function extended(old: Totals, { since }: Pick<Progress, 'since'>, until: number): Totals {
  const to = Math.min(until, old.month.end);
  if (to <= old.countedUntil) return old;
  const rows = old.rows.map((row) => {
    const copy = { ...row, seconds: [...row.seconds] };
    if (row.devices > 0 && old.countedUntil >= since)
      addTo(copy, firstDayOf(old), old.countedUntil, to, (from, next) => row.devices * (next - from));
    return copy;
  });
  return { month: old.month, countedUntil: to, rows };
}

const withoutUser = (row: UsageRow, userKinds: readonly string[]): UsageRow => ({
  ...row,
  user: OTHER_USERS,
  consumers: row.consumers.map(({ kind, name }) => ({
    kind,
    name: userKinds.includes(kind) ? OTHER_USERS : name,
  })),
});

/** How full a record is, in rows. */
class Fullness {
  #total = 0;
  readonly #byNamespace = new Map<string, number>();

  add(key: string, { namespace }: UsageRow): void {
    const size = Math.max(1, Buffer.byteLength(key) / ROW_BYTES);
    this.#total += size;
    this.#byNamespace.set(namespace, (this.#byNamespace.get(namespace) ?? 0) + size);
  }

  hasRoomFor({ namespace }: UsageRow): boolean {
    const hasFew = (this.#byNamespace.get(namespace) ?? 0) < SPARE_ROWS.forNamespace;
    return this.#total < MAX_ROWS + (hasFew ? SPARE_ROWS.inAll : 0);
  }
}

interface Accrual {
  progress: Progress;
  timelines: Iterable<Timeline>;
  /** The time from which the journal counts for a row, given its profile and its key. */
  journalFrom: (profile: string, key: string) => number;
  /** The kinds of consumer that are made from a pod's user. */
  userKinds: readonly string[];
  until: number;
}

/** Counts a record on to `until`: with its own devices up to the progress record's `countedUntil`, and from the journal after that. */
export function accrued(
  stored: Totals,
  { progress, timelines, journalFrom, userKinds, until }: Accrual,
): Totals {
  const old = extended(stored, progress, progress.countedUntil);
  const to = Math.min(until, old.month.end);
  if (to < old.countedUntil) return old;
  const rows = new Map(
    old.rows.map((row) => [keyOfRow(row), { ...row, devices: 0, seconds: [...row.seconds] }]),
  );
  const fullness = new Fullness();
  for (const [key, row] of rows) fullness.add(key, row);
  for (const timeline of timelines) {
    let row = rows.get(timeline.key);
    if (!row) {
      const fresh = rowOfKey(timeline.key);
      const kept = fresh.user && !fullness.hasRoomFor(fresh) ? withoutUser(fresh, userKinds) : fresh;
      const key = keyOfRow(kept);
      if (!rows.has(key)) fullness.add(key, kept);
      row = getOrCreate(rows, key, () => ({ ...kept, devices: 0, seconds: [] }));
    }
    const from = Math.max(old.countedUntil, journalFrom(row.resourceType, timeline.key));
    addTo(row, firstDayOf(old), from, to, (start, end) => timeline.deviceSeconds(start, end));
    if (until < old.month.end) row.devices += timeline.devicesAt(to);
  }
  return {
    month: old.month,
    countedUntil: to,
    rows: [...rows.values()].filter(({ devices, seconds }) => devices + seconds.length > 0),
  };
}

/** Each date of a row that has any use. */
export function* daysOf(record: Totals, { seconds }: Total): Generator<[day: number, deviceSeconds: number]> {
  for (const [i, amount] of seconds.entries()) if (amount > 0) yield [firstDayOf(record) + i, amount];
}
