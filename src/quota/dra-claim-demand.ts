import { secondsOf } from '../api/calendar.ts';
import { draClaim, isExtendedResourceClaim, ownerPodOf, ownerPodGroupOf } from '../api/dra.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { type JsonObject, controllerOf } from '../api/object.ts';
import { POD } from '../api/resource.ts';
import { termsOf } from '../api/terms.ts';
import type { Demand } from './demand.ts';

/** A DRA claim's demand, and whom the claim was made for. */
export interface DraClaimDemand extends Demand {
  /** For a claim made from a template: its pod, and the entry of that pod's `resourceClaims`. */
  ownerPod?: { name: string; uid: string; entry: string };
  /** The same for a claim made for a PodGroup. */
  ownerPodGroup?: { name: string; entry: string };
  /** For the claim that the scheduler made for a pod's extended resources: that pod's uid. */
  servesPod?: string;
  /** When it was allocated, if it says so. In seconds since the epoch. */
  inUseSince?: number;
}

/** The devices that a DRA claim asks for or holds, and who pays. Returns `undefined` if it can cost nothing. */
export function draClaimDemand(object: JsonObject): DraClaimDemand | undefined {
  const claim = draClaim.parse(object);
  const results = claim.status?.allocation?.devices.results;
  if (isExtendedResourceClaim(claim))
    return results
      ? {
          draClaim: { requests: claim.spec.devices.requests, results, forExtendedResources: true },
          servesPod: controllerOf(claim.metadata)?.uid,
        }
      : undefined;
  const { requests, constraints } = claim.spec.devices;
  const owner = ownerPodOf(claim.metadata);
  const allocatedAt = claim.status?.allocation?.allocationTimestamp;
  const ownerPodGroup = ownerPodGroupOf(claim.metadata);
  const { prepaidAs, preemptible, user } = termsOf(claim.metadata) ?? {};
  // A claim that is being deleted can never be allocated, and its finalizer must not keep a loan from being returned.
  if (preemptible && !results && claim.metadata.deletionTimestamp) return undefined;
  return {
    draClaim: results ? { requests, results } : { requests, constraints },
    ...(!results && claim.metadata.annotations?.[ANNOTATIONS.deferred] !== undefined && { deferred: true }),
    ...(owner && { countsWith: { kind: POD, name: owner.name }, ownerPod: owner }),
    ...(ownerPodGroup && { ownerPodGroup }),
    ...(prepaidAs && { countsWith: prepaidAs }),
    ...(user !== undefined && { user }),
    ...(allocatedAt && { inUseSince: secondsOf(allocatedAt) }),
    // A claim is evicted with its pod, so one that no pod owns is firm.
    ...(preemptible && owner && { preemptible }),
  };
}
