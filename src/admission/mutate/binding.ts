import { z } from 'zod';
import { ANNOTATIONS } from '../../api/keys.ts';
import type { StringMap } from '../../api/object.ts';
import { Patch } from '../../api/patch.ts';
import { pod } from '../../api/pod.ts';
import { PODS } from '../../api/resource.ts';
import { localityRequestOf } from '../../api/locality-policy.ts';
import { describeDeviceCounts, fitsNow, toDeviceCounts } from '../../locality/numa-fit.ts';
import { SERVED_BY_DRA } from '../../locality/pod-pairing.ts';
import { hasDevicesOf } from '../../devices/profile-nodes.ts';
import { podDemand } from '../../quota/pod-demand.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import { domainOfPod, profilesWithLevels } from '../../state/pod-domain.ts';
import { localityNeedOf, readPlacement } from '../placement.ts';
import type { AdmissionRequest, Rule } from '../request.ts';
import { allowed, invalidUnderPolicy } from '../response.ts';

const binding = z.object({ target: z.object({ name: z.string() }) });

/** A pod with no gate is bound milliseconds after it is made, so its watch event may still be on the way. */
const MAX_WAIT = 500;

/** The view's entry for the pod. A Binding need not have its pod's uid. */
function entryOf({ view, ref, meta }: AdmissionRequest): PodEntry | undefined {
  const entry = view.usage.pod(ref);
  return entry?.uid === meta.uid || (meta.uid === '' && entry?.demand.unbound) ? entry : undefined;
}

/** Waits for the pod only where its node has devices that would give it a domain. */
async function awaitEntry(request: AdmissionRequest, nodeName: string): Promise<PodEntry | undefined> {
  const { view, review, deadline } = request;
  const node = view.inventory.nodes.get(nodeName);
  const profiles = profilesWithLevels(view, review.namespace);
  if (!node || !profiles.some((profile) => hasDevicesOf(profile, node, view.inventory))) return undefined;
  return view.changes.until(() => entryOf(request), Math.min(MAX_WAIT, deadline - view.clock.monotonic()));
}

/**
 * Handles `pods/binding`. It annotates the Binding with the pod's device placement and its node's domain, and the API
 * server copies that to the pod before any container starts. Under `Require` it refuses a node that cannot align the
 * devices.
 */
export const bind: Rule = async (request) => {
  const { view, review } = request;
  const node = binding.parse(review.object).target.name;
  const annotated = (value: object) => {
    const patch = new Patch(review.object);
    patch.annotate(ANNOTATIONS.deviceLocality, JSON.stringify(value));
    return { patch: patch.operations };
  };
  const withOnlyDomain = (topology: StringMap | undefined) =>
    topology ? annotated({ node, topology }) : allowed();
  const remember = (uid: string, requests: Iterable<[string, bigint]> | undefined) => {
    if (requests && !review.dryRun && view.inventory.reports.has(node))
      view.bindings.note(node, uid, toDeviceCounts(requests));
  };
  // This webhook sees every binding in the cluster, so pods without a LocalityPolicy are answered from the
  // view, with no API call.
  const hasLocalityPolicy = view.policyCache.activeLocalityPolicies.length > 0;
  const entry = entryOf(request) ?? (hasLocalityPolicy ? undefined : await awaitEntry(request, node));
  if (entry && entry.demand.locality !== 'awaitsBinding') {
    remember(entry.uid, entry.demand.pod?.requests);
    return withOnlyDomain(domainOfPod(view, entry, node));
  }
  if (!entry && !hasLocalityPolicy) return allowed();
  const object = await request.apiReader.get(PODS, request.ref);
  if (!object) return allowed();
  const parsed = pod.parse(object);
  const demand = entry?.demand ?? podDemand(object, request.context, parsed);
  const topology = domainOfPod(view, { ...parsed.metadata, demand }, node);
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
    return withOnlyDomain(topology);
  }

  const { placement, awaitsKubelet, servedByDra } = await readPlacement(
    request,
    parsed,
    localityRequest,
    node,
  );
  const { alignment } = placement;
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

  // If a node agent will report the final placement, its metric counts this pod, and the webhook's must not.
  return { ...annotated({ ...placement, topology }), placed: awaitsKubelet && state ? undefined : alignment };
};
