import { createHash } from 'node:crypto';
import { getOrCreate } from '../api/collections.ts';
import { keyOfRow, rowOfKey, type DeviceUse } from './usage-row.ts';

/** A month's rows are spread over this many records, so that each stays small. It is part of the stored format. */
const PARTS = 32;
export const ALL_PARTS: readonly number[] = Array.from({ length: PARTS }, (_, part) => part);

export const partOf = (key: string): number => createHash('sha256').update(key).digest().readUInt8(0) % PARTS;

/** How many devices one row has had in use over time. Times are whole seconds. */
export class Timeline {
  /** The count before the first of the changes. */
  #base = 0;
  #changes?: { at: number; by: number }[];

  constructor(
    readonly key: string,
    readonly part: number,
  ) {}

  change(at: number, by: number): void {
    const last = this.#changes?.at(-1);
    if (last?.at === at) last.by += by;
    else if (this.#changes) this.#changes.push({ at, by });
    else this.#changes = [{ at, by }];
  }

  devicesAt(time: number): number {
    return (this.#changes ?? []).reduce((sum, { at, by }) => (at <= time ? sum + by : sum), this.#base);
  }

  deviceSeconds(from: number, to: number): number {
    return (this.#changes ?? []).reduce(
      (sum, { at, by }) => sum + by * Math.max(0, to - Math.max(from, at)),
      this.#base * (to - from),
    );
  }

  /** Forgets when the changes up to a time were made. Returns whether nothing is left. */
  forgetUntil(time: number): boolean {
    this.#base = this.devicesAt(time);
    const later = this.#changes?.filter(({ at }) => at > time);
    this.#changes = later?.length ? later : undefined;
    return this.#base === 0 && !this.#changes;
  }
}

const textOf = (uses: readonly DeviceUse[]): string =>
  uses.map(({ row, devices }) => `${devices}${keyOfRow(row)}`).join();

export const areSameUses = (a: readonly DeviceUse[], b: readonly DeviceUse[]): boolean =>
  textOf(a) === textOf(b);

interface Holding {
  timeline: Timeline;
  devices: number;
}

/**
 * What one replica has seen in use lately. Every replica keeps one, so that a new leader can count the seconds that
 * the old one did not get to write.
 */
export class Journal {
  readonly listeners = new Set<(change: DeviceUse & { part: number; at: number }) => void>();
  readonly #parts = ALL_PARTS.map(() => new Map<string, Timeline>());
  /** By uid. Nearly every object has one row, which is then stored bare to save memory. */
  readonly #holdings = new Map<string, Holding | Holding[]>();
  readonly #endedAt = new Map<string, number>();

  timelinesOf(part: number): Iterable<Timeline> {
    return this.#parts[part]?.values() ?? [];
  }

  timelineOf(key: string): Timeline | undefined {
    return this.#parts[partOf(key)]?.get(key);
  }

  /** The uids of the objects that are using devices. */
  get uids(): string[] {
    return [...this.#holdings.keys()];
  }

  /** What an object is using, as of its last change. */
  usesOf(uid: string): DeviceUse[] {
    return [this.#holdings.get(uid) ?? []]
      .flat()
      .map(({ timeline, devices }) => ({ row: rowOfKey(timeline.key), devices }));
  }

  /** Whether an object is known to have used devices after a time. */
  hasUseAfter(uid: string, time: number): boolean {
    return this.#holdings.has(uid) || (this.#endedAt.get(uid) ?? -Infinity) > time;
  }

  /** Notes that from `at` on, an object uses these devices and no others. */
  set(uid: string, uses: readonly DeviceUse[], at: number): void {
    const old = [this.#holdings.get(uid) ?? []].flat();
    const next = uses.map(({ row, devices }) => ({ key: keyOfRow(row), devices }));
    if (
      old.length === next.length &&
      old.every(({ timeline, devices }, i) => timeline.key === next[i]?.key && devices === next[i].devices)
    )
      return;

    const holdings = next.map(({ key, devices }): Holding => {
      const part = partOf(key);
      return {
        timeline: getOrCreate(
          this.#parts[part] ?? new Map<string, Timeline>(),
          key,
          () => new Timeline(key, part),
        ),
        devices,
      };
    });
    for (const { timeline, devices } of old) this.#change(timeline, -devices, at);
    for (const { timeline, devices } of holdings) this.#change(timeline, devices, at);
    const [first] = holdings;
    if (first) this.#holdings.set(uid, holdings.length === 1 ? first : holdings);
    else {
      this.#holdings.delete(uid);
      this.#endedAt.set(uid, at);
    }
  }

  /** Call this once everything up to a time is in the records. */
  forgetUntil(time: number): void {
    for (const timelines of this.#parts)
      for (const timeline of timelines.values())
        if (timeline.forgetUntil(time)) timelines.delete(timeline.key);
    for (const [uid, at] of this.#endedAt) if (at <= time) this.#endedAt.delete(uid);
  }

  #change(timeline: Timeline, devices: number, at: number): void {
    timeline.change(at, devices);
    for (const listener of this.listeners)
      listener({ row: rowOfKey(timeline.key), devices, part: timeline.part, at });
  }
}
