import { alternativesOf, DRA_LIMIT, type DeviceRequest, type ExactRequest } from '../api/dra.ts';
import { leastOf, mostOf, sumOf, type Amounts } from '../api/quantity.ts';
import { isEmptyTerm, type NodeSelectorTerm, type Requirement } from '../api/selector.ts';
import { isCharged, reachOf, type Reach } from './claim-cost.ts';
import { guardAgainst } from './guard.ts';
import type { Inventory } from './inventory.ts';
import {
  acceptedValues,
  costOnLabel,
  mayRunOn,
  modelLabelOf,
  OTHER_VALUE,
  requestsIn,
  type PodDevices,
} from './pod-cost.ts';
import type { Model, Profile } from './profile.ts';

/** How much more of a type the object's consumers can all take. */
export type Room = (type: string) => bigint;

/** No choice of model changes the total, so steering leaves that to the ledger. */
const fitsModels = (profile: Profile, cost: Amounts, room: Room): boolean =>
  [...cost].every(([type, amount]) => type === profile.name || amount === 0n || amount <= room(type));

function requireInEveryTerm(terms: NodeSelectorTerm[] | undefined, added: Requirement[]): NodeSelectorTerm[] {
  if (!terms) return [{ matchExpressions: added }];
  return terms.map((term) =>
    isEmptyTerm(term) ? term : { ...term, matchExpressions: [...(term.matchExpressions ?? []), ...added] },
  );
}

/**
 * The required node terms that keep a pod off the models that its consumers lack room for.
 * Nothing where every model fits, and nothing where none would be left: the ledger then refuses the pod.
 */
export function steerPod(
  profile: Profile,
  pod: PodDevices,
  inventory: Inventory,
  room: Room,
): NodeSelectorTerm[] | undefined {
  const key = profile.spec.modelLabel;
  const requests = requestsIn(profile, pod, inventory);
  if (key === undefined || pod.nodeName || requests.length === 0) return undefined;

  const fits = (value: string | undefined) =>
    fitsModels(profile, costOnLabel(profile, pod, inventory, value), room);
  const accepted = acceptedValues(profile, pod);
  if (accepted.every(fits)) return undefined;
  const values = accepted.filter((value) => value !== undefined);
  const kept = values.filter(fits);
  if (kept.length === 0) return undefined;

  const offering = requests.map(([resource]) => new Set(inventory.nodesOffering(profile, resource)));
  const nodes = [...(offering[0] ?? [])].filter(
    (node) => offering.every((set) => set.has(node)) && mayRunOn(pod, node),
  );
  const labels = new Set(nodes.map((node) => modelLabelOf(profile, node)));
  if (labels.size > 0 && ![...labels].some((value) => value !== undefined && fits(value))) return undefined;

  // NotIn cannot exclude a value that nobody has named yet.
  if (values.includes(OTHER_VALUE) && !kept.includes(OTHER_VALUE)) {
    return requireInEveryTerm(pod.terms, [{ key, operator: 'In', values: kept }]);
  }
  const excluded = values.filter((value) => !fits(value));
  const notIn = excluded.length > 0 ? [{ key, operator: 'NotIn', values: excluded }] : [];
  return requireInEveryTerm(pod.terms, [...notIn, { key, operator: 'Exists' }]);
}

interface Choice {
  alternatives: { request: ExactRequest; reach: Reach }[];
  /** The least that it costs in each type, whichever model it gets. */
  floor: Amounts;
}

function choiceOf(profile: Profile, request: DeviceRequest, inventory: Inventory): Choice {
  const alternatives = alternativesOf(request)
    .filter((alternative) => isCharged(profile, alternative))
    .map((alternative) => ({ request: alternative, reach: reachOf(profile, alternative, inventory) }));
  const costs = alternatives.flatMap(({ reach }) => reach.models.map((model) => reach.cost([model])));
  return { alternatives, floor: leastOf(costs) };
}

/** A model with no published device is excluded too if it would not fit: a node with one may join. */
function modelsToExclude(
  profile: Profile,
  reach: Reach,
  inventory: Inventory,
  room: Room,
): (Model | undefined)[] {
  const published = profile.classify(inventory.matching([]));
  return reach.conceivable.filter(
    (model) =>
      (reach.models.includes(model) || (model !== undefined && !published.has(model))) &&
      !fitsModels(profile, reach.cost([model]), room),
  );
}

/**
 * A claim's requests, with guards against the models that its consumers lack room for.
 * Nothing where every model fits, and nothing where a request would be left without any.
 */
export function steerClaim(
  profile: Profile,
  requests: readonly DeviceRequest[],
  inventory: Inventory,
  room: Room,
): DeviceRequest[] | undefined {
  const steered = structuredClone([...requests]);
  const choices = steered.map((request) => choiceOf(profile, request, inventory));
  // Each request may use what is left after the worst case of those before it, and the floor of those after.
  const reserved = choices.map((choice) => choice.floor);
  let changed = false;

  for (const [i, { alternatives }] of choices.entries()) {
    const others = sumOf(reserved.filter((_, j) => j !== i));
    const left: Room = (type) => room(type) - (others.get(type) ?? 0n);
    const costs: Amounts[] = [];
    for (const { request, reach } of alternatives) {
      const excluded = modelsToExclude(profile, reach, inventory, left);
      const kept = reach.models.filter((model) => !excluded.includes(model));
      if (kept.length > 0) costs.push(reach.cost(kept));
      if (excluded.length === 0) continue;
      const guards = excluded.map((model) => ({
        cel: { expression: guardAgainst(profile, model, inventory) },
      }));
      request.selectors = [...(request.selectors ?? []), ...guards];
      if (request.selectors.length > DRA_LIMIT) return undefined;
      changed = true;
    }
    const ungoverned = alternativesOf(steered[i] ?? { name: '' }).length > alternatives.length;
    if (costs.length === 0 && !ungoverned) return undefined;
    reserved[i] = mostOf(costs);
  }
  return changed ? steered : undefined;
}
