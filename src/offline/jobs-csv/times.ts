// The times of one file, and what they show as a whole.
import { Info } from 'luxon';
import { DAY, dateOf, secondsOf } from '../../api/calendar.ts';
import { getOrCreate, Interner } from '../../api/collections.ts';
import { AmbiguousCell, CellError, Convention } from './cell-error.ts';
import { readDate, splitTime } from './dates.ts';
import { spelledLength } from './lengths.ts';
import type { Numbers } from './numbers.ts';
import { WallClock } from './zones.ts';

const [DAY_FIRST, MONTH_FIRST] = ['the day first', 'the month first'] as const;
const [DATE, NO_DATE] = ['a date', 'no date'] as const;

/** In 2001. Smaller numbers count from the start of today. */
const FIRST_UNIX_TIME = 1e9;
const END_OF_TIMES = secondsOf('2100-01-01T00:00:00Z');

/** A spreadsheet's number for 1970-01-01. */
const SERIAL_OF_EPOCH = 25_569;
const [FIRST_LIKELY_DAY, LAST_LIKELY_DAY] = [secondsOf('2015-01-01') / DAY, secondsOf('2040-01-01') / DAY];

/** The date that a small number may have been before it lost its format, as 46399.5 or 20270112. */
function dateHiddenIn(value: number): string | undefined {
  const day = value < 1e7 ? Math.floor(value) - SERIAL_OF_EPOCH : readDate(String(value)).dayFirst;
  return day !== undefined && day >= FIRST_LIKELY_DAY && day <= LAST_LIKELY_DAY ? dateOf(day) : undefined;
}

const isRounded = (text: string, value: number) =>
  /e/i.test(text) && text.replace(/e.*|\D/gi, '').length < String(Math.floor(value)).length;

export interface Sighting {
  text: string;
  line: number;
}

export class Times {
  readonly order = new Convention<typeof DAY_FIRST | typeof MONTH_FIRST>('write every date as 2027-01-31');
  /** The first cell of each sort that the user should hear of. */
  readonly first: { zoneless?: Sighting; milliseconds?: Sighting; repeatedHour?: Sighting } = {};

  readonly #origin = new Convention<typeof DATE | typeof NO_DATE>('give every row a date, or none');
  readonly #dates = new Interner<ReturnType<typeof readDate>>(4096);
  readonly #clocks = new Map<string, WallClock>();
  readonly #localClock: WallClock;
  readonly #numbers: Numbers;
  readonly #today: number;
  #hasSureSeconds = false;

  constructor(numbers: Numbers, now: number, timeZone: string) {
    this.#numbers = numbers;
    this.#today = Math.floor(now / DAY);
    this.#localClock = new WallClock(Info.normalizeZone(timeZone));
  }

  /** In whole seconds since the epoch. `zone` is what the column's heading names. */
  read(text: string, line: number, zone?: string): number {
    const instant =
      this.#byNumber(text, line) ?? this.#byClock(text, line, zone) ?? this.#byLength(text, line);
    if (instant === undefined)
      throw new CellError('is not a time; write it as 2027-01-31 14:30:00, or as seconds');
    if (instant < 0 || instant >= END_OF_TIMES) throw new CellError('must be in the years 1970 to 2099');
    return Math.round(instant);
  }

  #byNumber(text: string, line: number): number | undefined {
    const value = this.#numbers.read(text, line);
    if (value === undefined) return undefined;
    if (value < 0) throw new CellError('is negative; count seconds from 0');
    if (value < FIRST_UNIX_TIME) {
      const date = this.#hasSureSeconds ? undefined : dateHiddenIn(value);
      if (date)
        throw new AmbiguousCell(
          `could be seconds, or a spreadsheet's number for ${date}; format the column as dates and times, or write ${value}s`,
        );
      return this.#fromToday(value, text, line);
    }
    const isMilliseconds = value >= FIRST_UNIX_TIME * 1000;
    if (value >= END_OF_TIMES * (isMilliseconds ? 1000 : 1))
      throw new CellError('is too large for a Unix time; write seconds since 1970, or 2027-01-31 14:30:00');
    if (isRounded(text, value))
      throw new CellError('has lost its last digits; format the column as numbers, and save it again');
    this.#origin.show(DATE, text, line);
    if (isMilliseconds) this.first.milliseconds ??= { text, line };
    return isMilliseconds ? value / 1000 : value;
  }

  #byLength(text: string, line: number): number | undefined {
    const seconds = spelledLength(text, line, this.#numbers);
    return seconds === undefined ? undefined : this.#fromToday(seconds, text, line);
  }

  #fromToday(seconds: number, text: string, line: number): number {
    this.#origin.show(NO_DATE, text, line);
    this.#hasSureSeconds = true;
    return this.#today * DAY + seconds;
  }

  #byClock(text: string, line: number, columnZone?: string): number | undefined {
    const parts = splitTime(text);
    if (!parts) return undefined;
    const { date, seconds, zone = columnZone } = parts;
    const day = date === '' ? this.#today : this.#dayOf(date, text, line);
    if (day === undefined) return undefined;
    const clock = zone ? getOrCreate(this.#clocks, zone, () => WallClock.named(zone)) : this.#localClock;
    this.#origin.show(date === '' ? NO_DATE : DATE, text, line);
    const [instant, later] = clock.instantsOf(day * DAY + seconds);
    if (!zone) this.first.zoneless ??= { text, line };
    if (later !== undefined) this.first.repeatedHour ??= { text, line };
    return instant;
  }

  #dayOf(date: string, text: string, line: number): number | undefined {
    const { dayFirst, monthFirst } = this.#dates.shareLazily(date, () => readDate(date));
    if (dayFirst === monthFirst) return dayFirst;
    if (dayFirst === undefined || monthFirst === undefined)
      this.order.show(dayFirst === undefined ? MONTH_FIRST : DAY_FIRST, text, line);
    else if (!this.order.shown)
      throw new AmbiguousCell(
        `could be on ${dateOf(dayFirst)} or ${dateOf(monthFirst)}, and no other date shows which; write dates in that form, with the year first`,
      );
    return this.order.shown?.choice === DAY_FIRST ? dayFirst : monthFirst;
  }
}
