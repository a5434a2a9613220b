import { withValue } from '../../api/patch.ts';
import { POD } from '../../api/resource.ts';
import { demandAt, type Demand } from '../../quota/demand.ts';
import { isEnforced } from '../../quota/fitting.ts';
import { quotaDeltaOf, type QuotaDelta } from '../../quota/growth.ts';
import { demandOf } from '../../quota/object-demand.ts';
import { podDemand } from '../../quota/pod-demand.ts';
import { describeFailure } from '../../quota/price.ts';
import { describeShortage, warningOf } from '../../quota/shortage.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { refuseForFailure } from '../charged-field.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { allowed, mergeResponses, warned, type AdmissionResponse } from '../response.ts';
import { refuseIfNameTaken, takeHold } from './hold.ts';
import { judgeHours } from './hours.ts';
import { shortageOf } from './shortage.ts';

interface Priced extends QuotaDelta {
  demand: Demand;
}

function demandUnderReview(request: AdmissionRequest): Demand {
  const { key, object, subResource } = request.review;
  const { context } = request;
  // A resize request still carries the kubelet's conditions for the previous resize. An old `Infeasible` must
  // not discount this one.
  if (subResource === 'resize')
    return demandOf(key, withValue(object, ['status', 'conditions'], undefined), context);
  return key === POD
    ? podDemand(object, context, request.pod(), request.podRequests())
    : demandOf(key, object, context);
}

function priceWrite(request: AdmissionRequest): Priced {
  const {
    review: { key, oldObject },
    context,
    view,
    ref,
  } = request;
  const now = view.clock.now();
  const demand = demandAt(demandUnderReview(request), now);
  const old = oldObject && demandAt(demandOf(key, oldObject, context), now);
  // An object that moves out from under a quota claim, as a DRA claim does when its owner changes, is no longer prepaid. So its whole charge is judged as new.
  const leavesPrepayment =
    old !== undefined &&
    request.chargeKey(old.countsWith).target !== request.chargeKey(demand.countsWith).target &&
    view.quotaClaims
      .byTarget({ ...ref, ...old.countsWith })
      .some(({ handWritten, ofGroup }) => handWritten ?? ofGroup);
  return { demand, ...quotaDeltaOf(key, demand, leavesPrepayment ? undefined : old, context) };
}

function quotaWarnings(request: AdmissionRequest, { demand, growth, failures }: Priced): AdmissionResponse {
  const chargeKey = request.chargeKey(demand.countsWith);
  const over = growth
    .filter(({ enforced, account }) => !enforced && !typeNotSynced(request.view, account.type))
    .filter(({ account, amount }) => amount > request.view.quota.room(account, chargeKey))
    .map((one) => describeShortage(request.view.quota, shortageOf(request, one)));
  const response = warned(
    ...failures.filter((failure) => !isEnforced(failure)).map(describeFailure),
    ...over.map(warningOf),
  );
  return over.length > 0 ? { ...response, audit: { 'would-exceed': over.join('; ') } } : response;
}

/** Names, in the audit log, the granted quota claims that already exist for a new object. */
function noteReuse({ view, ref, review }: AdmissionRequest, { price }: Priced): AdmissionResponse {
  const reused =
    review.oldObject || price.lineItems.length === 0
      ? []
      : view.quotaClaims.byTarget(ref).filter((quotaClaim) => quotaClaim.granted);
  return reused.length > 0
    ? { audit: { 'claim-reused': reused.map(({ name }) => name).join(',') } }
    : allowed();
}

/** Returns the warnings of policies with `whenExhausted: Warn`. It takes no hold. */
export const warnOfQuota: Rule = async (request) => {
  const priced = priceWrite(request);
  const hours = await judgeHours(request, priced.demand, priced.growth);
  return mergeResponses(quotaWarnings(request, priced), hours.refusal ? allowed() : hours);
};

/**
 * Charges a write to the ledger. It is the last rule, so that a write which another rule refuses never takes
 * a hold.
 */
export const chargeQuota: Rule = async (request) => {
  const priced = priceWrite(request);
  const failure = priced.failures.find(isEnforced);
  if (failure) return refuseForFailure(failure);
  const hours = await judgeHours(request, priced.demand, priced.growth);
  if (hours.refusal) return hours;
  const notes = [quotaWarnings(request, priced), hours, noteReuse(request, priced)].reduce(mergeResponses);
  const charges = priced.growth.filter(({ enforced }) => enforced);
  if (charges.length === 0) return notes;

  const response =
    (await refuseIfNameTaken(request, charges)) ?? (await takeHold(request, priced.demand, charges));
  return response.refusal ? response : notes;
};
