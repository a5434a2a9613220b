import type { JsonObject } from '../api/object.ts';
import type { Amounts } from '../api/quantity.ts';
import { NAMESPACE, typeMetaOf } from '../api/resource.ts';
import { governs } from './compiled-policy.ts';
import type { Demand, StoredPolicyResult } from './demand.ts';
import { namespaceOf, type Namespace } from './namespace.ts';
import { isExempt, type PricingContext } from './price.ts';
import { variablesOf } from './variables.ts';

/** Runs the creation policies that govern an object. Returns `undefined` if none matches it. */
export function creationPolicyDemand(
  kind: string,
  object: JsonObject,
  context: PricingContext,
  requests?: Amounts,
): Demand | undefined {
  const all = context.policies.creationPolicies.get(kind);
  if (!all) return undefined;
  const own = kind === NAMESPACE ? namespaceOf(object) : undefined;
  const namespace = own ?? context.namespace;
  const creationPolicies = isExempt({ ...context, namespace })
    ? []
    : all.filter((one) => governs(one, namespace));
  if (!creationPolicies[0]) return undefined;
  const variables = variablesOf(object, typeMetaOf(creationPolicies[0].trigger), requests);
  const withoutNamespace = variables(undefined);
  const policyResults = new Map<string, StoredPolicyResult>();
  for (const policy of creationPolicies) {
    const result = policy.readsNamespace
      ? (namespace: Namespace | undefined) => policy.evaluate(variables(namespace))
      : policy.evaluate(withoutNamespace);
    if (result) policyResults.set(policy.revision, result);
  }
  return policyResults.size > 0 ? { policyResults, ...(own && { namespace: own }) } : undefined;
}
