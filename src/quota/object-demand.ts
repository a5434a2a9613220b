import { type JsonObject } from '../api/object.ts';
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
import { payerOf } from './account.ts';
import { creationPolicyDemand } from './creation-policy-demand.ts';
import { EMPTY_DEMAND, type Demand } from './demand.ts';
import { draClaimDemand } from './dra-claim-demand.ts';
import { podDemand } from './pod-demand.ts';
import type { PricingContext } from './price.ts';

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
