// A job in the CSV asks for a number of whole GPUs. So the nodes that publish theirs through DRA are given as many of an
// extended resource, which the planner counts and places in the same way, and the scheduler's model knows.
import { groupBy } from '../../api/collections.ts';
import { DEVICE_PROFILES } from '../../api/device-profile.ts';
import type { JsonObject } from '../../api/object.ts';
import { withValue } from '../../api/patch.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import { kindKey, NODES } from '../../api/resource.ts';
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import { draDevicesOn, extendedResourcesOn } from '../../devices/profile-nodes.ts';
import type { Model, Profile } from '../../devices/profile.ts';
import type { OfflineCluster } from '../cluster.ts';

const MODEL_LABEL = 'simulated-model';

const labelValueOf = ({ labelValues, name }: Model): string => labelValues?.[0] ?? name;

/** A node may publish both its cards and their partitions. The cards are those of the heaviest model. */
function wholeDevicesOn(profile: Profile, node: NodeInfo, inventory: Inventory) {
  const byModel = groupBy(draDevicesOn(profile, node, inventory), (device) => profile.modelOfDevice(device));
  const weightOf = (model: Model | undefined) => Number(model?.weight ?? ONE_UNIT);
  const [heaviest] = [...byModel].sort(([a], [b]) => weightOf(b) - weightOf(a));
  return heaviest && { name: node.name, model: heaviest[0], count: heaviest[1].length };
}

function edit(cluster: OfflineCluster, kind: string, name: string, changes: [string[], unknown][]): void {
  const stored = cluster.get({ kind, namespace: '', name }) ?? {};
  cluster.store(
    changes.reduce<JsonObject>((object, [field, value]) => withValue(object, field, value), stored),
  );
}

/** Returns how many nodes it has changed. */
export function offerDraDevicesAsResources(cluster: OfflineCluster): number {
  const { inventory, policies } = cluster.view;
  const changed = new Set<string>();
  for (const { profile } of policies.profiles.filter((one) => one.profile.hasDra)) {
    const nodes = [...inventory.nodes.values()]
      .filter((node) => extendedResourcesOn(profile, node).length === 0)
      .flatMap((node) => wholeDevicesOn(profile, node, inventory) ?? []);
    if (nodes.length === 0) continue;
    const { extendedResources = [], modelLabel = MODEL_LABEL, models = [] } = profile.spec;
    const isOfAnyModel = (one: string) =>
      !one.endsWith('*') && !models.some(({ extendedResource }) => extendedResource === one);
    const offered = [...inventory.nodes.values()].flatMap((node) => extendedResourcesOn(profile, node));
    const resource = [...offered, ...extendedResources].find(isOfAnyModel) ?? `dra.example/${profile.name}`;
    const labelled = models.map((one) => (one.attributes ? { labelValues: [one.name], ...one } : one));
    edit(cluster, DEVICE_PROFILES.key, profile.name, [
      [
        ['spec', 'extendedResources'],
        profile.listsResource(resource) ? extendedResources : [...extendedResources, resource],
      ],
      [['spec', 'models'], models.length > 0 ? labelled : undefined],
      [['spec', 'modelLabel'], labelled.some(({ labelValues }) => labelValues) ? modelLabel : undefined],
    ]);
    for (const { name, model, count } of nodes) {
      edit(cluster, kindKey(NODES), name, [
        [['status', 'allocatable', model?.extendedResource ?? resource], String(count)],
        [['metadata', 'labels', modelLabel], model && labelValueOf(model)],
      ]);
      changed.add(name);
    }
  }
  return changed.size;
}
