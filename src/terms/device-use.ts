import type { QuotaClaim } from '../api/quota-claim.ts';
import { countDevices, type PodDeviceRequests } from '../devices/pod-device-requests.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { PricingContext } from '../quota/price.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';

/**
 * The enforcing profiles whose devices a pod asks for. A ResourceClaimTemplate that does not exist yet may turn out
 * to be for any profile that has DeviceClasses.
 */
export function enforcingProfilesUsed(
  requests: PodDeviceRequests,
  context: PricingContext,
): CompiledProfile[] {
  const lacksTemplate = missingTemplates(requests).length > 0;
  return enforcingProfiles(context).filter(
    ({ profile }) =>
      countDevices(profile, requests, context.inventory) > 0 ||
      (lacksTemplate && Boolean(profile.spec.deviceClasses?.length)),
  );
}

export const missingTemplates = ({ draClaims }: PodDeviceRequests): string[] =>
  draClaims.filter(({ fromTemplate, devices }) => fromTemplate && !devices).map(({ name }) => name);

/** Whether a quota claim has any type of a device profile. Only such a claim can prepay the pods of a workload. */
export const reservesDevices = ({ spec }: QuotaClaim, policies: PolicySet): boolean =>
  spec.requests.some(({ resourceType }) => policies.profileOwning(resourceType));
