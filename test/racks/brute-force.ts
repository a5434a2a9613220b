// Every way to put a group of equal pods on a few nodes.
import { range } from '../builders.ts';
import { sum } from '../queue/true-usage.ts';
import { countDomains, depthsOf, domainsAt, isLabelled } from './domains.ts';

/** Each way is the node of each pod. `slotsOf` says how many pods a node has room for. */
function* waysToPut(pods, nodes, slotsOf) {
  if (pods === 0) yield [];
  if (pods === 0 || nodes.length === 0) return;
  const [node, ...others] = nodes;
  for (const count of range(Math.min(pods, slotsOf(node)) + 1))
    for (const rest of waysToPut(pods - count, others, slotsOf)) yield [...Array(count).fill(node), ...rest];
}

/** How many domains a way takes at each level, from the widest down to the nodes, and then the GPUs that were free on those. */
export const costOf = (levels, way) => [
  ...range(levels.length + 1).map((i) => countDomains(i + 1, way)),
  sum([...new Set(way)], ({ gpus, usedGpus }) => gpus - usedGpus),
];

const compare = (one, other) => one.map((count, i) => count - other[i]).find((gap) => gap !== 0) ?? 0;

function leastCostOn(nodes, { levels, size }, request, slotsOf) {
  const { required, segment } = depthsOf(levels, request);
  let least;
  for (const way of waysToPut(size, nodes, slotsOf)) {
    if (countDomains(required, way) > 1) continue;
    // The pods are equal, so their ranks can be dealt in any order.
    if (domainsAt(segment, way).some(({ length }) => length % (request.segmentSize ?? 1) !== 0)) continue;
    const cost = costOf(levels, way);
    if (!least || compare(cost, least) < 0) least = cost;
  }
  return least;
}

/**
 * The least cost of any way that meets the request's requirement and segments, or `undefined` if none does.
 * A node without a label for the required level is the last resort.
 */
export function leastCost(given, request, slotsOf) {
  const { required } = depthsOf(given.levels, request);
  const labelled = given.nodes.filter((node) => isLabelled(required, node));
  return leastCostOn(labelled, given, request, slotsOf) ?? leastCostOn(given.nodes, given, request, slotsOf);
}
