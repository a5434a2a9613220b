// Reads the CSV that `berth simulate --jobs` takes.
import { isTimeZone } from '../../api/calendar.ts';
import { listSome, pluralize, printable } from '../../api/text.ts';
import { nameOf, readText } from '../input/files.ts';
import { InputError } from '../input/input-error.ts';
import type { Job } from '../simulate/job.ts';
import { quote } from './cell-error.ts';
import { joinRuns } from './evictions.ts';
import { RowReader } from './rows.ts';
import { readSheet, type Sheet } from './sheet.ts';
import type { Sighting, Times } from './times.ts';

/** Room for the most rows, at about twice the usual length of those that `berth jobs` writes. */
const SIZE_LIMIT = { bytes: 256 * 2 ** 20, fix: 'replay a shorter period' };

export interface ReadOptions {
  /** The seconds between a job's checkpoints, or 0 if it has none. */
  checkpoint: number;
  /** In seconds since the epoch. */
  now: number;
  /** That of times that name none. */
  timeZone?: string;
  note: (text: string) => void;
  warn: (text: string) => void;
}

function leftOutOf({ jobs, withoutGpus, totals }: Sheet): string {
  const neverStarted = jobs.filter(({ duration }) => duration === 0).length;
  return [
    ...(withoutGpus > 0 ? [`${pluralize(withoutGpus, 'row')} with no GPUs`] : []),
    ...(neverStarted > 0 ? [`${pluralize(neverStarted, 'row')} that never started`] : []),
    ...(totals > 0 ? [`${pluralize(totals, 'row')} of totals`] : []),
  ].join(', ');
}

function tellOfTimes({ first, order }: Times, name: string, { timeZone, note, warn }: ReadOptions): void {
  const cell = ({ text, line }: Sighting) => `${name}:${line}: ${quote(text)}`;
  if (order.shown)
    note(printable(`${cell(order.shown)} has ${order.shown.choice}, so every date is read that way`));
  if (first.zoneless)
    note(
      printable(`${name}: times with no zone are read as ${timeZone ?? 'UTC; --time-zone names another'}`),
    );
  if (first.milliseconds)
    warn(
      printable(
        `${cell(first.milliseconds)} is read as milliseconds since 1970; if lengths are in milliseconds too, head their column "duration (ms)"`,
      ),
    );
  if (first.repeatedHour)
    warn(
      printable(
        `${cell(first.repeatedHour)} came twice, as clocks went back; such times are read as the first, unless you add an offset such as +01:00`,
      ),
    );
}

function tellOfRows(sheet: Sheet, laterRuns: number, note: (text: string) => void): void {
  const { unknownColumns, unknownOutcomes, running } = sheet;
  if (unknownColumns.size > 0)
    note(`ignored ${pluralize(unknownColumns.size, 'column')}: ${listSome([...unknownColumns], 8)}`);
  if (unknownOutcomes.size > 0)
    note(
      `took these outcomes for jobs that ran to their end: ${listSome([...unknownOutcomes])}; write Evicted for a run that was cut short`,
    );
  const leftOut = leftOutOf(sheet);
  if (leftOut) note(`left out ${leftOut}`);
  if (running > 0) note(`took the duration so far for ${pluralize(running, 'job')} that had not ended`);
  if (laterRuns > 0) note(`joined ${pluralize(laterRuns, 'run')} to the evicted run before`);
}

/** In order of `submitted`, and then of line. `name` is the file's, for messages. */
export function parseJobs(text: string, name: string, options: ReadOptions): Job[] {
  const { checkpoint, now, timeZone = 'UTC' } = options;
  if (!isTimeZone(timeZone))
    throw new InputError(
      '--time-zone',
      `${quote(timeZone)} is not a time zone; write one such as Europe/Paris`,
    );
  const reader = new RowReader(now, timeZone);
  const sheet = readSheet(text, name, reader);
  sheet.jobs.sort((a, b) => a.submitted - b.submitted || a.line - b.line);
  const { jobs, laterRuns } = joinRuns(sheet.jobs, sheet.evictions, checkpoint);
  if (jobs.length === 0) {
    const leftOut = leftOutOf(sheet);
    throw new InputError(
      name,
      `has no job to replay${leftOut && `, only ${leftOut}`}; add a row for each job that ran`,
    );
  }
  tellOfTimes(reader.times, name, options);
  tellOfRows(sheet, laterRuns, (said) => {
    options.note(printable(`${name}: ${said}`));
  });
  const cutShort = jobs.filter(({ endsIfEvicted }) => endsIfEvicted).length;
  if (cutShort > 0)
    options.note(
      printable(
        `${name}: added a minute to ${pluralize(cutShort, 'job')} whose last run was evicted, since how much was left is unknown`,
      ),
    );
  // People write hours, and a spreadsheet that has lost a column's format saves 1:30:00 as 0.0625.
  if (!reader.hasOutcomes && jobs.filter(({ duration }) => duration < 60).length > jobs.length / 2)
    options.warn(
      printable(
        `${name}: most jobs last less than a minute, as plain numbers are seconds; for another unit, head their column "duration (hours)" or "duration (days)"`,
      ),
    );
  return jobs;
}

/** `-` is standard input. */
export const readJobs = async (path: string, options: ReadOptions): Promise<Job[]> =>
  parseJobs(await readText(path, SIZE_LIMIT), nameOf(path), options);
