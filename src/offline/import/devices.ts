// A device has one profile, and a profile carries one layer of limits. Any other limit on it is left to a policy.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import type { DeviceProfile } from '../../api/device-profile.ts';
import { ONE_UNIT, parseAmount } from '../../api/quantity.ts';
import { canonicalJson, listSome } from '../../api/text.ts';
import { consumerKey } from '../../quota/account.ts';
import { isImported } from '../discover/imported-profile.ts';
import { GPU_PROFILE } from '../discover/known-devices.ts';
import { baseProfileFinder, isAdminsOwn, type BaseProfile } from './base-profiles.ts';
import type { Conversion, Note } from './conversion.ts';
import type { Definitions } from './grants.ts';
import { conditionsOf, layersOf, type Layer } from './layers.ts';
import type { Limit } from './limit.ts';
import { measureKey } from './measure.ts';
import { devicesOf, profileOf } from './profile.ts';
import { importedLevels, topologiesOf } from './topologies.ts';

type Spec = Partial<DeviceProfile['spec']>;

/** Queues gain the most from a profile, as only a profile can make pods wait, or lend. */
const PREFERENCE = ['Queue', 'Deny', 'Warn'];

const bestLayer = (limits: readonly Limit[]): Layer | undefined =>
  layersOf(limits)
    .filter((layer) => conditionsOf(layer).length === 0)
    .sort(
      (a, b) =>
        PREFERENCE.indexOf(a[0].whenExhausted) - PREFERENCE.indexOf(b[0].whenExhausted) ||
        Number(Boolean(b[0].lending)) - Number(Boolean(a[0].lending)) ||
        b.length - a.length,
    )[0];

const payersOf = (limits: readonly Limit[]) =>
  listSome([...new Set(limits.map(({ payer }) => `${payer.kind} ${payer.name}`))]);

/** The limits that the profile's one total would loosen: those that were added to another, or whose devices it may weigh. */
function loosened(layer: Layer, { models = [] }: Spec): Limit[] {
  const weighed = models.filter(({ weight }) => weight !== undefined && parseAmount(weight) !== ONE_UNIT);
  const isWeighed = ({ measure: { device } }: Limit) =>
    weighed.some(({ extendedResource, attributes }) =>
      device?.field === 'deviceClasses' ? attributes : (extendedResource ?? device?.name) === device?.name,
    );
  return [...groupBy(layer, ({ payer }) => consumerKey(payer)).values()].flatMap((own) =>
    own.length > 1 ? own : own.filter(isWeighed),
  );
}

function noteChanges(
  { name, object, exists, rivals }: BaseProfile,
  layer: Layer,
  spec: Spec,
  note: Note,
): void {
  const listed = [...(spec.extendedResources ?? []), ...(spec.deviceClasses ?? [])];
  if (listed.length > 1 || listed[0] !== devicesOf(layer)[0]?.name)
    note(
      `it counts ${listed.join(', ')} in one total, so one that a consumer had no limit on now uses up its limit on the others`,
    );
  if (rivals.length > 0) note(`${rivals.join(', ')} also charges its devices; delete one of them`);
  const governs = ({ namespaceSelector, consumers }: Spec) => canonicalJson([namespaceSelector, consumers]);
  if (exists && object && governs(object.spec) !== governs(spec))
    note(
      'this replaces the profile of that name, and keeps its devices and models; it now governs only the namespaces that these quotas did',
    );
  if (!exists && name === GPU_PROFILE)
    note(
      object
        ? 'it has the devices and models that berth discover finds; apply it after any earlier output of that, which would put it back to Warn'
        : 'applying this erases any profile of that name, such as the one from berth discover; to keep its models, import with that profile among the inputs',
    );
}

/** Puts the best layer of these limits in the profile. `rest` is the limits that are left to policies. */
function carry(base: BaseProfile, limits: readonly Limit[], note: Note): Definitions & { rest: Limit[] } {
  const { object, exists, rivals } = base;
  const isKept = exists && object && (isAdminsOwn(object) || (rivals.length > 0 && !isImported(object)));
  if (isKept)
    note(
      'it is in use, and is left as it is; the imported limits on its devices are ClaimCreationPolicies, which apply as well',
    );
  if (isKept)
    for (const { name } of topologiesOf(limits))
      note(`the Topology ${name} was not carried over; add its levels to the profile's topology yourself`);
  const layer = isKept ? undefined : bestLayer(limits);
  if (!layer) return { manifests: [], allowances: [], rest: [...limits] };

  const topology = importedLevels(limits, object?.spec.topology, note);
  const { manifest, spec, allowances } = profileOf(base, layer, topology, note);
  noteChanges(base, layer, spec, note);
  const carried = new Set(layer);
  const others = limits.filter((limit) => !carried.has(limit));
  // A pool is left out of these: a pod that lacks room in a policy's limit can reclaim nothing.
  const repeated = loosened(layer, spec).map((limit) => ({
    ...limit,
    lending: undefined,
    flavors: undefined,
  }));
  if (others.length > 0)
    note(
      `it holds the limits of ${payersOf(layer)}; those of ${payersOf(others)} are ClaimCreationPolicies, which apply as well`,
    );
  if (repeated.length > 0)
    note(
      `its total adds up a consumer's limits, and counts devices by weight, so a ClaimCreationPolicy also holds each limit of ${payersOf(repeated)}; delete those policies to keep only the total`,
    );
  return { manifests: [manifest], allowances, rest: [...others, ...repeated] };
}

/** Writes the profiles. `rest` is the limits that need a policy. */
export function profilesOf(
  limits: readonly Limit[],
  conversion: Conversion,
): Definitions & { rest: Limit[] } {
  const find = baseProfileFinder(conversion);
  const bases = new Map<string, BaseProfile>();
  const onDevices = limits.flatMap((limit) => {
    const { device } = limit.measure;
    return device ? [{ limit, base: getOrCreate(bases, measureKey(limit.measure), () => find(device)) }] : [];
  });
  const results = [...groupBy(onDevices, ({ base }) => base.name)].map(([name, same]) =>
    carry(
      same[0].base,
      same.map(({ limit }) => limit),
      (text) => {
        conversion.note(`DeviceProfile ${name}: ${text}`);
      },
    ),
  );
  return {
    manifests: results.flatMap(({ manifests }) => manifests),
    allowances: results.flatMap(({ allowances }) => allowances),
    rest: [...limits.filter(({ measure }) => !measure.device), ...results.flatMap(({ rest }) => rest)],
  };
}
