import { DELETE_PROTECTION, isSchedulersClaim, type DraClaim } from '../../api/dra.ts';
import { allowed, invalid } from '../answer.ts';
import type { Rule } from '../call.ts';

const isProtected = (claim: DraClaim | undefined) => claim?.metadata.finalizers?.includes(DELETE_PROTECTION);

/** Keeps a device in use from being handed out twice: without its finalizer, an allocated claim can vanish. */
export const keepAllocatedClaim: Rule = async (call) => {
  const claim = call.claim();
  if (!claim.status?.allocation || isProtected(claim) || !isProtected(call.oldClaim())) return allowed();
  // The scheduler takes its own claim back this way when a binding fails.
  const { userInfo, namespace } = call.review;
  if (isSchedulersClaim(claim) && (await call.cluster.mayBindPods(userInfo, namespace))) return allowed();
  return invalid(
    'metadata.finalizers',
    'cannot be removed while devices are allocated; delete the pods that use them',
  );
};
