import { ALL_PARTS, partOf, type Journal } from './journal.ts';
import type { Totals } from './record.ts';
import { keyOfRow, rowOfKey, type UsageRow } from './usage-row.ts';

/** What no change of a label, price or node alters about a pod's row. */
const ownerOf = ({ resourceType, namespace, user }: UsageRow): string =>
  JSON.stringify([resourceType, namespace, user]);

/**
 * Finds the use that a former leader may have counted under another row. If it knew a pod's team, model or price
 * differently, and wrote that row's record after the progress record, the seconds in between would count twice.
 */
export class Disputes {
  /**
   * The parts that take a row to be in use which the journal does not have. They are to be written before any other, so
   * that a later leader can tell up to when that row was left out.
   */
  readonly staleParts = new Set<number>();
  /** By row: the devices that its record has, and since when. */
  readonly #stored = new Map<string, { devices: number; since: number }>();
  /** By owner: up to when the records have counted a row that the journal does not account for. */
  readonly #countedUnderOther = new Map<string, number>();
  /** The owners with such a row that was still in use. Others may have ended long ago, and be no reason for doubt. */
  readonly #inUseUnderOther = new Set<string>();

  constructor(
    private readonly journal: Journal,
    /** That of the progress record. */
    private readonly countedUntil: number,
  ) {}

  /** Add the months in order. */
  addRecord({ countedUntil: until, rows }: Totals): void {
    for (const row of rows) {
      const [key, owner] = [keyOfRow(row), ownerOf(row)];
      const timeline = this.journal.timelineOf(key);
      if (timeline) this.#stored.set(key, { devices: row.devices, since: until });
      else if (row.devices > 0) this.staleParts.add(partOf(key));
      if (until <= this.countedUntil || (timeline && timeline.devicesAt(until) >= row.devices)) continue;
      this.#countedUnderOther.set(owner, Math.max(until, this.#countedUnderOther.get(owner) ?? 0));
      if (!timeline && row.devices > 0) this.#inUseUnderOther.add(owner);
    }
  }

  /** By row: the time that must not be counted. */
  find(): Map<string, { from: number; to: number }> {
    const found = new Map<string, { from: number; to: number }>();
    for (const part of this.#countedUnderOther.size > 0 ? ALL_PARTS : [])
      for (const timeline of this.journal.timelinesOf(part)) {
        const { devices = 0, since = 0 } = this.#stored.get(timeline.key) ?? {};
        const from = Math.max(since, this.countedUntil);
        const owner = ownerOf(rowOfKey(timeline.key));
        const to = this.#countedUnderOther.get(owner) ?? from;
        const used = to > from ? timeline.deviceSeconds(from, to) : 0;
        const isAsRecorded = used === devices * (to - from) && !this.#inUseUnderOther.has(owner);
        if (used > 0 && !isAsRecorded) found.set(timeline.key, { from, to });
      }
    return found;
  }
}
