// Takes apart the text of a date and time. Luxon needs a format for each spelling, and trying many for each row is too slow.
import { DateTime, Info } from 'luxon';
import { DAY } from '../../api/calendar.ts';

export interface DateAndClock {
  /** Empty for a time of day alone. */
  date: string;
  /** Since midnight. */
  seconds: number;
  zone?: string;
}

const AM_PM = String.raw`\s*(?<half>[ap])\.?\s?m\b\.?`;
const clockPattern = (date: string, clock: string) =>
  new RegExp(`^(?<date>${date})${clock}(?<rest>.*)$`, 'i');
const CLOCKS = [
  clockPattern(
    String.raw`|.*?[\sT_]|.*?/\d{4}:`,
    String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?(?:${AM_PM})?`,
  ),
  // 12.1.2027 10.30, as in Finland and Denmark.
  clockPattern(
    String.raw`.*\d{4}.*[\sT]`,
    String.raw`(?<hour>\d\d?)\.(?<minute>\d\d)(?:\.(?<second>\d\d))?(?:${AM_PM})?`,
  ),
  clockPattern(String.raw`|.*\s`, String.raw`(?<hour>\d\d?)${AM_PM}`),
  clockPattern(String.raw`\d{8}T`, String.raw`(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d(?:[.,]\d+)?)?`),
];

/** A name after an offset adds nothing to it: `+0100 CET`, `GMT+0100 (Paris)`, `+01:00[Europe/Paris]`. */
const OFFSET = /^(?:UTC|GMT)?\s?([+-]\d\d?)(?::?([0-5]\d))?(?:\s?[A-Z([].*)?$/i;

/** Returns `undefined` if there is no such time of day. */
export function splitTime(text: string): DateAndClock | undefined {
  for (const pattern of CLOCKS) {
    const groups = pattern.exec(text)?.groups;
    if (!groups) continue;
    const { date = '', half, rest = '' } = groups;
    const [hour, minute] = [Number(groups.hour), Number(groups.minute ?? 0)];
    const second = Number(groups.second?.replace(',', '.') ?? 0);
    if (hour > (half ? 12 : 24) || minute > 59 || second >= 61) return undefined;
    const hours = half ? (hour % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : hour;
    if (hours === 24 && minute + second > 0) return undefined;
    // `date` prints the year last: Tue Jan 12 10:30:00 UTC 2027.
    const [, zone = rest, year = ''] = /^(.*)( \d{4})$/.exec(rest) ?? [];
    const seconds = hours * 3600 + minute * 60 + Math.round(second);
    return { date: date + year, seconds, zone: zone.trim().replace(OFFSET, 'UTC$1:$2') || undefined };
  }
  return { date: text, seconds: 0 };
}

const english = { locale: 'en-US' };
const MONTHS = Info.months('long', english).map((name) => name.toLowerCase());
const WEEKDAYS = Info.weekdays('long', english).map((name) => name.toLowerCase());
const FILLERS = new Set(['st', 'nd', 'rd', 'th', 'of', 'at', 't', '年', '月', '日']);

const indexIn = (names: string[], word: string) =>
  word.length < 3 ? -1 : names.findIndex((name) => name.startsWith(word));

/** As a count of dates since 1970-01-01. */
function dayOf(year: string, month: string | number, day: string): number | undefined {
  if (year.length !== 2 && year.length !== 4) return undefined;
  const date = DateTime.utc(Number(year) + (year.length === 2 ? 2000 : 0), Number(month), Number(day));
  return date.isValid ? date.toSeconds() / DAY : undefined;
}

/** The day that a date is under each order of its parts. They are equal if the order is plain, or does not matter. */
export function readDate(text: string): { dayFirst?: number; monthFirst?: number } {
  const plain = (day?: number) => ({ dayFirst: day, monthFirst: day });
  const parts = (text.replace(/^(\d{4})(\d\d)(\d\d)/, '$1-$2-$3').match(/\d+|\p{L}+/gu) ?? [])
    .map((part) => part.toLowerCase())
    .filter((part) => !FILLERS.has(part) && indexIn(WEEKDAYS, part) < 0);
  if (parts.length !== 3 || !parts.every((part) => /^\d{1,4}$/.test(part) || indexIn(MONTHS, part) >= 0))
    return {};
  const month = Math.max(...parts.map((part) => indexIn(MONTHS, part))) + 1;
  const [first = '', second = '', third = ''] = parts.filter((part) => /^\d/.test(part));
  if (month > 0) return plain(first.length === 4 ? dayOf(first, month, second) : dayOf(second, month, first));
  if (first.length === 4) return plain(dayOf(first, second, third));
  // Nobody puts the month first between dots.
  if (/\d\.\s?\d+\./.test(text)) return plain(dayOf(third, second, first));
  // 27-01-12 may as well begin with its year.
  if (third.length === 2 && !text.includes('/')) return {};
  return { dayFirst: dayOf(third, second, first), monthFirst: dayOf(third, first, second) };
}
