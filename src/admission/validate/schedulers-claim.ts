import { EXTENDED_RESOURCE_CLAIM, isSchedulersClaim } from '../../api/dra.ts';
import { allowed, forbidden, invalid } from '../answer.ts';
import type { Rule } from '../call.ts';

/** The scheduler's claim for an extended resource is free, because its pod pays. So nobody else may dress one as that. */
export const guardSchedulersClaim: Rule = async (call) => {
  const old = call.oldClaim();
  const { userInfo, namespace } = call.review;
  const changed = isSchedulersClaim(call.claim()) !== (old !== undefined && isSchedulersClaim(old));
  if (!changed || (await call.cluster.mayBindPods(userInfo, namespace))) return allowed();
  return forbidden(`only a scheduler may set or remove the annotation ${EXTENDED_RESOURCE_CLAIM}`);
};

/** Another pod that shared such a claim would keep its devices after the pod that pays had gone. */
export const keepOffSchedulersClaim: Rule = async (call) => {
  const shared = call.review.oldObject
    ? undefined
    : (await call.use()).claims.find(({ schedulers }) => schedulers);
  return shared
    ? invalid(
        'spec.resourceClaims',
        `the scheduler made ${shared.name} for another pod; use a DRA claim of your own`,
      )
    : allowed();
};
