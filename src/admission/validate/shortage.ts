import type { Growth } from '../../quota/growth.ts';
import { describeExhaustion, describeShortage, type Shortage } from '../../quota/shortage.ts';
import { chargedField } from '../charged-field.ts';
import type { AdmissionRequest } from '../request.ts';
import { exceeded, type AdmissionResponse } from '../response.ts';

/**
 * The numbers for a refusal. An update reports its growth as requested. A DRA allocation is judged even
 * without growth, so it reports its whole charge against everything else in the bucket.
 */
export function shortageOf({ view }: AdmissionRequest, { account, amount, before }: Growth): Shortage {
  if (amount > before) return { account, requested: amount - before };
  const total = view.usage.tally(account)?.total ?? 0n;
  return { account, requested: amount, used: total > before ? total - before : 0n };
}

/** Refuses a write for lack of room, and puts the numbers in the audit log too. */
export function refuseForShortage(request: AdmissionRequest, shortage: Shortage): AdmissionResponse {
  const { view, review } = request;
  const field = chargedField(request, shortage.account.type);
  return {
    ...exceeded(field, describeExhaustion(view.quota, shortage, review.namespace)),
    audit: { exceeded: describeShortage(view.quota, shortage) },
  };
}
