import { isObject, isPlain } from '../api/object.ts';
import { formatAmount, nanosToAmount } from '../api/quantity.ts';

export class Quantity {
  constructor(readonly nanos: bigint) {}

  toString(): string {
    return formatAmount(nanosToAmount(this.nanos));
  }
}

/**
 * Whether a list item has only string values, as env vars, mounts and tolerations do. The CEL library can
 * read those as they are, which avoids copying most of a large pod.
 */
function needsNoCopy(item: unknown): boolean {
  if (!isObject(item)) return false;
  for (const key in item) if (typeof item[key] !== 'string' || key === 'constructor') return false;
  return true;
}

/**
 * JSON as CEL sees it. Whole numbers become ints, or `replicas * 2` would have no overload;
 * objects become Maps, so that a key such as `constructor` is a key like any other.
 */
export function toCel(value: unknown): unknown {
  if (typeof value === 'number') return Number.isInteger(value) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map((item: unknown) => (needsNoCopy(item) ? item : toCel(item)));
  if (!isObject(value)) return value;
  const map = new Map<string, unknown>();
  for (const key in value) map.set(key, toCel(value[key]));
  return map;
}

const isMap = (value: unknown) => value instanceof Map || isPlain(value);

/** A CEL map may be a Map or a plain object. This makes each a Map, so that equal values look alike. */
export function withMaps(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withMaps);
  if (!isMap(value)) return value;
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  return new Map(entries.map(([key, item]) => [key, withMaps(item)]));
}

export function typeName(value: unknown): string {
  if (value === null) return 'null';
  if (Array.isArray(value)) return 'a list';
  if (value instanceof Quantity) return 'a quantity';
  if (isMap(value)) return 'a map';
  const names: Record<string, string> = {
    string: 'a string',
    bigint: 'an int',
    number: 'a double',
    boolean: 'a bool',
  };
  return names[typeof value] ?? 'an optional or another composite value';
}
