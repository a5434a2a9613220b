import { GROUP } from '../../api/names.ts';
import { NODE_RESERVATIONS } from '../../api/node-reservation.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { DRA_CLAIM, POD } from '../../api/resource.ts';
import { isExempt } from '../../quota/price.ts';
import { usesDevices } from '../governed.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { allowed, mergeResponses } from '../response.ts';
import { keepAllocatedDraClaim } from './allocated-dra-claim.ts';
import {
  checkGrant,
  checkNodeReservation,
  checkPolicy,
  checkQuotaClaim,
  guardAutoCreated,
} from './berth-objects.ts';
import { keepOffBookedNode } from './booked-node.ts';
import { checkDraClaimTemplates } from './dra-claim-templates.ts';
import { guardExtendedResourceClaim, refuseSharedExtendedResourceClaim } from './extended-resource-claim.ts';
import { denyBeyondFirmRoom } from './gated-under-deny.ts';
import { guardGroupClaim } from './group-claim.ts';
import { refuseTooManyDraClaims, warnOfNodeConstraints } from './limits.ts';
import { checkDraClaimLocality, checkPodLocality, refuseUnknownDraClaims } from './locality.ts';
import { warnOfRelabelling } from './namespace-effects.ts';
import { checkPodPriority } from './priority.ts';
import { chargeQuota, warnOfQuota } from './quota.ts';
import { keepReservedKeys } from './reserved-keys.ts';
import { keepPreemptibleOwner, warnOfIdlePreemptibleLabel, warnOfPreemptiblePod } from './sharing.ts';
import { noteSteering } from './steering-note.ts';
import { checkDraClaimTerms, checkPodTerms, keepGate, refuseSharedLimitedDraClaim } from './terms.ts';
import { checkPodTopology } from './topology.ts';
import { checkWorkload } from './workload.ts';

/**
 * Refuses nothing. It evaluates the selectors of an unallocated DRA claim, which later rules need to price
 * it.
 */
const evaluateOwnSelectors: Rule = async (request) => {
  const { spec, status } = request.draClaim();
  if (!status?.allocation) await request.evaluateSelectors(spec.devices.requests);
  return allowed();
};

function checksFor(request: AdmissionRequest): Rule[] {
  const { key, kind, subResource } = request.review;
  if (subResource) return key === QUOTA_CLAIMS.key ? [guardGroupClaim] : [];
  if (key === QUOTA_CLAIMS.key) return [guardAutoCreated, guardGroupClaim, checkQuotaClaim];
  if (key === GRANTS.key) return [guardAutoCreated, checkGrant];
  if (key === NODE_RESERVATIONS.key) return [checkNodeReservation];
  if (kind.group === GROUP) return [checkPolicy];
  if (isExempt(request.context)) return [];
  if (key === POD && usesDevices(request))
    return [
      refuseTooManyDraClaims,
      warnOfNodeConstraints,
      keepReservedKeys,
      checkPodTerms,
      checkPodTopology,
      checkPodPriority,
      warnOfIdlePreemptibleLabel,
      warnOfPreemptiblePod,
      keepGate,
      refuseSharedExtendedResourceClaim,
      refuseSharedLimitedDraClaim,
      refuseUnknownDraClaims,
      checkPodLocality,
      checkDraClaimTemplates,
      keepOffBookedNode,
      denyBeyondFirmRoom,
    ];
  if (key !== DRA_CLAIM) return [];
  return [
    evaluateOwnSelectors,
    guardExtendedResourceClaim,
    keepAllocatedDraClaim,
    ...(usesDevices(request)
      ? [
          keepReservedKeys,
          checkDraClaimTerms,
          keepPreemptibleOwner,
          checkDraClaimLocality,
          denyBeyondFirmRoom,
        ]
      : []),
  ];
}

const inOrder =
  (...last: Rule[]): Rule =>
  async (request) => {
    let response = allowed();
    for (const rule of [...checksFor(request), ...last]) {
      response = mergeResponses(response, await rule(request));
      if (response.refusal) break;
    }
    return response;
  };

/** Runs every check, and then charges the ledger. */
export const validate = inOrder(chargeQuota, noteSteering);

/**
 * Runs every check and warning but takes no hold. It serves `/require` and `/advise`, which may be called in
 * parallel with `/validate`.
 */
export const validateWithoutHold = inOrder(warnOfQuota, checkWorkload, warnOfRelabelling);
