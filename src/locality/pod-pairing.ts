import type { DeviceClaim } from '../api/dra.ts';
import { containersOf, type Pod } from '../api/pod.ts';
import { countExtended, countInDraClaim, type PodDeviceRequests } from '../devices/pod-device-requests.ts';
import { whyNoNodeAligns } from './numa-fit.ts';
import { pairDraClaim, type Pairing, type PairingOptions } from './pairing.ts';
import type { ActiveLocalityPolicy } from './policy.ts';

export type PairingContext = Omit<PairingOptions, 'whyCannotSplit'>;

export const hasAllProfiles = ({ profiles }: ActiveLocalityPolicy, claim: DeviceClaim | undefined): boolean =>
  profiles.every((profile) => countInDraClaim(profile, claim) > 0);

/**
 * Pairs a DRA claim. `owner` is the pod and entry that it is made for from a template, and is absent for one
 * that a user wrote directly.
 */
export function pairForPod(
  claim: DeviceClaim,
  context: PairingContext,
  owner?: { pod: Pod; entry: string },
): Pairing {
  const whyCannotSplit = (requests: readonly string[]) => {
    if (!owner)
      return 'only a DRA claim that is made from a template can be split into groups; use a ResourceClaimTemplate';
    const names = ({ name, request = '' }: { name: string; request?: string }) =>
      name === owner.entry && requests.includes(request);
    const container = containersOf(owner.pod).find(({ resources }) => resources?.claims?.some(names));
    return (
      container &&
      `the container ${container.name} names one of its requests, which splitting would rename; name only the DRA claim`
    );
  };
  return pairDraClaim(claim, { ...context, whyCannotSplit });
}

/** Explains why a pod's devices cannot be aligned as its policy asks, or returns nothing if they can. */
export function checkPodAlignment(
  pod: Pod,
  deviceRequests: PodDeviceRequests,
  context: PairingContext,
): Omit<Pairing, 'rewritten'> {
  const { policy, inventory } = context;
  const draClaims = deviceRequests.draClaims.filter(({ devices }) =>
    policy.profiles.some((profile) => countInDraClaim(profile, devices) > 0),
  );
  if (draClaims.length === 0)
    return deviceRequests.extended ? whyNoNodeAligns(deviceRequests.extended, policy, inventory) : {};

  const apart =
    policy.profiles.length === 1
      ? draClaims.length > 1
      : !draClaims.every(({ devices }) => hasAllProfiles(policy, devices));
  if (apart || policy.profiles.some((profile) => countExtended(profile, deviceRequests, inventory) > 0)) {
    return {
      whyUnaligned:
        'a constraint covers one DRA claim, and these devices are not all in one; put them in the same claim',
    };
  }
  const results = draClaims.map(({ devices = { requests: [] }, entry, fromTemplate, name }) => {
    const { rewritten, whyUnaligned, warning } = pairForPod(
      devices,
      context,
      fromTemplate ? { pod, entry } : undefined,
    );
    const unpaired =
      rewritten && !fromTemplate
        ? 'it was stored without constraints; create it again, or add them yourself'
        : whyUnaligned;
    return {
      whyUnaligned: unpaired && `${fromTemplate ? 'template' : 'DRA claim'} ${name}: ${unpaired}`,
      warning,
    };
  });
  return results.find(({ whyUnaligned }) => whyUnaligned) ?? results.find(({ warning }) => warning) ?? {};
}
