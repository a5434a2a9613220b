// Reads every row of a file, and reports its mistakes together.
import { InputError, Mistakes } from '../input/input-error.ts';
import type { Job } from '../simulate/job.ts';
import { quote } from './cell-error.ts';
import type { Fault } from './cells.ts';
import { countHeadings, readHeader, SURE_HEADINGS, type Header } from './header.ts';
import type { RowReader } from './rows.ts';
import { eachRow } from './table.ts';

const MAX_BAD_ROWS = 10;

export interface Sheet {
  /** One for each row with GPUs, in no order. The duration is 0 if it never started. */
  jobs: Job[];
  evictions: Map<Job, number | undefined>;
  withoutGpus: number;
  totals: number;
  running: number;
  unknownColumns: Set<string>;
  unknownOutcomes: Set<string>;
}

/** An empty row, a comment, the fence of a Markdown block, or the `sep=` line of a second file that was appended. */
function isBlank(cells: readonly string[]): boolean {
  const isEmptyFrom = (first: number) => cells.every((cell, i) => i < first || cell.trim() === '');
  return isEmptyFrom(/^(#|```|sep=)/i.test(cells[0] ?? '') ? 1 : 0);
}

const isTotal = (cells: readonly string[]) =>
  /^((grand |sub)?totals?|sum):?$/i.test(cells.find((cell) => cell !== '') ?? '');

/** Looks at one cell first, since this is asked of every row. */
const isHeader = (cells: readonly string[], { columns }: Header) =>
  !/^\d/.test(cells[columns.gpus?.index ?? 0] ?? '') && countHeadings(cells) >= SURE_HEADINGS;

export function readSheet(text: string, name: string, reader: RowReader): Sheet {
  const sheet: Sheet = {
    jobs: [],
    evictions: new Map(),
    withoutGpus: 0,
    totals: 0,
    running: 0,
    unknownColumns: new Set(),
    unknownOutcomes: new Set(),
  };
  const mistakes = new Mistakes();
  let badRows = 0;

  function refuse(line: number, causes: readonly string[]) {
    if (++badRows > MAX_BAD_ROWS)
      throw new InputError(
        `${name}:${line}`,
        'has a mistake too, and reading stopped here; mend those above first',
      );
    for (const cause of causes) mistakes.add(`${name}:${line}`, cause);
  }
  const refuseCells = (line: number, faults: readonly Fault[]) => {
    refuse(
      line,
      faults.map(({ column, cause }) => `${column} ${cause}`),
    );
  };

  function take(cells: readonly string[], line: number, header: Header): Fault[] {
    const row = reader.read(cells, line, header);
    if (Array.isArray(row)) return row;
    if (row === 'NoGpus') sheet.withoutGpus++;
    else {
      sheet.jobs.push(row.job);
      if (row.outcome === 'Evicted') sheet.evictions.set(row.job, row.started);
      if (row.outcome === 'Running') sheet.running++;
      if (row.otherOutcome && row.job.duration > 0) sheet.unknownOutcomes.add(quote(row.otherOutcome));
    }
    return [];
  }

  // These are read again at the end, when the other rows may have shown what they mean.
  const ambiguous: [cells: string[], line: number, header: Header][] = [];
  let header: Header | undefined;
  try {
    eachRow(text, name, (cells, line) => {
      if (header && isBlank(cells)) return;
      if (!header || isHeader(cells, header)) {
        header = readHeader(cells, `${name}:${line}`);
        for (const column of header.unknown) sheet.unknownColumns.add(column);
        return;
      }
      const stray = cells.slice(header.width).find((cell) => cell !== '');
      if (stray !== undefined) {
        refuse(line, [
          `${quote(stray)} is past the last column; put quotation marks around a cell that has the delimiter in it`,
        ]);
        return;
      }
      const faults = take(cells, line, header);
      const certain = faults.filter(({ isAmbiguous }) => !isAmbiguous);
      // A job that is named "total" has no faults.
      if (certain.length > 0 && isTotal(cells)) sheet.totals++;
      else if (certain.length > 0) refuseCells(line, certain);
      else if (faults.length > 0) ambiguous.push([cells, line, header]);
    });
    for (const [cells, line, itsHeader] of ambiguous) {
      const faults = take(cells, line, itsHeader);
      if (faults.length > 0) refuseCells(line, faults);
      // One fix mends the whole column, so one row is enough to show.
      if (faults.some(({ isAmbiguous }) => isAmbiguous)) break;
    }
  } catch (error) {
    mistakes.take(error);
  }
  mistakes.throwIfAny();
  return sheet;
}
