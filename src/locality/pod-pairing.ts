import type { DeviceClaim } from '../api/dra.ts';
import { containersOf, type Pod } from '../api/pod.ts';
import { countExtended, countInClaim, type PodUse } from '../devices/pod-use.ts';
import { whyNoNodeAligns } from './numa-fit.ts';
import { pair, type Pairing, type Setting } from './pairing.ts';
import type { Locality } from './policy.ts';

export type Surroundings = Omit<Setting, 'whyWhole'>;

export const hasAllProfiles = ({ profiles }: Locality, claim: DeviceClaim | undefined): boolean =>
  profiles.every((profile) => countInClaim(profile, claim) > 0);

/** Pairs a claim that is made from a template for this entry of this pod, or, with neither, one that is written directly. */
export function pairFor(
  claim: DeviceClaim,
  around: Surroundings,
  owner?: { pod: Pod; entry: string },
): Pairing {
  const whyWhole = (requests: readonly string[]) => {
    if (!owner)
      return 'only a claim that is made from a template can be split into groups; use a ResourceClaimTemplate';
    const names = ({ name, request = '' }: { name: string; request?: string }) =>
      name === owner.entry && requests.includes(request);
    const container = containersOf(owner.pod).find(({ resources }) => resources?.claims?.some(names));
    return (
      container &&
      `the container ${container.name} names one of its requests, which splitting would rename; name only the claim`
    );
  };
  return pair(claim, { ...around, whyWhole });
}

/** What stands between a pod and the alignment that its policy asks for. */
export function outlookOf(pod: Pod, use: PodUse, around: Surroundings): Omit<Pairing, 'rewritten'> {
  const { policy, inventory } = around;
  const claims = use.claims.filter(({ devices }) =>
    policy.profiles.some((profile) => countInClaim(profile, devices) > 0),
  );
  if (claims.length === 0) return use.extended ? whyNoNodeAligns(use.extended, policy, inventory) : {};

  const apart =
    policy.profiles.length === 1
      ? claims.length > 1
      : !claims.every(({ devices }) => hasAllProfiles(policy, devices));
  if (apart || policy.profiles.some((profile) => countExtended(profile, use, inventory) > 0)) {
    return {
      obstacle:
        'a constraint covers one DRA claim, and these devices are not all in one; put them in the same claim',
    };
  }
  const outlooks = claims.map(({ devices = { requests: [] }, entry, fromTemplate, name }) => {
    const { rewritten, obstacle, warning } = pairFor(
      devices,
      around,
      fromTemplate ? { pod, entry } : undefined,
    );
    const unpaired =
      rewritten && !fromTemplate
        ? 'it was stored without constraints; create it again, or add them yourself'
        : obstacle;
    return {
      obstacle: unpaired && `${fromTemplate ? 'template' : 'DRA claim'} ${name}: ${unpaired}`,
      warning,
    };
  });
  return outlooks.find(({ obstacle }) => obstacle) ?? outlooks.find(({ warning }) => warning) ?? {};
}
