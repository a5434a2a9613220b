// The rows of a usage record: what identifies one, and which rows a pod or DRA claim adds to.

import { z } from 'zod';
import { NANOS_PER_UNIT, ONE_UNIT, parseNanos, smaller } from '../api/quantity.ts';
import { devicesByNode } from '../devices/device.ts';
import { draClaimCost, type DraClaimDevices } from '../devices/dra-claim-cost.ts';
import type { Inventory } from '../devices/inventory.ts';
import {
  costOnLabel,
  modelLabelOf,
  OTHER_VALUE,
  requestsForProfile,
  type ExtendedResourceRequests,
} from '../devices/pod-cost.ts';
import type { Model, Profile } from '../devices/profile.ts';
import { governs } from '../quota/compiled-policy.ts';
import type { Demand } from '../quota/demand.ts';
import { claimAccounts, isExempt, type PricingContext } from '../quota/price.ts';

/** The model of a device whose node or ResourceSlice does not say, where the bill depends on it. */
export const UNKNOWN_MODEL = '(unknown)';

/** Prices and labels are part of a row, so that changing them starts a new one and leaves past days as they were. */
export const usageRow = z.object({
  resourceType: z.string(),
  namespace: z.string(),
  /** Empty where a consumer's template fails on the namespace, or the namespace is not known. */
  consumers: z.array(z.object({ kind: z.string(), name: z.string() })),
  /** Empty for one that the profile does not list. See also `UNKNOWN_MODEL`. */
  model: z.string(),
  user: z.string(),
  preemptible: z.boolean(),
  /** What one device counts as, in thousandths. */
  weight: z.int().nonnegative(),
  /** Of one device, or empty. */
  hourlyPrice: z.string().regex(/^(\d+(\.\d+)?)?$/),
  currency: z.string(),
  timeZone: z.string(),
});
export type UsageRow = z.infer<typeof usageRow>;

const packed = z.tuple([
  z.string(),
  z.string(),
  z.array(z.tuple([z.string(), z.string()])),
  z.string(),
  z.string(),
  z.number(),
  z.number(),
  z.string(),
  z.string(),
  z.string(),
]);

/** A row as one short string. It is all that a replica keeps of it. */
export const keyOfRow = (row: UsageRow): string =>
  JSON.stringify([
    row.resourceType,
    row.namespace,
    row.consumers.map(({ kind, name }) => [kind, name]),
    row.model,
    row.user,
    Number(row.preemptible),
    row.weight,
    row.hourlyPrice,
    row.currency,
    row.timeZone,
  ] satisfies z.infer<typeof packed>);

export function rowOfKey(key: string): UsageRow {
  const [resourceType, namespace, pairs, model, user, preemptible, weight, hourlyPrice, currency, timeZone] =
    packed.parse(JSON.parse(key));
  const consumers = pairs.map(([kind, name]) => ({ kind, name }));
  return {
    resourceType,
    namespace,
    consumers,
    model,
    user,
    preemptible: preemptible === 1,
    weight,
    hourlyPrice,
    currency,
    timeZone,
  };
}

export interface DeviceUse {
  row: UsageRow;
  devices: number;
}

interface HeldDevices {
  model: Model | undefined;
  /** If its model is not known: those that it could be. */
  candidates: readonly Model[];
  devices: number;
  /** What each is charged in the profile's total. */
  weight: bigint;
}

/** Under `Warn`, a pod that names its node can ask for any number. Sums past 2^53 would leave a record unreadable. */
const MAX_DEVICES = 10n ** 9n;

/** For an extended resource that DRA serves on a node: the models of the devices there. */
function draModelsOn(
  profile: Profile,
  resource: string,
  nodeName: string,
  inventory: Inventory,
): (Model | undefined)[] | undefined {
  const classes = inventory.classesBehind(profile, resource);
  if (classes.length === 0 || inventory.nodes.get(nodeName)?.allocatable.get(resource)) return undefined;
  const here = classes.flatMap((name) => devicesByNode(inventory.select(name)).get(nodeName) ?? []);
  return [...new Set(here.map((device) => profile.modelOfDevice(device)))];
}

/** Where a node does not say which model it has, the pod is billed at the weight that it is charged. */
export function heldByPod(
  profile: Profile,
  pod: ExtendedResourceRequests,
  inventory: Inventory,
): HeldDevices[] {
  const { nodeName = '' } = pod;
  const value = modelLabelOf(profile, inventory.nodes.get(nodeName));
  return requestsForProfile(profile, pod, inventory).map(([resource, count]) => {
    const alone = { ...pod, requests: new Map([[resource, count]]), withInitContainers: undefined };
    const labelled = profile.modelOfResource(resource, value ?? OTHER_VALUE);
    const draModels = labelled ? undefined : draModelsOn(profile, resource, nodeName, inventory);
    const published = draModels?.length === 1 ? draModels[0] : undefined;
    const byLabel = value === undefined ? profile.modelsOfResource(resource) : [];
    const cost = published ? profile.cost(published, count) : costOnLabel(profile, alone, inventory, value);
    const charged = cost.get(profile.name) ?? 0n;
    return {
      model: labelled ?? published,
      candidates: draModels?.length === 1 ? [] : [...byLabel, ...(draModels ? profile.draModels : [])],
      devices: Number(smaller(count / ONE_UNIT, MAX_DEVICES)),
      weight: (charged * ONE_UNIT) / count,
    };
  });
}

export function heldByDraClaim(
  profile: Profile,
  claim: DraClaimDevices,
  inventory: Inventory,
): HeldDevices[] {
  return (claim.results ?? []).flatMap((result) => {
    const weight = draClaimCost(profile, { ...claim, results: [result] }, inventory).get(profile.name);
    const device = inventory.device(result);
    const [model, candidates] = device ? [profile.modelOfDevice(device), []] : [undefined, profile.draModels];
    return weight ? [{ model, candidates, devices: 1, weight }] : [];
  });
}

/** A DRA share that counts as a part of its device costs that part of the price. */
function priceOfOne(price: string | undefined, { model, weight }: HeldDevices): string {
  if (price === undefined || model?.weight === undefined || weight >= model.weight) return price ?? '';
  const nanos = (parseNanos(price) * weight) / model.weight;
  return `${nanos / NANOS_PER_UNIT}.${String(nanos % NANOS_PER_UNIT).padStart(9, '0')}`;
}

const modelNameOf = ({ model, candidates }: HeldDevices): string =>
  model?.name ?? (candidates.some((one) => one.hourlyPrice ?? one.weight) ? UNKNOWN_MODEL : '');

/**
 * The devices that a bound pod or an allocated DRA claim is using, under each profile that meters them. If the context
 * lacks its namespace, they count under every profile, with no consumer.
 */
export function deviceUsesOf(namespaceName: string, demand: Demand, context: PricingContext): DeviceUse[] {
  const { pod, draClaim, user = '' } = demand;
  const { inventory, namespace } = context;
  if (isExempt(context) || !(pod?.nodeName ?? draClaim?.results)) return [];
  return context.policies.meteringProfiles.flatMap((policy) => {
    const { profile, sharing } = policy;
    const { metering } = profile.spec;
    if (!metering || !governs(policy, namespace)) return [];
    const held = pod
      ? heldByPod(profile, pod, inventory)
      : draClaim
        ? heldByDraClaim(profile, draClaim, inventory)
        : [];
    const accounts =
      namespace && held.length > 0 ? claimAccounts(profile.name, context, { user: demand.user }) : [];
    return held.map((one) => ({
      devices: one.devices,
      row: {
        resourceType: profile.name,
        namespace: namespaceName,
        consumers: accounts.map(({ consumer }) => consumer),
        model: modelNameOf(one),
        user,
        preemptible: Boolean(sharing && demand.preemptible),
        weight: Number(one.weight),
        hourlyPrice: priceOfOne(one.model?.hourlyPrice ?? metering.hourlyPrice, one),
        currency: metering.currency ?? '',
        timeZone: metering.timeZone,
      },
    }));
  });
}
