import { lazy } from '../api/collections.ts';
import { metadataOf, type JsonObject, type StringMap } from '../api/object.ts';
import { NAMESPACES, typeMetaOf } from '../api/resource.ts';
import { toUnstructured } from '../api/unstructured.ts';
import { toCel } from '../cel/values.ts';

/** One version of a namespace. Results may be cached by its identity. */
export interface Namespace {
  name: string;
  labels?: StringMap;
  /** `namespaceObject`. */
  cel(): unknown;
}

export function namespaceOf(object: JsonObject): Namespace {
  const { name, labels } = metadataOf(object);
  const unstructured = toUnstructured(object, typeMetaOf(NAMESPACES));
  delete unstructured.metadata.managedFields;
  return { name, labels, cel: lazy(() => toCel(unstructured)) };
}
