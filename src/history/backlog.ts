// The units that a replica has seen end. Every replica keeps them, so that a new leader can write what the old one did not.
import { MAX_SKEW, type BlindSpot } from '../metering/progress.ts';
import { addBytes, droppedOf, excessOf, sumDropped, takeExcess, type Dropped } from './overflow.ts';
import type { EndedUnit } from './tracker.ts';
import { bytesOf } from './unit.ts';

/** About 20,000 rows. */
export const BACKLOG_BYTES = 3 * 2 ** 20;
const BYTES_OF_ID = 8;

export interface Entry extends EndedUnit {
  /** When this replica learnt of the end, in seconds since the epoch. In hindsight, the end itself. */
  seenAt: number;
  bytes: number;
}

export const idsOf = ({ unit, memberIds }: EndedUnit): readonly number[] => memberIds ?? [unit.id];

/** In seconds: how long after its containers a kubelet may report a pod finished. */
const REPORTING_TIME = 300;

/**
 * Whether this replica's row may be needed. A list can lack some of a group's pods, and so make a row of a part of a
 * run, which no id shows to be the same. So where another leader was watching, up to `recordedUntil`, its word stands.
 */
export function mayBeMissing(
  { unit: { ended }, memberIds, seenIn, seenAt }: Entry,
  recordedUntil: number,
  unobserved: readonly BlindSpot[],
): boolean {
  if (seenIn !== 'hindsight') return seenIn === 'watch' || !memberIds || seenAt > recordedUntil;
  const margin = memberIds ? MAX_SKEW : REPORTING_TIME;
  return unobserved.some(({ from, to }) => from - margin <= ended && ended <= to);
}

export class Backlog {
  /** Oldest first. */
  readonly entries = new Set<Entry>();
  /** What it had no room for, and no leader is known to have written. */
  dropped: readonly Dropped[] = [];
  readonly #bytes = new Map<string, number>();
  #total = 0;

  constructor(private readonly bound = BACKLOG_BYTES) {}

  /** A leader has written what was seen before `recordedUntil`, so that is the first to go, and no loss. */
  add(ended: EndedUnit, now: number, recordedUntil: number): void {
    const { unit, memberIds, seenIn } = ended;
    const bytes = bytesOf(unit) + BYTES_OF_ID * (memberIds?.length ?? 0);
    const entry = { unit, memberIds, seenIn, seenAt: seenIn === 'hindsight' ? unit.ended : now, bytes };
    this.entries.add(entry);
    this.#count(entry, 1);
    if (this.#total <= this.bound) return;
    const excess = excessOf(this.#bytes, this.bound);
    const { taken } = takeExcess(this.entries, excess, (one) => ({ ...one.unit, bytes: one.bytes }));
    this.remove(taken);
    const lost = taken.filter(({ seenAt }) => seenAt >= recordedUntil).map((one) => droppedOf(one.unit));
    this.dropped = sumDropped([...this.dropped, ...lost]);
  }

  remove(entries: Iterable<Entry>): void {
    for (const entry of entries) if (this.entries.delete(entry)) this.#count(entry, -1);
  }

  /** `written` is what `dropped` was when a write began. More may have been dropped since. */
  noteWritten(written: readonly Dropped[]): void {
    const lessWritten = written.map((one) => ({ ...one, rows: -one.rows }));
    this.dropped = sumDropped([...this.dropped, ...lessWritten]).filter(({ rows }) => rows > 0);
  }

  forgetBefore(time: number): void {
    this.remove([...this.entries].filter(({ seenAt }) => seenAt < time));
  }

  #count({ unit, bytes }: Entry, sign: number): void {
    addBytes(this.#bytes, unit.namespace, sign * bytes);
    this.#total += sign * bytes;
  }
}
