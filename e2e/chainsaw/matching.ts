import { compile, TreeInterpreter } from '@jmespath-community/jmespath';
import { isObject } from '../../src/api/object.ts';

const expressionIn = (text) => (typeof text === 'string' ? /^\((.*)\)$/s.exec(text)?.[1] : undefined);

function evaluate(expression, node, variables) {
  try {
    return TreeInterpreter.withScope(variables).visit(compile(expression), node ?? null);
  } catch (cause) {
    // A function given null is a mismatch for now: the field may yet appear.
    if (/invalid.type/i.test(cause.message)) return undefined;
    throw new Error(`(${expression}): ${cause.message}`, { cause });
  }
}

/** Replaces each `(expression)` value in a resource with its result. */
export function expand(value, variables) {
  if (Array.isArray(value)) return value.map((item) => expand(item, variables));
  if (isObject(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expand(item, variables)]));
  return expressionIn(value) ? evaluate(expressionIn(value), null, variables) : value;
}

/** How `actual` differs. Maps match as subsets, arrays by length and order, and a `(key)` is JMESPath on the current node. */
export function mismatches(expected, actual, variables, path = '') {
  if (Array.isArray(expected)) {
    if (!Array.isArray(actual) || actual.length !== expected.length)
      return [`${path}: expected ${expected.length} items, found ${JSON.stringify(actual)}`];
    return expected.flatMap((item, i) => mismatches(item, actual[i], variables, `${path}[${i}]`));
  }
  if (isObject(expected)) {
    if (Object.keys(expected).length === 0 && !isObject(actual)) return [`${path}: expected a map`];
    return Object.entries(expected).flatMap(([key, value]) => {
      if (/^[~\\]|->/.test(key))
        throw new Error(`the key ${key} uses a modifier that this runner does not support`);
      const found = expressionIn(key) ? evaluate(expressionIn(key), actual, variables) : actual?.[key];
      return mismatches(value, found, variables, `${path}.${key}`);
    });
  }
  const wanted = expressionIn(expected) ? evaluate(expressionIn(expected), actual, variables) : expected;
  return wanted === (actual ?? null)
    ? []
    : [`${path}: expected ${JSON.stringify(wanted)}, found ${JSON.stringify(actual)}`];
}
