// When a unit that waits is expected to start, as it is published, and when a change of that is worth a write.

import { timeOf } from '../api/calendar.ts';
import type { WaitingPlace } from '../api/quota-summary.ts';
import type { ExpectedStart } from '../queue/steps.ts';
import { LAST_TIME } from '../queue/time/ends.ts';

/** An estimate gets a new Event once it has moved by this many milliseconds, and by this part of the wait that was left. */
const NEWS = { atLeast: 5 * 60_000, partOfWait: 1 / 4 };

export function publishedStartOf(start?: ExpectedStart): Pick<WaitingPlace, 'expectedStart' | 'noEstimate'> {
  if (!start) return {};
  if ('unknown' in start) return { noEstimate: start.unknown };
  // An estimate adds up the limits of the units ahead.
  return { expectedStart: timeOf(Math.floor(Math.min(start.at, LAST_TIME) / 1000)) };
}

/** Whether an `expectedStart` has come. Such a time follows the clock for as long as a pod overstays its end. */
export const isDue = (expectedStart: string | undefined, now: number): boolean =>
  expectedStart !== undefined && Date.parse(expectedStart) <= now;

const timeIn = (start?: ExpectedStart): number | undefined => (start && 'at' in start ? start.at : undefined);

/** Whether an Event that gave the start `told`, at the time `toldAt`, would mislead now that `start` is expected. */
export function isStartNews(
  { told, toldAt }: { told?: ExpectedStart; toldAt: number },
  start: ExpectedStart | undefined,
  now: number,
): boolean {
  const [before, after] = [timeIn(told), timeIn(start)];
  if (before === undefined || after === undefined) return before !== after;
  if (toldAt < before && before <= now) return true;
  const [waitBefore, wait] = [Math.max(0, before - now), Math.max(0, after - now)];
  return Math.abs(wait - waitBefore) > Math.max(NEWS.atLeast, waitBefore * NEWS.partOfWait);
}
