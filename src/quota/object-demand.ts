import { secondsOf } from '../api/calendar.ts';
import { draClaim, isExtendedResourceClaim, ownerPodGroupOf, ownerPodOf } from '../api/dra.ts';
import { ANNOTATIONS } from '../api/keys.ts';
import { controllerOf, type JsonObject } from '../api/object.ts';
import { parseAmount } from '../api/quantity.ts';
import {
  groupStateOf,
  isAutoCreated,
  isGranted,
  isGroupClaim,
  QUOTA_CLAIMS,
  type QuotaClaim,
} from '../api/quota-claim.ts';
import { DRA_CLAIM, kindKey, POD } from '../api/resource.ts';
import { termsOf } from '../api/terms.ts';
import { payerOf } from './account.ts';
import { creationPolicyDemand } from './creation-policy-demand.ts';
import { EMPTY_DEMAND, type Demand } from './demand.ts';
import { podDemand } from './pod-demand.ts';
import type { PricingContext } from './price.ts';

/** The devices that a DRA claim asks for or holds, and who pays. Returns `undefined` if it can cost nothing. */
function draClaimDemand(object: JsonObject): Demand | undefined {
  const claim = draClaim.parse(object);
  const results = claim.status?.allocation?.devices.results;
  if (isExtendedResourceClaim(claim))
    return results
      ? {
          draClaim: { requests: claim.spec.devices.requests, results, forExtendedResources: true },
          servesPod: controllerOf(claim.metadata)?.uid,
        }
      : undefined;
  const owner = ownerPodOf(claim.metadata);
  const allocatedAt = claim.status?.allocation?.allocationTimestamp;
  const ownerPodGroup = ownerPodGroupOf(claim.metadata);
  const { prepaidAs, preemptible, user } = termsOf(claim.metadata) ?? {};
  // A claim that is being deleted can never be allocated, and its finalizer must not keep a loan from being returned.
  if (preemptible && !results && claim.metadata.deletionTimestamp) return undefined;
  return {
    draClaim: { requests: claim.spec.devices.requests, results },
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

/** What a reservation or a group's claim asks for, whether or not it is granted. */
export function reservationDemand(claim: QuotaClaim): Demand {
  const { requests, resourceRef, consumer } = claim.spec;
  const amounts = new Map(requests.map(({ resourceType, amount }) => [resourceType, parseAmount(amount)]));
  const countsWith = resourceRef && {
    kind: kindKey({ ...resourceRef, group: resourceRef.apiGroup }),
    name: resourceRef.name,
  };
  return {
    reservation: { amounts, consumer },
    countsWith,
    ...(isGroupClaim(claim) && payerOf(groupStateOf(claim))),
  };
}

/**
 * What an object asks for. `kind` is a kind key. Only the creation policies that govern the context's namespace
 * are run. Throws a ZodError for an object that is not of that kind.
 */
export function demandOf(kind: string, object: JsonObject, context: PricingContext): Demand {
  if (kind === POD) return podDemand(object, context);
  if (kind === DRA_CLAIM)
    return { ...creationPolicyDemand(kind, object, context), ...draClaimDemand(object) };
  if (kind !== QUOTA_CLAIMS.key) return creationPolicyDemand(kind, object, context) ?? EMPTY_DEMAND;
  const claim = QUOTA_CLAIMS.schema.parse(object);
  return !isAutoCreated(claim) && isGranted(claim) ? reservationDemand(claim) : EMPTY_DEMAND;
}
