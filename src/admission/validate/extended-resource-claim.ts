import { EXTENDED_RESOURCE_CLAIM, isExtendedResourceClaim } from '../../api/dra.ts';
import { allowed, forbidden, invalid } from '../response.ts';
import type { Rule } from '../request.ts';

/**
 * The DRA claim that the scheduler creates for an extended resource is free, because its pod is charged. So
 * only a scheduler may set or remove the annotation that identifies one.
 */
export const guardExtendedResourceClaim: Rule = async (request) => {
  const old = request.oldDraClaim();
  const { userInfo, namespace } = request.review;
  const changed =
    isExtendedResourceClaim(request.draClaim()) !== (old !== undefined && isExtendedResourceClaim(old));
  if (!changed || (await request.apiReader.mayBindPods(userInfo, namespace))) return allowed();
  return forbidden(
    `metadata.annotations[${EXTENDED_RESOURCE_CLAIM}]`,
    `only a scheduler may set or remove the annotation ${EXTENDED_RESOURCE_CLAIM}`,
  );
};

/**
 * Refuses a pod that names the scheduler's DRA claim for another pod. It would keep those devices for free
 * after the charged pod had gone.
 */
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
