import type { JsonObject, StringMap } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import { PODS, typeMetaOf } from '../api/resource.ts';
import { attempt, FieldError } from '../cel/fields.ts';
import type { PodUse } from '../devices/pod-use.ts';
import { matchLocality, type Intent } from '../locality/intent.ts';
import type { Locality } from '../locality/policy.ts';
import { podRequests } from '../quota/pod-requests.ts';
import { variablesOf } from '../quota/variables.ts';
import type { Call } from './call.ts';

export type PodLocality =
  { policy: Locality; intent: Intent; annotations: StringMap } | { policy: Locality; error: FieldError };

/** The policy that applies to a pod, and what it has to say of it. */
export function localityOf(call: Call, object: JsonObject, pod: Pod, use: PodUse): PodLocality | undefined {
  const { localities } = call.view.rules;
  if (localities.length === 0) return undefined;
  // Even for a gated pod: the policy is chosen once, at creation, and a gate must not change which.
  const requests = podRequests(pod);
  const variables = variablesOf(object, typeMetaOf(PODS), requests)(call.context.namespace);
  const match = matchLocality(localities, use, call.context, variables);
  if (!match || 'error' in match) return match;
  const annotations = attempt(() => match.policy.annotations(variables));
  return annotations instanceof FieldError
    ? { policy: match.policy, error: annotations }
    : { ...match, annotations };
}
