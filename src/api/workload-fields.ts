// Reads and builds workloads, which are of kinds whose schemas Berth does not have.
import { isObject, valueAt, type JsonObject, type Path } from './object.ts';
import type { Resource } from './resource.ts';

/** An object that another names. It is in the same namespace, if it has one. */
export interface NamedObject {
  resource: Resource;
  name: string;
}

/** A workload that another's controller makes. `from` is the part of the other that describes it. */
export interface MadeWorkload {
  object: JsonObject & { apiVersion: string; kind: string };
  from: Path;
}

export const numberAt = <T>(object: unknown, path: Path, fallback: T): number | T => {
  const value = valueAt(object, path);
  return typeof value === 'number' ? Math.trunc(value) : fallback;
};

export function textAt(object: unknown, path: Path): string | undefined {
  const value = valueAt(object, path);
  return typeof value === 'string' && value !== '' ? value : undefined;
}

export function objectAt(object: unknown, path: Path): JsonObject {
  const value = valueAt(object, path);
  return isObject(value) ? value : {};
}

export function objectsAt(object: unknown, path: Path): JsonObject[] {
  const value = valueAt(object, path);
  return Array.isArray(value) ? value.filter(isObject) : [];
}

/** The paths of the items of a list, or of the values of a map. */
export function pathsIn(object: JsonObject, path: Path): Path[] {
  const value = valueAt(object, path);
  const steps: Path = Array.isArray(value) ? [...value.keys()] : isObject(value) ? Object.keys(value) : [];
  return steps.map((step) => [...path, step]);
}

export const annotationOf = (object: unknown, key: string): unknown =>
  valueAt(object, ['metadata', 'annotations', key]);

export const hasCondition =
  (...types: unknown[]) =>
  (object: JsonObject): boolean =>
    objectsAt(object, ['status', 'conditions']).some(
      ({ type, status }) => types.includes(type) && status === 'True',
    );

const isNamedList = (value: unknown): value is JsonObject[] =>
  Array.isArray(value) && value.every((item) => textAt(item, ['name']) !== undefined);

/** As a strategic merge patch does: maps merge, lists of named items merge by name, and anything else is replaced. */
export function patched(base: JsonObject, patch: JsonObject): JsonObject {
  const result = new Map(Object.entries(base));
  for (const [key, value] of Object.entries(patch)) {
    const old = result.get(key);
    if (isObject(old) && isObject(value)) result.set(key, patched(old, value));
    else if (isNamedList(old) && isNamedList(value)) {
      const items = new Map(old.map((item) => [item.name, item]));
      for (const item of value) items.set(item.name, patched(items.get(item.name) ?? {}, item));
      result.set(key, [...items.values()]);
    } else if (value !== undefined && value !== null) result.set(key, value);
  }
  return Object.fromEntries(result);
}

/** A kind that holds part of the pod templates of the workloads which name it. */
export const runtimeKind = (group: string, kind: string, namespaced: boolean): Resource => ({
  group,
  version: 'v1alpha1',
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced,
});
