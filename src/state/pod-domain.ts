// The `topology` of `berth.dev/device-locality`: where a pod's node is among its profile's levels. It takes no API call.
import type { StringMap } from '../api/object.ts';
import { DRA_CLAIM, POD } from '../api/resource.ts';
import { pathOf } from '../api/topology.ts';
import { isResultOf } from '../devices/dra-claim-cost.ts';
import type { NodeInfo } from '../devices/inventory.ts';
import { requestsForProfile } from '../devices/pod-cost.ts';
import { countInDraClaim } from '../devices/pod-device-requests.ts';
import { hasDevicesOf } from '../devices/profile-nodes.ts';
import type { Profile } from '../devices/profile.ts';
import { enforcingProfiles } from '../quota/fitting.ts';
import type { PodEntry } from '../quota/usage-entry.ts';
import type { View } from './view.ts';

export type PodInView = Pick<PodEntry, 'namespace' | 'name' | 'uid' | 'demand'>;

/** The enforcing profiles of a namespace that have a `topology`, the oldest first. */
export function profilesWithLevels({ contexts, policies }: View, namespace: string): Profile[] {
  const context = policies.profilesWithLevels.length > 0 ? contexts.of(namespace) : undefined;
  return (context ? enforcingProfiles(context) : [])
    .map(({ profile }) => profile)
    .filter(({ spec }) => spec.topology?.length);
}

function usesProfile({ usage, inventory }: View, pod: PodInView, profile: Profile, node: NodeInfo): boolean {
  const { namespace, demand } = pod;
  if (demand.pod && requestsForProfile(profile, demand.pod, inventory).length > 0) return true;
  if (!profile.hasDra) return false;
  const claims = [
    ...usage.draClaimsOf({ ...pod, kind: POD }),
    ...(demand.sharedDraClaims ?? []).map((name) => usage.get({ kind: DRA_CLAIM, namespace, name })),
  ].flatMap((entry) => entry?.demand.draClaim ?? []);
  const isOfProfile = claims.some(({ requests, results }) =>
    results
      ? results.some((result) => isResultOf(profile, result, requests, inventory))
      : countInDraClaim(profile, { requests }) > 0,
  );
  // As a pod is bound, the view may still lack its claim, or the allocation that names the driver. The node then decides.
  const known = claims.filter(({ results }) => results ?? profile.spec.deviceClasses?.length);
  const isUnsure = known.length < (demand.unbound?.draClaims.length ?? 0);
  return isOfProfile || (isUnsure && hasDevicesOf(profile, node, inventory));
}

/** The profile whose levels say where a pod on this node is. */
export const profileWithLevelsOf = (view: View, pod: PodInView, node: NodeInfo): Profile | undefined =>
  profilesWithLevels(view, pod.namespace).find((one) => usesProfile(view, pod, one, node));

/**
 * The node's domain at each level that it has a label for, by the level's name. It is `undefined` if the pod uses no
 * profile with levels, or the view has yet to see the node.
 */
export function domainOfPod(view: View, pod: PodInView, nodeName: string): StringMap | undefined {
  const node = view.inventory.nodes.get(nodeName);
  if (!node) return undefined;
  const levels = profileWithLevelsOf(view, pod, node)?.spec.topology;
  if (!levels) return undefined;
  return Object.fromEntries(pathOf(levels, node.labels).map((value, i) => [levels[i]?.name ?? '', value]));
}
