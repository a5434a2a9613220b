import { DRA_CLAIM, POD } from '../../api/resource.ts';
import { termsOf } from '../../api/terms.ts';
import type { PodDeviceRequests } from '../../devices/pod-device-requests.ts';
import { payerOf, type Payer } from '../../quota/account.ts';
import { fit, isEnforced, type FitCandidate } from '../../quota/fitting.ts';
import { describeExhaustion, describeShortage, warningOf } from '../../quota/shortage.ts';
import type { DraClaimEntry } from '../../quota/usage-entry.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { refuseForFailure } from '../charged-field.ts';
import { makesSchedulable } from '../governed.ts';
import type { Rule } from '../request.ts';
import { allowed, awaitingSelectors, exceeded, notSyncedResponse, warned } from '../response.ts';

/**
 * The DRA claims that will be charged when a pod becomes schedulable: those not yet created from its
 * templates, and those that are deferred.
 */
export function unchargedDraClaims(
  { draClaims }: PodDeviceRequests,
  made: readonly DraClaimEntry[],
  payer: Payer,
): FitCandidate[] {
  return draClaims.flatMap(({ entry, fromTemplate, devices }): FitCandidate[] => {
    const stored = made.find((claim) => claim.demand.ownerPod?.entry === entry);
    if (stored)
      return stored.demand.deferred ? [{ kind: DRA_CLAIM, demand: stored.demand, steerable: false }] : [];
    return fromTemplate && devices
      ? [{ kind: DRA_CLAIM, demand: { draClaim: devices, ...payer }, steerable: true }]
      : [];
  });
}

/**
 * Refuses a pod whose DRA claims cannot fit. Otherwise the pod would be stored, and only the controller
 * manager would see its DRA claims refused. This takes no hold: each DRA claim is charged when it is created.
 */
export const checkDraClaimTemplates: Rule = async (request) => {
  const { view, ref, context } = request;
  // The queue charges a pod's DRA claims before it lifts the gate, which this view may not show yet.
  if (!makesSchedulable(request) || request.fromBerth) return allowed();
  const payer = payerOf(termsOf(request.meta));
  const deviceRequests = await request.deviceRequests();
  const draClaims = unchargedDraClaims(
    deviceRequests,
    view.usage.draClaimsOf({ ...ref, uid: request.meta.uid }),
    payer,
  );
  // If a pod of this name exists, the user should get AlreadyExists, not a quota error caused by counting
  // both pods.
  if (draClaims.length === 0 || (!request.review.oldObject && view.usage.get(ref))) return allowed();

  const chargeKey = request.chargeKey(termsOf(request.meta)?.prepaidAs);
  const candidates = [
    { kind: POD, demand: { pod: deviceRequests.extended, ...payer }, steerable: false },
    ...draClaims,
  ];
  const { lacking, failures } = fit(candidates, context, (account) => view.quota.room(account, chargeKey));
  const failure = failures.find(isEnforced);
  if (failure) return refuseForFailure(failure);

  const short = lacking.find(({ enforced }) => enforced) ?? lacking[0];
  if (!short) return allowed();
  const notSynced = typeNotSynced(view, short.account.type);
  if (notSynced) return short.enforced ? notSyncedResponse(notSynced) : allowed();
  if (short.enforced && request.mayBeOverpriced(short.account)) return awaitingSelectors(short.account);
  const shortage = { account: short.account, requested: short.amount };
  return short.enforced
    ? exceeded('spec.resourceClaims', describeExhaustion(view.quota, shortage, ref.namespace))
    : warned(warningOf(describeShortage(view.quota, shortage)));
};
