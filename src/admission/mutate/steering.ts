import { metadataOf } from '../../api/object.ts';
import { classPriorityOf, isGated, pod, REQUIRED_TERMS, type Pod } from '../../api/pod.ts';
import { DRA_CLAIM } from '../../api/resource.ts';
import { termsOf } from '../../api/terms.ts';
import { payerOf } from '../../quota/account.ts';
import { enforcingProfiles, steer, type RoomByAccount } from '../../quota/fitting.ts';
import { demandOf } from '../../quota/object-demand.ts';
import { extendedRequestsOf } from '../../quota/pod-demand.ts';
import type { ChargeKey } from '../../quota/tally.ts';
import { readGroupSize } from '../read-workload.ts';
import type { AdmissionRequest } from '../request.ts';
import type { Mutation } from './mutation.ts';

/** The room that is left for an object now. A new one must leave what is kept for the pods and groups that wait under `Deny`. */
function roomFor(
  { ledger, view, review }: AdmissionRequest,
  chargeKey: ChargeKey,
  forPod: Pod | undefined,
): RoomByAccount {
  const { quota, waitingUnderDeny } = view;
  const priority = forPod ? classPriorityOf(forPod) : 0;
  return (account) => {
    const room = ledger.room(account, chargeKey);
    if (review.oldObject || waitingUnderDeny.isEmpty) return room;
    const free = quota.limit(account).amount - (quota.tally(account)?.total ?? 0n);
    return room - waitingUnderDeny.keptIn(account, priority, free);
  };
}

/**
 * Adds node affinity that avoids models without quota. It runs on the write that makes the pod schedulable,
 * after which it is charged, and its affinity is as a rule immutable.
 */
export const steerPod: Mutation = (request, patch) => {
  const current = pod.parse(patch.object);
  const old = request.oldPod();
  if (isGated(current) || (old && !isGated(old))) return;
  const demand = { pod: extendedRequestsOf(current), ...payerOf(termsOf(current.metadata)) };
  const chargeKey = request.chargeKey(termsOf(current.metadata)?.prepaidAs);
  const steered = steer(demand, request.context, roomFor(request, chargeKey, current));
  if (steered !== demand) patch.set(REQUIRED_TERMS, steered.pod?.terms);
};

/**
 * Adds selectors that avoid models without quota. A DRA claim's spec is immutable, so a deferred one avoids
 * only models whose whole limit is too small: today's usage may be gone when its pod is released.
 */
export const steerDraClaim: Mutation = async (request, patch) => {
  const demand = demandOf(DRA_CLAIM, patch.object, request.context);
  const chargeKey = request.chargeKey(demand.countsWith);
  // Every pod of a group must fit at once, so each may count on only its share of a model's limit.
  const { group, whenExhausted } = termsOf(metadataOf(patch.object)) ?? {};
  const canSteer = enforcingProfiles(request.context).some(({ profile }) => profile.costsDifferByModel);
  const pods = group && canSteer ? await readGroupSize(request, request.review.namespace, group) : 1;
  const room: RoomByAccount = demand.deferred
    ? (account) => request.view.quota.limit(account).amount / BigInt(pods)
    : roomFor(request, chargeKey, (await request.ownerPod())?.pod);
  let steered = steer(demand, request.context, room);
  // Under `Deny`, a pod is gated only to be placed, or to take back what is lent. It was admitted against the room that firm
  // pods leave, so its DRA claim is steered by that room too.
  if (demand.deferred && whenExhausted === 'Deny')
    steered = steer(
      steered,
      request.context,
      (account) => request.view.quota.room(account, chargeKey) + request.view.quota.lent(account),
    );
  if (steered !== demand) patch.set(['spec', 'devices', 'requests'], steered.draClaim?.requests);
};
