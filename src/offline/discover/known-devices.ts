// What `berth discover` knows of the drivers and device plugins in common use.
import { groupBy } from '../../api/collections.ts';
import { DEVICE_PROFILES } from '../../api/device-profile.ts';
import { level, LOCALITY_POLICIES } from '../../api/locality-policy.ts';
import { metadataOf, ownValue, type JsonObject, type StringMap } from '../../api/object.ts';
import { formatAmount, parseAmount } from '../../api/quantity.ts';
import { typeMetaOf } from '../../api/resource.ts';
import { attributeText, type Device } from '../../devices/device.ts';
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import { Profile } from '../../devices/profile.ts';
import { groupShapeOf } from '../../locality/grouping.ts';
import { feasibilityOf } from '../../locality/levels.ts';
import { numaAttributeOf } from '../../reports/topology.ts';

const DEVICE_FAMILIES = {
  gpu: {
    drivers: /^(gpu\.(nvidia|amd|intel)\.com|gaudi\.intel\.com)$/,
    resources: /^(nvidia\.com\/(gpu|mig-).*|amd\.com\/gpu|gpu\.intel\.com\/(i915|xe)|habana\.ai\/gaudi)$/,
  },
  nic: { drivers: /^dra\.net$/, resources: /rdma|sriov|infiniband|mlnx|hostdev|\/efa$/i },
};
const MODEL_LABEL = 'nvidia.com/gpu.product';

interface ObservedModel {
  /** Identifies a model. It is the same whether the model was seen through a device plugin or through DRA. */
  id: string;
  memory?: string;
  labelValues?: string[];
  extendedResource?: string;
  attributes?: StringMap;
}

const bytes = (text: string | undefined) =>
  text && parseAmount(text) > 0n ? formatAmount(parseAmount(text), 'Bytes') : undefined;
const slug = (text: string) =>
  text
    .toLowerCase()
    .replace(/[^a-z0-9.]+/g, '-')
    .slice(0, 60)
    .replace(/^[-.]+|[-.]+$/g, '');

function onNode({ labels, resources }: NodeInfo): ObservedModel[] {
  return resources.flatMap((resource): ObservedModel[] => {
    const [, profile, size] = /^nvidia\.com\/mig-(.*?(\d+)gb.*)$/.exec(resource) ?? [];
    if (profile)
      return [{ id: `mig-${slug(profile)}`, memory: `${size ?? ''}Gi`, extendedResource: resource }];
    const product = resource.startsWith('nvidia.com/gpu') ? ownValue(labels, MODEL_LABEL) : undefined;
    const mebibytes = /^\d+$/.exec(ownValue(labels, 'nvidia.com/gpu.memory') ?? '')?.[0];
    return product
      ? [{ id: slug(product), memory: bytes(mebibytes && `${mebibytes}Mi`), labelValues: [product] }]
      : [];
  });
}

function published(device: Device): ObservedModel[] {
  const read = (...ids: string[]) =>
    ids.flatMap((id) =>
      [attributeText(device, `${device.driver}/${id}`) ?? []]
        .flat()
        .map((value) => [`${device.driver}/${id}`, value] as const),
    );
  const [profile] = read('profile');
  const [product] = read('productName', 'model');
  const memory = bytes(device.capacity.get(`${device.driver}/memory`));
  if (profile) return [{ id: `mig-${slug(profile[1])}`, memory, attributes: Object.fromEntries([profile]) }];
  const type = read('type');
  const variant = type.filter(([, value]) => !/^(amd)?gpu$/.test(value)).map(([, value]) => value);
  return product
    ? [
        {
          id: slug([product[1], ...variant].join('-')),
          memory,
          attributes: Object.fromEntries([product, ...type]),
        },
      ]
    : [];
}

/**
 * Merges observations into a profile's models. Names are shortened, `nvidia-h100-80gb-hbm3` to `h100`, unless
 * two would collide.
 */
function modelsOf(observed: ObservedModel[]): JsonObject[] {
  const byId = groupBy(observed, ({ id }) => id);
  const short = (id: string) =>
    id.startsWith('mig-') ? id : (id.split('-').find((word) => /\d/.test(word)) ?? id);
  return [...byId].map(([id, same]) => {
    const { memory, labelValues, extendedResource, attributes } = same.reduce((all, one) => ({
      ...all,
      ...one,
      memory: all.memory ?? one.memory,
    }));
    const unique = [...byId.keys()].filter((other) => short(other) === short(id)).length === 1;
    return { name: unique ? short(id) : id, memory, labelValues, extendedResource, attributes };
  });
}

const some = <T>(items: Iterable<T>): T[] | undefined =>
  [...items].length > 0 ? [...new Set(items)] : undefined;

function profileOf(name: keyof typeof DEVICE_FAMILIES, inventory: Inventory, notes: string[]) {
  const devices = inventory.matching([]).filter(({ driver }) => DEVICE_FAMILIES[name].drivers.test(driver));
  const nodes = [...inventory.nodes.values()];
  const extendedResources = some(
    nodes.flatMap(({ resources }) => resources.filter((one) => DEVICE_FAMILIES[name].resources.test(one))),
  );
  const drivers = some(devices.map(({ driver }) => driver));
  if (!extendedResources && !drivers) return [];

  const selectsOnlyThese = (className: string) =>
    some(inventory.select(className))?.every(({ driver }) => drivers?.includes(driver));
  const found = some([...inventory.classes.keys()].filter(selectsOnlyThese));
  if (drivers && !found)
    notes.push(
      `no DeviceClass was found for ${drivers.join(', ')}, so its name is a guess; check deviceClasses of the profile ${name}`,
    );
  const models =
    name === 'gpu' ? some(modelsOf([...nodes.flatMap(onNode), ...devices.flatMap(published)])) : undefined;
  const spec = {
    extendedResources,
    deviceClasses: found ?? drivers,
    drivers,
    quota: name === 'nic' ? 'None' : undefined,
    whenExhausted: 'Warn',
    numaAttribute: devices.map(numaAttributeOf).find(Boolean),
    modelLabel: models?.some(({ labelValues }) => labelValues) ? MODEL_LABEL : undefined,
    models,
  };
  const manifest = { ...typeMetaOf(DEVICE_PROFILES), metadata: { name }, spec };
  const profile = new Profile({ metadata: metadataOf(manifest), spec: DEVICE_PROFILES.spec.parse(spec) });
  return [{ manifest, profile, devices }];
}

/** Profiles, and a policy with the levels that this hardware can meet. `notes` says what was guessed or left out. */
export function discoverManifests(inventory: Inventory): { manifests: JsonObject[]; notes: string[] } {
  const notes: string[] = [];
  const sides = [...profileOf('gpu', inventory, notes), ...profileOf('nic', inventory, notes)];
  const others = [
    ...inventory
      .matching([])
      .map(({ driver }) => driver)
      .filter((one) => !sides.some(({ profile }) => profile.listsDriver(one))),
    ...[...inventory.nodes.values()]
      .flatMap(({ resources }) => resources)
      .filter((one) => !sides.some(({ profile }) => profile.listsResource(one))),
  ];
  if (others.length > 0)
    notes.push(`not known as GPUs or NICs, so left out: ${[...new Set(others)].join(', ')}`);

  const devices = sides.map(({ profile }) => profile.name);
  const feasibilities = level.options.map((one) =>
    feasibilityOf(one, sides, groupShapeOf(sides.length === 1 ? [2] : [1, 1])),
  );
  const byPlugin = sides.every(({ profile }) => profile.spec.extendedResources);
  const align = feasibilities
    .filter((feasibility) => feasibility.some || (byPlugin && feasibility.level === 'NUMA'))
    .map((feasibility) => feasibility.level);
  const fitting = devices.includes('gpu') && align.length > 0;
  if (devices.includes('gpu') && !fitting)
    notes.push(`no LocalityPolicy fits: ${feasibilities.map(({ cause }) => cause).join('; ')}`);
  const policy = {
    ...typeMetaOf(LOCALITY_POLICIES),
    metadata: { name: sides.length > 1 ? 'gpu-with-nic' : 'gpus-together' },
    spec: { devices, align, mode: 'Prefer' },
  };
  return { manifests: [...sides.map(({ manifest }) => manifest), ...(fitting ? [policy] : [])], notes };
}
