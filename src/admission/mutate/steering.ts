import { isGated, pod, REQUIRED_TERMS } from '../../api/pod.ts';
import { DRA_CLAIM } from '../../api/resource.ts';
import { demand, devicesOfPod } from '../../quota/demand.ts';
import { steer, type RoomOf } from '../../quota/fitting.ts';
import { slotOf } from '../../quota/tally.ts';
import type { Mutation } from './mutation.ts';

/** Steers a pod at the write that makes it schedulable, which is the last that can narrow its affinity. */
export const steerPod: Mutation = (call, patch) => {
  const current = pod.parse(patch.object);
  const old = call.oldPod();
  if (isGated(current) || (old && !isGated(old))) return;
  const asked = { pod: devicesOfPod(current) };
  const slot = slotOf(call.ref, undefined, call.view.installation);
  const steered = steer(asked, call.context, (account) => call.ledger.room(account, slot));
  if (steered !== asked) patch.set(REQUIRED_TERMS, steered.pod?.terms);
};

/** A claim's spec is immutable, so one that waits with its pod avoids only what its limit could never fit. */
export const steerClaim: Mutation = (call, patch) => {
  const asked = demand(DRA_CLAIM, patch.object, call.context.policies);
  const slot = slotOf(call.ref, asked.ref, call.view.installation);
  const room: RoomOf = (account) =>
    asked.deferred ? call.view.limit(account).amount : call.ledger.room(account, slot);
  const steered = steer(asked, call.context, room);
  if (steered !== asked) patch.set(['spec', 'devices', 'requests'], steered.claim?.requests);
};
