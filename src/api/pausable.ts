/** Work that can be long yields `undefined` now and then, so that its caller can let admissions run. */
export type Pausable<T> = Generator<undefined, T>;

/** Like `getOrCreate`, for a value whose making can pause. */
export function* getOrMake<K, V>(map: Map<K, V>, key: K, make: () => Pausable<V>): Pausable<V> {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = yield* make()));
  return value;
}

/** Runs pausable work to its end, for a caller that has nothing else to do meanwhile. */
export function withoutPausing<T>(work: Pausable<T>): T {
  for (;;) {
    const next = work.next();
    if (next.done) return next.value;
  }
}
