import type { JsonObject, StringMap } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import { PODS, typeMetaOf } from '../api/resource.ts';
import { catchFieldError, FieldError } from '../cel/fields.ts';
import type { PodDeviceRequests } from '../devices/pod-device-requests.ts';
import { type LocalityRequest } from '../api/locality-policy.ts';
import { matchLocality } from '../locality/locality-request.ts';
import type { ActiveLocalityPolicy } from '../locality/policy.ts';
import { podRequests } from '../quota/pod-requests.ts';
import { variablesOf } from '../quota/variables.ts';
import type { AdmissionRequest } from './request.ts';

export type PodLocality =
  | { policy: ActiveLocalityPolicy; localityRequest: LocalityRequest; annotations: StringMap }
  | { policy: ActiveLocalityPolicy; error: FieldError };

/** Finds the LocalityPolicy that applies to a pod, and renders that policy's annotations. */
export function localityOf(
  request: AdmissionRequest,
  object: JsonObject,
  pod: Pod,
  deviceRequests: PodDeviceRequests,
): PodLocality | undefined {
  const { activeLocalityPolicies } = request.view.policyCache;
  if (activeLocalityPolicies.length === 0) return undefined;
  // `podRequests` is set even for a gated pod. The policy is chosen once, at creation, so a gate must not
  // affect the choice.
  const requests = podRequests(pod);
  const variables = variablesOf(object, typeMetaOf(PODS), requests)(request.context.namespace);
  const match = matchLocality(activeLocalityPolicies, deviceRequests, request.context, variables);
  if (!match || 'error' in match) return match;
  const annotations = catchFieldError(() => match.policy.annotations(variables));
  return annotations instanceof FieldError
    ? { policy: match.policy, error: annotations }
    : { ...match, annotations };
}
