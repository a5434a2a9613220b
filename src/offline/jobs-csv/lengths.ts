// Lengths of time as people, Go, Slurm, pandas and ISO 8601 write them.
import { Duration } from 'luxon';
import { DAY } from '../../api/calendar.ts';
import { MAX_SECONDS, parseDuration } from '../../api/duration.ts';
import { CellError } from './cell-error.ts';
import type { Numbers } from './numbers.ts';

const UNITS: [names: string, seconds: number][] = [
  ['ms millisecond milliseconds', 0.001],
  ['s sec secs second seconds', 1],
  ['m min mins minute minutes', 60],
  ['h hr hrs hour hours', 3600],
  ['d day days', DAY],
  ['w week weeks', 7 * DAY],
];
export const SECONDS_IN = new Map(
  UNITS.flatMap(([names, seconds]) => names.split(' ').map((name) => [name, seconds] as const)),
);

const WITH_SECONDS = /^(?:(\d+)(?:[-.:]|\s*d(?:ays?)?,?\s*))?(\d+):([0-5]?\d):([0-5]?\d(?:[.,]\d+)?)$/;
/** After days, Slurm lets the seconds be left out. */
const SLURM_SHORT = /^(\d+)-([01]?\d|2[0-3]):([0-5]\d)$/;
const PART = /([\d.,]+)\s*([a-z]+)\.?(?:,?\s+and\s+|,?\s*)/gy;

function byClock(text: string): number | undefined {
  const match = WITH_SECONDS.exec(text) ?? SLURM_SHORT.exec(text);
  if (!match) return undefined;
  const [, days = 0, hours = 0, minutes = 0, seconds = '0'] = match;
  return Number(days) * DAY + Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds.replace(',', '.'));
}

function byIso(text: string): number | undefined {
  if (!/^p[\dt].*[wdhms]$/.test(text) || text.includes('-')) return undefined;
  const length = Duration.fromISO(text.toUpperCase());
  // Months and years have no fixed length.
  return length.isValid && !length.months && !length.years ? length.as('seconds') : undefined;
}

function byUnits(text: string, line: number, numbers: Numbers): number | undefined {
  const milliseconds = parseDuration(text);
  if (milliseconds !== undefined) return milliseconds / 1000;
  let [sum, end] = [0, 0];
  for (const [part, count = '', name = ''] of text.matchAll(PART)) {
    const unit = SECONDS_IN.get(name);
    sum += unit === undefined ? NaN : unit * (numbers.read(count, line) ?? NaN);
    end += part.length;
  }
  return end === text.length && !Number.isNaN(sum) ? sum : undefined;
}

/** The seconds of a length that is more than a plain number, or `undefined` if the text is none. */
export function spelledLength(text: string, line: number, numbers: Numbers): number | undefined {
  const lower = text.toLowerCase();
  return byClock(lower) ?? byIso(lower) ?? byUnits(lower, line, numbers);
}

/** In whole seconds, rounded up. `unit` is the seconds that a plain 1 stands for. */
export function readLength(text: string, line: number, numbers: Numbers, unit: number): number {
  const plain = numbers.read(text, line);
  const seconds = plain === undefined ? spelledLength(text, line, numbers) : plain * unit;
  if (seconds === undefined) {
    const [, first, second] = /^(\d+):([0-5]\d)$/.exec(text) ?? [];
    throw new CellError(
      first && second
        ? `could be hours and minutes, or minutes and seconds; write ${first}h${second}m or ${first}m${second}s`
        : 'is not a length of time; write seconds, 1h30m or 01:30:00',
    );
  }
  if (seconds < 0 || seconds > MAX_SECONDS) throw new CellError(`must be from 0 to ${MAX_SECONDS} seconds`);
  // In floating point, 1.1 hours are a little more than 3,960 seconds.
  return Math.ceil(Number(seconds.toFixed(6)));
}
