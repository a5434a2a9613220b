import pMap from 'p-map';
import { draClaim } from '../api/dra.ts';
import type { Pod } from '../api/pod.ts';
import { DRA_CLAIMS } from '../api/resource.ts';
import type { LocalityRequest } from '../api/locality-policy.ts';
import { deviceCountsOf, type DeviceCounts } from '../locality/numa-fit.ts';
import { alignmentOf, allocatedDevices } from '../locality/placement.ts';
import { extendedRequestsOf } from '../quota/pod-demand.ts';
import type { View } from '../state/view.ts';
import { MAX_DRA_CLAIMS, READS_AT_ONCE, type LiveReads } from './device-requests.ts';

/**
 * Reads a pod's DRA claims from the API server. The scheduler writes the allocation milliseconds before the
 * binding, so the view may not have it yet.
 */
async function readDraClaims({ apiReader }: LiveReads, { metadata: { namespace }, spec, status }: Pod) {
  const named = [
    ...(spec.resourceClaims ?? []),
    ...(status?.resourceClaimStatuses ?? []),
    status?.extendedResourceClaimStatus,
  ];
  const names = [...new Set(named.flatMap((one) => one?.resourceClaimName ?? []))].slice(
    0,
    MAX_DRA_CLAIMS + 1,
  );
  const draClaims = await pMap(names, (name) => apiReader.get(DRA_CLAIMS, { namespace, name }), {
    concurrency: READS_AT_ONCE,
  });
  return draClaims.flatMap((claim) => (claim ? [draClaim.parse(claim)] : []));
}

/** The profiles of a pod's LocalityPolicy, and the device-plugin devices of theirs that it needs. */
export function localityNeedOf(
  { policies, inventory }: View,
  parsed: Pod,
  request: LocalityRequest | undefined,
) {
  const profiles = Object.keys(request?.devices ?? {}).flatMap(
    (name) => policies.profiles.find((one) => one.name === name)?.profile ?? [],
  );
  const extended = extendedRequestsOf(parsed);
  return { profiles, extended, need: extended && deviceCountsOf(extended, profiles, inventory) };
}

/**
 * Whether the scheduler has made a DRA claim for any of these extended resources. If the pod's status does
 * not say which it serves, it is taken to serve them.
 */
function isServedByDra({ status }: Pod, need: DeviceCounts | undefined): boolean {
  if (!need?.size || !status?.extendedResourceClaimStatus) return false;
  const mappings = status.extendedResourceClaimStatus.requestMappings ?? [];
  return (
    mappings.length === 0 ||
    mappings.some(({ resourceName }) => resourceName === undefined || need.has(resourceName))
  );
}

/** What `berth.dev/device-locality` says of a pod's devices on a node. `awaitsKubelet` means that only the node agent can complete it. */
export async function readPlacement(reads: LiveReads, parsed: Pod, request: LocalityRequest, node: string) {
  const { profiles, need } = localityNeedOf(reads.view, parsed, request);
  const draClaims = await readDraClaims(reads, parsed);
  const devices = profiles.flatMap((profile) =>
    draClaims.flatMap((claim) => allocatedDevices(profile, claim, reads.view.inventory)),
  );
  const servedByDra = isServedByDra(parsed, need);
  const awaitsKubelet = Boolean(need?.size) && !servedByDra;
  const alignment = awaitsKubelet ? 'Unknown' : alignmentOf(Object.keys(request.devices), devices);
  return {
    placement: { node, alignment, devices },
    awaitsKubelet,
    servedByDra,
  } as const;
}
