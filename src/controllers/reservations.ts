import { describeExhaustion } from '../quota/shortage.ts';
import { CLAIMS, granted, isGranted, type ResourceClaim } from '../api/resource-claim.ts';
import { compareText } from '../api/text.ts';
import { hasCode } from '../kube/api-error.ts';
import { reservationOf } from '../quota/demand.ts';
import { describeFailure, isExempt, price, totals, type Context } from '../quota/price.ts';
import { describeSource, governs } from '../quota/source.ts';
import { slotOf } from '../quota/tally.ts';
import { obstacleIn, obstacleTo } from '../state/obstacle.ts';
import { INPUTS } from '../state/view.ts';
import { allocationsOf } from './claim-plan.ts';
import { eachInTurn, type Controller, type Term } from './controller.ts';
import { writeStatus } from './statuses.ts';

function whyInvalid({ spec, metadata }: ResourceClaim, context: Context): string | undefined {
  const { policies, namespace, installation } = context;
  const types = spec.requests.map(({ resourceType }) => resourceType);
  if (spec.consumer && metadata.namespace === installation.namespace) return policies.missingType(types);
  if (isExempt(context)) return `nothing is charged in the namespace ${metadata.namespace}`;
  const owner = types
    .map((type) => policies.types.get(type)?.owner)
    .find((one) => one && !governs(one, namespace));
  return owner ? `${describeSource(owner)} does not govern this namespace` : policies.missingType(types);
}

async function settle(term: Term, claim: ResourceClaim, context: Context): Promise<void> {
  const { view } = term;
  const { namespace, name } = claim.metadata;
  const asked = reservationOf(claim);
  const { bills, failures } = price(CLAIMS.key, asked, context);
  const charges = [...totals(bills).values()];
  const deny = (reason: string, message: string) =>
    writeStatus(term, CLAIMS, claim, { type: 'Granted', status: 'False', reason, message });
  const grant = () =>
    writeStatus(term, CLAIMS, claim, granted('reserved'), { allocations: allocationsOf(charges) });
  if (isGranted(claim)) return grant();

  const fault = whyInvalid(claim, context) ?? failures.map(describeFailure)[0];
  if (fault !== undefined) return deny('ValidationFailed', fault);
  const obstacle = charges.map(({ account }) => obstacleTo(view, account.type)).find(Boolean);
  if (obstacle) return deny('PendingEvaluation', obstacle.message);
  const slot = slotOf({ kind: CLAIMS.key, namespace, name }, asked.ref, view.installation);
  const short = charges.find(({ account, amount }) => amount > view.room(account, slot));
  if (short)
    return deny('QuotaExceeded', describeExhaustion(view, { ...short, requested: short.amount }, ''));
  try {
    // This write passes through the webhook like anybody's, and it is the webhook that decides.
    await grant();
  } catch (error) {
    if (!hasCode(error, 403, 429, 503) || error.unauthorized) throw error;
    const message = error.detail.replace(/^.*denied the request: /, '');
    await deny(error.code === 403 ? 'QuotaExceeded' : 'PendingEvaluation', message);
  }
}

/** Grants hand-written claims as room allows, oldest first. */
export function reservations(term: Term): Controller {
  const { view } = term;
  return {
    name: 'reservations',
    soonest: 100,
    latest: 1000,
    async reconcile() {
      if (obstacleIn(view, [...INPUTS, CLAIMS.key])) return;
      const created = ({ handWritten }: { handWritten?: ResourceClaim }) =>
        handWritten?.metadata.creationTimestamp ?? '';
      const records = [...view.claims.handWritten].sort(
        (a, b) => compareText(created(a), created(b)) || a.version - b.version,
      );
      await eachInTurn(term, records, async ({ handWritten, namespace }) => {
        const context = view.context(namespace);
        if (handWritten && context && !handWritten.metadata.deletionTimestamp)
          await settle(term, handWritten, context);
      });
    },
  };
}
