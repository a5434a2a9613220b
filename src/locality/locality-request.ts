import { type LocalityRequest } from '../api/locality-policy.ts';
import type { Variables } from '../cel/compiler.ts';
import { catchFieldError, FieldError } from '../cel/fields.ts';
import { countDevices, type PodDeviceRequests } from '../devices/pod-device-requests.ts';
import { governs } from '../quota/compiled-policy.ts';
import { isExempt, type PricingContext } from '../quota/price.ts';
import { assumesDevices, type ActiveLocalityPolicy } from './policy.ts';

type LocalityMatch =
  | { policy: ActiveLocalityPolicy; localityRequest: LocalityRequest }
  | { policy: ActiveLocalityPolicy; error: FieldError };

/**
 * The first policy, by name, whose devices the pod all uses and whose conditions hold.
 * Without `variables`, as for a DRA claim that has no pod yet, a policy with conditions does not match.
 * With `'any pod'`, such a policy matches if its mode is `Require`.
 */
export function matchLocality(
  policies: readonly ActiveLocalityPolicy[],
  deviceRequests: PodDeviceRequests,
  context: PricingContext,
  variables: Variables | 'any pod' | undefined,
): LocalityMatch | undefined {
  for (const policy of isExempt(context) ? [] : policies) {
    const isUntestable = typeof variables !== 'object' && Boolean(policy.spec.matchConditions?.length);
    if (
      !governs(policy, context.namespace) ||
      (isUntestable && !(variables && policy.spec.mode === 'Require'))
    )
      continue;
    const counts = policy.profiles.map((profile) => {
      const assumed = deviceRequests.draClaims.filter(({ devices }) =>
        assumesDevices(policy, profile, devices),
      );
      return [
        profile.name,
        countDevices(profile, deviceRequests, context.inventory) + assumed.length,
      ] as const;
    });
    if (counts.some(([, count]) => count === 0)) continue;
    const matches = catchFieldError(() => typeof variables !== 'object' || policy.matches(variables));
    if (matches instanceof FieldError) return { policy, error: matches };
    const { align, mode } = policy.spec;
    if (matches)
      return {
        policy,
        localityRequest: { policy: policy.name, devices: Object.fromEntries(counts), align, mode },
      };
  }
  return undefined;
}
