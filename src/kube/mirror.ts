import { identityOf, type JsonObject } from '../api/object.ts';
import { nameKey } from '../api/resource.ts';
import type { ApiError } from './api-error.ts';
import type { Sink } from './reflector.ts';

const keyOf = (object: JsonObject): string => nameKey(identityOf(object));

/** A plain copy of a few objects, each in the form that `read` gives it. */
export class Mirror<T> implements Sink {
  #items?: Map<string, T>;
  #fault?: ApiError;

  constructor(
    private readonly read: (object: JsonObject) => T,
    private readonly onChange: () => unknown,
  ) {}

  /** Why the copy cannot be relied on, if it cannot. */
  get whyStopped(): string | undefined {
    return this.#fault?.message ?? (this.#items ? undefined : 'waiting for a first list');
  }

  values(): T[] {
    return [...(this.#items?.values() ?? [])];
  }

  beginList() {
    const items = new Map<string, T>();
    return {
      add: (object: JsonObject) => void items.set(keyOf(object), this.read(object)),
      commit: () => {
        this.#items = items;
        this.onChange();
      },
    };
  }

  upsert(object: JsonObject): void {
    this.#items?.set(keyOf(object), this.read(object));
    this.onChange();
  }

  remove(object: JsonObject): void {
    this.#items?.delete(keyOf(object));
    this.onChange();
  }

  bookmark(): void {
    // It has no use for versions.
  }

  setFault(fault: ApiError | undefined): void {
    this.#fault = fault;
  }
}
