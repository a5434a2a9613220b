// What gets into YAML by pasting. The parser's own message would not name it, and some of it even parses.
import { visit, type Document } from 'yaml';
import { InputError } from './input-error.ts';

const ODD_SPACE = '[\\u00a0\\u2000-\\u200b\\u202f\\u3000]';
/** From the start of a line to where its first key or value begins. */
const LEAD = '^ *(?:- +)*';

const UNQUOTED_TEMPLATE =
  'has {{ outside quotes; put the value in quotes, or if this is a chart, pipe in the output of helm template';

const JOINED = 'has a byte order mark, as joined files do; give each file its own -f';

const STRAYS = [
  { pattern: /^(?:```|~~~)/gm, cause: 'is a Markdown code fence; remove it, and the one that goes with it' },
  {
    pattern: new RegExp(`${LEAD}(?:-|[\\w./-]+:)?${ODD_SPACE}`, 'gm'),
    cause: 'has a non-breaking or other special space where YAML needs a plain one; type it again',
  },
  { pattern: new RegExp(`${LEAD}(?:[\\w./-]+: +)?\\{\\{`, 'gm'), cause: UNQUOTED_TEMPLATE },
  { pattern: /\uFEFF/g, cause: JOINED },
];

/** The parser would not see the lines of a file with these, and could take all of it for one comment. */
const UNREADABLE = [
  { pattern: /\0/, cause: 'has NUL bytes, as UTF-16 does without a byte order mark; save it as UTF-8' },
  { pattern: /\r(?!\n)/, cause: 'has a line that ends in a lone CR; save it with LF or CRLF line endings' },
  // Here the mark hides where one object ends and the next begins.
  { pattern: /^\uFEFF|\uFEFF---/m, cause: JOINED },
];

export function assertReadable(text: string, name: string): void {
  for (const { pattern, cause } of UNREADABLE) {
    const offset = text.search(pattern);
    if (offset >= 0) throw new InputError(`${name}:${text.slice(0, offset).split('\n').length}`, cause);
  }
}

/** The first stray text of each sort in one document, which starts at `start`. Quoted and block text may hold anything. */
export function strayTextIn(
  document: Document,
  text: string,
  start: number,
): { offset: number; cause: string }[] {
  return STRAYS.flatMap(({ pattern, cause }) => {
    const offsets = [...text.matchAll(pattern)].map(
      ({ 0: found, index }) => start + index + found.length - 1,
    );
    if (offsets.length === 0) return [];
    const isQuoted = new Uint8Array(text.length);
    visit(document, {
      Scalar(_, { type, range }) {
        if (type !== 'PLAIN' && range) isQuoted.fill(1, range[0] - start, range[1] - start);
      },
    });
    const offset = offsets.find((one) => !isQuoted[one - start]);
    return offset === undefined ? [] : [{ offset, cause }];
  });
}
