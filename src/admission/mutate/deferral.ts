import { ANNOTATIONS } from '../../api/names.ts';
import { isGated } from '../../api/pod.ts';
import type { Mutation } from './mutation.ts';

/** Kubernetes makes a pod's DRA claims even while it is gated. Marked, they cost as little as the pod does. */
export const markDeferred: Mutation = async (request, patch) => {
  const owner = await request.ownerPod();
  patch.annotate(ANNOTATIONS.deferred, owner && isGated(owner.pod) ? 'true' : undefined);
};
