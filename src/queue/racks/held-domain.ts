// The domains that a pod's release names.
import type { Requirement } from '../../api/selector.ts';
import { depthOf, isLone, outwardFrom, type Domain } from '../../devices/topology.ts';
import { eligibleNodes } from '../nodes/filters.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { Occupancy } from '../nodes/occupancy.ts';
import { pinnedCopy } from '../nodes/pin.ts';
import type { Placement } from '../steps.ts';

/**
 * The domain that a group's pod is held to, once it has a node: the narrowest that leaves it another node to go to, or
 * the one that it is pinned to. A required term cannot be undone, so a pod that nothing would make again, or that might
 * not fit there, is held only to what it asked for.
 */
export function heldDomainOf(need: NodeNeed, occupancy: Occupancy): Domain | undefined {
  const [{ place, pinned, isJudged, preempts }, topology] = [need, occupancy.topologyOf(need)];
  if (!place || !topology || !isJudged || preempts === 'any') return pinned?.domain;
  const { levels } = topology;
  const depth = place.hasController ? levels.length : (depthOf(levels, place.request?.prefer ?? '') ?? 0);
  const narrower = outwardFrom(topology.domainOf(need.node, depth)).find(
    (domain) =>
      domain.depth > (pinned?.domain.depth ?? 0) &&
      !isLone(domain) &&
      eligibleNodes(pinnedCopy(need, domain), occupancy.inventory).length > 1,
  );
  return narrower ?? pinned?.domain;
}

export function domainTermsOf(need: NodeNeed, occupancy: Occupancy): Placement['domain'] {
  const [{ place, pinned, node }, topology] = [need, occupancy.topologyOf(need)];
  if (!place || !topology) return undefined;
  const requirementsFor = (path: readonly string[] = []): Requirement[] =>
    path.map((value, i) => ({ key: topology.levels[i]?.nodeLabel ?? '', operator: 'In', values: [value] }));
  const [required, own] = [
    requirementsFor(pinned?.domain.path),
    requirementsFor(topology.domainOf(node)?.path),
  ];
  return { required, preferred: own.length > required.length ? own : [], position: place.segment?.position };
}
