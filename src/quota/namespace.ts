import { lazy } from '../api/collections.ts';
import { metadataOf, type JsonObject, type StringMap } from '../api/object.ts';
import { NAMESPACES, typeMetaOf } from '../api/resource.ts';
import { toUnstructured } from '../api/unstructured.ts';
import { toCel } from '../cel/values.ts';

/**
 * One version of a namespace. Each change makes a new object, so results can be cached in a WeakMap by it.
 */
export interface Namespace {
  name: string;
  labels?: StringMap;
  /** The value of the CEL variable `namespaceObject`. */
  cel(): unknown;
}

export function namespaceOf(object: JsonObject): Namespace {
  const { name, labels } = metadataOf(object);
  const unstructured = toUnstructured(object, typeMetaOf(NAMESPACES));
  delete unstructured.metadata.managedFields;
  return { name, labels, cel: lazy(() => toCel(unstructured)) };
}
