import type { Identity, JsonObject } from '../api/object.ts';
import type { Named } from '../api/resource.ts';

/** One consumer of a kind's objects. */
export interface Feed<T extends Named = Named> {
  /** Takes what it needs from an object now, so that the object can be freed. It changes nothing. */
  read(object: JsonObject, identity: Identity): T;
  store(record: T): void;
  /** `version` is one at which the object is known to be gone. */
  remove(named: Named, version: number): void;
  held(): Named[];
}

/** The feed of a cluster-scoped kind that is stored by name. */
export function feedOf<V>(
  parse: (object: JsonObject) => V,
  names: () => Iterable<string>,
  set: (name: string, value: V | undefined) => void,
): Feed<Named & { value: V }> {
  return {
    read: (object, { name }) => ({ namespace: '', name, value: parse(object) }),
    store({ name, value }) {
      set(name, value);
    },
    remove({ name }) {
      set(name, undefined);
    },
    held: () => [...names()].map((name) => ({ namespace: '', name })),
  };
}
