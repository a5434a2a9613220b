// Which nodes a pod may use at all, whatever runs on them.
import { getOrCreate } from '../../api/collections.ts';
import { ownValue } from '../../api/object.ts';
import { tolerates, type Taint } from '../../api/pod.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import { matchesNodeTerm, type Requirement } from '../../api/selector.ts';
import { DraRoom } from '../../devices/dra-room.ts';
import type { HardwareCache, Inventory, NodeInfo } from '../../devices/inventory.ts';
import { mayRunOn } from '../../devices/pod-cost.ts';
import { Candidates, draRequestsOn } from './candidates.ts';
import { choicesFor } from './dra-search.ts';
import { deviceCountOf, type NodeNeed } from './need.ts';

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

const FILTERS = [toleratesTaints, matchesSelectorAndAffinity, reachesItsClaims, hasItsDevices, hasItsModel];

export const allowsNode: NodeFilter = (need, node, candidates) =>
  FILTERS.every((filter) => filter(need, node, candidates));

const ELIGIBLE: HardwareCache<NodeInfo[]> = new WeakMap();

/** The nodes that pass every filter. */
export function eligibleNodes(need: NodeNeed, inventory: Inventory): readonly NodeInfo[] {
  // DRA selectors are evaluated some time after the hardware changes, so their revisions are part of the key.
  const results = need.dra
    .flat()
    .map(({ className, expressions }) => inventory.selection(className, expressions)?.revision);
  const key = results.length > 0 ? `${results.join()} ${need.keys.eligibility}` : need.keys.eligibility;
  return inventory.cached(ELIGIBLE, key, () => {
    const candidates = new Candidates(inventory);
    return [...inventory.nodes.values()].filter((node) => allowsNode(need, node, candidates));
  });
}

const NAMES = new WeakMap<readonly NodeInfo[], Set<string>>();

export function eligibleNames(need: NodeNeed, inventory: Inventory): ReadonlySet<string> {
  const eligible = eligibleNodes(need, inventory);
  return getOrCreate(NAMES, eligible, () => new Set(eligible.map(({ name }) => name)));
}

/** A pod with a choice of nodes must not take the only one that another could use, nor a small one a large one's. */
export function hardestFirst(needs: readonly NodeNeed[], inventory: Inventory): readonly NodeNeed[] {
  if (needs.every(({ keys }) => keys.whole === needs[0]?.keys.whole)) return needs;
  const ranked = needs.map((need) => ({
    need,
    choices: eligibleNodes(need, inventory).length,
    size: deviceCountOf(need),
  }));
  return ranked.sort((a, b) => a.choices - b.choices || b.size - a.size).map(({ need }) => need);
}
