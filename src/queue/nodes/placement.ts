// Which nodes a pod's release names, so that the scheduler puts it where the plan did, and takes nothing that is for another.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { isLone } from '../../devices/topology.ts';
import { domainTermsOf } from '../racks/held-domain.ts';
import type { Placement } from '../steps.ts';
import { allowsNode, eligibleNames, eligibleNodes, requirementFor } from './filters.ts';
import { waitsForNode, type NodeNeed } from './need.ts';
import type { NodeRoom } from './room.ts';
import { isBooked } from '../reservations/access.ts';
import { endsByOf, hostsOf, keptOff, offLimitsFor } from '../reservations/keeping-off.ts';

/** The most nodes that one required term names, and that all of a pod's do together. */
export const NAMED_NODES = { inTerm: 100, inAllTerms: 1000 };
/** With more nodes than this to choose from, the scheduler scores only some of them, and may miss the chosen one. */
const SCORED_NODES = 100;
/** How many nodes with room a pod is given besides its own, where it is held to a few so that all are scored. */
const SPARES = 31;
const OTHERS_PREFERRED = 16;
const NO_NODES: ReadonlySet<string> = new Set();

/** The nodes that have room for one sort of pod, and that are promised to none. */
interface Spares {
  nodes: NodeInfo[];
  /** They are taken from the end of its eligible nodes, which packing fills last. This many have yet to be looked at. */
  left: number;
  /** How many nodes had a promise when it was last brought up to date. */
  promised: number;
}

export class Placements {
  readonly #spares = new Map<string, Spares>();

  constructor(private readonly room: NodeRoom) {}

  /** Whether a pod that is left alone could land nowhere without harm to others. */
  *isShutOut(need: NodeNeed): Pausable<boolean> {
    if (need.nodePool === 'Autoscaled') return false;
    const eligible = eligibleNodes(need, this.room.occupancy.inventory);
    const endangered = yield* this.#endangeredBy(need);
    const isClosed = (node: NodeInfo) =>
      (this.room.promises.isKept(node.name) || endangered.has(node.name)) && !this.room.now.find(need, node);
    return eligible.length > 0 && eligible.every(isClosed);
  }

  /** Call this once all the pods of its unit have been placed. `terms` is how many required terms it has. */
  *of(need: NodeNeed, terms: number): Pausable<Placement> {
    const isChosen = need.node !== undefined && !need.isLeftAlone && need.preempts !== 'any';
    const others = isChosen ? yield* this.#othersFor(need) : [];
    const modelLabel = need.model === undefined ? undefined : requirementFor(need.model, need.profile)?.key;
    const isJudged = need.isJudged && !this.room.occupancy.antiAffinity.mayRepelAnyPod;
    const placement = { node: isChosen ? need.node : undefined, isJudged, others, modelLabel };
    const most = Math.min(NAMED_NODES.inTerm, Math.floor(NAMED_NODES.inAllTerms / Math.max(1, terms)));
    const required =
      need.nodePool === 'Autoscaled' ? undefined : yield* this.#requiredFor(need, others, most);
    const held: Placement = Object.assign(placement, {
      required,
      domain: domainTermsOf(need, this.room.occupancy),
    });
    return need.access ? yield* this.#withReservations(held, need, most) : held;
  }

  *#withReservations(placement: Placement, need: NodeNeed, most: number): Pausable<Placement> {
    const { inventory } = this.room.occupancy;
    const offLimits = offLimitsFor(need, inventory);
    // A list of today's nodes would keep a pod off those that an autoscaler adds for it.
    const mayBeHeld = offLimits.size > 0 && need.isRead && need.nodePool !== 'Autoscaled';
    const own = inventory.nodes.get(need.node ?? '');
    const choices = mayBeHeld
      ? [own ?? [], placement.others, yield* this.#sparesFor(need), eligibleNodes(need, inventory)].flat()
      : [];
    return Object.assign(placement, {
      others: placement.others.filter((node) => !offLimits.has(node)),
      required: keptOff(offLimits, placement.required, choices, most),
      endsBy: endsByOf(need, inventory),
      guestOf: hostsOf(need, inventory),
    });
  }

  *#requiredFor(need: NodeNeed, others: readonly NodeInfo[], most: number): Pausable<Placement['required']> {
    const { promises, occupancy, now } = this.room;
    const { inventory } = occupancy;
    const own = need.node === undefined ? undefined : inventory.nodes.get(need.node);
    // Nothing but its name tells a node that lacks a label, and the pod's group requires that it stay there.
    if (own && need.pinned && isLone(need.pinned.domain)) return { operator: 'In', nodes: [own] };
    const fitting = [...(own ? [own] : []), ...others];
    const mayBeHeld = waitsForNode(need) && need.isJudged && !need.preempts;
    if (mayBeHeld && most > SPARES + OTHERS_PREFERRED && inventory.nodes.size > SCORED_NODES) {
      const spares = yield* this.#sparesFor(need);
      if (spares.length >= SPARES && spares.length + promises.size > SCORED_NODES)
        return { operator: 'In', nodes: [...new Set([...fitting, ...spares.slice(0, SPARES)])] };
    }

    const endangered = yield* this.#endangeredBy(need);
    // Two released pods of one size lose nothing if they swap nodes.
    const maySwap = (other: NodeNeed | undefined) =>
      own !== undefined &&
      !isBooked(own.name, need.access) &&
      other?.keys.size === need.keys.size &&
      allowsNode(other, own, occupancy.candidates);
    const isBarred = (node: NodeInfo) => {
      const { name } = node;
      if (name === need.node) return false;
      if (promises.wasKept(name)) return true;
      // A pod that is left alone may go anywhere, so it is kept off only what a pod waits for.
      const isForOthers = need.isLeftAlone
        ? promises.isKept(name)
        : promises.has(name) && !maySwap(promises.alikeOn(name));
      return (isForOthers || endangered.has(name)) && !now.find(need, node);
    };
    const [barred, eligible] = [new Set<NodeInfo>(), eligibleNames(need, inventory)];
    for (const names of need.pinned && eligible.size <= most
      ? [eligible]
      : [promises.nodes(maySwap), endangered])
      for (const name of names) {
        const node = eligible.has(name) ? inventory.nodes.get(name) : undefined;
        if (node && isBarred(node) && barred.add(node).size > most) break;
      }
    // It is ahead of the units that the last plan kept nodes for, so it may have those if it has no other.
    if (barred.size === eligible.size)
      for (const node of barred) if (promises.wasKept(node.name)) barred.delete(node);
    const isModelUnnamed = need.model !== undefined && !requirementFor(need.model, need.profile);
    if (need.isRead && (barred.size > most || isModelUnnamed)) {
      const sample = new Set([...fitting, ...(yield* this.#sparesFor(need))].slice(0, most));
      for (const node of eligibleNodes(need, inventory)) {
        if (sample.size >= most) break;
        if (!isBarred(node)) sample.add(node);
      }
      // A required term cannot be undone, and a node can fail.
      if (sample.size > 1) return { operator: 'In', nodes: [...sample] };
    }
    const nodes = [...barred].slice(0, most);
    return nodes.length > 0 ? { operator: 'NotIn', nodes } : undefined;
  }

  /** A judged pod that has room makes the scheduler preempt nothing. Nor is a firm pod that another tool places Berth's to stop. */
  *#endangeredBy(need: NodeNeed): Pausable<ReadonlySet<string>> {
    const mayPreempt = need.preempts !== undefined || !need.isJudged;
    const isOthers = need.constraints.isPlacedByOther && !need.isPreemptible;
    return mayPreempt && !isOthers ? yield* this.room.preemption.endangeredBy(need) : NO_NODES;
  }

  /** The fullest nodes come first, so after a few that are no good company, the rest are empty. */
  *#othersFor(need: NodeNeed): Pausable<NodeInfo[]> {
    const { packing } = this.room;
    const others: NodeInfo[] = [];
    let passed = 0;
    for (const node of packing.fitting(need)) {
      if (!node) yield;
      else if (node.name !== need.node && packing.isGoodCompany(node, need)) others.push(node);
      else passed++;
      if (others.length >= OTHERS_PREFERRED || passed > 3) break;
    }
    return others;
  }

  *#sparesFor(need: NodeNeed): Pausable<readonly NodeInfo[]> {
    const { promises, now, occupancy } = this.room;
    const eligible = eligibleNodes(need, occupancy.inventory);
    const spares = getOrCreate(this.#spares, need.keys.whole, () => ({
      nodes: [],
      left: eligible.length,
      promised: 0,
    }));
    if (spares.promised !== promises.size)
      spares.nodes = spares.nodes.filter(({ name }) => !promises.has(name));
    spares.promised = promises.size;
    for (let node; spares.nodes.length <= SCORED_NODES && spares.left > 0;) {
      node = eligible[--spares.left];
      if (node && !promises.has(node.name) && now.find(need, node)) spares.nodes.push(node);
      if (spares.left % 64 === 0) yield;
    }
    return spares.nodes;
  }
}
