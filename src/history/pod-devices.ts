// Which devices a pod has or asks for, as the history counts them: whole, of one profile, and whatever they weigh.
import { Interner } from '../api/collections.ts';
import { alternativesOf } from '../api/dra.ts';
import { ONE_UNIT } from '../api/quantity.ts';
import { compareText } from '../api/text.ts';
import { isCharged, modelOptionsOf, type DraClaimDevices } from '../devices/dra-claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import { acceptedValues, requestsForProfile, type ExtendedResourceRequests } from '../devices/pod-cost.ts';
import { countInDraClaim } from '../devices/pod-device-requests.ts';
import type { Model, Profile } from '../devices/profile.ts';
import { heldByDraClaim, heldByPod } from '../metering/usage-row.ts';
import type { JobPod } from './pod-life.ts';

export interface PodDevices {
  profile: string;
  isGpu: boolean;
  count: number;
  /** The one model that it has, or without a node the one that it can get. For devices that are no GPUs, it starts with their profile. */
  model?: string;
  isBound: boolean;
}

/** Some devices, and every model that they are or could be. */
interface Counted {
  devices: number;
  models: (Model | undefined)[];
}

/** Under `Warn` a pod can ask for any number, and a group's sum must stay a safe integer. */
const MAX_COUNT = 1e9;

const isGpu = ({ name, spec: { extendedResources, deviceClasses, drivers } }: Profile): boolean =>
  /gpu/i.test([name, extendedResources, deviceClasses, drivers].join());

/** Of several profiles, the one that counts is a GPU's, and then the first by name. */
export const countsBefore = (a: PodDevices, b: PodDevices): number =>
  Number(b.isGpu) - Number(a.isGpu) || compareText(a.profile, b.profile);

function inResources(profile: Profile, pod: ExtendedResourceRequests, inventory: Inventory): Counted[] {
  if (pod.nodeName)
    return heldByPod(profile, pod, inventory).map(({ devices, model }) => ({ devices, models: [model] }));
  return requestsForProfile(profile, pod, inventory).map(([resource, amount]) => ({
    devices: Number(amount / ONE_UNIT),
    models: acceptedValues(profile, pod).map((value) => profile.modelOfResource(resource, value ?? '')),
  }));
}

function inDraClaim(profile: Profile, claim: DraClaimDevices, inventory: Inventory): Counted[] {
  if (claim.results)
    return heldByDraClaim(profile, claim, inventory).map(({ model }) => ({ devices: 1, models: [model] }));
  const models = claim.requests.flatMap((request) =>
    alternativesOf(request)
      .filter((one) => isCharged(profile, one))
      .flatMap((one) => modelOptionsOf(profile, one, request, inventory).models),
  );
  return [{ devices: countInDraClaim(profile, claim), models }];
}

const SHARED = new Interner<PodDevices>();

/** Absent for a pod that uses none of these profiles. */
export function podDevicesOf(
  { demand, life }: JobPod,
  draClaims: readonly DraClaimDevices[],
  profiles: readonly Profile[],
  inventory: Inventory,
): PodDevices | undefined {
  // The affinity that Berth adds at a release is no restriction of the pod's own.
  const requests = demand.pod ? (demand.unbound?.constraints ?? demand.pod) : life.end?.requests;
  const all = profiles.map((profile): PodDevices => {
    const counted = [
      ...(requests ? inResources(profile, requests, inventory) : []),
      ...draClaims.flatMap((claim) => inDraClaim(profile, claim, inventory)),
    ];
    const models = new Set(counted.flatMap((one) => one.models));
    const count = counted.reduce((sum, { devices }) => sum + devices, 0);
    const model = models.size === 1 ? [...models][0]?.name : undefined;
    const isOther = !isGpu(profile) && profiles.some(isGpu);
    return {
      profile: profile.name,
      isGpu: isGpu(profile),
      count: Math.min(count, MAX_COUNT),
      model: isOther ? `${profile.name}/${model ?? '*'}` : model,
      isBound: life.bound !== undefined,
    };
  });
  const used = all.filter(({ count }) => count > 0);
  // A pod is queued before its DRA claims are made, and they may never be.
  const awaitsClaims = used.length === 0 && demand.queued && life.hasDraClaims;
  const [first] = (awaitsClaims ? all.filter((_, i) => profiles[i]?.hasDra) : used).sort(countsBefore);
  return first && SHARED.share(first);
}

/** A pod can outlast its DRA claims, its node and its profile, and then counts as it last did. */
export function lastKnown(old: PodDevices | undefined, next: PodDevices | undefined): PodDevices | undefined {
  if (!old || !next) return next ?? old;
  const order = countsBefore(next, old);
  if (order !== 0) return order < 0 || old.count === 0 ? next : old;
  if (next.isBound !== old.isBound) return next;
  return next.count < old.count || (next.count === old.count && next.model === undefined) ? old : next;
}
