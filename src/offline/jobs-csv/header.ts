// Which column is which.
import { JOB_COLUMNS } from '../../api/job-row.ts';
import { fold, listSome, suggestion } from '../../api/text.ts';
import { InputError } from '../input/input-error.ts';
import { quote } from './cell-error.ts';
import { SECONDS_IN } from './lengths.ts';

export type Column = (typeof JOB_COLUMNS)[number];

export const NEEDED = ['namespace', 'gpus', 'submitted', 'duration'] as const;

interface Heading {
  column: Column;
  /** The seconds that a plain 1 stands for, from a heading such as `Duration (hours)`. */
  unit?: number;
  /** From a heading such as `Submitted (UTC)`. */
  zone?: string;
}

export interface Header {
  width: number;
  columns: Partial<Record<Column, Heading & { index: number }>>;
  /** The other headings, each quoted, and with a near name if it has one. */
  unknown: string[];
}

const lettersOf = (text: string) => fold(text).replace(/[^\p{L}\p{N}]/gu, '');

function headingOf(text: string): Heading | undefined {
  const letters = lettersOf(text);
  // "namespace" comes before "name".
  const column = JOB_COLUMNS.find((name) => letters.startsWith(name.toLowerCase()));
  if (!column) return undefined;
  const suffix = letters.slice(column.length);
  if (suffix === '') return { column };
  const unit = SECONDS_IN.get(suffix);
  if (column === 'duration' || column === 'timeLimit') return unit ? { column, unit } : undefined;
  if (column !== 'submitted' && column !== 'started') return undefined;
  if (suffix === 'utc') return { column, zone: 'UTC' };
  return unit === 1 || suffix === 'at' ? { column } : undefined;
}

/** How many different columns the cells name. */
export const countHeadings = (cells: readonly string[]): number =>
  new Set(cells.flatMap((cell) => headingOf(cell)?.column ?? [])).size;

/** A row that names this many is the header, and neither a title nor a job. */
export const SURE_HEADINGS = 3;

export function readHeader(cells: readonly string[], where: string): Header {
  const columns: Header['columns'] = {};
  const others: string[] = [];
  for (const [index, cell] of cells.entries()) {
    const heading = headingOf(cell);
    const earlier = heading && columns[heading.column];
    if (earlier)
      throw new InputError(
        where,
        `columns ${earlier.index + 1} and ${index + 1} are both ${earlier.column}; remove or rename one`,
      );
    if (heading) columns[heading.column] = { ...heading, index };
    else if (cell !== '') others.push(cell);
  }
  const absent = JOB_COLUMNS.filter((name) => !columns[name]);
  // As in `Job Name` and `GPU count`.
  const meantBy = (letters: string) =>
    absent.find((one) => letters.includes(one.replace(/s$/, ''))) ?? letters;
  const unknown = others
    .map((cell) => ({ cell, hint: suggestion(meantBy(lettersOf(cell)), absent).slice('; '.length) }))
    // Only the first few are shown.
    .sort((a, b) => Number(a.hint === '') - Number(b.hint === ''))
    .map(({ cell, hint }) => quote(cell) + (hint && ` (${hint})`));
  const missing = NEEDED.filter((name) => !columns[name]);
  if (missing.length > 0)
    throw new InputError(
      where,
      `the header lacks ${missing.join(', ')}; ` +
        (unknown.length > 0
          ? `add or rename a column. Not known: ${listSome(unknown, 8)}`
          : `add ${missing.length === 1 ? 'that column' : 'those columns'}`),
    );
  return { width: cells.length, columns, unknown };
}
