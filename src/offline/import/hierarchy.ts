import type { Conversion } from './conversion.ts';
import type { Source } from './reading.ts';

export interface Hierarchy<T> {
  members: Source<T>[];
  /** A name and then its ancestors, up to the root. A parent need not be a member. */
  lineageOf: (name: string) => string[];
}

/** The trees that some objects form. One that is its own ancestor is a mistake, and is left out. */
export function hierarchyOf<T>(
  sources: readonly Source<T>[],
  parentOf: (source: Source<T>) => string | undefined,
  { mistakes }: Conversion,
): Hierarchy<T> {
  const parents = new Map(sources.map((source) => [source.name, parentOf(source)]));
  const lineageOf = (name: string) => {
    const lineage = new Set([name]);
    // The loop also visits what it adds, and so ends at a root, or where a cycle closes.
    for (const one of lineage) lineage.add(parents.get(one) ?? one);
    return [...lineage];
  };
  const inCycles = sources.filter(({ name }) => parents.get(lineageOf(name).at(-1) ?? name) === name);
  for (const { name, input } of inCycles)
    mistakes.add(
      input.where(['spec']),
      `its parents form a cycle: ${[...lineageOf(name), name].join(', ')}; remove one`,
    );
  for (const { name } of inCycles) parents.delete(name);
  return { members: sources.filter(({ name }) => parents.has(name)), lineageOf };
}
