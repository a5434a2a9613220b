import { isObject, valueAt } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { POD } from '../../api/resource.ts';
import { describeAccount } from '../../quota/account.ts';
import { demand, demandAt, podDemand, type Demand } from '../../quota/demand.ts';
import { isEnforced, steer } from '../../quota/fitting.ts';
import { changeOf, type Change, type Growth } from '../../quota/growth.ts';
import { describeFailure } from '../../quota/price.ts';
import { slotOf } from '../../quota/tally.ts';
import { obstacleTo } from '../../state/obstacle.ts';
import {
  allowed,
  alreadyExists,
  exceeded,
  invalid,
  merge,
  retryLater,
  unavailable,
  warned,
  type Answer,
} from '../answer.ts';
import type { Call, Rule } from '../call.ts';
import { describeExhaustion, describeShortage, warningOf, type Shortage } from '../../quota/shortage.ts';
import { makesSchedulable } from '../governed.ts';

interface Priced extends Change {
  asked: Demand;
}

function demandOf(call: Call): Demand {
  const { key, object, subResource } = call.review;
  const { policies } = call.context;
  // A resize arrives with the kubelet's verdict on the last one, which says nothing of this.
  if (subResource === 'resize')
    return demand(key, withValue(object, ['status', 'conditions'], undefined), policies);
  return key === POD
    ? podDemand(object, policies, call.pod(), call.requests())
    : demand(key, object, policies);
}

function priceWrite(call: Call): Priced {
  const {
    review: { key, oldObject },
    context,
    view,
    ref,
  } = call;
  const now = view.clock.now();
  const asked = demandAt(demandOf(call), now);
  const old = oldObject && demandAt(demand(key, oldObject, context.policies), now);
  // A DRA claim that changes owner is new to the ledger if a reservation covered it until now.
  const leavesPrepayment =
    old?.ref?.name !== asked.ref?.name &&
    view.claims.naming({ ...ref, ...old?.ref }).some((claim) => claim.handWritten);
  return { asked, ...changeOf(key, asked, leavesPrepayment ? undefined : old, context) };
}

/** An update requests its growth. An allocation, which need not grow, requests the whole beside the others. */
function shortageOf({ view }: Call, { account, amount, before }: Growth): Shortage {
  if (amount > before) return { account, requested: amount - before };
  const total = view.usage.tally(account)?.total ?? 0n;
  return { account, requested: amount, used: total > before ? total - before : 0n };
}

function warnings(call: Call, { asked, growth, failures }: Priced): Answer {
  const slot = slotOf(call.ref, asked.ref, call.view.installation);
  const over = growth
    .filter(({ enforced, account }) => !enforced && !obstacleTo(call.view, account.type))
    .filter(({ account, amount }) => amount > call.view.room(account, slot))
    .map((one) => describeShortage(call.view, shortageOf(call, one)));
  const answer = warned(
    ...failures.filter((failure) => !isEnforced(failure)).map(describeFailure),
    ...over.map(warningOf),
  );
  return over.length > 0 ? { ...answer, audit: { 'would-exceed': over.join('; ') } } : answer;
}

/** A create under a name that is taken can only fail, and its hold would keep room for nothing. */
async function nameTaken(call: Call, growth: Growth[]): Promise<Answer | undefined> {
  const { view, ref, review } = call;
  const served = view.kinds.get(ref.kind)?.served;
  if (!served) return retryLater(`waiting to discover ${ref.kind}`);
  const accounts = growth.map(({ account }) => account);
  if (review.oldObject || !(view.usage.get(ref) ?? call.ledger.isHeld(ref, accounts))) return undefined;
  if (!(await call.cluster.get(served, ref))) return undefined;
  const managers = valueAt(review.object, ['metadata', 'managedFields']);
  const applied = (entry: unknown) =>
    isObject(entry) && entry.operation === 'Apply' && entry.manager === review.options?.fieldManager;
  // An apply that lost a race would see AlreadyExists as an error. Its retry arrives as an update.
  const lostRace = Array.isArray(managers) && managers.some(applied);
  return lostRace
    ? retryLater(`${ref.name} was created while it was being applied`)
    : alreadyExists(served, ref.name);
}

/** Whether the room for one model went between mutation and now, while another model still has some. */
function lostSteeringRace(call: Call, asked: Demand): boolean {
  const steerable = call.review.key === POD ? makesSchedulable(call) : !call.review.oldObject;
  const slot = slotOf(call.ref, asked.ref, call.view.installation);
  return steerable && steer(asked, call.context, (account) => call.view.room(account, slot)) !== asked;
}

async function hold(call: Call, asked: Demand, charges: Growth[]): Promise<Answer> {
  const { view, review, meta, ref } = call;
  const oldVersion = Number(valueAt(review.oldObject, ['metadata', 'resourceVersion']) ?? 0);
  const verdict = await call.ledger.hold({
    write: { ...ref, id: review.uid, uid: meta.uid, oldVersion, ref: asked.ref },
    charges,
    dryRun: review.dryRun,
    timeLeft: call.deadline - view.clock.monotonic(),
  });
  if (verdict.outcome === 'fits') return allowed();
  if (verdict.outcome !== 'exceeded')
    return (verdict.outcome === 'wait' ? retryLater : unavailable)(verdict.message);

  const { account } = verdict;
  const growth = charges.find((charge) => charge.account.key === account.key);
  // One bucket's refusal waits for the others' answers, and room can come back meanwhile.
  if (!growth || growth.amount <= view.room(account, slotOf(ref, asked.ref, view.installation))) {
    return retryLater(`${describeAccount(account)} was full a moment ago`);
  }
  if (account.type.includes('/') && lostSteeringRace(call, asked)) {
    return retryLater(
      `${describeAccount(account)} has no room, and Berth has yet to steer this request to another model`,
    );
  }

  const shortage = shortageOf(call, growth);
  return {
    ...exceeded(describeExhaustion(view, shortage, review.namespace)),
    audit: { exceeded: describeShortage(view, shortage) },
  };
}

function noteReuse({ view, ref, review }: Call, { price }: Priced): Answer {
  const reused =
    review.oldObject || price.bills.length === 0
      ? []
      : view.claims.naming(ref).filter((claim) => claim.granted);
  return reused.length > 0
    ? { audit: { 'claim-reused': reused.map(({ name }) => name).join(',') } }
    : allowed();
}

/** Says what sources in `Warn` have to say. It takes no hold. */
export const warnOfQuota: Rule = (call) => warnings(call, priceWrite(call));

/** Charges a write. It runs last, so that a write which another rule refuses never takes a hold. */
export const chargeQuota: Rule = async (call) => {
  const priced = priceWrite(call);
  const failure = priced.failures.find(isEnforced);
  if (failure) return invalid('', describeFailure(failure));
  const notes = merge(warnings(call, priced), noteReuse(call, priced));
  const charges = priced.growth.filter(({ enforced }) => enforced);
  if (charges.length === 0) return notes;
  const answer = (await nameTaken(call, charges)) ?? (await hold(call, priced.asked, charges));
  return answer.refusal ? answer : notes;
};
