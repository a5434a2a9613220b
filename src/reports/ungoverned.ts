// The devices that nobody pays for, because they are held in a namespace that their profile does not govern.
import type { Ungoverned } from '../api/device-profile.ts';
import { amountToJson, type Amounts } from '../api/quantity.ts';
import { compareText } from '../api/text.ts';
import { draClaimCost, isPaidTo, type DraClaimDevices } from '../devices/dra-claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import { podCost, requestsForProfile, type ExtendedResourceRequests } from '../devices/pod-cost.ts';
import type { Profile } from '../devices/profile.ts';
import type { Demand } from '../quota/demand.ts';
import { chargingProfilesIn } from '../quota/fitting.ts';
import type { PricingContext } from '../quota/price.ts';

const MAX_NAMESPACES = 100;

function unpaidOfPod(
  pod: ExtendedResourceRequests,
  governing: readonly Profile[],
  inventory: Inventory,
): ExtendedResourceRequests {
  const paid = governing.flatMap((profile) => requestsForProfile(profile, pod, inventory));
  const isUnpaid = ([resource]: [string, bigint]) => !paid.some(([name]) => name === resource);
  return paid.length > 0 ? { ...pod, requests: new Map([...pod.requests].filter(isUnpaid)) } : pod;
}

const unpaidOfDraClaim = (
  claim: DraClaimDevices,
  governing: readonly Profile[],
  inventory: Inventory,
): DraClaimDevices => ({
  ...claim,
  results: claim.results?.filter(
    (result) => !governing.some((one) => isPaidTo(one, result, claim, inventory)),
  ),
});

/**
 * What these objects of one namespace hold of each profile that does not govern it, by the profile's name and as it would
 * count them. Only bound pods and allocated DRA claims hold devices. One that another profile charges there is paid for.
 */
export function ungovernedUse(context: PricingContext, demands: readonly Demand[]): Amounts {
  const { policies, inventory } = context;
  const governing = chargingProfilesIn(context).map(({ profile }) => profile);
  const others = policies.chargingProfiles.filter(({ profile }) => !governing.includes(profile));
  const use = new Map<string, bigint>();
  const add = (costIn: (profile: Profile) => Amounts) => {
    for (const { name, profile } of others) {
      const amount = costIn(profile).get(name);
      if (amount) use.set(name, amount + (use.get(name) ?? 0n));
    }
  };
  for (const { pod, draClaim } of others.length > 0 ? demands : []) {
    if (pod?.nodeName) {
      const unpaid = unpaidOfPod(pod, governing, inventory);
      if (unpaid.requests.size > 0) add((profile) => podCost(profile, unpaid, inventory));
    } else if (draClaim?.results) {
      const unpaid = unpaidOfDraClaim(draClaim, governing, inventory);
      add((profile) => draClaimCost(profile, unpaid, inventory));
    }
  }
  return use;
}

/** A profile's `status.ungoverned`, from what each namespace holds. */
export const ungovernedStatusOf = (byNamespace: Amounts): Ungoverned => ({
  amount: amountToJson([...byNamespace.values()].reduce((sum, amount) => sum + amount, 0n)),
  namespaceCount: byNamespace.size,
  namespaces: [...byNamespace]
    .sort(([a, ofA], [b, ofB]) => Number(ofB - ofA) || compareText(a, b))
    .slice(0, MAX_NAMESPACES)
    .map(([name, amount]) => ({ name, amount: amountToJson(amount) })),
});

/** One namespace's part of a profile's `status.ungoverned`. */
export interface UngovernedNamespace {
  namespace: string;
  resourceType: string;
  amount: string | number;
}

export const withReason = (use: UngovernedNamespace): UngovernedNamespace & { message: string } => ({
  ...use,
  message: `DeviceProfile ${use.resourceType} does not govern this namespace, so it is unlimited and nobody pays`,
});
