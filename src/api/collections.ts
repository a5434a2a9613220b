/** The value under `key`, made and stored first if there is none. */
export function ensure<K, V>(
  map: { get(key: K): V | undefined; set(key: NoInfer<K>, value: NoInfer<V>): unknown },
  key: K,
  make: () => NoInfer<V>,
): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = make()));
  return value;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) ensure(groups, keyOf(item), (): T[] => []).push(item);
  return groups;
}

/** Computes a value when it is first asked for. */
export function lazy<T>(compute: () => T): () => T {
  let cell: { value: T } | undefined;
  return () => (cell ??= { value: compute() }).value;
}

/** Sets of values by key, which forgets a key with its last value. */
export class Index<V> {
  readonly #sets = new Map<string, Set<V>>();

  add(key: string, value: V): void {
    ensure(this.#sets, key, () => new Set<V>()).add(value);
  }

  delete(key: string, value: V): void {
    const set = this.#sets.get(key);
    if (set?.delete(value) && set.size === 0) this.#sets.delete(key);
  }

  get(key: string): V[] {
    return [...(this.#sets.get(key) ?? [])];
  }

  count(key: string): number {
    return this.#sets.get(key)?.size ?? 0;
  }

  keys(): Iterable<string> {
    return this.#sets.keys();
  }
}
