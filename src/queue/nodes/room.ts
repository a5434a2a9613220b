import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Inventory, NodeInfo } from '../../devices/inventory.ts';
import { NodeDevices, type Allocation } from './devices.ts';
import { deviceCountOf, type NodeNeed } from './need.ts';
import type { NodeReader } from '../snapshot.ts';
import { UndoLog } from '../undo-log.ts';
import { allowsNode, eligibleNodes } from './filters.ts';

/** Nodes in the order in which to try them. Those before `next` are of no more use. */
interface Cursor {
  nodes: readonly NodeInfo[];
  next: number;
}

const largestFirst = (needs: readonly NodeNeed[]) =>
  needs.toSorted((a, b) => deviceCountOf(b) - deviceCountOf(a));

/**
 * The free devices of the nodes as a plan goes on. This is a check, not a scheduler: it puts each pod on the first
 * node that fits, and the real scheduler may choose another.
 */
export class NodeRoom {
  readonly devices: NodeDevices;
  /** The nodes that are being left to drain for a unit that waits. */
  readonly #kept = new Set<string>();
  readonly #keptInOrder: NodeInfo[] = [];
  readonly #keptTried = new Map<string, Cursor>();
  readonly #open = new Map<string, Cursor>();
  readonly #emptiestFirst = new Map<string, Cursor>();

  /** Without `running`, every node is empty. */
  constructor(
    readonly inventory: Inventory,
    running?: NodeReader,
    private readonly undoLog = new UndoLog(),
  ) {
    this.devices = new NodeDevices(inventory, running, undoLog);
  }

  /** A pod with a choice of nodes must not take the only one that another could use. */
  hardestFirst(needs: readonly NodeNeed[]): NodeNeed[] {
    const choices = (need: NodeNeed) => this.#openNodes(need).nodes.length;
    return largestFirst(needs).sort((a, b) => choices(a) - choices(b));
  }

  /** Takes devices for all of these pods and sets their `node`, or takes none and returns the first that found no node. */
  *place(needs: readonly NodeNeed[]): Pausable<NodeNeed | undefined> {
    const taken = new Map<NodeNeed, string>();
    const undo = this.undoLog.checkpoint();
    for (const need of this.hardestFirst(needs)) {
      const cursor = this.#openNodes(need);
      const { next } = cursor;
      const allocation = this.#onAssignedNode(need) ?? this.#advance(cursor, need);
      // Nodes passed over before anything was taken are full whatever becomes of this unit.
      if (taken.size > 0 && cursor.next !== next) this.undoLog.record(() => (cursor.next = next));
      if (!allocation) {
        undo();
        return need;
      }
      this.devices.change(allocation, 1);
      taken.set(need, allocation.node);
      yield;
    }
    for (const [need, node] of taken) need.node = node;
    return undefined;
  }

  /** Whether a pod would fit on a node that is kept for another. */
  fitsKeptNode(need: NodeNeed): boolean {
    const cursor = getOrCreate(this.#keptTried, need.signature, () => ({
      nodes: this.#keptInOrder,
      next: 0,
    }));
    for (let node; (node = cursor.nodes[cursor.next]); cursor.next++)
      if (allowsNode(need, node, this.inventory) && this.devices.find(need, node)) return true;
    return false;
  }

  isKept(node: string): boolean {
    return this.#kept.has(node);
  }

  /** Call this once `devices` has been given something back, so that nodes which were full are tried again. */
  reopen(): void {
    this.#open.clear();
  }

  /** Keeps later units off the emptiest nodes that could hold these pods, so that small pods cannot starve them. */
  keepFor(needs: readonly NodeNeed[]): void {
    const drained = new NodeDevices(this.inventory);
    let node: NodeInfo | undefined;
    for (const need of largestFirst(needs)) {
      if (!node || !allowsNode(need, node, this.inventory) || !drained.find(need, node))
        node = this.#keepNext(need);
      const allocation = node && drained.find(need, node);
      if (allocation) drained.change(allocation, 1);
    }
  }

  #openNodes(need: NodeNeed): Cursor {
    return getOrCreate(this.#open, need.signature, () => ({
      nodes: eligibleNodes(need, this.inventory),
      next: 0,
    }));
  }

  #onAssignedNode(need: NodeNeed): Allocation | undefined {
    const node = need.node === undefined ? undefined : this.inventory.nodes.get(need.node);
    return node && allowsNode(need, node, this.inventory) ? this.devices.find(need, node) : undefined;
  }

  #advance(cursor: Cursor, need: NodeNeed): Allocation | undefined {
    for (let node; (node = cursor.nodes[cursor.next]); cursor.next++) {
      const allocation = this.#kept.has(node.name) ? undefined : this.devices.find(need, node);
      if (allocation) return allocation;
    }
    return undefined;
  }

  #keepNext(need: NodeNeed): NodeInfo | undefined {
    const cursor = getOrCreate(this.#emptiestFirst, need.signature, () => {
      const counted = eligibleNodes(need, this.inventory).map((node) => ({
        node,
        free: this.devices.freeFor(need, node),
      }));
      return { nodes: counted.sort((a, b) => b.free - a.free).map(({ node }) => node), next: 0 };
    });
    for (let node; (node = cursor.nodes[cursor.next]); cursor.next++) {
      if (this.#kept.has(node.name)) continue;
      this.#kept.add(node.name);
      this.#keptInOrder.push(node);
      return node;
    }
    return undefined;
  }
}
