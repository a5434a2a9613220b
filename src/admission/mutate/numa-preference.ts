import { FREE_LABEL_PREFIX } from '../../api/keys.ts';
import { valueAt } from '../../api/object.ts';
import { PREFERRED_TERMS } from '../../api/pod.ts';
import { deviceCountsOf, preferredTerms } from '../../locality/numa-fit.ts';
import { localityOf } from '../pod-locality.ts';
import type { Mutation } from './mutation.ts';

/**
 * Adds preferred node affinity for nodes that have the pod's devices free on one NUMA node. It is never
 * required affinity: a restarting kubelet checks that again, and would reject the pod for the devices that it
 * took itself.
 */
export const preferAlignedNodes: Mutation = async (request, patch) => {
  const { inventory } = request.context;
  if (inventory.reports.size === 0 || request.pod().spec.nodeName) return;
  const deviceRequests = await request.deviceRequests();
  const locality =
    deviceRequests.extended && localityOf(request, request.review.object, request.pod(), deviceRequests);
  if (!deviceRequests.extended || !locality?.policy.spec.align.includes('NUMA')) return;
  const stored = valueAt(patch.object, PREFERRED_TERMS);
  const own: unknown[] = Array.isArray(stored)
    ? stored.filter((term) => !JSON.stringify(term).includes(FREE_LABEL_PREFIX))
    : [];
  const terms = preferredTerms(
    deviceCountsOf(deviceRequests.extended, locality.policy.profiles, inventory),
    inventory,
  );
  if (terms.length > 0) patch.set(PREFERRED_TERMS, [...own, ...terms]);
};
