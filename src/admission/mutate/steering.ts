import { isGated, pod, REQUIRED_TERMS } from '../../api/pod.ts';
import { DRA_CLAIM } from '../../api/resource.ts';
import { demandOf, extendedRequestsOf } from '../../quota/demand.ts';
import { steer, type RoomByAccount } from '../../quota/fitting.ts';
import { chargeKeyOf } from '../../quota/tally.ts';
import type { Mutation } from './mutation.ts';

/** Steers a pod at the write that makes it schedulable, which is the last that can narrow its affinity. */
export const steerPod: Mutation = (request, patch) => {
  const current = pod.parse(patch.object);
  const old = request.oldPod();
  if (isGated(current) || (old && !isGated(old))) return;
  const demand = { pod: extendedRequestsOf(current) };
  const chargeKey = chargeKeyOf(request.ref, undefined, request.view.installation);
  const steered = steer(demand, request.context, (account) => request.ledger.room(account, chargeKey));
  if (steered !== demand) patch.set(REQUIRED_TERMS, steered.pod?.terms);
};

/** A claim's spec is immutable, so one that waits with its pod avoids only what its limit could never fit. */
export const steerDraClaim: Mutation = (request, patch) => {
  const demand = demandOf(DRA_CLAIM, patch.object, request.context.policies);
  const chargeKey = chargeKeyOf(request.ref, demand.countsWith, request.view.installation);
  const room: RoomByAccount = (account) =>
    demand.deferred ? request.view.limit(account).amount : request.ledger.room(account, chargeKey);
  const steered = steer(demand, request.context, room);
  if (steered !== demand) patch.set(['spec', 'devices', 'requests'], steered.draClaim?.requests);
};
