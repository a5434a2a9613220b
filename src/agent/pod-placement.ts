import { ownValue, type StringMap } from '../api/object.ts';
import type { Pod } from '../api/pod.ts';
import type { Profile } from '../devices/profile.ts';
import type { LocalityRequest } from '../api/locality-policy.ts';
import { alignmentOf, placementOf, type PlacedDevice, type Placement } from '../locality/placement.ts';
import type { PodResources } from './pod-resources.ts';

export interface Machine {
  name: string;
  labels?: StringMap;
  profiles: ReadonlyMap<string, Profile>;
  numaNodeOfCpu: ReadonlyMap<number, number>;
}

/**
 * A pod's placement: the kubelet's device-plugin devices, merged with the DRA devices and the domain that the
 * binding webhook has already recorded on it.
 */
export function placementFor(
  pod: Pod,
  localityRequest: LocalityRequest,
  resources: PodResources,
  machine: Machine,
): Placement {
  const names = Object.keys(localityRequest.devices);
  const fromPlugins = names.flatMap((name): PlacedDevice[] => {
    const profile = machine.profiles.get(name);
    const label = ownValue(machine.labels, profile?.spec.modelLabel ?? '') ?? '';
    return resources.devices
      .filter(({ resource }) => profile?.listsResource(resource))
      .map(({ resource, id, numaNodes }) => ({
        profile: name,
        name: id,
        model: profile?.modelOfResource(resource, label)?.name,
        numaNode: numaNodes.length === 1 ? numaNodes[0] : undefined,
      }));
  });
  const earlier = placementOf(pod.metadata);
  const fromDra = (earlier?.devices ?? []).filter(
    (device) => !fromPlugins.some(({ profile, name }) => profile === device.profile && name === device.name),
  );
  const devices = [...fromDra, ...fromPlugins];
  const cpuNumaNodes = [
    ...new Set(resources.cpus.flatMap((cpu) => machine.numaNodeOfCpu.get(cpu) ?? [])),
  ].sort((a, b) => a - b);
  // If the binding webhook did not record the pod's DRA devices, this list is incomplete and alignment cannot
  // be judged.
  const lacksDra = Boolean(pod.spec.resourceClaims?.length) && !earlier;
  return {
    node: machine.name,
    alignment: lacksDra ? 'Unknown' : alignmentOf(names, devices),
    devices,
    ...(cpuNumaNodes.length > 0 && { cpuNumaNodes }),
    ...(earlier?.topology && { topology: earlier.topology }),
  };
}
