import { alternativesOf, DRA_LIMIT, type DeviceClaim } from '../api/dra.ts';
import { UNIT } from '../api/quantity.ts';
import type { Inventory } from './inventory.ts';
import { requestsIn, type PodDevices } from './pod-cost.ts';
import type { Profile } from './profile.ts';

/** One of a pod's `resourceClaims`, with what it refers to. */
export interface PodClaim {
  entry: string;
  fromTemplate: boolean;
  /** Of the template or the DRA claim. */
  name: string;
  /** Absent while that does not exist. */
  devices?: DeviceClaim;
  /** Made by the scheduler for another pod's extended resources. */
  schedulers?: boolean;
}

/** All the devices that a pod asks for, by either route. */
export interface PodUse {
  extended?: PodDevices;
  claims: PodClaim[];
}

/** A request counts as its first alternative in the profile, and `All` as the most that the API allows. */
export function countInClaim(profile: Profile, claim: DeviceClaim | undefined): number {
  return (claim?.requests ?? []).reduce((sum, request) => {
    const first = alternativesOf(request).find(({ deviceClassName }) => profile.listsClass(deviceClassName));
    return sum + (first ? (first.allocationMode === 'All' ? DRA_LIMIT : (first.count ?? 1)) : 0);
  }, 0);
}

export function countExtended(profile: Profile, { extended }: PodUse, inventory: Inventory): number {
  const requests = extended ? requestsIn(profile, extended, inventory) : [];
  return requests.reduce((sum, [, amount]) => sum + Number(amount / UNIT), 0);
}

export const countIn = (profile: Profile, use: PodUse, inventory: Inventory): number =>
  use.claims.reduce(
    (sum, { devices }) => sum + countInClaim(profile, devices),
    countExtended(profile, use, inventory),
  );
