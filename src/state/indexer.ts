import type { ObjectIdentity, JsonObject } from '../api/object.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import type { NamespacedName } from '../api/resource.ts';

/** Keeps what one part of the view needs from the objects of a kind. */
export interface Indexer<T extends NamespacedName = NamespacedName> {
  /**
   * Extracts a record from an object, so that the object can be freed. It must not change the index: a list
   * may yet fail.
   */
  read(object: JsonObject, identity: ObjectIdentity): T;
  store(record: T): void;
  /** `version` is a resourceVersion at which the object is known to be gone. */
  remove(named: NamespacedName, version: ResourceVersion): void;
  listKeys(): NamespacedName[];
}

/** An indexer for a cluster-scoped kind whose objects are kept by name. */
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
