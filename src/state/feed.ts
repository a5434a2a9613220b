import type { JsonObject, Metadata } from '../api/object.ts';

export type Named = Pick<Metadata, 'namespace' | 'name'>;

/** One consumer of a kind's objects. */
export interface Feed {
  /** Takes what it needs from an object now, so that the object can be freed, and gives the step that stores it. */
  read(object: JsonObject, meta: Metadata): () => void;
  /** `version` is one at which the object is known to be gone. */
  remove(named: Named, version: number): void;
  held(): Iterable<Named>;
}

/** The feed of a cluster-scoped kind that is stored by name. */
export function feedOf<T>(
  parse: (object: JsonObject) => T,
  names: () => Iterable<string>,
  set: (name: string, value: T | undefined) => void,
): Feed {
  return {
    read(object, { name }) {
      const value = parse(object);
      return () => {
        set(name, value);
      };
    },
    remove({ name }) {
      set(name, undefined);
    },
    held: () => [...names()].map((name) => ({ namespace: '', name })),
  };
}
