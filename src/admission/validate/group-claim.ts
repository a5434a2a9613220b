import { isDeepStrictEqual } from 'node:util';
import { LABELS } from '../../api/keys.ts';
import { isGranted, isGroupClaim, QUOTA_CLAIMS, type QuotaClaim } from '../../api/quota-claim.ts';
import { reservationDemand } from '../../quota/object-demand.ts';
import type { Review } from '../review.ts';
import type { Rule } from '../request.ts';
import { allowed, forbidden, invalid } from '../response.ts';

const amountsOf = (claim: QuotaClaim) =>
  reservationDemand(claim).reservation?.amounts ?? new Map<string, bigint>();

/** Whether a write raises the amounts of a group's claim that is granted, so that the ledger must judge it. */
export function growsGroupClaim({ object, oldObject }: Review): boolean {
  const [claim, old] = [object, oldObject].map((one) => QUOTA_CLAIMS.schema.safeParse(one).data);
  if (!claim || !old || !isGroupClaim(old)) return false;
  const before = amountsOf(old);
  return [...amountsOf(claim)].some(([type, amount]) => amount > (before.get(type) ?? 0n));
}

/** Only Berth writes a group's claim. */
export const guardGroupClaim: Rule = ({ review: { object, oldObject }, fromBerth }) => {
  const claim = QUOTA_CLAIMS.schema.parse(object);
  const old = oldObject && QUOTA_CLAIMS.schema.parse(oldObject);
  const label = `metadata.labels[${LABELS.groupClaim}]`;
  if (old && isGroupClaim(old) !== isGroupClaim(claim)) return invalid(label, 'cannot be added or removed');
  if (!isGroupClaim(claim)) return allowed();
  if (!fromBerth)
    return forbidden(
      label,
      "only Berth may write a group's claim; to reserve quota, write a claim without this label",
    );
  return old && isGranted(old) && !isDeepStrictEqual(old.spec.resourceRef, claim.spec.resourceRef)
    ? invalid('spec.resourceRef', "cannot change once a group's claim is granted")
    : allowed();
};
