import { LRUCache } from 'lru-cache';

/** The value under `key`, made and stored first if there is none. */
export function getOrCreate<K, V>(
  map: { get(key: K): V | undefined; set(key: NoInfer<K>, value: NoInfer<V>): unknown },
  key: K,
  make: () => NoInfer<V>,
): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, [T, ...T[]]> {
  const groups = new Map<K, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Computes a value when it is first asked for. */
export function lazy<T>(compute: () => T): () => T {
  let cell: { value: T } | undefined;
  return () => (cell ??= { value: compute() }).value;
}

/**
 * A map from a key to a set of values. To save memory, a key with one value, which is most of them, has no
 * Set.
 */
export class Index<V extends object> {
  readonly #lone = new Map<string, V>();
  readonly #sets = new Map<string, Set<V>>();

  add(key: string, value: V): void {
    const first = this.#lone.get(key);
    if (!first && !this.#sets.has(key)) this.#lone.set(key, value);
    else getOrCreate(this.#sets, key, () => new Set(first && [first])).add(value);
    if (first) this.#lone.delete(key);
  }

  delete(key: string, value: V): void {
    if (this.#lone.get(key) === value) this.#lone.delete(key);
    const set = this.#sets.get(key);
    if (set?.delete(value) && set.size === 0) this.#sets.delete(key);
  }

  get(key: string): V[] {
    const lone = this.#lone.get(key);
    return lone ? [lone] : [...(this.#sets.get(key) ?? [])];
  }

  /** As `get`, without a copy. The index must not change meanwhile. */
  each(key: string): Iterable<V> {
    return this.#sets.get(key) ?? this.get(key);
  }

  has(key: string): boolean {
    return this.#lone.has(key) || this.#sets.has(key);
  }

  keys(): string[] {
    return [...this.#lone.keys(), ...this.#sets.keys()];
  }
}

/** How many characters of keys an Interner holds. A tenant can make a value large, and it must not outlast its object by much. */
const MAX_INTERNED_LENGTH = 2 ** 21;

/** Deduplicates values that many objects repeat, to save memory. Callers must not modify a shared value. */
export class Interner<V extends object | string> {
  readonly #known: LRUCache<string, V>;

  /** It remembers the `max` values that were last used. */
  constructor(max = 1024) {
    this.#known = new LRUCache({
      max,
      maxSize: MAX_INTERNED_LENGTH,
      sizeCalculation: (_, key) => key.length + 1,
    });
  }

  share(value: V, key = typeof value === 'string' ? value : JSON.stringify(value)): V {
    return this.shareLazily(key, () => value);
  }

  /** For a value that takes more work to make than its key. */
  shareLazily(key: string, make: () => V): V {
    return getOrCreate(this.#known, key, make);
  }
}
