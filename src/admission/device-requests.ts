import pMap from 'p-map';
import { alternativesOf, draClaim, draTemplate, isExtendedResourceClaim } from '../api/dra.ts';
import type { Pod } from '../api/pod.ts';
import { DRA_CLAIM, DRA_CLAIMS, DRA_TEMPLATES } from '../api/resource.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import { termsOf } from '../api/terms.ts';
import { mayBeMadeFrom, type PodDeviceRequests, type PodDraClaim } from '../devices/pod-device-requests.ts';
import { extendedRequestsOf } from '../quota/pod-demand.ts';
import type { View } from '../state/view.ts';
import type { ApiReader } from './api-reader.ts';

export interface LiveReads {
  view: View;
  apiReader: Pick<ApiReader, 'get'>;
}

/** Each entry of `resourceClaims` is a live read. A pod with a claim for each of its GPUs and NICs has 16 or 32. */
export const MAX_DRA_CLAIMS = 128;
/** Each request or alternative is priced and steered. One DRA claim can have 256. */
export const MAX_DRA_REQUESTS = 512;
export const READS_AT_ONCE = 8;

type Entry = NonNullable<Pod['spec']['resourceClaims']>[number];

async function readEntry(
  { apiReader }: LiveReads,
  namespace: string,
  { name: entry, resourceClaimName, resourceClaimTemplateName }: Entry,
): Promise<PodDraClaim> {
  const fromTemplate = resourceClaimTemplateName !== undefined;
  const name = resourceClaimTemplateName ?? resourceClaimName ?? '';
  const found =
    DNS_SUBDOMAIN.test(name) &&
    (await apiReader.get(fromTemplate ? DRA_TEMPLATES : DRA_CLAIMS, { namespace, name }));
  if (!found) return { entry, fromTemplate, name };
  if (fromTemplate) return { entry, fromTemplate, name, devices: draTemplate.parse(found).spec.spec.devices };
  const claim = draClaim.parse(found);
  return {
    entry,
    fromTemplate,
    name,
    devices: claim.spec.devices,
    forExtendedResources: isExtendedResourceClaim(claim),
    terms: termsOf(claim.metadata),
  };
}

/**
 * Where a pod's PodGroup has made a DRA claim for an entry of the same name and template, the pod gets that one and
 * none of its own.
 */
async function readPodEntry(
  reads: LiveReads,
  namespace: string,
  { spec }: Pod,
  entry: Entry,
): Promise<PodDraClaim> {
  const shared =
    entry.resourceClaimTemplateName !== undefined &&
    reads.view.usage.podGroupClaim(namespace, spec.schedulingGroup?.podGroupName, entry.name);
  const own = await readEntry(reads, namespace, entry);
  if (!shared) return own;
  const claim = await readEntry(reads, namespace, { name: entry.name, resourceClaimName: shared.name });
  const isShared = claim.devices && (!own.devices || mayBeMadeFrom(claim.devices, own.devices));
  return isShared ? { ...claim, ofPodGroup: true } : own;
}

/** The devices that a pod asks for. Its templates and DRA claims are read live, because they are often applied together with it. */
export async function readDeviceRequests(
  reads: LiveReads,
  namespace: string,
  parsed: Pod,
  extended = extendedRequestsOf(parsed),
): Promise<PodDeviceRequests> {
  const entries = reads.view.kinds.get(DRA_CLAIM)?.served ? (parsed.spec.resourceClaims ?? []) : [];
  if (entries.length === 0) return { extended, draClaims: [] };
  if (entries.length > MAX_DRA_CLAIMS) {
    const pastLimit = `has ${entries.length} entries, and Berth takes at most ${MAX_DRA_CLAIMS}`;
    return { extended, draClaims: [], pastLimit };
  }
  let requests = 0;
  const read = async (entry: Entry) => {
    const one = requests > MAX_DRA_REQUESTS ? undefined : await readPodEntry(reads, namespace, parsed, entry);
    requests += one?.devices?.requests.flatMap(alternativesOf).length ?? 0;
    return one ?? [];
  };
  const draClaims = (await pMap(entries, read, { concurrency: READS_AT_ONCE })).flat();
  if (requests <= MAX_DRA_REQUESTS) return { extended, draClaims };
  const pastLimit = `has more than ${MAX_DRA_REQUESTS} device requests and alternatives in all, which is the most that Berth takes`;
  return { extended, draClaims: [], pastLimit };
}
