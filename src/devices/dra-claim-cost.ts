import { unknownFieldsBeside, hasUnknownMode, unknownRequestFields } from '../api/dra-unknown-fields.ts';
import {
  alternativesOf,
  DRA_LIMIT,
  expressionsOf,
  IMPLICIT_RESOURCE_PREFIX,
  type AllocationResult,
  type DeviceClaim,
  type DeviceRequest,
  type ExactRequest,
} from '../api/dra.ts';
import { maxAmounts, ONE_UNIT, sumAmounts, type Amounts } from '../api/quantity.ts';
import type { Device } from './device.ts';
import { exclusionsOf } from './exclusion-selector.ts';
import type { Inventory } from './inventory.ts';
import { outlineOf, ownSelectorsOf, type ModelCounts, type Outline } from './outline.ts';
import type { Model, Profile } from './profile.ts';
import { consumptionIn, consumptionOf, shareOf } from './share.ts';

/** A DRA claim's requests, and what it was given once it is allocated. */
export interface DraClaimDevices {
  requests: DeviceRequest[];
  /** Kept only until it is allocated. */
  constraints?: DeviceClaim['constraints'];
  results?: AllocationResult[];
  /** Made by the scheduler for a pod's extended resources. */
  forExtendedResources?: true;
}

/** The most devices that a request can be allocated, whatever is published. */
export const mostDevicesOf = (request: ExactRequest): number =>
  request.allocationMode === 'All' || hasUnknownMode(request) ? DRA_LIMIT : (request.count ?? 1);

export const isCharged = (profile: Profile, request: ExactRequest): boolean =>
  profile.listsClass(request.deviceClassName) && !request.adminAccess;

/**
 * The models that one DRA request, or one of its alternatives, can be allocated. `undefined` is any model
 * that the profile does not list.
 */
export interface ModelOptions {
  models: (Model | undefined)[];
  /**
   * Every model that the request has no exclusion selector for, whether or not such a device is published
   * today.
   */
  notExcluded: (Model | undefined)[];
  /** The request's highest possible cost if it is restricted to these models. */
  cost(models: (Model | undefined)[]): Amounts;
}

/**
 * The cost of `allocationMode: All`: the matching devices of the node that has most, plus those that every
 * node can reach.
 */
function costOfAll(
  outline: Outline,
  models: (Model | undefined)[],
  costOf: (model: Model | undefined, count: bigint) => Amounts,
): Amounts {
  const cost = (here?: ModelCounts) =>
    sumAmounts(models.flatMap((model) => (here?.has(model) ? [costOf(model, here.get(model) ?? 0n)] : [])));
  return sumAmounts([cost(outline.everywhere), maxAmounts(outline.distinctNodes.map(cost))]);
}

/** For each model that is large enough for a request, the shares that it could get. `undefined` is a whole device. */
function sharesByModel(request: ExactRequest, parent: DeviceRequest, outline: Outline | undefined) {
  const isUnderstood = [...unknownFieldsBeside(parent), ...unknownRequestFields(request)].length === 0;
  const sharesOf = (device: Device) => {
    if (!isUnderstood || !(device.shareable || request.capacity)) return [undefined];
    const consumed = consumptionOf(device, request);
    return consumed ? [device.shareable ? shareOf(device, consumed) : undefined] : [];
  };
  const all = [...(outline?.models ?? [])].map(
    ([model, devices]) => [model, devices.flatMap(sharesOf)] as const,
  );
  return new Map(all.filter(([, shares]) => shares.length > 0));
}

/**
 * Under `nodePool: Autoscaled`, the models whose pools may be scaled to zero. A request whose selectors read an
 * attribute that defines a model is taken to have chosen among the published ones.
 */
function modelsToCome(profile: Profile, request: ExactRequest, inventory: Inventory): Model[] {
  if (profile.spec.nodePool !== 'Autoscaled') return [];
  const selectors = ownSelectorsOf(profile, request, inventory).join();
  const defining = profile.draModels.flatMap(({ attributes }) =>
    attributes.map(([name]) => name.slice(name.indexOf('/') + 1)),
  );
  const published = profile.classify(inventory.matching([]));
  return defining.some((name) => selectors.includes(name))
    ? []
    : profile.draModels.filter((model) => !published.has(model));
}

/** `request` is the `exactly` of `parent`, or one of its alternatives. */
export function modelOptionsOf(
  profile: Profile,
  request: ExactRequest,
  parent: DeviceRequest,
  inventory: Inventory,
): ModelOptions {
  const exclusions = exclusionsOf(profile, inventory);
  const expressions = expressionsOf(request);
  const notExcluded = [...exclusions]
    .filter(([exclusion]) => !expressions.includes(exclusion))
    .map(([, model]) => model);
  // Selectors that have yet to be evaluated are priced like those that match no device today: at their worst.
  const outline = outlineOf(profile, request, inventory);
  const all = request.allocationMode === 'All';
  const count = BigInt(mostDevicesOf(request)) * ONE_UNIT;
  const shares = sharesByModel(request, parent, outline);
  if (!outline || shares.size === 0) {
    return { models: notExcluded, notExcluded, cost: (models) => profile.worstCost(models, count) };
  }

  const toCome = new Set<Model | undefined>(modelsToCome(profile, request, inventory));
  const costOf = (model: Model | undefined, devices = count) =>
    maxAmounts((shares.get(model) ?? [undefined]).map((share) => profile.cost(model, devices, share)));
  return {
    models: notExcluded.filter((model) => shares.has(model) || (!all && toCome.has(model))),
    notExcluded,
    cost: (models) =>
      all ? costOfAll(outline, models, costOf) : maxAmounts(models.map((model) => costOf(model))),
  };
}

function requestCost(profile: Profile, request: DeviceRequest, inventory: Inventory): Amounts {
  const optionsByAlternative = alternativesOf(request)
    .filter((alternative) => isCharged(profile, alternative))
    .map((alternative) => modelOptionsOf(profile, alternative, request, inventory));
  return maxAmounts(optionsByAlternative.map((options) => options.cost(options.models)));
}

function classOf(result: AllocationResult, requests: DeviceRequest[]): string {
  const [name, alternative] = result.request.split('/');
  const request = requests.find((candidate) => candidate.name === name);
  return (
    (request?.exactly ?? request?.firstAvailable?.find((candidate) => candidate.name === alternative))
      ?.deviceClassName ?? ''
  );
}

/**
 * Whether an allocated device is one of the profile's: by its driver, by the class that asked for it, or, if Berth cannot
 * read its request, by any listed class that has it.
 */
export function isResultOf(
  profile: Profile,
  result: AllocationResult,
  requests: DeviceRequest[],
  inventory: Inventory,
): boolean {
  const className = classOf(result, requests);
  if (profile.listsDriver(result.driver) || profile.listsClass(className)) return true;
  return (
    className === '' &&
    (profile.spec.deviceClasses ?? []).some((name) =>
      inventory.select(name).some(({ driver }) => driver === result.driver),
    )
  );
}

/** Whether the profile charges the pod itself when it asks for this DeviceClass as an extended resource. */
const podPaysFor = (profile: Profile, className: string, inventory: Inventory): boolean =>
  profile.listsClass(className) ||
  [IMPLICIT_RESOURCE_PREFIX + className, inventory.classes.get(className)?.extendedResourceName ?? ''].some(
    (name) => profile.listsResource(name),
  );

/** Whether the profile charges for an allocated device: through its DRA claim, or through the pod that the claim serves. */
export const isPaidTo = (
  profile: Profile,
  result: AllocationResult,
  { requests, forExtendedResources }: DraClaimDevices,
  inventory: Inventory,
): boolean =>
  isResultOf(profile, result, requests, inventory) ||
  (forExtendedResources === true && podPaysFor(profile, classOf(result, requests), inventory));

function resultCost(profile: Profile, result: AllocationResult, inventory: Inventory): Amounts {
  const device = inventory.device(result);
  return device
    ? profile.cost(profile.modelOfDevice(device), ONE_UNIT, shareOf(device, consumptionIn(result, device)))
    : profile.worstCost([...profile.draModels, undefined], ONE_UNIT);
}

/** A DRA claim's cost: the most that it could be allocated, and once it is allocated, what it got. */
export function draClaimCost(
  profile: Profile,
  { requests, results, forExtendedResources }: DraClaimDevices,
  inventory: Inventory,
): Amounts {
  if (!results) return sumAmounts(requests.map((request) => requestCost(profile, request, inventory)));
  return sumAmounts(
    results
      .filter((result) => !result.adminAccess && isResultOf(profile, result, requests, inventory))
      .filter(
        (result) => !(forExtendedResources && podPaysFor(profile, classOf(result, requests), inventory)),
      )
      .map((result) => resultCost(profile, result, inventory)),
  );
}
