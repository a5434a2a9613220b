import { POD } from '../../api/resource.ts';
import type { Growth } from '../../quota/growth.ts';
import {
  budgetingProfilesOf,
  budgetsOf,
  describeBudgetState,
  isNearlySpent,
  isSpent,
  type BudgetState,
} from '../../quota/hours.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import { warningOf } from '../../quota/shortage.ts';
import { typeNotSynced } from '../../state/not-synced.ts';
import { waitsUnderDeny } from '../../state/waiting-under-deny.ts';
import { enforcingProfilesUsed } from '../../terms/device-use.ts';
import { profilesCharging } from '../../terms/preemptible.ts';
import { chargedField } from '../charged-field.ts';
import { makesSchedulable } from '../governed.ts';
import type { AdmissionRequest } from '../request.ts';
import { allowed, exceeded, notSyncedResponse, warned, type AdmissionResponse } from '../response.ts';

/** Says how little is left of a budget, for a create that is admitted all the same. */
export const hoursWarnings = (budgets: readonly BudgetState[]): string[] =>
  budgets
    .filter(isNearlySpent)
    .map((budget) =>
      budget.policy.whenExhausted === 'Warn' && isSpent(budget)
        ? warningOf(describeBudgetState(budget))
        : describeBudgetState(budget),
    );

/**
 * Refuses a write that starts or raises a device charge once its budget of hours is spent, even if it is prepaid.
 * Berth's own writes are judged before they are sent, so that a budget cannot run out halfway through a release.
 */
export async function judgeHours(
  request: AdmissionRequest,
  demand: PodDemand,
  growth: readonly Growth[],
): Promise<AdmissionResponse> {
  const { view, context, review } = request;
  if (context.policies.budgetingProfiles.length === 0 || request.fromBerth) return allowed();
  const raised = budgetingProfilesOf(
    growth.filter(({ amount, before }) => amount > before),
    context.policies,
  );
  // A new pod's DRA claims are charged later, and then only the controller manager would hear of it.
  const starts = review.key === POD && (!review.oldObject || makesSchedulable(request));
  const requests = starts ? await request.deviceRequests() : undefined;
  const charging = new Set([...raised, ...(requests ? profilesCharging(requests, context) : [])]);
  // A DRA claim that the pod names is charged already, and could otherwise serve one new pod after another.
  const used = requests ? enforcingProfilesUsed(requests, context) : [];
  const budgets = budgetsOf(
    [...new Set([...charging, ...used])],
    context,
    demand,
    view.quota,
    view.clock.now(),
  );

  // A pod that only names a DRA claim is not given Berth's gate. If it has that anyway, the queue holds it.
  const mayWait = demand.deferred && !waitsUnderDeny(demand);
  const binding = budgets.filter(
    ({ policy }) => policy.whenExhausted !== 'Warn' && !(mayWait && (demand.queued ?? charging.has(policy))),
  );
  for (const budget of binding) {
    const notSynced = typeNotSynced(view, budget.account.type);
    if (notSynced) return notSyncedResponse(notSynced);
    if (isSpent(budget))
      return exceeded(
        chargedField(request, budget.policy.name),
        `exceeded quota: ${describeBudgetState(budget)}`,
      );
  }
  return review.oldObject ? allowed() : warned(...hoursWarnings(budgets));
}
