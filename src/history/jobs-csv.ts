import { stringify } from 'csv-stringify/sync';
import { JOB_COLUMNS, type JobRow } from '../api/job-row.ts';
import { printable } from '../api/text.ts';

export const JOBS_CSV_HEAD = stringify([JOB_COLUMNS]);

/** A spreadsheet takes a cell that begins with one of these for a formula. */
export const FORMULA_START = /^[=+\-@＝＋－＠]/;

/** The library's own escaping would also put an apostrophe before a negative number. */
const cellOf = (value: JobRow[keyof JobRow] = ''): string =>
  typeof value === 'string' ? printable(value).replace(FORMULA_START, "'$&") : String(value);

export const jobsCsvRows = (rows: readonly JobRow[]): string =>
  stringify(rows.map((row) => JOB_COLUMNS.map((column) => cellOf(row[column]))));
