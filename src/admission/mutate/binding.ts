import { z } from 'zod';
import { draClaim } from '../../api/dra.ts';
import { ANNOTATIONS } from '../../api/names.ts';
import { Patch } from '../../api/patch.ts';
import { pod, type Pod } from '../../api/pod.ts';
import { DRA_CLAIMS, POD, PODS } from '../../api/resource.ts';
import { localityRequestOf } from '../../locality/locality-request.ts';
import { describeDeviceCounts, fitsNow, deviceCountsOf, toDeviceCounts } from '../../locality/numa-fit.ts';
import { alignmentOf, allocatedDevices } from '../../locality/placement.ts';
import { extendedRequestsOf } from '../../quota/demand.ts';
import { allowed, invalid } from '../response.ts';
import type { AdmissionRequest, Rule } from '../request.ts';

const binding = z.object({ target: z.object({ name: z.string() }) });

/** The allocation is written milliseconds before the binding, so no cache can be trusted to have it. */
async function readDraClaims(
  { apiReader }: AdmissionRequest,
  { metadata: { namespace }, spec, status }: Pod,
) {
  const named = [
    ...(spec.resourceClaims ?? []),
    ...(status?.resourceClaimStatuses ?? []),
    status?.extendedResourceClaimStatus,
  ];
  const names = new Set(named.flatMap((one) => one?.resourceClaimName ?? []));
  const claims = await Promise.all([...names].map((name) => apiReader.get(DRA_CLAIMS, { namespace, name })));
  return claims.flatMap((claim) => (claim ? [draClaim.parse(claim)] : []));
}

/** Puts the outcome on the Binding, so that it is on the pod before any container starts; or makes the pod wait. */
export const bind: Rule = async (request) => {
  const { view, review } = request;
  const node = binding.parse(review.object).target.name;
  const ref = { kind: POD, namespace: review.namespace, name: request.meta.name };
  const remember = (uid: string, requests: Iterable<[string, bigint]> | undefined) => {
    if (requests && !review.dryRun && view.inventory.reports.has(node))
      view.bindings.note(node, uid, toDeviceCounts(requests));
  };
  // Every pod in the cluster comes this way, and most must cost no read.
  const entry = view.usage.get(ref);
  if (entry?.uid === request.meta.uid && !entry.demand.hasLocality) {
    remember(entry.uid, entry.demand.pod?.requests);
    return allowed();
  }
  const object = await request.apiReader.get(PODS, ref);
  if (!object) return allowed();
  const parsed = pod.parse(object);
  const localityRequest = localityRequestOf(parsed.metadata);
  const extended = extendedRequestsOf(parsed);
  const profiles = Object.keys(localityRequest?.devices ?? {}).flatMap(
    (name) => view.policies.profiles.find((one) => one.name === name)?.profile ?? [],
  );
  const need = extended && deviceCountsOf(extended, profiles, view.inventory);
  const state = need?.size ? view.bindings.stateOf(node, parsed.metadata.uid) : undefined;
  const required = view.policyCache.activeLocalityPolicies.some(
    ({ name, spec }) => name === localityRequest?.policy && spec.mode === 'Require',
  );
  if (required && need && state && !fitsNow(need, state.report, state.unreported)) {
    return invalid(
      '',
      `LocalityPolicy ${localityRequest?.policy ?? ''}: node ${node} has no NUMA node with ${describeDeviceCounts(need)} free; the pod waits for one that has`,
    );
  }
  remember(parsed.metadata.uid, extended?.requests);
  if (!localityRequest) return allowed();

  const claims = await readDraClaims(request, parsed);
  const devices = profiles.flatMap((profile) =>
    claims.flatMap((claim) => allocatedDevices(profile, claim, view.inventory)),
  );
  const awaitsKubelet = Boolean(need?.size) && !parsed.status?.extendedResourceClaimStatus;
  const alignment = awaitsKubelet ? 'Unknown' : alignmentOf(Object.keys(localityRequest.devices), devices);
  const patch = new Patch(review.object);
  patch.annotate(ANNOTATIONS.deviceLocality, JSON.stringify({ node, alignment, devices }));
  // Where an agent will report, it is the one to count the placement.
  return { patch: patch.operations, placed: awaitsKubelet && state ? undefined : alignment };
};
