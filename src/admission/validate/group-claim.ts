import { isDeepStrictEqual } from 'node:util';
import { LABELS } from '../../api/keys.ts';
import { isGranted, isGroupClaim, QUOTA_CLAIMS, type QuotaClaim } from '../../api/quota-claim.ts';
import { reservationDemand } from '../../quota/object-demand.ts';
import type { Rule } from '../request.ts';
import { allowed, forbidden, invalid } from '../response.ts';

const amountsOf = (claim: QuotaClaim) =>
  reservationDemand(claim).reservation?.amounts ?? new Map<string, bigint>();

/** Only Berth writes a group's claim. Once granted it may only shrink, since a change of spec takes no hold. */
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
  if (!old || !isGranted(old)) return allowed();
  const before = amountsOf(old);
  const grows = [...amountsOf(claim)].some(([type, amount]) => amount > (before.get(type) ?? 0n));
  return grows || !isDeepStrictEqual(old.spec.resourceRef, claim.spec.resourceRef)
    ? invalid('spec', "a group's claim may only shrink once it is granted")
    : allowed();
};
