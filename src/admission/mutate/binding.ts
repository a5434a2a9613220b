import { z } from 'zod';
import { ANNOTATIONS } from '../../api/keys.ts';
import { Patch } from '../../api/patch.ts';
import { pod } from '../../api/pod.ts';
import { POD, PODS } from '../../api/resource.ts';
import { localityRequestOf } from '../../api/locality-policy.ts';
import { describeDeviceCounts, fitsNow, toDeviceCounts } from '../../locality/numa-fit.ts';
import { SERVED_BY_DRA } from '../../locality/pod-pairing.ts';
import { localityNeedOf, readPlacement } from '../placement.ts';
import type { Rule } from '../request.ts';
import { allowed, invalidUnderPolicy } from '../response.ts';

const binding = z.object({ target: z.object({ name: z.string() }) });

/**
 * Handles `pods/binding`. It annotates the Binding with the pod's device placement, which the API server
 * copies to the pod before any container starts. Under `Require` it refuses a node that cannot align the
 * devices.
 */
export const bind: Rule = async (request) => {
  const { view, review } = request;
  const node = binding.parse(review.object).target.name;
  const ref = { kind: POD, namespace: review.namespace, name: request.meta.name };
  const remember = (uid: string, requests: Iterable<[string, bigint]> | undefined) => {
    if (requests && !review.dryRun && view.inventory.reports.has(node))
      view.bindings.note(node, uid, toDeviceCounts(requests));
  };
  // This webhook sees every binding in the cluster, so pods without a LocalityPolicy are answered from the
  // view, with no API call.
  const entry = view.usage.pod(ref);
  if (entry?.uid === request.meta.uid && entry.demand.locality !== 'awaitsBinding') {
    remember(entry.uid, entry.demand.pod?.requests);
    return allowed();
  }
  const object = await request.apiReader.get(PODS, ref);
  if (!object) return allowed();
  const parsed = pod.parse(object);
  const localityRequest = localityRequestOf(parsed.metadata);
  const { extended, need } = localityNeedOf(view, parsed, localityRequest);
  const state = need?.size ? view.bindings.stateOf(node, parsed.metadata.uid) : undefined;
  const required = view.policyCache.activeLocalityPolicies.some(
    ({ name, spec }) => name === localityRequest?.policy && spec.mode === 'Require',
  );
  if (required && need && state && !fitsNow(need, state.report, state.unreported)) {
    return invalidUnderPolicy(
      'target.name',
      `LocalityPolicy ${localityRequest?.policy ?? ''}: node ${node} has no NUMA node with ${describeDeviceCounts(need)} free; the pod waits for one that has`,
    );
  }
  if (!localityRequest) {
    remember(parsed.metadata.uid, extended?.requests);
    return allowed();
  }

  const { annotation, alignment, awaitsKubelet, servedByDra } = await readPlacement(
    request,
    parsed,
    localityRequest,
    node,
  );
  // The pod was admitted while only device plugins served its resources.
  const isAligned =
    alignment === 'PCIeRoot' || (alignment === 'NUMA' && localityRequest.align.includes('NUMA'));
  const isLone = Object.values(localityRequest.devices).reduce((sum, count) => sum + count, 0) < 2;
  if (required && servedByDra && !isAligned && !isLone)
    return invalidUnderPolicy(
      'target.name',
      `LocalityPolicy ${localityRequest.policy}: DRA serves this pod's extended resources on node ${node}; ${SERVED_BY_DRA}`,
    );
  remember(parsed.metadata.uid, extended?.requests);

  const patch = new Patch(review.object);
  patch.annotate(ANNOTATIONS.deviceLocality, annotation);
  // If a node agent will report the final placement, its metric counts this pod, and the webhook's must not.
  return { patch: patch.operations, placed: awaitsKubelet && state ? undefined : alignment };
};
