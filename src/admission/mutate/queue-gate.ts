import { QUOTA_GATE } from '../../api/names.ts';
import { gatesOf } from '../../api/pod.ts';
import { countDevices } from '../../devices/pod-device-requests.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import type { Mutation } from './mutation.ts';

/**
 * Gates every pod that a queueing profile will charge, even one that fits now, so that none passes those that wait.
 * A DRA claim that the pod names directly has been charged already.
 */
export const addQueueGate: Mutation = async (request, patch) => {
  const pod = request.pod();
  if (pod.spec.nodeName || gatesOf(pod).includes(QUOTA_GATE)) return;
  const { extended, draClaims } = await request.deviceRequests();
  const charged = { extended, draClaims: draClaims.filter((claim) => claim.fromTemplate) };
  const queues = enforcingProfiles(request.context).some(
    ({ whenExhausted, profile }) =>
      whenExhausted === 'Queue' && countDevices(profile, charged, request.context.inventory) > 0,
  );
  if (queues) patch.append(['spec', 'schedulingGates'], { name: QUOTA_GATE });
};
