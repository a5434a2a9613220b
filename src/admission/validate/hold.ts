import { isObject, valueAt } from '../../api/object.ts';
import { versionOf } from '../../api/resource-version.ts';
import { POD } from '../../api/resource.ts';
import { creatorOf } from '../../ledger/slow-start.ts';
import { describeAccount } from '../../quota/account.ts';
import type { Demand } from '../../quota/demand.ts';
import { steer } from '../../quota/fitting.ts';
import type { Growth } from '../../quota/growth.ts';
import { makesSchedulable } from '../governed.ts';
import type { AdmissionRequest } from '../request.ts';
import {
  allowed,
  alreadyExists,
  awaitingSelectors,
  retryLater,
  unavailable,
  type AdmissionResponse,
} from '../response.ts';
import { refuseForShortage, shortageOf } from './shortage.ts';

/**
 * Answers AlreadyExists before a hold is taken. The create is sure to fail, and its hold would block room for
 * 45 s.
 */
export async function refuseIfNameTaken(
  request: AdmissionRequest,
  growth: Growth[],
): Promise<AdmissionResponse | undefined> {
  const { view, ref, review } = request;
  const served = view.kinds.get(ref.kind)?.served;
  if (!served) return retryLater(`waiting to discover ${ref.kind}`);
  const accounts = growth.map(({ account }) => account);
  if (review.oldObject || !(view.usage.get(ref) ?? request.ledger.isHeld(ref, accounts))) return undefined;
  if (!(await request.apiReader.get(served, ref))) return undefined;
  const managers = valueAt(review.object, ['metadata', 'managedFields']);
  const applied = (entry: unknown) =>
    isObject(entry) && entry.operation === 'Apply' && entry.manager === review.options?.fieldManager;
  // A server-side apply that raced another create must not see AlreadyExists. Its retry arrives as an update.
  const lostRace = Array.isArray(managers) && managers.some(applied);
  return lostRace
    ? retryLater(`${ref.name} was created while it was being applied`)
    : alreadyExists(served, ref.name);
}

/**
 * Whether the chosen model ran out of room between mutation and validation, while another model still has
 * some. A retry will be steered there.
 */
function lostSteeringRace(request: AdmissionRequest, demand: Demand): boolean {
  const steerable = request.review.key === POD ? makesSchedulable(request) : !request.review.oldObject;
  const chargeKey = request.chargeKey(demand.countsWith);
  return (
    steerable &&
    steer(demand, request.context, (account) => request.view.quota.room(account, chargeKey)) !== demand
  );
}

/**
 * Asks the ledger for room, and turns its verdict into a response. A shortage that may be about to pass is a
 * 429, not a 403.
 */
export async function takeHold(
  request: AdmissionRequest,
  demand: Demand,
  charges: Growth[],
): Promise<AdmissionResponse> {
  const { view, review, meta, ref } = request;
  const verdict = await request.ledger.hold({
    write: {
      ...ref,
      id: review.uid,
      uid: meta.uid,
      oldVersion: versionOf(review.oldObject),
      countsWith: demand.countsWith,
      ...(!review.oldObject && { creator: creatorOf(review.userInfo.username, meta) }),
    },
    charges,
    dryRun: review.dryRun,
    timeLeft: request.deadline - view.clock.monotonic(),
  });
  if (verdict.outcome === 'fits') return allowed();
  if (verdict.outcome !== 'exceeded')
    return (verdict.outcome === 'wait' ? retryLater : unavailable)(verdict.message);

  const { account } = verdict;
  const growth = charges.find((charge) => charge.account.key === account.key);
  // The ledger waits for every bucket before it answers, so the refusing bucket may have room again by now.
  if (!growth || growth.amount <= view.quota.room(account, request.chargeKey(demand.countsWith))) {
    return retryLater(`${describeAccount(account)} was full a moment ago`);
  }
  if (request.mayBeOverpriced(account)) return awaitingSelectors(account);
  if (
    view.policies.profileOwning(account.type)?.profile.costsDifferByModel &&
    lostSteeringRace(request, demand)
  ) {
    return retryLater(
      `${describeAccount(account)} has no room, and Berth has yet to steer this request to another model`,
    );
  }

  return refuseForShortage(request, shortageOf(request, growth));
}
