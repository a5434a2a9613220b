// Works out what a pod needs of a node, and how much of that Berth can judge.
import { unknownClaimFields } from '../../api/dra-unknown-fields.ts';
import { alternativesOf, expressionsOf } from '../../api/dra.ts';
import { isExtendedResource } from '../../api/pod.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import type { NodeSelectorTerm } from '../../api/selector.ts';
import { digest } from '../../api/text.ts';
import { devicesByNode } from '../../devices/device.ts';
import { isCharged, type DraClaimDevices } from '../../devices/dra-claim-cost.ts';
import { POD_SLOTS } from '../../devices/footprint.ts';
import type { HardwareCache, Inventory } from '../../devices/inventory.ts';
import { nodePoolOf } from '../../devices/node-pool.ts';
import { MAX_NODE_CONSTRAINTS, requestsForProfile } from '../../devices/pod-cost.ts';
import type { Profile } from '../../devices/profile.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import type { PodDemand } from '../../quota/pod-demand.ts';
import type { PricingContext } from '../../quota/price.ts';
import type { NodeConstraints } from '../../quota/unbound-pod.ts';
import { type DraNeed } from './dra-search.ts';

import type { NodeNeed, Surroundings } from './need.ts';

const ADVERTISED: HardwareCache<Set<string>> = new WeakMap();

const advertisedIn = (inventory: Inventory): ReadonlySet<string> =>
  inventory.cached(ADVERTISED, '', () => {
    const names = new Set<string>();
    for (const { allocatable } of inventory.nodes.values())
      for (const [name, amount] of allocatable) if (amount > 0n) names.add(name);
    return names;
  });

export function draNeedsOf({ requests, constraints = [] }: DraClaimDevices, claim: number): DraNeed[][] {
  const rulesFor = (names: readonly string[]) =>
    constraints.flatMap(({ requests: only, matchAttribute, distinctAttribute }, i) => {
      const attribute = matchAttribute ?? distinctAttribute;
      const applies = !only?.length || only.some((name) => names.includes(name));
      return applies && attribute !== undefined
        ? [{ id: `${claim}/${i}`, attribute, isDistinct: matchAttribute === undefined }]
        : [];
    });
  return requests.map((request) =>
    alternativesOf(request).flatMap((one, i): DraNeed[] => {
      if (one.adminAccess) return [];
      return [
        {
          className: one.deviceClassName,
          expressions: expressionsOf(one),
          capacity: one.capacity,
          tolerations: one.tolerations,
          count: one.allocationMode === 'All' ? 'All' : (one.count ?? 1),
          rules: rulesFor([request.name, `${request.name}/${request.firstAvailable?.[i]?.name ?? ''}`]),
        },
      ];
    }),
  );
}

/** Berth does not read which nodes can reach a device that has no node of its own. */
const isExact = ({ className, expressions }: DraNeed, inventory: Inventory): boolean =>
  inventory.isEvaluated(className, expressions) &&
  !devicesByNode(inventory.select(className, expressions)).has(undefined);

/** Of the profiles that count a pod's devices, a stated `nodePool` goes before one that was assumed. */
function decidingProfile(used: readonly Profile[], inventory: Inventory, { access }: Surroundings) {
  for (const nodePool of ['Fixed', 'Autoscaled', 'AssumedFixed'] as const) {
    const those = used.filter((one) => nodePoolOf(one, inventory) === nodePool);
    const profile = those.find(({ spec, models }) => spec.modelLabel ?? models.length > 0) ?? those[0];
    if (profile) return { profile, nodePool };
  }
  // Berth has no say in its node, and must still keep it off those that are booked.
  const profile = used.find(({ name }) => access?.bookings.some((booking) => booking.profile === name));
  return profile && { profile, nodePool: 'Autoscaled' as const };
}

const levelsOf = (used: readonly Profile[]) => used.find(({ spec }) => spec.topology?.length)?.spec.topology;

/** What a unit's options may vary of a pod's need. */
export interface NeedOptions {
  /** Its required terms, once it is steered. */
  terms?: NodeSelectorTerm[];
  model?: string;
  isLeftAlone?: boolean;
}

/** Sorts a pod's requests into devices and the rest. `counted` are those that a profile counts. */
function resourcesOf(
  { requests, withInitContainers }: NodeConstraints,
  counted: ReadonlySet<string>,
  inventory: Inventory,
) {
  const found: Pick<NodeNeed, 'extended' | 'others' | 'isJudged'> = {
    extended: [],
    others: [],
    isJudged: true,
  };
  for (const [resource, amount] of requests) {
    const classNames = isExtendedResource(resource) ? inventory.classesServing(resource) : [];
    if (counted.has(resource) || classNames.length > 0) {
      const count = Number((withInitContainers?.get(resource) ?? amount) / ONE_UNIT);
      const throughDra = classNames.map((className) => ({ className, expressions: [], count, rules: [] }));
      found.extended.push({ resource, count: Number(amount / ONE_UNIT), throughDra });
    } else if (advertisedIn(inventory).has(resource)) found.others.push([resource, amount]);
    else if (resource !== POD_SLOTS) found.isJudged = false;
  }
  return found;
}

/** Like a resource that no node advertises, a class that no profile counts may be served in a way that Berth cannot see. */
function draOf(claims: readonly DraClaimDevices[], used: readonly Profile[], inventory: Inventory) {
  const isKnown = ({ className }: DraNeed) =>
    used.some((profile) => profile.listsClass(className)) || inventory.select(className).length > 0;
  const all = claims.flatMap(draNeedsOf);
  const dra = all.filter((alternatives) => alternatives.length > 0 && alternatives.every(isKnown));
  const isJudged =
    dra.length === all.length &&
    dra.flat().every((need) => isExact(need, inventory)) &&
    claims.every(({ requests, constraints }) => unknownClaimFields({ requests, constraints }).length === 0);
  return { dra, isJudged };
}

/** Long keys would crowd other tenants' out of the caches. */
function keyOf(value: unknown): string {
  const text = JSON.stringify(value);
  return text.length > 512 ? digest(text, 24) : text;
}

function keysOf(need: Omit<NodeNeed, 'keys'>, surroundings: string): NodeNeed['keys'] {
  const { constraints, model, extended, dra, others, ties } = need;
  const { nodeSelector, terms, tolerations, preferred, hostPorts, priority, preemption } = constraints;
  const devices = keyOf([extended, dra]);
  const eligibility =
    devices +
    keyOf([nodeSelector, terms, tolerations, preferred, ties, model && [need.profile.name, model]]) +
    (need.levels ? digest(need.levels, 8) : '') +
    (need.access?.key ?? '');
  const { holds, selectedBy } = need.load.antiAffinity ?? {};
  const repelling = [holds, selectedBy].map((all) => all?.map(({ id }) => id));
  const amounts = others.join() + ((hostPorts ?? holds) ? keyOf([hostPorts, repelling]) : '');
  const rest = JSON.stringify([
    priority,
    preemption,
    need.isJudged,
    need.isPreemptible,
    need.nodePool,
    need.isLeftAlone,
  ]);
  return {
    devices,
    eligibility,
    size: devices + amounts,
    whole: eligibility + amounts + rest + surroundings,
  };
}

/** For a pod and its DRA claims. It is `undefined` if Berth has no say in its node. */
export function nodeNeedOf(
  demands: readonly PodDemand[],
  surroundings: Surroundings,
  context: PricingContext,
  { terms, model, isLeftAlone }: NeedOptions = {},
): NodeNeed | undefined {
  const { unbound, pod, preemptible = false } = demands.find((demand) => demand.unbound) ?? {};
  const { inventory } = context;
  const claims = surroundings.draClaims ?? demands.flatMap(({ draClaim }) => draClaim ?? []);
  const alternatives = claims.flatMap(({ requests }) => requests.flatMap(alternativesOf));
  // A pod whose devices have been allocated still needs the rest of their node.
  const allocated = demands.flatMap(({ draClaim }) => (draClaim?.results ? draClaim.requests : []));
  const charged = [...alternatives, ...allocated.flatMap(alternativesOf)];
  const counted = new Set<string>();
  const used = enforcingProfiles(context).flatMap(({ profile }) => {
    const resources = pod ? requestsForProfile(profile, pod, inventory) : [];
    for (const [resource] of resources) counted.add(resource);
    return resources.length > 0 || charged.some((one) => isCharged(profile, one)) ? [profile] : [];
  });
  const deciding = decidingProfile(used, inventory, surroundings);
  if (!unbound || !deciding) return undefined;

  const own =
    terms === undefined || terms === unbound.constraints.terms
      ? unbound.constraints
      : { ...unbound.constraints, terms };
  // A pod with too many constraints to check is left alone, and taken to need one of its devices on any node.
  const isRead = surroundings.isWithinLimits && alternatives.length <= MAX_NODE_CONSTRAINTS;
  const constraints: NodeConstraints = isRead
    ? own
    : {
        requests: new Map([...own.requests].filter(([name]) => counted.has(name)).slice(0, 1)),
        priority: own.priority,
        preemption: own.preemption,
        isPlacedByOther: own.isPlacedByOther,
        tolerations: [{ operator: 'Exists' }],
      };
  const resources = resourcesOf(constraints, counted, inventory);
  const { dra, isJudged } = draOf(isRead ? claims : [], used, inventory);
  const isAlone = !isRead || (isLeftAlone ?? own.isPlacedByOther ?? false);
  const need = {
    profile: deciding.profile,
    nodePool: deciding.nodePool,
    isLeftAlone: isAlone,
    isRead,
    isJudged: isJudged && resources.isJudged && surroundings.isJudged && !own.isUnjudged && !isAlone,
    constraints,
    ties: isRead ? surroundings.ties : [],
    access: surroundings.access,
    model,
    levels: isAlone || deciding.nodePool === 'Autoscaled' ? undefined : levelsOf(used),
    extended: resources.extended,
    dra,
    others: resources.others,
    load: {
      requests: constraints.requests,
      hostPorts: constraints.hostPorts,
      antiAffinity: isRead ? surroundings.antiAffinity : undefined,
    },
    pod: undefined,
    isPreemptible: preemptible,
    node: undefined,
    preempts: undefined,
    place: undefined,
    bonds: undefined,
    near: undefined,
    pinned: undefined,
  };
  return Object.assign(need, { keys: keysOf(need, surroundings.signature) });
}
