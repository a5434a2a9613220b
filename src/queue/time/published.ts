// An estimate is published, so it must not change with each tick of the clock.

const LEAST_CHANGE = 60_000;
/** Of the time that is left. */
const LEAST_PART = 0.1;

/** The time to publish, given the one that the last plan did. All are in milliseconds since the epoch. */
export function steadied(at: number, published: number | undefined, now: number): number {
  const time = Math.ceil(Math.max(at, now) / 1000) * 1000;
  if (published === undefined) return time;
  // A holder can outlast its end, as on a node that is down.
  const isOverdue = at <= now && published <= now + LEAST_CHANGE;
  const isClose = Math.abs(time - published) <= Math.max(LEAST_CHANGE, LEAST_PART * (time - now));
  return isOverdue || isClose ? published : time;
}
