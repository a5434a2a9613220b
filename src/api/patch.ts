import { isDeepStrictEqual } from 'node:util';
import { isObject, valueAt, type JsonObject } from './object.ts';

export type Operation = { op: 'add'; path: string; value: unknown } | { op: 'remove'; path: string };

/**
 * A path through maps. Patches never address a list item: they replace the list or append to it, so no index
 * can go stale.
 */
export type Keys = readonly string[];

const pointer = (keys: Keys): string =>
  keys.map((key) => `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');

export const keysOf = (path: string): Keys =>
  path
    .split('/')
    .slice(1)
    .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));

/**
 * Returns a copy of `root` with the value at a path set, or removed if it is `undefined`. Everything off the
 * path is shared.
 */
export function withValue(root: unknown, [key, ...rest]: Keys, value: unknown): JsonObject {
  const entries = new Map(Object.entries(isObject(root) ? root : {}));
  if (key !== undefined) {
    const next = rest.length > 0 ? withValue(entries.get(key), rest, value) : value;
    if (next === undefined) entries.delete(key);
    else entries.set(key, next);
  }
  return Object.fromEntries(entries);
}

/**
 * Builds a JSON patch from explicit changes, not by diffing objects, so that it touches only the paths that
 * Berth names. Setting a value that is already there adds no operation.
 */
export class Patch {
  readonly operations: Operation[] = [];

  /** `object` is always the result of the operations so far. */
  constructor(public object: JsonObject) {}

  /** Applies operations that a Patch produced, and returns the resulting object. */
  static replay(object: JsonObject, operations: readonly Operation[]): JsonObject {
    const patch = new Patch(object);
    for (const operation of operations) {
      const keys = keysOf(operation.path);
      const value = operation.op === 'add' ? operation.value : undefined;
      if (Array.isArray(valueAt(patch.object, keys.slice(0, -1)))) patch.append(keys.slice(0, -1), value);
      else patch.set(keys, value);
    }
    return patch.object;
  }

  /** Creates any missing map on the way. `undefined` removes the key. */
  set(keys: Keys, value: unknown): void {
    if (isDeepStrictEqual(valueAt(this.object, keys), value)) return;
    const missing = keys.findIndex((_, i) => !isObject(valueAt(this.object, keys.slice(0, i + 1))));
    const added = missing < 0 ? keys : keys.slice(0, missing + 1);
    this.object = withValue(this.object, keys, value);
    this.operations.push(
      value === undefined
        ? { op: 'remove', path: pointer(keys) }
        : { op: 'add', path: pointer(added), value: valueAt(this.object, added) },
    );
  }

  append(keys: Keys, item: unknown): void {
    const list = valueAt(this.object, keys);
    if (!Array.isArray(list)) {
      this.set(keys, [item]);
      return;
    }
    this.object = withValue(this.object, keys, list.concat([item]));
    this.operations.push({ op: 'add', path: `${pointer(keys)}/-`, value: item });
  }

  annotate(key: string, value: string | undefined): void {
    this.set(['metadata', 'annotations', key], value);
  }
}
