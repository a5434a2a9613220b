import { GROUP } from '../../api/names.ts';
import { CLAIMS } from '../../api/resource-claim.ts';
import { GRANTS } from '../../api/resource-grant.ts';
import { DRA_CLAIM, POD } from '../../api/resource.ts';
import { isExempt } from '../../quota/price.ts';
import { allowed, merge } from '../answer.ts';
import type { Call, Rule } from '../call.ts';
import { usesDevices } from '../governed.ts';
import { keepAllocatedClaim } from './allocated-claim.ts';
import { checkClaim, checkGrant, checkPolicy, guardAutoCreated } from './berth-objects.ts';
import { checkClaimTemplates } from './claim-templates.ts';
import { checkClaimLocality, checkPodLocality } from './locality.ts';
import { chargeQuota, warnOfQuota } from './quota.ts';
import { keepReservedKeys } from './reserved-keys.ts';
import { guardSchedulersClaim, keepOffSchedulersClaim } from './schedulers-claim.ts';
import { warnOfWorkload } from './workload.ts';

function checksFor(call: Call): Rule[] {
  const { key, kind, subResource } = call.review;
  if (subResource) return [];
  if (key === CLAIMS.key) return [guardAutoCreated, checkClaim];
  if (key === GRANTS.key) return [guardAutoCreated, checkGrant];
  if (kind.group === GROUP) return [checkPolicy];
  if (isExempt(call.context)) return [];
  if (key === POD && usesDevices(call))
    return [keepReservedKeys, keepOffSchedulersClaim, checkPodLocality, checkClaimTemplates];
  if (key !== DRA_CLAIM) return [];
  return [
    guardSchedulersClaim,
    keepAllocatedClaim,
    ...(usesDevices(call) ? [keepReservedKeys, checkClaimLocality] : []),
  ];
}

const inOrder =
  (...last: Rule[]): Rule =>
  async (call) => {
    let answer = allowed();
    for (const rule of [...checksFor(call), ...last]) {
      answer = merge(answer, await rule(call));
      if (answer.refusal) break;
    }
    return answer;
  };

/** Every check, and then the ledger. */
export const validate = inOrder(chargeQuota);

/** Every check and warning, but no hold: for webhooks that may be called beside the one that charges. */
export const inspect = inOrder(warnOfQuota, warnOfWorkload);
