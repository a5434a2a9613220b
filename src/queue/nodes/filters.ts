// Which nodes a pod may use at all, whatever runs on them.
import { getOrCreate } from '../../api/collections.ts';
import { ownValue } from '../../api/object.ts';
import { withoutPausing, type Pausable } from '../../api/pausable.ts';
import { tolerates, type Taint } from '../../api/pod.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import { matchesNodeTerm, type Requirement } from '../../api/selector.ts';
import { DraRoom } from '../../devices/dra-room.ts';
import type { HardwareCache, Inventory, NodeInfo } from '../../devices/inventory.ts';
import { mayRunOn } from '../../devices/pod-cost.ts';
import { Candidates, draRequestsOn } from './candidates.ts';
import { choicesFor } from './dra-search.ts';
import type { NodeNeed } from './need.ts';
import { unpinnedKeysOf } from './pin.ts';
import type { Domain } from '../../devices/topology.ts';
import { isClosed } from '../reservations/access.ts';

/**
 * Says whether a pod may run on a node. Its answers are cached until the hardware changes, so it may read nothing else,
 * and of the pod only what `keys.eligibility` has. What depends on a node's pods belongs in `FreeRoom.lackOn`.
 */
type NodeFilter = (need: NodeNeed, node: NodeInfo, candidates: Candidates) => boolean;

export const isTolerated = (taint: Taint, { constraints }: NodeNeed): boolean =>
  constraints.tolerations?.some((toleration) => tolerates(toleration, taint)) ?? false;

const BY_LABEL = 'label:';

/** A node's model for a pod: the value of the profile's label, or else the model of the DRA devices that it could get. */
export function modelOn(node: NodeInfo, need: NodeNeed, candidates: Candidates): string {
  const { profile } = need;
  const value = profile.spec.modelLabel && ownValue(node.labels, profile.spec.modelLabel);
  if (value !== undefined) return BY_LABEL + value;
  const [device] = draRequestsOn(node, need)
    .flat()
    .filter(({ className }) => profile.listsClass(className))
    .flatMap((one) => candidates.on(node, one));
  return `device:${(device && profile.modelOfDevice(device)?.name) ?? ''}`;
}

/** The node affinity that asks for a model, if a label tells it. */
export const requirementFor = (
  model: string,
  { spec: { modelLabel } }: NodeNeed['profile'],
): Requirement | undefined =>
  modelLabel !== undefined && model.startsWith(BY_LABEL)
    ? { key: modelLabel, operator: 'In', values: [model.slice(BY_LABEL.length)] }
    : undefined;

const hasItsDevices: NodeFilter = (need, node, candidates) => {
  const hasTooFew = ({ resource, count }: NodeNeed['extended'][number]) => {
    const allocatable = node.allocatable.get(resource) ?? 0n;
    return allocatable > 0n && allocatable < BigInt(count) * ONE_UNIT;
  };
  if (need.extended.some(hasTooFew)) return false;
  const requests = draRequestsOn(node, need);
  return (
    requests.length === 0 ||
    choicesFor(requests, (one) => candidates.on(node, one), new DraRoom(candidates.inventory)) !== undefined
  );
};

const matchesSelectorAndAffinity: NodeFilter = ({ constraints }, node) => mayRunOn(constraints, node);

const toleratesTaints: NodeFilter = (need, { taints }) => taints.every((taint) => isTolerated(taint, need));

const reachesItsClaims: NodeFilter = ({ ties }, node) =>
  ties.every((terms) => terms.some((term) => matchesNodeTerm(term, node)));

const hasItsModel: NodeFilter = (need, node, candidates) =>
  need.model === undefined || need.model === modelOn(node, need, candidates);

const isOpenToIt: NodeFilter = ({ access }, { name }) => !isClosed(name, access);

const FILTERS = [
  isOpenToIt,
  toleratesTaints,
  matchesSelectorAndAffinity,
  reachesItsClaims,
  hasItsDevices,
  hasItsModel,
];

const passesFilters: NodeFilter = (need, node, candidates) =>
  FILTERS.every((filter) => filter(need, node, candidates));

export const allowsNode: NodeFilter = (need, node, candidates) =>
  (need.pinned?.domain.nodes.has(node.name) ?? true) && passesFilters(need, node, candidates);

const ELIGIBLE: HardwareCache<NodeInfo[]> = new WeakMap();

/** DRA selectors are evaluated some time after the hardware changes, so their revisions are part of the key. */
function cacheKeyOf(need: NodeNeed, inventory: Inventory): string {
  const keys = unpinnedKeysOf(need);
  const results = need.dra
    .flat()
    .map(({ className, expressions }) => inventory.selection(className, expressions)?.revision);
  return results.length > 0 ? `${results.join()} ${keys.eligibility}` : keys.eligibility;
}

function* filterNodes(need: NodeNeed, inventory: Inventory): Pausable<NodeInfo[]> {
  const [candidates, eligible] = [new Candidates(inventory), new Array<NodeInfo>()];
  for (const [i, node] of [...inventory.nodes.values()].entries()) {
    if (passesFilters(need, node, candidates)) eligible.push(node);
    if (i % 64 === 63) yield;
  }
  return eligible;
}

const NAMES = new WeakMap<readonly NodeInfo[], Set<string>>();
const IN_DOMAIN = new WeakMap<readonly NodeInfo[], WeakMap<Domain, NodeInfo[]>>();

const namesOf = (nodes: readonly NodeInfo[]): ReadonlySet<string> =>
  getOrCreate(NAMES, nodes, () => new Set(nodes.map(({ name }) => name)));

function inItsDomain(
  { pinned }: NodeNeed,
  all: readonly NodeInfo[],
  inventory: Inventory,
): readonly NodeInfo[] {
  if (!pinned) return all;
  const inside = () =>
    [...pinned.domain.nodes].flatMap((name) =>
      namesOf(all).has(name) ? (inventory.nodes.get(name) ?? []) : [],
    );
  return getOrCreate(
    getOrCreate(IN_DOMAIN, all, () => new WeakMap()),
    pinned.domain,
    inside,
  );
}

/** The nodes that pass every filter. */
export function eligibleNodes(need: NodeNeed, inventory: Inventory): readonly NodeInfo[] {
  const filter = () => withoutPausing(filterNodes(need, inventory));
  return inItsDomain(need, inventory.cached(ELIGIBLE, cacheKeyOf(need, inventory), filter), inventory);
}

/** The same, for a caller that may be the first to ask. A pod can have hundreds of constraints. */
export function* findEligibleNodes(need: NodeNeed, inventory: Inventory): Pausable<readonly NodeInfo[]> {
  const [key, { revision }] = [cacheKeyOf(need, inventory), inventory];
  if (inventory.isCached(ELIGIBLE, key)) return eligibleNodes(need, inventory);
  const eligible = yield* filterNodes(need, inventory);
  if (inventory.revision === revision) inventory.cached(ELIGIBLE, key, () => eligible);
  return inItsDomain(need, eligible, inventory);
}

export const eligibleNames = (need: NodeNeed, inventory: Inventory): ReadonlySet<string> =>
  namesOf(eligibleNodes(need, inventory));
