import { describeAwaitedSelectors } from '../admission/response.ts';
import { grantedCondition, isGranted, QUOTA_CLAIMS, type QuotaClaim } from '../api/quota-claim.ts';
import { compareVersions } from '../api/resource-version.ts';
import { compareText } from '../api/text.ts';
import { hasCode } from '../kube/api-error.ts';
import { describePolicy, governs } from '../quota/compiled-policy.ts';
import {
  budgetingProfilesOf,
  budgetsOf,
  describeBudgetState,
  isSpent,
  profileBudgeting,
} from '../quota/hours.ts';
import { reservationDemand } from '../quota/object-demand.ts';
import { describeFailure, isExempt, priceOf, totalsByAccount, type PricingContext } from '../quota/price.ts';
import { describeExhaustion } from '../quota/shortage.ts';
import { chargeKeyOf } from '../quota/tally.ts';
import { typeNotSynced } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import { anyChange, forEachWhileLeading, type Controller, type LeaderContext } from './controller.ts';
import { allocationsOf } from './quota-claim-plan.ts';
import { writeStatus } from './write-status.ts';

function whyInvalid({ spec, metadata }: QuotaClaim, context: PricingContext): string | undefined {
  const { policies, namespace, installation } = context;
  const types = spec.requests.map(({ resourceType }) => resourceType);
  if (spec.consumer && metadata.namespace === installation.namespace) return policies.missingType(types);
  const hours = types.find((type) => profileBudgeting(type, policies));
  if (hours !== undefined) return `${hours} is a budget, and cannot be reserved`;
  if (isExempt(context)) return `nothing is charged in the namespace ${metadata.namespace}`;
  const owner = types
    .map((type) => policies.types.get(type)?.owner)
    .find((one) => one && !governs(one, namespace));
  return owner ? `${describePolicy(owner)} does not govern this namespace` : policies.missingType(types);
}

/** Returns whether it sent a write. */
async function reconcileReservation(
  leader: LeaderContext,
  quotaClaim: QuotaClaim,
  context: PricingContext,
): Promise<boolean> {
  const { view } = leader;
  const { namespace, name } = quotaClaim.metadata;
  const demand = reservationDemand(quotaClaim);
  const { lineItems, failures } = priceOf(QUOTA_CLAIMS.key, demand, context);
  const charges = [...totalsByAccount(lineItems).values()];
  const deny = (reason: string, message: string) =>
    writeStatus(leader, QUOTA_CLAIMS, quotaClaim, [{ type: 'Granted', status: 'False', reason, message }]);
  const grant = () =>
    writeStatus(leader, QUOTA_CLAIMS, quotaClaim, [grantedCondition('reserved')], {
      allocations: allocationsOf(charges),
    });
  if (isGranted(quotaClaim)) return grant();

  const fault = whyInvalid(quotaClaim, context) ?? failures.map(describeFailure)[0];
  if (fault !== undefined) return deny('ValidationFailed', fault);
  const notSynced = charges.map(({ account }) => typeNotSynced(view, account.type)).find(Boolean);
  if (notSynced) return deny('PendingEvaluation', notSynced.message);
  const budgets = budgetsOf(
    budgetingProfilesOf(charges, context.policies),
    context,
    demand,
    view.quota,
    view.clock.now(),
  );
  const spent = budgets.find((budget) => isSpent(budget) && budget.policy.whenExhausted !== 'Warn');
  if (spent) return deny('QuotaExceeded', `exceeded quota: ${describeBudgetState(spent)}`);
  const chargeKey = chargeKeyOf(
    { kind: QUOTA_CLAIMS.key, namespace, name },
    demand.countsWith,
    view.installation,
  );
  const short = charges.find(({ account, amount }) => amount > view.quota.room(account, chargeKey));
  if (short && view.unallocated.isProvisional(short.account))
    return deny('PendingEvaluation', describeAwaitedSelectors(short.account));
  if (short)
    return deny('QuotaExceeded', describeExhaustion(view.quota, { ...short, requested: short.amount }, ''));
  try {
    // This status update goes through Berth's own webhook, where the ledger decides whether it fits.
    return await grant();
  } catch (error) {
    if (!hasCode(error, 403, 429, 503) || error.unauthorized) throw error;
    const message = error.detail.replace(/^.*denied the request: /, '');
    await deny(error.code === 403 ? 'QuotaExceeded' : 'PendingEvaluation', message);
    return true;
  }
}

/** For each namespace, so that one with thousands of reservations keeps no other waiting. */
const WRITES_PER_ROUND = 20;
/** Room can come without a change to the view, as when a hold in the ledger expires. */
const RETRY = { requeueAfter: 1000 };

/** Grants reservations (hand-written quota claims) as room allows, oldest first. */
export function reservationController(leader: LeaderContext): Controller {
  const { view } = leader;
  return {
    name: 'reservations',
    minInterval: 100,
    needs: [...INPUT_KINDS, QUOTA_CLAIMS.key],
    inputs: anyChange,
    async reconcile() {
      const created = ({ handWritten }: { handWritten?: QuotaClaim }) =>
        handWritten?.metadata.creationTimestamp ?? '';
      const records = [...view.quotaClaims.handWritten].sort(
        (a, b) => compareText(created(a), created(b)) || compareVersions(a.version, b.version),
      );
      const writes = new Map<string, number>();
      await forEachWhileLeading(leader, records, async ({ handWritten, namespace }) => {
        const [context, written] = [view.contexts.of(namespace), writes.get(namespace) ?? 0];
        if (!handWritten || !context || handWritten.metadata.deletionTimestamp || written >= WRITES_PER_ROUND)
          return;
        // A write that fails has had its turn too.
        writes.set(namespace, written + 1);
        if (!(await reconcileReservation(leader, handWritten, context))) writes.set(namespace, written);
      });
      const isAnyWaiting = records.some(({ handWritten }) => handWritten && !isGranted(handWritten));
      return isAnyWaiting ? RETRY : {};
    },
  };
}
