import { alternativesOf, expressionsOf, type ExactRequest } from '../../api/dra.ts';
import { ONE_UNIT } from '../../api/quantity.ts';
import { toSignature } from '../../api/text.ts';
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
}

const draNeedOf = (request: ExactRequest): DraNeed => ({
  className: request.deviceClassName,
  expressions: expressionsOf(request),
  capacity: request.capacity,
  tolerations: request.tolerations,
  // `All` is satisfied by a single device.
  count: request.allocationMode === 'All' ? 1 : (request.count ?? 1),
});

/**
 * `demands` are those of a pod and its DRA claims. The result has one item, or none for a pod that needs no device of
 * a Fixed profile or has too many constraints to check.
 */
export function nodeNeedOf(demands: readonly PodDemand[], context: PricingContext): NodeNeed[] {
  const profiles = enforcingProfiles(context).flatMap(({ profile }) =>
    profile.spec.nodePool === 'Fixed' ? [profile] : [],
  );
  const { unbound, pod } = demands.find((demand) => demand.unbound) ?? {};
  if (profiles.length === 0 || !unbound) return [];
  const { inventory } = context;
  const extended = profiles.flatMap((profile) =>
    (pod ? requestsForProfile(profile, pod, inventory) : []).map(([resource, amount]) => ({
      resource,
      count: Number(amount / ONE_UNIT),
      classNames: inventory.classesBehind(profile, resource),
    })),
  );
  const dra = demands
    .flatMap(({ draClaim }) => (draClaim && !draClaim.results ? draClaim.requests : []))
    .map(alternativesOf)
    .filter((alternatives) =>
      alternatives.every((one) => profiles.some((profile) => isCharged(profile, one))),
    )
    .map((alternatives) => alternatives.map(draNeedOf));
  if (extended.length + dra.length === 0) return [];
  // Two profiles may list one resource, which the pod still needs only once.
  const distinct = [...new Map(extended.map((one) => [one.resource, one])).values()];
  const need = { constraints: { ...unbound, terms: pod?.terms ?? unbound.terms }, extended: distinct, dra };
  if (hasTooManyConstraints(need.constraints, (unbound.tolerations?.length ?? 0) + dra.flat().length))
    return [];
  return [{ ...need, signature: toSignature(need) }];
}

export const deviceCountOf = ({ extended, dra }: NodeNeed): number =>
  [...extended, ...dra.flatMap((alternatives) => alternatives.slice(0, 1))].reduce(
    (sum, { count }) => sum + count,
    0,
  );

const describeNodeNeed = ({ extended, dra }: NodeNeed): string =>
  [
    ...extended.map(({ count, resource }) => `${count} ${resource}`),
    ...dra.flatMap((alternatives) =>
      alternatives.slice(0, 1).map(({ count, className }) => `${count} ${className}`),
    ),
  ].join(' and ');

export const nodeShortageOf = (need: NodeNeed, pods: number): NodeShortage => ({
  devices: describeNodeNeed(need),
  pods,
});
