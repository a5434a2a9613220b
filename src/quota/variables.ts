import { lazy } from '../api/collections.ts';
import type { JsonObject } from '../api/object.ts';
import { amountToNanos, type Amounts } from '../api/quantity.ts';
import type { TypeMeta } from '../api/resource.ts';
import { toUnstructured } from '../api/unstructured.ts';
import type { Variables } from '../cel/compiler.ts';
import { Quantity, toCel } from '../cel/values.ts';
import type { Namespace } from './namespace.ts';

/**
 * This is a class because V8 allocates an object literal's getters in old space, where they would keep each
 * pod alive until a full garbage collection.
 */
class LazyVariables {
  readonly [name: string]: unknown;

  constructor(
    private readonly readTrigger: () => unknown,
    private readonly readRequests: () => unknown,
    private readonly namespace: Namespace | undefined,
    readonly request: unknown,
  ) {}

  get trigger(): unknown {
    return this.readTrigger();
  }

  get podRequests(): unknown {
    return this.readRequests();
  }

  get namespaceObject(): unknown {
    return this.namespace?.cel() ?? null;
  }
}

/** The CEL variables for one object. Each is converted when an expression first reads it, and only once. */
export function variablesOf(object: JsonObject, type: TypeMeta, requests?: Amounts, request?: JsonObject) {
  const trigger = lazy(() => toCel(toUnstructured(object, type)));
  const podRequests = lazy(
    () => new Map([...(requests ?? [])].map(([name, amount]) => [name, new Quantity(amountToNanos(amount))])),
  );
  return (namespace: Namespace | undefined): Variables =>
    new LazyVariables(trigger, podRequests, namespace, request && toCel(request));
}
