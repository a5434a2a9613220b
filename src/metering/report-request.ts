// What `berth report` is asked for.

import { DAY, parseDate, utcMonthAt } from '../api/calendar.ts';
import { firstDuplicate, suggestion } from '../api/text.ts';

export const BUILT_IN_COLUMNS = ['namespace', 'model', 'user', 'preemptible', 'day'] as const;

/** From `firstDay` to `lastDay`, both included. */
export interface DateRange {
  firstDay: number;
  lastDay: number;
}

export interface RangeOptions {
  month?: string;
  from?: string;
  to?: string;
}

class FlagError extends Error {
  readonly exitCode = 2;
}

function dayOfFlag(flag: string, text: string): number {
  const day = parseDate(text);
  if (day === undefined)
    throw new FlagError(
      `${flag} must be a date that exists, written as 2027-01-31, and is ${JSON.stringify(text)}`,
    );
  return day;
}

/** Reads `--from` and `--to`, either of which may be absent. */
export function parseDays({ from, to }: RangeOptions): Partial<DateRange> {
  const lastDay = to === undefined ? undefined : dayOfFlag('--to', to);
  const firstDay = from === undefined ? undefined : dayOfFlag('--from', from);
  if ((lastDay ?? Infinity) < (firstDay ?? -Infinity))
    throw new FlagError(`--to ${to ?? ''} is before --from ${from ?? ''}`);
  return { firstDay, lastDay };
}

/** Checks the flags at once. The range needs today's date, which depends on the cluster's time zone. */
export function parseRange({ month, from, to }: RangeOptions): (today: number) => DateRange {
  const monthOf = (day: number): DateRange => {
    const { firstDay, endDay } = utcMonthAt(day * DAY);
    return { firstDay, lastDay: endDay - 1 };
  };
  if (month !== undefined) {
    const day = parseDate(`${month}-01`);
    if (day === undefined)
      throw new FlagError(`--month must be a month, written as 2027-01, and is ${JSON.stringify(month)}`);
    return () => monthOf(day);
  }
  const { firstDay, lastDay } = parseDays({ from, to });
  if (firstDay === undefined && lastDay !== undefined) throw new FlagError('--to needs --from');
  if (firstDay === undefined) return monthOf;
  return (today) => ({ firstDay, lastDay: lastDay ?? Math.max(today, firstDay) });
}

/** `user` is the pod's, and `User` a kind of consumer. Case matters only where it tells two columns apart. */
export function parseColumns(text: string, consumerKinds: readonly string[]): string[] {
  const known = [...BUILT_IN_COLUMNS, ...consumerKinds];
  const columns = text.split(',').map((part) => {
    const name = part.trim();
    const column =
      known.find((one) => one === name) ?? known.find((one) => one.toLowerCase() === name.toLowerCase());
    if (column === undefined)
      throw new FlagError(
        `--by cannot take ${JSON.stringify(name)}${suggestion(name, known) || `; choose from ${known.join(', ')}`}`,
      );
    return column;
  });
  const twice = firstDuplicate(columns);
  if (twice !== undefined) throw new FlagError(`--by names ${twice} twice`);
  return columns;
}
