import { ensure, lazy } from '../api/collections.ts';
import type { JsonObject } from '../api/object.ts';
import { amountToNanos, type Amounts } from '../api/quantity.ts';
import type { TypeMeta } from '../api/resource.ts';
import { toUnstructured } from '../api/unstructured.ts';
import type { Variables } from '../cel/compiler.ts';
import { Quantity, toCel } from '../cel/values.ts';
import type { Namespace } from './namespace.ts';

/** The CEL variables for one object. Each is converted when an expression first reads it, and only once. */
export function variablesOf(object: JsonObject, type: TypeMeta, requests?: Amounts) {
  const trigger = lazy(() => toCel(toUnstructured(object, type)));
  const podRequests = lazy(
    () => new Map([...(requests ?? [])].map(([name, amount]) => [name, new Quantity(amountToNanos(amount))])),
  );
  const known = new WeakMap<object, Variables>();
  return (namespace: Namespace | undefined): Variables =>
    ensure(known, namespace ?? object, () => ({
      get trigger() {
        return trigger();
      },
      get podRequests() {
        return podRequests();
      },
      get namespaceObject() {
        return namespace?.cel() ?? null;
      },
    }));
}
