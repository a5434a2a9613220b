import { draClaim, draTemplate, isExtendedResourceClaim } from '../api/dra.ts';
import type { Pod } from '../api/pod.ts';
import { DRA_CLAIM, DRA_CLAIMS, DRA_TEMPLATES } from '../api/resource.ts';
import { DNS_SUBDOMAIN } from '../api/selector.ts';
import { termsOf } from '../api/terms.ts';
import type { PodDeviceRequests, PodDraClaim } from '../devices/pod-device-requests.ts';
import { extendedRequestsOf } from '../quota/demand.ts';
import type { View } from '../state/view.ts';
import type { ApiReader } from './request.ts';

export interface LiveReads {
  view: View;
  apiReader: Pick<ApiReader, 'get'>;
}

/** The devices that a pod asks for. Its templates and DRA claims are read live, because they are often applied together with it. */
export async function readDeviceRequests(
  { view, apiReader }: LiveReads,
  namespace: string,
  parsed: Pod,
  extended = extendedRequestsOf(parsed),
): Promise<PodDeviceRequests> {
  const entries = view.kinds.get(DRA_CLAIM)?.served ? (parsed.spec.resourceClaims ?? []) : [];
  const draClaims = entries.map(
    async ({ name: entry, resourceClaimName, resourceClaimTemplateName }): Promise<PodDraClaim> => {
      const fromTemplate = resourceClaimTemplateName !== undefined;
      const name = resourceClaimTemplateName ?? resourceClaimName ?? '';
      const found =
        DNS_SUBDOMAIN.test(name) &&
        (await apiReader.get(fromTemplate ? DRA_TEMPLATES : DRA_CLAIMS, { namespace, name }));
      if (!found) return { entry, fromTemplate, name };
      if (fromTemplate)
        return { entry, fromTemplate, name, devices: draTemplate.parse(found).spec.spec.devices };
      const claim = draClaim.parse(found);
      return {
        entry,
        fromTemplate,
        name,
        devices: claim.spec.devices,
        forExtendedResources: isExtendedResourceClaim(claim),
        terms: termsOf(claim.metadata),
      };
    },
  );
  return { extended, draClaims: await Promise.all(draClaims) };
}
