import { alternativesOf, DRA_LIMIT, type DeviceRequest, type ExactRequest } from '../api/dra.ts';
import { maxAmounts, minAmounts, sumAmounts, type Amounts } from '../api/quantity.ts';
import { requireInEveryTerm, type NodeSelectorTerm } from '../api/selector.ts';
import { isCharged, modelOptionsOf, type ModelOptions } from './dra-claim-cost.ts';
import { exclusionSelector } from './exclusion-selector.ts';
import type { HardwareCache, Inventory } from './inventory.ts';
import { ownSelectorsOf } from './outline.ts';
import {
  acceptedValues,
  costOnLabel,
  hasTooManyConstraints,
  mayRunOn,
  modelLabelOf,
  OTHER_VALUE,
  requestsForProfile,
  type ExtendedResourceRequests,
} from './pod-cost.ts';
import type { Model, Profile } from './profile.ts';

/** How much more of a resource type fits in all of the object's buckets. */
export type RoomByType = (type: string) => bigint;

/**
 * Returns a test of whether one of these costs fits. The lightest always pass in the profile's total, so that the
 * total alone never rules out every model. Where no model has a weight, it rules out none.
 */
function fitsAmong(
  profile: Profile,
  costs: readonly Amounts[],
  room: RoomByType,
): (cost: Amounts) => boolean {
  const lightest = minAmounts(costs).get(profile.name) ?? 0n;
  return (cost) =>
    [...cost].every(
      ([type, amount]) => amount <= (type === profile.name ? lightest : 0n) || amount <= room(type),
    );
}

const REACHABLE_LABELS: HardwareCache<(string | undefined)[]> = new WeakMap();

/** The values of the model label on today's nodes that offer a pod's resources, and that it may run on. */
function reachableLabels(profile: Profile, pod: ExtendedResourceRequests, inventory: Inventory) {
  const resources = requestsForProfile(profile, pod, inventory).map(([resource]) => resource);
  const { modelLabel, deviceClasses } = profile.spec;
  return inventory.cached(
    REACHABLE_LABELS,
    JSON.stringify([modelLabel, deviceClasses, resources, pod.nodeSelector, pod.terms]),
    () => {
      const offering = resources.map((resource) => new Set(inventory.nodesOffering(profile, resource)));
      const nodes = [...(offering[0] ?? [])].filter(
        (node) => offering.every((set) => set.has(node)) && mayRunOn(pod, node),
      );
      return [...new Set(nodes.map((node) => modelLabelOf(profile, node)))];
    },
  );
}

/**
 * Returns required node affinity terms that keep a pod off the models without room. Returns `undefined` if
 * every model fits, or if none does, in which case the ledger refuses the pod.
 */
export function steerPod(
  profile: Profile,
  pod: ExtendedResourceRequests,
  inventory: Inventory,
  room: RoomByType,
): NodeSelectorTerm[] | undefined {
  const key = profile.spec.modelLabel;
  const requests = requestsForProfile(profile, pod, inventory);
  if (key === undefined || pod.nodeName || requests.length === 0 || hasTooManyConstraints(pod))
    return undefined;

  const accepted = acceptedValues(profile, pod);
  const costOn = (value: string | undefined) => costOnLabel(profile, pod, inventory, value);
  const costs = accepted.map(costOn);
  const hasRoom = fitsAmong(profile, costs, room);
  const known = new Map(costs.map((cost, i) => [accepted[i], hasRoom(cost)]));
  const fits = (value: string | undefined) => known.get(value) ?? hasRoom(costOn(value));
  if (accepted.every(fits)) return undefined;
  const values = accepted.filter((value) => value !== undefined);
  const kept = values.filter(fits);
  if (kept.length === 0) return undefined;

  const labels = profile.spec.nodePool === 'Autoscaled' ? [] : reachableLabels(profile, pod, inventory);
  if (labels.length > 0 && !labels.some((value) => value !== undefined && fits(value))) return undefined;

  // If unlisted models do not fit, only `In` will do: `NotIn` cannot exclude label values that are not known
  // yet.
  if (values.includes(OTHER_VALUE) && !kept.includes(OTHER_VALUE)) {
    return requireInEveryTerm(pod.terms, { matchExpressions: [{ key, operator: 'In', values: kept }] });
  }
  const excluded = values.filter((value) => !fits(value));
  const notIn = excluded.length > 0 ? [{ key, operator: 'NotIn', values: excluded }] : [];
  return requireInEveryTerm(pod.terms, { matchExpressions: [...notIn, { key, operator: 'Exists' }] });
}

interface RequestOptions {
  alternatives: { request: ExactRequest; options: ModelOptions }[];
  /** The least that the request costs in each type, whichever model it gets. */
  floor: Amounts;
  /** Whether it has an alternative that the profile does not charge, and so can do without any of its models. */
  hasUncharged: boolean;
}

function requestOptionsOf(profile: Profile, request: DeviceRequest, inventory: Inventory): RequestOptions {
  const alternatives = alternativesOf(request)
    .filter((alternative) => isCharged(profile, alternative))
    .map((alternative) => ({
      request: alternative,
      options: modelOptionsOf(profile, alternative, request, inventory),
    }));
  const costs = alternatives.flatMap(({ options }) => options.models.map((model) => options.cost([model])));
  return {
    alternatives,
    floor: minAmounts(costs),
    hasUncharged: alternativesOf(request).length > alternatives.length,
  };
}

/**
 * The models that do not fit. One with no published device is included, because a node that has it may join
 * later.
 */
function modelsToExclude(
  profile: Profile,
  options: ModelOptions,
  inventory: Inventory,
  room: RoomByType,
): (Model | undefined)[] {
  const published = profile.classify(inventory.matching([]));
  const hasRoom = fitsAmong(
    profile,
    options.models.map((model) => options.cost([model])),
    room,
  );
  return options.notExcluded.filter(
    (model) =>
      (options.models.includes(model) || (model !== undefined && !published.has(model))) &&
      !hasRoom(options.cost([model])),
  );
}

const awaitsSelectors = (profile: Profile, request: ExactRequest, inventory: Inventory): boolean =>
  isCharged(profile, request) &&
  inventory.classes.has(request.deviceClassName) &&
  !inventory.selection(request.deviceClassName, ownSelectorsOf(profile, request, inventory));

/** A copy whose alternatives can be given other selectors. */
const withOwnAlternatives = ({ exactly, firstAvailable, ...rest }: DeviceRequest): DeviceRequest => ({
  ...rest,
  ...(exactly && { exactly: { ...exactly } }),
  ...(firstAvailable && { firstAvailable: firstAvailable.map((one) => ({ ...one })) }),
});

/**
 * Returns a DRA claim's requests with selectors that exclude the models without room. Returns `undefined` if
 * every model fits, or if some request would have no model left.
 */
export function steerDraClaim(
  profile: Profile,
  requests: readonly DeviceRequest[],
  inventory: Inventory,
  room: RoomByType,
): DeviceRequest[] | undefined {
  // Without the result of its own selectors, a request could be steered off the only model that it can use.
  if (requests.flatMap(alternativesOf).some((request) => awaitsSelectors(profile, request, inventory)))
    return undefined;
  const steered = requests.map(withOwnAlternatives);
  const choices = steered.map((request) => requestOptionsOf(profile, request, inventory));
  // Each request may use the room left after the worst case of the earlier requests and the best case of the
  // later ones.
  const reserved = choices.map((choice) => choice.floor);
  let changed = false;

  for (const [i, { alternatives, hasUncharged }] of choices.entries()) {
    const others = sumAmounts(reserved.filter((_, j) => j !== i));
    const left: RoomByType = (type) => room(type) - (others.get(type) ?? 0n);
    const costs: Amounts[] = [];
    for (const { request, options } of alternatives) {
      const excluded = modelsToExclude(profile, options, inventory, left);
      const kept = options.models.filter((model) => !excluded.includes(model));
      if (kept.length > 0) costs.push(options.cost(kept));
      if (excluded.length === 0) continue;
      const exclusions = excluded.map((model) => ({
        cel: { expression: exclusionSelector(profile, model, inventory) },
      }));
      request.selectors = [...(request.selectors ?? []), ...exclusions];
      if (request.selectors.length > DRA_LIMIT) return undefined;
      changed = true;
    }
    if (costs.length === 0 && !hasUncharged) return undefined;
    reserved[i] = maxAmounts(costs);
  }
  return changed ? steered : undefined;
}
