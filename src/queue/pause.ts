import type { QueueSnapshot } from './snapshot.ts';

/** How long after its end a pause is remembered. */
export const REMEMBERED = 24 * 3_600_000;
const LONGEST = 3_600_000;

/** A wait that doubles each time that it is given again. */
export interface Pause {
  count: number;
  /** On the snapshot's monotonic clock, and in milliseconds since the epoch. */
  until: number;
  untilTime: number;
}

/** The pause that begins now. `first` is the length of the one whose `count` is 1. */
export function pauseFor(count: number, first: number, { now, time }: QueueSnapshot): Pause {
  const length = Math.min(first * 2 ** (count - 1), LONGEST);
  return { count, until: now + length, untilTime: time + length };
}

export const rememberedOf = <T extends Pause>(
  pauses: ReadonlyMap<string, T>,
  { now }: QueueSnapshot,
): Map<string, T> => new Map([...pauses].filter(([, { until }]) => now < until + REMEMBERED));
