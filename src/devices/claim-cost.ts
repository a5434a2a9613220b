import { groupBy } from '../api/collections.ts';
import {
  alternativesOf,
  DRA_LIMIT,
  expressionsOf,
  IMPLICIT_RESOURCE_PREFIX,
  type AllocationResult,
  type DeviceRequest,
  type ExactRequest,
} from '../api/dra.ts';
import type { ResourceList } from '../api/pod.ts';
import { mostOf, parseAmount, sumOf, UNIT, type Amounts } from '../api/quantity.ts';
import type { Device } from './device.ts';
import { guardAgainst } from './guard.ts';
import type { Inventory } from './inventory.ts';
import type { Model, Profile } from './profile.ts';

/** A DRA claim's requests, and what it was given once it is allocated. */
export interface ClaimDevices {
  requests: DeviceRequest[];
  results?: AllocationResult[];
  /** Made by the scheduler for a pod's extended resources. */
  schedulers?: true;
}

export const isCharged = (profile: Profile, request: ExactRequest): boolean =>
  profile.listsClass(request.deviceClassName) && !request.adminAccess;

function memoryIn(capacity: ResourceList | undefined): bigint | undefined {
  const memory = Object.entries(capacity ?? {}).find(
    ([name]) => name === 'memory' || name.endsWith('/memory'),
  );
  return memory && parseAmount(memory[1]);
}

/** What one request, or one of its alternatives, can get. */
export interface Reach {
  models: (Model | undefined)[];
  /** Every model that it could get if one were published tomorrow, and that it has no guard against. */
  conceivable: (Model | undefined)[];
  /** The most that it can cost when it is kept to these models. */
  cost(models: (Model | undefined)[]): Amounts;
}

/** `All` takes every match on one node, and every match that all nodes can reach. */
function costOfAll(profile: Profile, devices: readonly Device[]): Amounts {
  const cost = (some: Device[] = []) =>
    sumOf(some.map((one) => profile.cost(profile.modelOfDevice(one), UNIT)));
  const byNode = groupBy(devices, (device) => device.node);
  const everywhere = cost(byNode.get(undefined));
  byNode.delete(undefined);
  return sumOf([everywhere, mostOf([...byNode.values()].map(cost))]);
}

export function reachOf(profile: Profile, request: ExactRequest, inventory: Inventory): Reach {
  const guards = new Map(
    [...profile.draModels, undefined].map((model) => [guardAgainst(profile, model, inventory), model]),
  );
  const expressions = expressionsOf(request);
  const conceivable = [...guards].filter(([guard]) => !expressions.includes(guard)).map(([, model]) => model);
  const selected = inventory.select(
    request.deviceClassName,
    expressions.filter((expression) => !guards.has(expression)),
  );
  const all = request.allocationMode === 'All';
  const count = BigInt(all ? DRA_LIMIT : (request.count ?? 1)) * UNIT;
  if (selected.length === 0) {
    return { models: conceivable, conceivable, cost: (models) => profile.worstCost(models, count) };
  }

  const byModel = profile.classify(selected);
  const share = memoryIn(request.capacity?.requests);
  const costOf = (model: Model | undefined) =>
    profile.cost(
      model,
      count,
      share && byModel.get(model)?.every((device) => device.shareable) ? share : undefined,
    );
  return {
    models: conceivable.filter((model) => byModel.has(model)),
    conceivable,
    cost: (models) =>
      all
        ? costOfAll(
            profile,
            models.flatMap((model) => byModel.get(model) ?? []),
          )
        : mostOf(models.map(costOf)),
  };
}

function requestCost(profile: Profile, request: DeviceRequest, inventory: Inventory): Amounts {
  const reaches = alternativesOf(request)
    .filter((alternative) => isCharged(profile, alternative))
    .map((alternative) => reachOf(profile, alternative, inventory));
  return mostOf(reaches.map((reach) => reach.cost(reach.models)));
}

function classOf(result: AllocationResult, requests: DeviceRequest[]): string {
  const [name, alternative] = result.request.split('/');
  const request = requests.find((candidate) => candidate.name === name);
  return (
    (request?.exactly ?? request?.firstAvailable?.find((candidate) => candidate.name === alternative))
      ?.deviceClassName ?? ''
  );
}

/** Whether an allocated device is one of the profile's, by its driver or by the class that asked for it. */
export const isResultOf = (profile: Profile, result: AllocationResult, requests: DeviceRequest[]): boolean =>
  profile.listsDriver(result.driver) || profile.listsClass(classOf(result, requests));

/** Whether a pod that asks for this class as an extended resource is charged for that. */
const podPaysFor = (profile: Profile, className: string, inventory: Inventory): boolean =>
  profile.listsClass(className) ||
  [IMPLICIT_RESOURCE_PREFIX + className, inventory.classes.get(className)?.extendedResourceName ?? ''].some(
    (name) => profile.listsResource(name),
  );

function resultCost(profile: Profile, result: AllocationResult, inventory: Inventory): Amounts {
  const device = inventory.device(result);
  const models = device ? [profile.modelOfDevice(device)] : [...profile.draModels, undefined];
  return profile.worstCost(models, UNIT, memoryIn(result.consumedCapacity));
}

/** The worst that a claim can still get; once it is allocated, what it got. */
export function claimCost(
  profile: Profile,
  { requests, results, schedulers }: ClaimDevices,
  inventory: Inventory,
): Amounts {
  if (!results) return sumOf(requests.map((request) => requestCost(profile, request, inventory)));
  return sumOf(
    results
      .filter((result) => !result.adminAccess && isResultOf(profile, result, requests))
      .filter((result) => !(schedulers && podPaysFor(profile, classOf(result, requests), inventory)))
      .map((result) => resultCost(profile, result, inventory)),
  );
}
