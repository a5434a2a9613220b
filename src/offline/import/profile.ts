// One layer of limits on devices, as a DeviceProfile.
import { groupBy } from '../../api/collections.ts';
import { DEVICE_PROFILES, type DeviceProfile } from '../../api/device-profile.ts';
import type { JsonObject } from '../../api/object.ts';
import { typeMetaOf } from '../../api/resource.ts';
import type { Levels } from '../../api/topology.ts';
import { consumerKey } from '../../quota/account.ts';
import { IMPORTED_LABELS } from '../discover/imported-profile.ts';
import { listsDevice, type BaseProfile } from './base-profiles.ts';
import type { Note } from './conversion.ts';
import { modelsOfFlavors, type FlavorModels } from './flavors.ts';
import type { Allowance } from './grants.ts';
import { consumerOf, selectorOf, type Layer } from './layers.ts';
import type { FlavorQuota } from './limit.ts';
import { measureKey, type DeviceName } from './measure.ts';

type Spec = Partial<DeviceProfile['spec']>;

export const devicesOf = (layer: Layer): DeviceName[] =>
  [...groupBy(layer, ({ measure }) => measureKey(measure)).values()].flatMap(
    ([one]) => one.measure.device ?? [],
  );

/** The base's spec with the layer's devices added. */
function hardwareOf({ object }: BaseProfile, layer: Layer): Spec {
  const added = devicesOf(layer).filter((device) => !object || !listsDevice(object, device));
  const listed = (field: DeviceName['field']) => {
    const all = [
      ...(object?.spec[field] ?? []),
      ...added.flatMap((one) => (one.field === field ? one.name : [])),
    ];
    return all.length > 0 ? all : undefined;
  };
  return {
    ...object?.spec,
    extendedResources: listed('extendedResources'),
    deviceClasses: listed('deviceClasses'),
  };
}

function flavorModelsOf(layer: Layer, hardware: Spec, note: Note): FlavorModels | undefined {
  const all = layer.flatMap(({ flavors = [], lending }) => [...flavors, ...(lending?.pool.flavors ?? [])]);
  const flavors = [...groupBy(all, ({ name }) => name).values()].map(([first]) => first);
  if (flavors.length < 2) return undefined;
  const names = flavors.map(({ name }) => name).join(', ');
  const result =
    devicesOf(layer).length > 1 ? 'they are of several resources' : modelsOfFlavors(flavors, hardware);
  if (typeof result === 'string') {
    note(`the flavors ${names} were added up, and none has a limit of its own, as ${result}`);
    return undefined;
  }
  note(
    `the flavors ${names} are its limited models, told apart by ${result.modelLabel} alone; any other node counts only in the total, and a queue's borrowing limits are added up, for use on any flavor`,
  );
  return result;
}

function allowancesOf(type: string, layer: Layer, lends: boolean, models?: FlavorModels): Allowance[] {
  const inEachType = (to: Allowance['to'], amount: bigint, flavors: FlavorQuota[] = []): Allowance[] => [
    { to, type, amount },
    ...flavors.flatMap((flavor) => {
      const model = models?.modelNames.get(flavor.name);
      return model ? [{ to, type: `${type}/${model}`, amount: flavor.amount }] : [];
    }),
  ];
  const pools = new Map(
    layer.flatMap(({ lending, measure }) =>
      lending ? [[consumerKey(lending.pool) + measureKey(measure), lending.pool]] : [],
    ),
  );
  return [
    ...layer.flatMap(({ payer, amount, flavors, lending }) =>
      lending && lends
        ? [
            ...inEachType(payer, lending.share, lending.flavorShares),
            { to: payer, type: `${type}/preemptible`, amount: lending.borrowing },
          ]
        : inEachType(payer, amount, flavors),
    ),
    ...[...pools.values()].flatMap((pool) => inEachType(pool, pool.amount, pool.flavors)),
  ];
}

/** Parsing fills in defaults, which would only lengthen the output. */
function withoutDefaults(spec: Spec): JsonObject {
  const defaults = new Map<string, unknown>(Object.entries(DEVICE_PROFILES.spec.parse({})));
  return {
    ...Object.fromEntries(Object.entries(spec).filter(([key, value]) => defaults.get(key) !== value)),
    models: spec.models?.map((model) => ({ ...model, limited: model.limited || undefined })),
  };
}

export function profileOf(base: BaseProfile, layer: Layer, topology: Levels | undefined, note: Note) {
  const [{ whenExhausted, lending }] = layer;
  const hardware = hardwareOf(base, layer);
  const models = flavorModelsOf(layer, hardware, note);
  const team = consumerOf(layer);
  const pool = lending && consumerOf(layer, (limit) => limit.lending?.pool ?? lending.pool);
  const lends = pool !== undefined && whenExhausted !== 'Warn';
  if (lends)
    note(
      'only a preemptible pod may go past its share, and it is evicted when the owner needs the room; label such pods berth.dev/preemptible=true, or make them so with a WorkloadPolicy',
    );
  if (lends)
    note(
      'every preemptible pod counts toward the limit on borrowing, even while the queue is within its share; raise that grant if most pods will be preemptible',
    );
  else if (pool) note('it lends nothing while it only warns, so each limit is all that the queue could use');

  const spec: Spec = {
    ...hardware,
    ...(models && { modelLabel: models.modelLabel, models: models.models }),
    namespaceSelector: selectorOf(layer),
    consumers: team && (pool ? [team, pool] : [team]),
    whenExhausted,
    topology: topology && [...topology],
  };
  const limited = (spec.models ?? []).filter((model) => model.limited).map(({ name }) => name);
  const kept = [
    ...limited.filter((name) => ![...(models?.modelNames.values() ?? [])].includes(name)),
    ...(spec.limitMemory ? ['memory'] : []),
    ...(spec.metering?.budget ? ['hours'] : []),
  ];
  if (kept.length > 0)
    note(`it still limits ${kept.join(', ')}, which no imported grant gives; grant those to each consumer`);
  const manifest = {
    ...typeMetaOf(DEVICE_PROFILES),
    metadata: { name: base.name, labels: { ...base.object?.metadata.labels, ...IMPORTED_LABELS } },
    spec: {
      ...withoutDefaults(spec),
      sharing: lends
        ? DEVICE_PROFILES.spec.shape.sharing.parse({ ...hardware.sharing, pool: pool.kind })
        : undefined,
    },
  };
  return { manifest, spec, allowances: allowancesOf(base.name, layer, lends, models) };
}
