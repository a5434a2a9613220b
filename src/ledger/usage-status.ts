import type { AllowanceBucket, BucketStatus } from '../api/allowance-bucket.ts';
import { amountToJson, larger, parseAmount } from '../api/quantity.ts';
import { conditionOf, mergeConditions, type ConditionUpdate } from '../api/status.ts';
import type { Account } from '../quota/account.ts';
import { haveHoursMoved, profileBudgeting } from '../quota/hours.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { View } from '../state/view.ts';

/** Status lists this many grants at the most. The limit counts them all. */
const GRANTS_SHOWN = 64;

/** What being over a limit of this type leads to. */
export const consequenceOfExcess = (policies: PolicySet, type: string): string =>
  policies.isEnforced(type)
    ? 'growth is refused, and nothing is evicted'
    : 'growth is still admitted, since whenExhausted is Warn';

function overLimitCondition(
  view: View,
  account: Account,
  limit: bigint,
  old: BucketStatus | undefined,
): ConditionUpdate {
  const isOver =
    (view.usage.tally(account)?.total ?? 0n) > limit &&
    (conditionOf(old, 'OverLimit')?.status === 'True' || !view.unallocated.isProvisional(account));
  if (!isOver)
    return {
      type: 'OverLimit',
      status: 'False',
      reason: 'WithinLimit',
      message: 'usage is within the limit',
    };
  const { policies } = view;
  const message = `usage is above the limit of ${policies.format(account.type, limit)}; ${consequenceOfExcess(policies, account.type)}`;
  return { type: 'OverLimit', status: 'True', reason: 'OverLimit', message };
}

function useOf(view: View, account: Account): BucketStatus['use'] {
  const use = view.usage.sharing.use(account);
  return use && amountToJson(use.total);
}

/** For a budget of hours, what its bucket should show as allocated. */
function hoursShown(view: View, account: Account, status: BucketStatus | undefined): bigint | undefined {
  if (!profileBudgeting(account.type, view.policies)) return undefined;
  const [shown, spent] = [parseAmount(status?.allocated ?? 0), view.quota.hoursSpent(account)];
  return haveHoursMoved(shown, spent, view.quota.limit(account).amount) ? spent : shown;
}

/** The fields of a bucket's status that are for users. No admission decision reads them. */
export function usageStatusOf(view: View, account: Account, held: bigint, stored?: AllowanceBucket) {
  const allocated = hoursShown(view, account, stored?.status) ?? held;
  const { amount: limit, grants, isDefault } = view.quota.limit(account);
  const tally = view.usage.tally(account);
  const use = useOf(view, account);
  const generation = stored?.metadata.generation ?? 1;
  return {
    ...mergeConditions(
      stored?.status,
      [overLimitCondition(view, account, limit, stored?.status)],
      generation,
      view.clock.now(),
    ),
    limit: amountToJson(limit),
    ...(isDefault && { isDefault }),
    allocated: amountToJson(allocated),
    available: amountToJson(larger(limit - allocated, 0n)),
    ...(use !== undefined && { use }),
    claimCount: tally?.holderCount ?? 0,
    grants: grants.slice(0, GRANTS_SHOWN).map(({ name, amount }) => ({ name, amount: amountToJson(amount) })),
  } satisfies BucketStatus;
}

/**
 * Whether a bucket without holds shows the current usage and limit. It is cheap, because the leader checks
 * thousands of buckets a second.
 */
export function isUsageStatusCurrent(
  view: View,
  account: Account,
  status: BucketStatus | undefined,
): boolean {
  const { total = 0n, holderCount = 0 } = view.usage.tally(account) ?? {};
  const { amount: limit, grants, isDefault } = view.quota.limit(account);
  return (
    status?.allocated === amountToJson(hoursShown(view, account, status) ?? total) &&
    status.limit === amountToJson(limit) &&
    status.claimCount === holderCount &&
    status.isDefault === isDefault &&
    status.use === useOf(view, account) &&
    (total <= limit ||
      conditionOf(status, 'OverLimit')?.message ===
        overLimitCondition(view, account, limit, status).message) &&
    status.grants?.length === Math.min(grants.length, GRANTS_SHOWN) &&
    status.grants.every(
      ({ name, amount }, i) => name === grants[i]?.name && amount === amountToJson(grants[i].amount),
    )
  );
}
