// Chooses the nodes to keep for a pod that has room on none: those that will have it soonest.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import { compareRanks, type Rank } from '../rank.ts';
import type { UndoLog } from '../undo-log.ts';
import { allowsNode, eligibleNames } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import { deviceCountOf, type NodeNeed } from './need.ts';
import type { Holder, Occupancy } from './occupancy.ts';

/** The holders that must end, in this order, before so many devices are free. All of them, if that is too few. */
function toEnd(holders: readonly Holder[], lacking: number): Holder[] {
  return holders.filter(({ devices }) => {
    const isNeeded = lacking > 0;
    lacking -= devices;
    return isNeeded;
  });
}

/** When a node is sure to have the devices that it lacks, how few pods would have to end, and how many it lacks. */
function rankOf(holders: readonly Holder[], lacking: number): Rank {
  if (lacking <= 0) return [0, 0, 0];
  const byEnd = toEnd(
    holders.toSorted((a, b) => compareRanks([a.endsAt], [b.endsAt])),
    lacking,
  );
  const bySize = toEnd(
    holders.toSorted((a, b) => b.devices - a.devices),
    lacking,
  );
  return [byEnd.at(-1)?.endsAt ?? Infinity, bySize.length || Infinity, lacking];
}

export class Draining {
  /**
   * The nodes with only what is kept on them, in the order in which to try them. A pod without devices may run for
   * ever, so a node where one is in the way is kept only if there is no other.
   */
  readonly #futures: { room: FreeRoom; passed: Map<string, number> }[];
  /** The nodes, soonest first, by the devices that a pod needs. */
  readonly #orders = new Map<string, NodeInfo[]>();

  constructor(
    private readonly now: FreeRoom,
    private readonly occupancy: Occupancy,
    private readonly undoLog: UndoLog,
  ) {
    this.#futures = [occupancy.drained(undoLog), occupancy.emptied(undoLog)].map((room) => ({
      room,
      passed: new Map(),
    }));
  }

  /** `sign` is 1 for room that is now kept, and -1 for room that no longer is. */
  change(allocation: Allocation, sign: 1 | -1): void {
    for (const { room, passed } of this.#futures) {
      room.change(allocation, sign);
      if (sign < 0) passed.clear();
    }
  }

  /** The room that a pod would have on the node that it was assigned, once that has drained. */
  onAssignedNode(need: NodeNeed, room = this.#futures.at(-1)?.room): Allocation | undefined {
    const { inventory } = this.occupancy;
    const node = need.node === undefined ? undefined : inventory.nodes.get(need.node);
    return node && room && allowsNode(need, node, this.occupancy.candidates)
      ? this.#find(room, need, node)
      : undefined;
  }

  /** A pod stays with the node that it was assigned, unless another would have room sooner. */
  *choose(need: NodeNeed, isFirstOfUnit: boolean): Pausable<Allocation | undefined> {
    const [order, eligible] = [yield* this.#orderFor(need), eligibleNames(need, this.occupancy.inventory)];
    for (const { room, passed } of this.#futures) {
      const first = passed.get(need.keys.whole) ?? 0;
      let [next, best]: [number, Allocation?] = [first];
      for (let node; (node = order[next]); next++) {
        if (eligible.has(node.name) && (best = this.#find(room, need, node))) break;
        if (next % 64 === 0) yield;
      }
      if (next > first) {
        passed.set(need.keys.whole, next);
        // Nodes that were passed before the unit kept anything are full whatever becomes of it.
        if (!isFirstOfUnit) this.undoLog.record(() => passed.set(need.keys.whole, first));
      }
      const assigned = this.onAssignedNode(need, room);
      const isSooner =
        best &&
        assigned &&
        compareRanks(this.#rankOn(best.node, need), this.#rankOn(assigned.node, need)) < 0;
      if (best ?? assigned) return isSooner ? best : (assigned ?? best);
    }
    return undefined;
  }

  #find(room: FreeRoom, need: NodeNeed, node: NodeInfo): Allocation | undefined {
    return room.find(need, node, (device, request) => this.now.isFree(device, request));
  }

  #rankOn(name: string, need: NodeNeed): Rank {
    const node = this.occupancy.inventory.nodes.get(name);
    const free = node ? this.now.freeDevices(need, node) : 0;
    return rankOf(this.occupancy.holdersOn(name), deviceCountOf(need) - free);
  }

  *#orderFor(need: NodeNeed): Pausable<NodeInfo[]> {
    const known = this.#orders.get(need.keys.devices);
    if (known) return known;
    const ranked: { node: NodeInfo; rank: Rank }[] = [];
    for (const node of [...this.occupancy.inventory.nodes.values()])
      if (ranked.push({ node, rank: this.#rankOn(node.name, need) }) % 64 === 0) yield;
    ranked.sort((a, b) => compareRanks(a.rank, b.rank));
    return getOrCreate(this.#orders, need.keys.devices, () => ranked.map(({ node }) => node));
  }
}
