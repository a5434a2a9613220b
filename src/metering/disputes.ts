import { utcMonthAt } from '../api/calendar.ts';
import { ALL_PARTS, type Journal, type Timeline } from './journal.ts';
import { MAX_SKEW } from './progress.ts';
import { OTHER_USERS, type Totals } from './record.ts';
import { keyOfRow, rowOfKey, type UsageRow } from './usage-row.ts';

/** What no change of a label, price or node alters about a pod's row. */
const ownerOf = ({ resourceType, namespace, user }: UsageRow): string =>
  JSON.stringify([resourceType, namespace, user]);

/**
 * Finds the use that a former leader may have counted under another row. If it knew a pod's team, model or price
 * differently, and wrote that row's record after the progress record, the seconds in between would count twice. If it
 * wrote only the record of the journal's row, they would not count at all.
 */
export class Disputes {
  /**
   * The parts that take a row to be in use which the journal does not have. They are to be written before any other, so
   * that a later leader can tell up to when that row was left out.
   */
  readonly staleParts = new Set<number>();
  /** By row: the devices that its record has, and since when. */
  readonly #stored = new Map<string, { devices: number; since: number; monthStart: number }>();
  /** By part: up to when its records are counted. It leaves out one with so many rows that some were merged. */
  readonly #partsUntil = new Map<number, number>();
  /** The owners that a record takes to be using a row which the journal does not have. */
  readonly #withStaleRow = new Set<string>();
  /** By owner: up to when the records have counted a row that the journal does not account for. */
  readonly #countedUnderOther = new Map<string, number>();
  /** The owners with such a row that was still in use. Others may have ended long ago, and be no reason for doubt. */
  readonly #inUseUnderOther = new Set<string>();

  constructor(
    private readonly journal: Journal,
    /** That of the progress record. */
    private readonly countedUntil: number,
    /** Whether another leader began to take over, and did not finish. It may have ended a row that was still in use. */
    private readonly wasInterrupted: boolean,
  ) {}

  /** Add the months in order. */
  addRecord({ month, countedUntil: until, rows }: Totals, part: number): void {
    if (rows.some(({ user }) => user === OTHER_USERS)) this.#partsUntil.delete(part);
    else this.#partsUntil.set(part, until);
    for (const row of rows) {
      const [key, owner] = [keyOfRow(row), ownerOf(row)];
      const timeline = this.journal.timelineOf(key);
      if (timeline) this.#stored.set(key, { devices: row.devices, since: until, monthStart: month.start });
      else if (row.devices > 0) {
        this.staleParts.add(part);
        this.#withStaleRow.add(owner);
      }
      if (until <= this.countedUntil || (timeline && timeline.devicesAt(until) >= row.devices)) continue;
      this.#countedUnderOther.set(owner, Math.max(until, this.#countedUnderOther.get(owner) ?? 0));
      if (!timeline && (row.devices > 0 || this.wasInterrupted)) this.#inUseUnderOther.add(owner);
    }
  }

  /** By row: the time that must not be counted. */
  find(): Map<string, { from: number; to: number }> {
    const found = new Map<string, { from: number; to: number }>();
    for (const part of this.#countedUnderOther.size > 0 ? ALL_PARTS : [])
      for (const timeline of this.journal.timelinesOf(part)) {
        const { devices = 0, since = 0, monthStart = 0 } = this.#stored.get(timeline.key) ?? {};
        const from = Math.max(since, this.countedUntil);
        const owner = ownerOf(rowOfKey(timeline.key));
        const to = this.#countedUnderOther.get(owner) ?? from;
        const used = to > from ? timeline.deviceSeconds(from, to) : 0;
        const isAsRecorded = used === devices * (to - from) && !this.#inUseUnderOther.has(owner);
        if (used > 0 && !isAsRecorded) found.set(timeline.key, { from, to });
        // That this month's record has the row does not show that last month's was written.
        const hasUseLastMonth =
          monthStart > this.countedUntil && timeline.deviceSeconds(this.countedUntil, monthStart) > 0;
        if (hasUseLastMonth && this.#countedUnderOther.has(owner))
          found.set(timeline.key, {
            from: this.countedUntil,
            to: found.get(timeline.key)?.to ?? Math.min(to, monthStart),
          });
      }
    return found;
  }

  /** The times that records have passed without counting a row which the journal has. */
  *skipped(): Generator<{ from: number; to: number }> {
    const from = this.countedUntil;
    for (const [part, to] of this.#partsUntil) {
      const isSkipped = (timeline: Timeline) => {
        // Replicas see a change at slightly different times. With a stale row, that is not the cause.
        const skew = this.#withStaleRow.has(ownerOf(rowOfKey(timeline.key))) ? 0 : MAX_SKEW;
        const stored = this.#stored.get(timeline.key);
        if (!stored) return to - skew > from && timeline.deviceSeconds(from, to - skew) > 0;
        const inUse = Math.min(timeline.devicesAt(to - MAX_SKEW), timeline.devicesAt(to + MAX_SKEW));
        return stored.since === to && to < utcMonthAt(stored.monthStart).end && stored.devices < inUse;
      };
      if (to > from && [...this.journal.timelinesOf(part)].some(isSkipped)) yield { from, to };
    }
  }
}
