import { alternativesOf, expressionsOf, type ExactRequest } from '../../api/dra.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import { isCharged } from '../../devices/dra-claim-cost.ts';
import { hasTooManyConstraints, requestsForProfile } from '../../devices/pod-cost.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import type { NodeConstraints, PodDemand } from '../../quota/pod-demand.ts';
import type { PricingContext } from '../../quota/price.ts';
import type { NodeShortage } from '../reason.ts';

/** A DRA request, or one of its alternatives. */
export interface DraNeed extends Pick<ExactRequest, 'capacity' | 'tolerations'> {
  className: string;
  expressions: string[];
  count: number;
}

/** What one pod needs of a node, in the devices of the profiles that have `nodePool: Fixed`. */
export interface NodeNeed {
  constraints: NodeConstraints;
  /** A node may serve an extended resource through a device plugin, or through these DeviceClasses. */
  extended: { resource: string; count: number; classNames: string[] }[];
  /** For each DRA request, its alternatives. Any one will do. */
  dra: DraNeed[][];
  signature: string;
  /** The node that it has been assigned. Another is taken if that one has no room. */
  node?: string;
}

const draNeedOf = (request: ExactRequest): DraNeed => ({
  className: request.deviceClassName,
  expressions: expressionsOf(request),
  capacity: request.capacity,
  tolerations: request.tolerations,
  // `All` is satisfied by a single device.
  count: request.allocationMode === 'All' ? 1 : (request.count ?? 1),
});

/** For a pod and its DRA claims. It is `undefined` if they need no device of a Fixed profile, or have too many constraints to check. */
export function nodeNeedOf(
  objects: readonly { demand: PodDemand }[],
  context: PricingContext,
): NodeNeed | undefined {
  const profiles = enforcingProfiles(context).flatMap(({ profile }) =>
    profile.spec.nodePool === 'Fixed' ? [profile] : [],
  );
  const { unbound, pod } = objects.find(({ demand }) => demand.unbound)?.demand ?? {};
  if (profiles.length === 0 || !unbound) return undefined;
  const { inventory } = context;
  const extended = profiles.flatMap((profile) =>
    (pod ? requestsForProfile(profile, pod, inventory) : []).map(([resource, amount]) => ({
      resource,
      count: Number(amount / ONE_UNIT),
      classNames: inventory.classesBehind(profile, resource),
    })),
  );
  const dra = objects
    .flatMap(({ demand: { draClaim } }) => (draClaim && !draClaim.results ? draClaim.requests : []))
    .map(alternativesOf)
    .filter((alternatives) =>
      alternatives.every((one) => profiles.some((profile) => isCharged(profile, one))),
    )
    .map((alternatives) => alternatives.map(draNeedOf));
  if (extended.length + dra.length === 0) return undefined;
  // Two profiles may list one resource, which the pod still needs only once.
  const distinct = [...new Map(extended.map((one) => [one.resource, one])).values()];
  const { requests, nodeSelector, tolerations } = unbound;
  const constraints = { requests, nodeSelector, tolerations, terms: pod?.terms ?? unbound.terms };
  if (hasTooManyConstraints(constraints, (tolerations?.length ?? 0) + dra.flat().length)) return undefined;
  const signature = JSON.stringify([[...requests].join(), constraints, distinct, dra]);
  return { constraints, extended: distinct, dra, signature, node: undefined };
}

/** Each request is taken as its first alternative. */
const countsOf = ({ extended, dra }: NodeNeed): [count: number, what: string][] => [
  ...extended.map(({ count, resource }): [number, string] => [count, resource]),
  ...dra.map(([first]): [number, string] => [first?.count ?? 0, first?.className ?? '']),
];

export const deviceCountOf = (need: NodeNeed): number =>
  countsOf(need).reduce((sum, [count]) => sum + count, 0);

export const nodeShortageOf = (need: NodeNeed, pods: number): NodeShortage => ({
  devices: countsOf(need)
    .map((one) => one.join(' '))
    .join(' and '),
  pods,
});
