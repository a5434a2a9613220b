// From text to rows of cells, from the header down.
import { CsvError, parse, type Options } from 'csv-parse/sync';
import { InputError } from '../input/input-error.ts';
import { countHeadings, NEEDED, SURE_HEADINGS } from './header.ts';

export const MAX_ROWS = 1_000_000;
const MAX_ROW_LENGTH = 65_536;
const MAX_TITLE_LINES = 100;

const DELIMITERS = [',', ';', '\t', '|'];
const LINE_END = /\r\n|\r|\n/g;
const DIALECT: Options = {
  record_delimiter: ['\r\n', '\n', '\r'],
  relax_column_count: true,
  relax_quotes: true,
  skip_empty_lines: true,
  trim: true,
  max_record_size: MAX_ROW_LENGTH,
};

const BAD_QUOTE =
  'has a quotation mark that is not closed at the end of its cell; close it, and double any that is part of the text';
const LONG_ROW = `has a row of more than ${MAX_ROW_LENGTH} characters; look for a quotation mark that is not closed`;

interface Start {
  offset: number;
  line: number;
  delimiter: string;
}

function firstRowOf(text: string, delimiter: string): string[] {
  try {
    return parse(text, { ...DIALECT, delimiter, skip_empty_lines: false, to: 1 })[0] ?? [];
  } catch (error) {
    // A title need not be valid CSV.
    if (error instanceof CsvError) return [];
    throw error;
  }
}

/** The header shows the delimiter, so a `sep=` line is one more line of the title. */
function findHeader(text: string, name: string): Start {
  let best: (Start & { count: number }) | undefined;
  const lineEnds = text.matchAll(LINE_END);
  for (let offset = 0, line = 1; line <= MAX_TITLE_LINES + 1; line++) {
    for (const delimiter of DELIMITERS) {
      const count = countHeadings(firstRowOf(text.slice(offset, offset + MAX_ROW_LENGTH), delimiter));
      if (count > (best?.count ?? 0)) best = { offset, line, delimiter, count };
    }
    const end = lineEnds.next();
    if (end.done || (best?.count ?? 0) >= SURE_HEADINGS) break;
    offset = end.value.index + end.value[0].length;
  }
  if (best) return best;
  throw new InputError(
    name,
    `has no header; begin it with a line such as ${NEEDED.join(',')}, with commas, semicolons or tabs`,
  );
}

/** A spreadsheet may save every empty row of its sheet, and those must not count against the limit. */
function withoutEmptyEnd(text: string): string {
  let end = text.length;
  while (end > 0 && ',;\t \r\n'.includes(text.charAt(end - 1))) end--;
  return text.slice(0, end);
}

/** Takes a small part of the time that parsing would. */
function checkSize(table: string, name: string, headerLine: number): void {
  let rows = -1;
  for (const { 0: row, index } of table.matchAll(/[^\r\n]+/g)) {
    if (++rows > MAX_ROWS)
      throw new InputError(name, `has more than ${MAX_ROWS} rows; replay a shorter period`);
    if (row.length <= MAX_ROW_LENGTH) continue;
    throw new InputError(`${name}:${headerLine + countLineEnds(table.slice(0, index))}`, LONG_ROW);
  }
}

function countLineEnds(text: string): number {
  let count = 0;
  for (const ends = text.matchAll(LINE_END); !ends.next().done;) count++;
  return count;
}

/** Gives the header first. A row's line is the one that it begins on. */
export function eachRow(text: string, name: string, take: (cells: string[], line: number) => void): void {
  const { offset, line: headerLine, delimiter } = findHeader(text, name);
  const table = withoutEmptyEnd(text.slice(offset));
  checkSize(table, name, headerLine);
  // The library counts a CRLF within a cell as two lines, so its count only says which rows span several.
  let [linesOfRows, countedByLibrary] = [0, 0];
  const onRecord: Options['on_record'] = (cells, { lines, empty_lines: emptyLines }) => {
    const line = headerLine + linesOfRows++ + emptyLines;
    if (lines - emptyLines > countedByLibrary + 1) {
      // The library keeps an opening quote that was not closed properly, with all the rows up to the next one.
      if (cells.some((cell) => /^".*[\r\n]/.test(cell))) throw new InputError(`${name}:${line}`, BAD_QUOTE);
      linesOfRows += countLineEnds(cells.join());
    }
    countedByLibrary = lines - emptyLines;
    take(cells, line);
    return null;
  };
  try {
    parse(table, { ...DIALECT, delimiter, on_record: onRecord });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const line = headerLine + linesOfRows + Number(error.empty_lines);
    throw new InputError(`${name}:${line}`, error.code === 'CSV_MAX_RECORD_SIZE' ? LONG_ROW : BAD_QUOTE);
  }
}
