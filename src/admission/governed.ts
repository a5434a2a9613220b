import { isExtendedResourceClaim } from '../api/dra.ts';
import { isGated } from '../api/pod.ts';
import { POD } from '../api/resource.ts';
import { requestsForProfile } from '../devices/pod-cost.ts';
import { isExempt } from '../quota/price.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { governs } from '../quota/compiled-policy.ts';
import type { AdmissionRequest } from './request.ts';

/** The DeviceProfiles whose namespace selector matches the request's namespace. */
export const profilesOf = ({ context }: AdmissionRequest): CompiledProfile[] =>
  isExempt(context) ? [] : context.policies.profiles.filter((policy) => governs(policy, context.namespace));

/**
 * Whether the pod or DRA claim asks for devices of a DeviceProfile or LocalityPolicy that governs its
 * namespace.
 */
export function usesDevices(request: AdmissionRequest): boolean {
  const { context, review, view } = request;
  const localityPolicies = isExempt(context)
    ? []
    : view.policyCache.activeLocalityPolicies.filter((one) => governs(one, context.namespace));
  const profiles = [
    ...profilesOf(request).map(({ profile }) => profile),
    ...localityPolicies.flatMap((one) => one.profiles),
  ];
  const hasDra = profiles.some((profile) => profile.hasDra);
  if (review.key !== POD) return hasDra && !isExtendedResourceClaim(request.draClaim());
  const devices = request.extendedRequests();
  if (hasDra && request.pod().spec.resourceClaims?.length) return true;
  return (
    devices !== undefined &&
    profiles.some((profile) => requestsForProfile(profile, devices, context.inventory).length > 0)
  );
}

/**
 * Whether this write lets the scheduler see the pod: a create without scheduling gates, or an update that
 * removes the last gate. Volcano's gate does not count.
 */
export function makesSchedulable(request: AdmissionRequest): boolean {
  const old = request.oldPod();
  return !isGated(request.pod()) && (!old || isGated(old));
}
