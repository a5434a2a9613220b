// One layer of limits on devices, as a DeviceProfile.
import { groupBy } from '../../api/collections.ts';
import { DEVICE_PROFILES, type DeviceProfile } from '../../api/device-profile.ts';
import type { Consumer } from '../../api/fields.ts';
import type { JsonObject } from '../../api/object.ts';
import { formatAmount } from '../../api/quantity.ts';
import { typeMetaOf } from '../../api/resource.ts';
import { listSome } from '../../api/text.ts';
import type { Levels } from '../../api/topology.ts';
import { consumerKey } from '../../quota/account.ts';
import { IMPORTED_LABELS } from '../discover/imported-profile.ts';
import { listsDevice, type BaseProfile } from './base-profiles.ts';
import type { Note } from './conversion.ts';
import { levelsOf } from './departments.ts';
import { modelsOfFlavors, type FlavorModels } from './flavors.ts';
import { amountOf, type Allowance } from './grants.ts';
import { consumerOf, selectorOf, type Layer } from './layers.ts';
import { total, type Department, type FlavorQuota, type Limit, type Pool, type Share } from './limit.ts';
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

/** Limits in one pool or department each carry a copy of it. This gives one copy for each device. */
const distinct = <T extends Consumer>(copies: Iterable<readonly [Limit, T]>): T[] => [
  ...new Map([...copies].map(([{ measure }, one]) => [consumerKey(one) + measureKey(measure), one])).values(),
];

const poolsOf = (layer: Layer): Pool[] =>
  distinct(layer.flatMap((limit) => (limit.lending ? [[limit, limit.lending.pool] as const] : [])));

function allowancesOf(
  type: string,
  layer: Layer,
  departments: readonly Department[],
  lends: boolean,
  models?: FlavorModels,
): Allowance[] {
  const inEachType = (to: Allowance['to'], amount: bigint, flavors: FlavorQuota[] = []): Allowance[] => [
    { to, type, amount },
    ...flavors.flatMap((flavor) => {
      const model = models?.modelNames.get(flavor.name);
      return model ? [{ to, type: `${type}/${model}`, amount: flavor.amount }] : [];
    }),
  ];
  const ofMember = (to: Allowance['to'], most: Pick<Limit, 'amount' | 'flavors'>, lending?: Share) =>
    lending && lends
      ? [
          ...inEachType(to, lending.share, lending.flavorShares),
          { to, type: `${type}/preemptible`, amount: lending.borrowing },
        ]
      : inEachType(to, most.amount, most.flavors);
  return [
    ...layer.flatMap((limit) => ofMember(limit.payer, limit, limit.lending)),
    ...departments.flatMap((one) => ofMember(one, one, one)),
    ...poolsOf(layer).flatMap((pool) => inEachType(pool, pool.amount, pool.flavors)),
  ];
}

/** Parsing fills in defaults, which would only lengthen the output. */
function withoutDefaults(fields: object, defaults: object): JsonObject {
  const byName = new Map<string, unknown>(Object.entries(defaults));
  return Object.fromEntries(Object.entries(fields).filter(([name, value]) => byName.get(name) !== value));
}

/** Keeps the settings of the base's `sharing` that the quotas say nothing of. */
function sharingOf(
  { name, object }: BaseProfile,
  layer: Layer,
  pool: string,
  shares: readonly string[],
  note: Note,
): JsonObject {
  const own = object?.spec.sharing;
  const keptFree = total(poolsOf(layer).map((one) => one.keptFree ?? 0n));
  const ofOtherTypes = (own?.keepFree ?? []).filter(({ resourceType }) => resourceType !== name);
  if (keptFree > 0n)
    note(
      `the guarantees add up to a keepFree of ${formatAmount(keptFree)}; Volcano holds each for its own queue, and only while that is idle, whereas Berth keeps that much from borrowers on top of all that runs, and any queue may use it within its share`,
    );
  return {
    pool,
    shares: shares.length > 1 ? shares : undefined,
    ...withoutDefaults(
      { ...own, pool, shares: undefined },
      DEVICE_PROFILES.spec.shape.sharing.unwrap().parse({ pool }),
    ),
    ...(keptFree > 0n && { keepFree: [{ resourceType: name, amount: amountOf(keptFree) }, ...ofOtherTypes] }),
  };
}

function noteLending(type: string, layer: Layer, note: Note): void {
  note(
    'only a preemptible pod may go past its share, and it is evicted when the owner needs the room; label such pods berth.dev/preemptible=true, or make them so with a WorkloadPolicy',
  );
  const belowShare = layer.flatMap(({ payer, lending }) =>
    lending && lending.borrowing < lending.share
      ? `${payer.name} (${formatAmount(lending.borrowing)} for a share of ${formatAmount(lending.share)})`
      : [],
  );
  const shortfall =
    belowShare.length > 0 ? `, so such pods alone cannot fill the share of ${listSome(belowShare)}` : '';
  note(
    `every preemptible pod counts toward the limit on borrowing, even while the queue is within its share${shortfall}; if most pods will be preemptible, add the share to the grant of ${type}/preemptible`,
  );
  const capped = layer.flatMap(({ lending }) =>
    (lending?.departments ?? []).filter(
      ({ share, amount }) => share > 0n && amount < (lending?.pool.amount ?? 0n),
    ),
  );
  if (capped.length > 0)
    note(
      `the most that ${listSome([...new Set(capped.map(({ name }) => name))])} could use now limits only the preemptible pods there, so that its queues can still borrow from each other; with firm pods it can go past that, on idle devices, by up to its share`,
    );
}

export function profileOf(base: BaseProfile, layer: Layer, topology: Levels | undefined, note: Note) {
  const [{ whenExhausted, lending }] = layer;
  const hardware = hardwareOf(base, layer);
  const models = flavorModelsOf(layer, hardware, note);
  const team = consumerOf(layer);
  const pool = lending && consumerOf(layer, (limit) => limit.lending?.pool ?? lending.pool);
  const lends = pool !== undefined && whenExhausted !== 'Warn';
  const levels = levelsOf(layer, note);
  const members = [
    team,
    ...levels.map((level) => consumerOf(layer, (limit) => level.get(limit) ?? limit.payer)),
  ].filter((one) => one !== undefined);
  if (lends) noteLending(base.name, layer, note);
  else if (pool) note('it lends nothing while it only warns, so each limit is all that the queue could use');

  const spec: Spec = {
    ...hardware,
    ...(models && { modelLabel: models.modelLabel, models: models.models }),
    namespaceSelector: selectorOf(layer),
    consumers: team && (pool ? [...members, pool] : members),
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
      ...withoutDefaults(spec, DEVICE_PROFILES.spec.parse({})),
      models: spec.models?.map((model) => ({ ...model, limited: model.limited || undefined })),
      sharing: lends
        ? sharingOf(
            base,
            layer,
            pool.kind,
            members.map(({ kind }) => kind),
            note,
          )
        : undefined,
    },
  };
  return {
    manifest,
    spec,
    allowances: allowancesOf(base.name, layer, levels.flatMap(distinct), lends, models),
  };
}
