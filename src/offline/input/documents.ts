import {
  isCollection,
  isMap,
  isNode,
  isScalar,
  LineCounter,
  parseAllDocuments,
  type Document,
  type ScalarTag,
  type YAMLError,
} from 'yaml';
import { isObject, messageOf, type Path } from '../../api/object.ts';
import { MAX_DEPTH } from '../../server/body.ts';
import { InputError } from './input-error.ts';

/** One YAML or JSON document. `where` gives the file and line of a field. */
export interface Located<T = unknown> {
  value: T;
  where: (path?: Path) => string;
}

/** How many values aliases may add to one document. This stops a "billion laughs" input. */
const MAX_EXPANSION = 1_000_000;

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
  DUPLICATE_KEY: 'this key is already in its map; remove one of the two',
  RESOURCE_EXHAUSTION: `is nested more than ${MAX_DEPTH} levels deep`,
};

/**
 * The offset of each value in a stream of concatenated JSON. Any other text is a single part, at offset 0.
 */
function partsOf(text: string): number[] {
  if (!/^\s*[[{]\s*["{\]}]/.test(text)) return [0];
  const starts: number[] = [];
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"|[^\s"]/g)) {
    const opens = token === '{' || token === '[';
    if (depth === 0 && !opens) return [0];
    if (opens && depth++ === 0) starts.push(index);
    if (token === '}' || token === ']') depth--;
  }
  return starts;
}

/** Refuses very deep nesting before parsing, because the YAML parser is slow on it. */
function checkNesting(text: string, name: string): void {
  const run = new RegExp(`(?:[[{]\\s*(?:"?[\\w.-]*"?\\s*:\\s*)?|- +){${MAX_DEPTH}}`).exec(text);
  if (run)
    throw new InputError(
      `${name}:${text.slice(0, run.index).split('\n').length}`,
      FIXES.RESOURCE_EXHAUSTION ?? '',
    );
}

/**
 * Deep-copies a value, expanding aliases within a budget. Null fields are dropped, as the API server drops
 * them.
 */
function expand(value: unknown, budget: { left: number }, depth = 0): unknown {
  if (depth > MAX_DEPTH) throw new Error(FIXES.RESOURCE_EXHAUSTION);
  if (--budget.left < 0) throw new Error(`its aliases expand to more than ${MAX_EXPANSION} values`);
  if (Array.isArray(value)) return value.map((item) => expand(item, budget, depth + 1));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, item]) =>
      item === null ? [] : [[key, expand(item, budget, depth + 1)]],
    ),
  );
}

/** The offset of a field's key in the text, or of its nearest ancestor that is written there. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.find(({ key }) => isScalar(key) && String(key.value) === step)
      : undefined;
    node = isCollection(node) ? node.get(step, true) : undefined;
    const marker: unknown = pair?.key ?? node;
    if (isNode(marker)) offset = marker.range?.[0] ?? offset;
  }
  return offset;
}

export function parseDocuments(text: string, name: string): Located[] {
  checkNesting(text, name);
  let firstLine = 0;
  return partsOf(text).flatMap((start, i, starts) => {
    const lineCounter = new LineCounter();
    const part = text.slice(i === 0 ? 0 : start, starts[i + 1]);
    const before = firstLine;
    firstLine += part.split('\n').length - 1;
    const at = (offset: number) => `${name}:${before + lineCounter.linePos(offset).line}`;
    const documents = parseAllDocuments(part, {
      merge: true,
      prettyErrors: false,
      lineCounter,
      logLevel: 'error',
      customTags: (tags) => [...KUBECTL_TAGS, ...tags],
    });
    return [...documents].map((document) => {
      const [error] = document.errors;
      if (error)
        throw new InputError(
          at(error.pos[0]),
          FIXES[error.code] ?? `${error.message}; check the indentation and quoting here`,
        );
      const where = (path: Path = []) => at(offsetOf(document, path));
      try {
        return {
          value: expand(document.toJS({ maxAliasCount: 10_000 }), { left: part.length + MAX_EXPANSION }),
          where,
        };
      } catch (cause) {
        throw new InputError(where(), messageOf(cause));
      }
    });
  });
}
