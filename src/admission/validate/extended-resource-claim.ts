import { EXTENDED_RESOURCE_CLAIM, isExtendedResourceClaim } from '../../api/dra.ts';
import { allowed, forbidden, invalid } from '../response.ts';
import type { Rule } from '../request.ts';

/** The scheduler's claim for an extended resource is free, because its pod pays. So nobody else may dress one as that. */
export const guardExtendedResourceClaim: Rule = async (request) => {
  const old = request.oldDraClaim();
  const { userInfo, namespace } = request.review;
  const changed =
    isExtendedResourceClaim(request.draClaim()) !== (old !== undefined && isExtendedResourceClaim(old));
  if (!changed || (await request.apiReader.mayBindPods(userInfo, namespace))) return allowed();
  return forbidden(`only a scheduler may set or remove the annotation ${EXTENDED_RESOURCE_CLAIM}`);
};

/** Another pod that shared such a claim would keep its devices after the pod that pays had gone. */
export const refuseSharedExtendedResourceClaim: Rule = async (request) => {
  const shared = request.review.oldObject
    ? undefined
    : (await request.deviceRequests()).draClaims.find(({ forExtendedResources }) => forExtendedResources);
  return shared
    ? invalid(
        'spec.resourceClaims',
        `the scheduler made ${shared.name} for another pod; use a DRA claim of your own`,
      )
    : allowed();
};
