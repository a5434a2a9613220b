import { DRA_CLAIM, POD } from '../../api/resource.ts';
import type { PodUse } from '../../devices/pod-use.ts';
import { fit, isEnforced, type Part } from '../../quota/fitting.ts';
import { describeFailure } from '../../quota/price.ts';
import { slotOf } from '../../quota/tally.ts';
import { obstacleTo } from '../../state/obstacle.ts';
import type { Entry } from '../../state/usage.ts';
import { allowed, exceeded, invalid, obstructed, warned } from '../answer.ts';
import type { Rule } from '../call.ts';
import { describeExhaustion, describeShortage, warningOf } from '../../quota/shortage.ts';
import { makesSchedulable } from '../governed.ts';

/** The DRA claims that a pod has yet to pay for: those still to be made from its templates, and those that are deferred. */
export function unpaidClaims({ claims }: PodUse, made: readonly Entry[]): Part[] {
  return claims.flatMap(({ entry, fromTemplate, devices }): Part[] => {
    const stored = made.find((claim) => claim.demand.madeFor?.entry === entry);
    if (stored)
      return stored.demand.deferred ? [{ kind: DRA_CLAIM, demand: stored.demand, steerable: false }] : [];
    return fromTemplate && devices ? [{ kind: DRA_CLAIM, demand: { claim: devices }, steerable: true }] : [];
  });
}

/**
 * Refuses a pod whose claims cannot fit. Otherwise it would be stored, and only a controller would hear of the refusal.
 * This holds nothing: each claim is charged when it is made.
 */
export const checkClaimTemplates: Rule = async (call) => {
  const { view, ref, context } = call;
  if (!makesSchedulable(call)) return allowed();
  const use = await call.use();
  const claims = unpaidClaims(use, view.usage.claimsOf({ ...ref, uid: call.meta.uid }));
  // A create under a name that is taken should hear that, and not be charged on top of its namesake.
  if (claims.length === 0 || (!call.review.oldObject && view.usage.get(ref))) return allowed();

  const slot = slotOf(ref, undefined, view.installation);
  const parts = [{ kind: POD, demand: { pod: use.extended }, steerable: false }, ...claims];
  const { lacking, failures } = fit(parts, context, (account) => view.room(account, slot));
  const failure = failures.find(isEnforced);
  if (failure) return invalid('', describeFailure(failure));

  const short = lacking.find(({ enforced }) => enforced) ?? lacking[0];
  if (!short) return allowed();
  const obstacle = obstacleTo(view, short.account.type);
  if (obstacle) return short.enforced ? obstructed(obstacle) : allowed();
  const shortage = { account: short.account, requested: short.amount };
  return short.enforced
    ? exceeded(describeExhaustion(view, shortage, ref.namespace))
    : warned(warningOf(describeShortage(view, shortage)));
};
