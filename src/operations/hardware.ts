import { lazy } from '../api/collections.ts';
import { DEVICE_PROFILES } from '../api/device-profile.ts';
import { deviceClass, draClaim, resourceSlice } from '../api/dra.ts';
import { node, pod } from '../api/pod.ts';
import { DEVICE_CLASSES, DRA_CLAIMS, NODES, PODS, SLICES } from '../api/resource.ts';
import { Inventory } from '../devices/inventory.ts';
import { Profile } from '../devices/profile.ts';
import type { Hardware } from '../reports/topology.ts';
import type { Sources } from './sources.ts';

/**
 * Pods are many, and a node's tree needs them only to say who holds what the node agent reports. With `needsDomains`,
 * it also reads what says which devices of a profile with levels are free.
 */
export async function followHardware(
  sources: Sources,
  { needsPods = false, needsDomains = false } = {},
): Promise<() => Promise<Hardware>> {
  const [nodes, slices, profiles, draClaims] = await Promise.all([
    sources.objects(NODES, node),
    sources.objects(SLICES, resourceSlice),
    sources.objects(DEVICE_PROFILES, DEVICE_PROFILES.schema.optional().catch(undefined)),
    sources.objects(DRA_CLAIMS, draClaim),
  ]);
  const pods = lazy(() => sources.objects(PODS, pod));
  const withLevels = needsDomains
    ? profiles().flatMap((one) => (one?.spec.topology?.length ? one.spec : []))
    : [];
  const hasPods = needsPods || withLevels.some(({ extendedResources }) => extendedResources?.length);
  if (hasPods) await pods();
  const classes = withLevels.some(({ deviceClasses }) => deviceClasses?.length)
    ? await sources.objects(DEVICE_CLASSES, deviceClass)
    : () => [];
  return async () => {
    const inventory = new Inventory();
    for (const one of nodes()) inventory.setNode(one.metadata.name, one);
    for (const one of slices()) inventory.setSlice(one.metadata.name, one);
    for (const one of classes()) inventory.setClass(one.metadata.name, one);
    return {
      inventory,
      profiles: profiles().flatMap((one) => (one ? new Profile(one) : [])),
      draClaims: draClaims(),
      pods: hasPods || inventory.reports.size > 0 ? (await pods())() : [],
    };
  };
}
