// Whether segments divide the pods of a group.
import { groupBy } from '../api/collections.ts';
import { countedTogether, type PodRank } from '../api/pod-rank.ts';
import { pluralize } from '../api/text.ts';
import { describeRequest, type TopologyTerms } from '../api/topology.ts';
import { totalCount } from '../api/workload-kinds.ts';

export interface RankedPods {
  count: number;
  rank: Pick<PodRank, 'role' | 'isLeader'>;
  request?: TopologyTerms;
}

/** The pod sets whose ranks are counted together, as the planner counts them. */
export function segmentedSets<T extends RankedPods>(podSets: readonly T[]): T[][] {
  const segmented = podSets.filter(({ count, request }) => count > 0 && request?.segmentSize);
  const byRequest = groupBy(segmented, ({ request }) => describeRequest(request));
  return [...byRequest.values()].flatMap((alike) => [...countedTogether(alike).values()]);
}

/** Under a policy, which is written for groups of every size, fewer pods than a segment are one segment. */
export const divides = ({ segmentSize = 1, isFromPolicy }: TopologyTerms, count: number): boolean =>
  count % segmentSize === 0 || (isFromPolicy === true && count < segmentSize);

/** `the 8 pods of the roles master, worker`. */
export function describeRankedPods(podSets: readonly RankedPods[]): string {
  const roles = [...new Set(podSets.map(({ rank }) => rank.role))].filter(Boolean);
  const whose =
    roles.length === 0 ? 'the group' : `the role${roles.length > 1 ? 's' : ''} ${roles.join(', ')}`;
  return `the ${pluralize(totalCount(podSets), 'pod')} of ${whose}`;
}

/** `pods` says in words what is not divided. `policy` names the WorkloadPolicy that a request may be from. */
export function describeIndivisible(request: TopologyTerms, pods: string, policy = ''): string {
  const size = request.segmentSize ?? 1;
  return request.isFromPolicy
    ? `WorkloadPolicy ${policy} gives segments of ${size}, which do not divide ${pods}; use a multiple of ${size}, or set this to a size that divides them`
    : `segments of ${size} do not divide ${pods}; use a multiple of ${size}, or another size`;
}
