import { QUOTA_GATE } from '../../api/names.ts';
import { gatesOf } from '../../api/pod.ts';
import { countIn } from '../../devices/pod-use.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import type { Mutation } from './mutation.ts';

/**
 * Gates every pod that a queueing profile will charge, even one that fits now, so that none passes those that wait.
 * A DRA claim that the pod names directly has been charged already.
 */
export const addQueueGate: Mutation = async (call, patch) => {
  const pod = call.pod();
  if (pod.spec.nodeName || gatesOf(pod).includes(QUOTA_GATE)) return;
  const { extended, claims } = await call.use();
  const charged = { extended, claims: claims.filter((claim) => claim.fromTemplate) };
  const queues = enforcingProfiles(call.context).some(
    ({ whenExhausted, profile }) =>
      whenExhausted === 'Queue' && countIn(profile, charged, call.context.inventory) > 0,
  );
  if (queues) patch.append(['spec', 'schedulingGates'], { name: QUOTA_GATE });
};
