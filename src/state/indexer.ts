import type { ObjectIdentity, JsonObject } from '../api/object.ts';
import type { NamespacedName } from '../api/resource.ts';

/** One consumer of a kind's objects. */
export interface Indexer<T extends NamespacedName = NamespacedName> {
  /** Takes what it needs from an object now, so that the object can be freed. It changes nothing. */
  read(object: JsonObject, identity: ObjectIdentity): T;
  store(record: T): void;
  /** `version` is one at which the object is known to be gone. */
  remove(named: NamespacedName, version: number): void;
  listKeys(): NamespacedName[];
}

/** The feed of a cluster-scoped kind that is stored by name. */
export function indexerByName<V>(
  parse: (object: JsonObject) => V,
  names: () => Iterable<string>,
  set: (name: string, value: V | undefined) => void,
): Indexer<NamespacedName & { value: V }> {
  return {
    read: (object, { name }) => ({ namespace: '', name, value: parse(object) }),
    store({ name, value }) {
      set(name, value);
    },
    remove({ name }) {
      set(name, undefined);
    },
    listKeys: () => [...names()].map((name) => ({ namespace: '', name })),
  };
}
