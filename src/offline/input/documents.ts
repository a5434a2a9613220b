import {
  Composer,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  parseDocument,
  Parser,
  type CST,
  type Document,
  type DocumentOptions,
  type ParseOptions,
  type ScalarTag,
  type SchemaOptions,
  type YAMLError,
} from 'yaml';
import { isObject, messageOf, type Path } from '../../api/object.ts';
import { MAX_DEPTH } from '../../server/body.ts';
import { InputError, Mistakes } from './input-error.ts';
import { assertReadable, strayTextIn } from './stray-text.ts';
import { type Fault, resolveTree, TOO_DEEP } from './syntax-tree.ts';

/** One YAML or JSON document. `where` gives the file and line of a field. */
export interface Located<T = unknown> {
  value: T;
  where: (path?: Path) => string;
}

export interface ParsedDocument extends Located {
  warnings: string[];
}

/** How many values aliases may add to a file, besides one for each character. This stops a "billion laughs" input. */
const MAX_EXPANSION = 1_000_000;

/** A document this long may be a list, in which the lines of many objects are looked up. */
const LONG_DOCUMENT = 4096;

const tag = (name: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag => ({
  tag: `tag:yaml.org,2002:${name}`,
  default: true,
  test,
  resolve,
});

/** What kubectl reads beyond YAML 1.2. Full YAML 1.1 would differ from it in other ways, such as dates and `1:30`. */
const KUBECTL_TAGS = [
  tag('bool', /^(y|Y|yes|Yes|YES|on|On|ON)$/, () => true),
  tag('bool', /^(n|N|no|No|NO|off|Off|OFF)$/, () => false),
  tag('int', /^[-+]?0[0-7]+$/, (text) => parseInt(text, 8)),
  tag('int', /^[-+]?[1-9][0-9]*(_[0-9]+)+$/, (text) => Number(text.replaceAll('_', ''))),
];

const FIXES: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'a tab is used to indent; use spaces',
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

/**
 * The offset of each value in a stream of concatenated JSON. Any other text is a single part, at offset 0.
 */
function partsOf(text: string): number[] {
  if (!/^\s*[[{]\s*["{\]}]/.test(text)) return [0];
  const starts: number[] = [];
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|[^\s"]/g)) {
    const opens = token === '{' || token === '[';
    if (depth === 0 && !opens) return [0];
    if (opens && depth++ === 0) starts.push(index);
    if (token === '}' || token === ']') depth--;
  }
  return starts;
}

/** Refuses very deep nesting as soon as it is reached, because the YAML library is slow on it. */
function* tokensOf(
  text: string,
  lines: LineCounter,
  atOffset: (offset: number) => string,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document, and the scalar that is being read.
    if (parser.stack.length > MAX_DEPTH + 2) throw new InputError(atOffset(parser.offset), TOO_DEEP);
  }
  yield* parser.end();
}

/** Drops null fields, as the API server does. Aliases can nest a value more deeply than its text does. */
function withoutNulls(value: unknown, depth = 0): unknown {
  if (depth > MAX_DEPTH) throw new Error(TOO_DEEP);
  if (Array.isArray(value)) return value.map((item) => withoutNulls(item, depth + 1));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) =>
      item === null ? [] : [[key, withoutNulls(item, depth + 1)]],
    ),
  );
}

/** The offset of a field's key in the text, or of its nearest ancestor that is written there. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.findLast(({ key }) => isScalar(key) && String(key.value) === step)
      : undefined;
    node = isSeq(node) ? node.get(step, true) : pair?.value;
    const marker: unknown = pair?.key ?? node;
    if (isNode(marker)) offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

const OPTIONS = {
  merge: true,
  uniqueKeys: false,
  // A tag such as !!omap would give a Map, whose entries no later step sees.
  resolveKnownTags: false,
  prettyErrors: false,
  logLevel: 'error',
  customTags: (tags) => [...KUBECTL_TAGS, ...tags],
} satisfies ParseOptions & DocumentOptions & SchemaOptions;

/** One error brings others after it, so only the first counts, and the faults before it. */
function syntaxErrorsIn(document: Document, faults: Fault[]): Fault[] {
  const [error] = document.errors;
  if (!error) return faults;
  const [offset] = error.pos;
  return [
    ...faults.filter((fault) => fault.offset < offset),
    { offset, cause: FIXES[error.code] ?? `${error.message}; check the indentation and quoting here` },
  ];
}

/** A syntax tree is many times the size of its text, so a document is parsed again only to find a field's line. */
function documentsIn(
  text: string,
  at: (line: number) => string,
  mistakes: Mistakes,
  expansion: { left: number },
): ParsedDocument[] {
  const lineCounter = new LineCounter();
  const atOffset = (offset: number) => at(lineCounter.linePos(offset).line);
  const documents: ParsedDocument[] = [];
  let end = 0;
  for (const document of new Composer(OPTIONS).compose(tokensOf(text, lineCounter, atOffset))) {
    const [start, first] = [end, offsetOf(document, [])];
    end = document.range[2];
    const own = text.slice(start, end);
    let kept: Document | undefined;
    const where = (path: Path = []) => {
      if (path.length === 0) return atOffset(first);
      const reparsed = kept ?? parseDocument(own, OPTIONS);
      if (own.length > LONG_DOCUMENT) kept = reparsed;
      return atOffset(start + offsetOf(reparsed, path));
    };
    // Stray text is sought first, as that walks the tree, which resolving may make vast.
    const strays = strayTextIn(document, own, start);
    const { faults, repeatedKeys, growth } = resolveTree(document);
    const errors = strays.length > 0 ? strays : syntaxErrorsIn(document, faults);
    for (const { offset, cause } of errors) mistakes.add(atOffset(offset), cause);
    if (errors.length > 0) continue;
    try {
      if (growth > expansion.left)
        throw new Error(`the aliases of this file expand to more than ${MAX_EXPANSION} values`);
      expansion.left -= growth;
      const warnings = repeatedKeys.map(({ offset, cause }) => `${atOffset(offset)}: ${cause}`);
      documents.push({ value: withoutNulls(document.toJS()), where, warnings });
    } catch (cause) {
      mistakes.add(where(), messageOf(cause));
    }
  }
  return documents;
}

/** The documents that can be read. Without `collected`, it throws if any cannot. */
export function parseDocuments(text: string, name: string, collected?: Mistakes): ParsedDocument[] {
  assertReadable(text, name);
  const expansion = { left: MAX_EXPANSION + text.length };
  const mistakes = collected ?? new Mistakes();
  let firstLine = 0;
  const documents = partsOf(text).flatMap((start, i, starts) => {
    const part = text.slice(i === 0 ? 0 : start, starts[i + 1]);
    const before = firstLine;
    firstLine += part.split('\n').length - 1;
    return documentsIn(part, (line) => `${name}:${before + line}`, mistakes, expansion);
  });
  if (!collected) mistakes.throwIfAny();
  return documents;
}
