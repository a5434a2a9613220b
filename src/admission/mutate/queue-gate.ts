import { QUOTA_GATE } from '../../api/keys.ts';
import { gatesOf } from '../../api/pod.ts';
import { countDevices } from '../../devices/pod-device-requests.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import type { Mutation } from './mutation.ts';

/**
 * Adds Berth's scheduling gate to every pod that a `Queue` profile will charge, even one that fits now, so
 * that it cannot overtake waiting pods. DRA claims that the pod names directly are left out: they are already
 * charged.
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
