// What goes when there are too many rows: the oldest of the namespaces that have most, so that none can push out another's.
import { z } from 'zod';
import { seconds } from './unit.ts';

/** Rows of one namespace that were dropped, and when the first and the last of them had ended. */
export const dropped = z.object({ namespace: z.string(), rows: z.int(), from: seconds, to: seconds });
export type Dropped = z.infer<typeof dropped>;

/** One entry for each namespace. */
export function sumDropped(all: Iterable<Dropped>): Dropped[] {
  const sums = new Map<string, Dropped>();
  for (const { namespace, rows, from, to } of all) {
    const sum = sums.get(namespace) ?? { rows: 0, from, to };
    sums.set(namespace, {
      namespace,
      rows: sum.rows + rows,
      from: Math.min(sum.from, from),
      to: Math.max(sum.to, to),
    });
  }
  return [...sums.values()];
}

/** Past a bound, rows go until this much of it is left, so that the work is seldom done. */
const AFTER_TRIMMING = 0.9;

/** How many bytes each namespace must give up. Every one keeps up to the same amount, as large as the bound allows. */
export function excessOf(bytes: ReadonlyMap<string, number>, bound: number): Map<string, number> {
  const sizes = [...bytes.values()].sort((a, b) => a - b);
  if (sizes.reduce((sum, size) => sum + size, 0) <= bound) return new Map();
  let [room, level] = [bound * AFTER_TRIMMING, 0];
  for (const [i, size] of sizes.entries()) {
    level = room / (sizes.length - i);
    if (size > level) break;
    room -= size;
  }
  return new Map(
    [...bytes].flatMap(([namespace, size]) => (size > level ? [[namespace, size - level]] : [])),
  );
}

/** Splits items, which have the oldest first, into those that stay and those that go. It lowers `excess` by the latter. */
export function takeExcess<T>(
  items: Iterable<T>,
  excess: Map<string, number>,
  sizeOf: (item: T) => { namespace: string; bytes: number },
): { kept: T[]; taken: T[] } {
  const [kept, taken]: [T[], T[]] = [[], []];
  for (const item of items) {
    const { namespace, bytes } = sizeOf(item);
    const left = excess.get(namespace);
    (left === undefined ? kept : taken).push(item);
    if (left !== undefined && left > bytes) excess.set(namespace, left - bytes);
    else excess.delete(namespace);
  }
  return { kept, taken };
}

export const droppedOf = ({ namespace, ended }: { namespace: string; ended: number }): Dropped => ({
  namespace,
  rows: 1,
  from: ended,
  to: ended,
});

export function addBytes(totals: Map<string, number>, namespace: string, bytes: number): void {
  const total = (totals.get(namespace) ?? 0) + bytes;
  if (total > 0) totals.set(namespace, total);
  else totals.delete(namespace);
}
