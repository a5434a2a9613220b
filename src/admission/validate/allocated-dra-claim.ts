import { DELETE_PROTECTION, isExtendedResourceClaim, type DraClaim } from '../../api/dra.ts';
import { allowed, invalid } from '../response.ts';
import type { Rule } from '../request.ts';

const isProtected = (claim: DraClaim | undefined) => claim?.metadata.finalizers?.includes(DELETE_PROTECTION);

/**
 * Keeps a device in use from being handed out twice: without its finalizer, an allocated DRA claim can be
 * deleted while pods still use its devices.
 */
export const keepAllocatedDraClaim: Rule = async (request) => {
  const claim = request.draClaim();
  if (!claim.status?.allocation || isProtected(claim) || !isProtected(request.oldDraClaim()))
    return allowed();
  // The scheduler removes the finalizer from its own extended-resource claim when a binding fails.
  const { userInfo, namespace } = request.review;
  if (isExtendedResourceClaim(claim) && (await request.apiReader.mayBindPods(userInfo, namespace)))
    return allowed();
  return invalid(
    'metadata.finalizers',
    'cannot be removed while devices are allocated; delete the pods that use them',
  );
};
