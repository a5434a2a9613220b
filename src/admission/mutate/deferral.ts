import { ANNOTATIONS } from '../../api/keys.ts';
import { isGated } from '../../api/pod.ts';
import type { Mutation } from './mutation.ts';

/**
 * Kubernetes creates a pod's DRA claims even while the pod is gated. This annotation makes them free until
 * the gate is lifted.
 */
export const markDeferred: Mutation = async (request, patch) => {
  const owner = await request.ownerPod();
  patch.annotate(ANNOTATIONS.deferred, owner && isGated(owner.pod) ? 'true' : undefined);
};
