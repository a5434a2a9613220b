import { FORMULA_START } from '../../history/jobs-csv.ts';
import { AmbiguousCell, CellError, quote } from './cell-error.ts';
import type { Column, Header } from './header.ts';

/** No number, time or namespace is longer, and the patterns that read them are not all linear. */
export const MAX_VALUE_LENGTH = 100;

/** What databases, pandas, R and Slurm write for an empty cell. */
const NOTHING = new Set('- – — n/a #n/a na <na> nan nat null \\n none <none> unknown'.split(' '));
/** What an East Asian keyboard types. Normalizing the whole text would also make 10² into 102. */
const FULL_WIDTH = /[！-～]/g;

export interface Fault {
  column: Column;
  cause: string;
  /** Another row may yet show how to read it. */
  isAmbiguous: boolean;
}

/** One row's cells, and what was wrong with those that were asked for. */
export class Cells {
  readonly faults: Fault[] = [];
  readonly #cells: readonly string[];
  readonly #columns: Header['columns'];

  constructor(cells: readonly string[], { columns }: Header) {
    this.#cells = cells;
    this.#columns = columns;
  }

  text(column: Column): string | undefined {
    const heading = this.#columns[column];
    const text = (heading && this.#cells[heading.index]?.trim()) ?? '';
    if (text === '') return undefined;
    return text.startsWith("'") && FORMULA_START.test(text.slice(1)) ? text.slice(1) : text;
  }

  /** As `text`, for a column in which a word such as `null` cannot be a name. */
  filled(column: Column): string | undefined {
    const text = this.text(column);
    return text && !NOTHING.has(text.toLowerCase()) ? text : undefined;
  }

  /** `ifEmpty` says what to do about an empty cell, where one is a mistake. */
  value<T>(column: Column, read: (text: string) => T, ifEmpty?: string): T | undefined {
    const text = this.filled(column);
    try {
      if (text === undefined) {
        if (ifEmpty) this.refuse(column, `has no value; ${ifEmpty}`);
        return undefined;
      }
      if (text.length > MAX_VALUE_LENGTH)
        throw new CellError('is too long; check that it is in the right column');
      return read(text.replace(FULL_WIDTH, (char) => char.normalize('NFKC')));
    } catch (error) {
      if (!(error instanceof CellError)) throw error;
      this.refuse(column, `${quote(text ?? '')} ${error.message}`, error instanceof AmbiguousCell);
      return undefined;
    }
  }

  refuse(column: Column, cause: string, isAmbiguous = false): void {
    this.faults.push({ column, cause, isAmbiguous });
  }
}
