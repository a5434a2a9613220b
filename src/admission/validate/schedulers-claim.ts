import { EXTENDED_RESOURCE_CLAIM, isSchedulersClaim } from '../../api/dra.ts';
import { allowed, forbidden } from '../answer.ts';
import type { Rule } from '../call.ts';

/** The scheduler's claim for an extended resource is free, because its pod pays. So nobody else may dress one as that. */
export const guardSchedulersClaim: Rule = async (call) => {
  const old = call.oldClaim();
  const { userInfo, namespace } = call.review;
  const changed = isSchedulersClaim(call.claim()) !== (old !== undefined && isSchedulersClaim(old));
  if (!changed || (await call.cluster.mayBindPods(userInfo, namespace))) return allowed();
  return forbidden(`only a scheduler may set or remove the annotation ${EXTENDED_RESOURCE_CLAIM}`);
};
