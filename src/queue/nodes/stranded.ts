// Required node affinity cannot be undone. So a pod that Berth's own terms keep from the only nodes with room is taken back.
import { ownValue } from '../../api/object.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { eligibleNodes } from './filters.ts';
import { matchesNodeTerm, matchesRequirement } from '../../api/selector.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { PodEntry } from '../../quota/usage-entry.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Evict, ReportStranded } from '../steps.ts';
import { isStuck, type Upkeep } from '../upkeep.ts';
import { BINDING_TIME } from '../time/ends.ts';
import type { NodePlan } from './plan.ts';

/** Whether some node has room for a pod, and none that it was left with does. */
function* isStranded(pod: PodEntry, nodes: NodePlan): Pausable<boolean> {
  const [terms, need] = [pod.demand.unbound?.narrowedTerms, nodes.needOf(pod)];
  const room = terms && need ? yield* nodes.room() : undefined;
  if (!terms || !need || !room) return false;
  // Its replacement would wait for what is kept for others, and for its own model while that has any node left.
  const model = pod.demand.unbound?.model;
  const hasItsModel = ({ labels }: NodeInfo) =>
    !model || matchesRequirement(ownValue(labels, model.key), model);
  const isHeldToModel = eligibleNodes(need, room.occupancy.inventory).some(hasItsModel);
  const wouldDo = (node: NodeInfo) =>
    !room.promises.wasKept(node.name) && (!isHeldToModel || hasItsModel(node));
  let hasRoomElsewhere = false;
  for (const node of room.packing.fitting(need)) {
    if (node && terms.some((term) => matchesNodeTerm(term, node))) return false;
    hasRoomElsewhere ||= node !== undefined && wouldDo(node);
    yield;
  }
  return hasRoomElsewhere;
}

export function* takeBackStranded(
  nodes: NodePlan,
  snapshot: QueueSnapshot,
  upkeep: Upkeep,
): Generator<Evict | ReportStranded | undefined> {
  for (const pod of [...snapshot.pods.unbound]) {
    const { uid: key, namespace, name, demand } = pod;
    if (!demand.unbound?.narrowedTerms || demand.afterDeletion || !isStuck(pod, upkeep.memory, snapshot))
      continue;
    const wasReported = nodes.old.reported.has(key);
    if (wasReported) nodes.memory.reported.add(key);
    const hasController = (demand.ungroupedOf ?? demand.withTerms?.controllerUid) !== undefined;
    const isTakenBack = hasController && snapshot.mayEvict !== false;
    const isDue = isTakenBack ? snapshot.mayEvict && !upkeep.evictions.has(key) : !wasReported;
    if (!isDue || snapshot.progress.inFlight.has(key) || !(yield* isStranded(pod, nodes))) continue;

    const cause = `Pod ${name} has had no node for ${BINDING_TIME / 1000} s: the nodes that Berth left it when it was released have no room, and another has`;
    if (isTakenBack)
      yield {
        type: 'evict',
        key,
        namespace,
        overdue: pod,
        others: [],
        cause: 'Stranded',
        message: `${cause}; its controller will make it again`,
      };
    else {
      nodes.memory.reported.add(key);
      yield {
        type: 'reportStranded',
        key,
        namespace,
        pod,
        message: `${cause}; delete it and create it again to have it placed anew`,
      };
    }
  }
}
