// The room that the scheduler would make for a pod by preempting others of a lower priority.
import { getOrCreate } from '../../api/collections.ts';
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import type { Occupant } from '../../devices/footprint.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import type { UndoLog } from '../undo-log.ts';
import { eligibleNames, eligibleNodes } from './filters.ts';
import { MAX_PODS_ON_NODE, type Allocation, type FreeRoom } from './free-room.ts';
import type { NodeNeed } from './need.ts';
import type { Occupancy } from './occupancy.ts';

type Whom = NonNullable<NodeNeed['preempts']>;

const NO_NODES: ReadonlySet<string> = new Set();
const LOWEST = new WeakMap<readonly Occupant[], number>();

const lowestPriorityOf = (occupants: readonly Occupant[]): number =>
  occupants.reduce((lowest, { footprint }) => Math.min(lowest, footprint.priority), Infinity);

/** Whose pods the scheduler may be left to preempt for this one, in the order in which to count on that. */
function whomFor({ constraints: { preemption }, nodePool, isPreemptible }: NodeNeed): Whom[] {
  if (preemption === 'never') return [];
  const isAsWithoutBerth = nodePool === 'AssumedFixed' && !isPreemptible && preemption !== 'system';
  return isAsWithoutBerth ? ['ungoverned', 'any'] : ['ungoverned'];
}

export class Preemption {
  /** By priority: the nodes that have a pod of a lower one. */
  readonly #withLower = new Map<number, NodeInfo[]>();
  readonly #endangered = new Map<number, ReadonlySet<string>>();
  readonly #lowestGoverned = new Map<string, number>();

  constructor(
    private readonly room: FreeRoom,
    private readonly occupancy: Occupancy,
    private readonly undoLog: UndoLog,
  ) {}

  mayHelp(need: NodeNeed): boolean {
    return whomFor(need).length > 0 && this.#nodesWithLower(need.constraints.priority).length > 0;
  }

  /** How many such pods a node would have room for. */
  count(need: NodeNeed, node: NodeInfo): number {
    const whom = whomFor(need).at(-1);
    if (!whom || this.#lowestOn(node.name) >= need.constraints.priority) return this.room.count(need, node);
    return this.room.countFound(
      MAX_PODS_ON_NODE,
      () => this.findOn(node, need, whom) ?? this.room.find(need, node),
    );
  }

  /** The scheduler frees no DRA device by preemption, so neither does this. */
  *find(need: NodeNeed, isKept: (node: string) => boolean): Pausable<[Allocation, Whom] | undefined> {
    if (!this.mayHelp(need)) return undefined;
    const { inventory } = this.occupancy;
    const nodes = need.pinned
      ? eligibleNodes(need, inventory)
      : this.#nodesWithLower(need.constraints.priority);
    const eligible = eligibleNames(need, inventory);
    const assigned = nodes.filter(({ name }) => name === need.node);
    for (const whom of whomFor(need))
      for (const node of [...assigned, ...nodes]) {
        if (!eligible.has(node.name) || isKept(node.name)) continue;
        const found = this.findOn(node, need, whom);
        if (found) return [found, whom];
        yield;
      }
    return undefined;
  }

  /** The nodes where the scheduler could preempt a governed pod for this one, and must not be left to. */
  *endangeredBy(need: NodeNeed): Pausable<ReadonlySet<string>> {
    const { priority } = need.constraints;
    const whom = whomFor(need);
    if (whom.length === 0 || (whom.includes('any') && need.preempts !== 'ungoverned')) return NO_NODES;
    return yield* getOrMake(this.#endangered, priority, () => this.#withGovernedBelow(priority));
  }

  *#withGovernedBelow(priority: number): Pausable<ReadonlySet<string>> {
    const names = new Set<string>();
    for (const { name } of this.#nodesWithLower(priority)) {
      if (this.#lowestGovernedOn(name) < priority) names.add(name);
      yield;
    }
    return names;
  }

  findOn(node: NodeInfo, need: NodeNeed, whom: Whom, room = this.room): Allocation | undefined {
    if (need.constraints.preemption === 'never' || this.#lowestOn(node.name) >= need.constraints.priority)
      return undefined;
    // The scheduler spares the pods of the highest priority first, so a governed one is safe if those below it are enough.
    const below = Math.min(
      need.constraints.priority,
      whom === 'any' ? Infinity : this.#lowestGovernedOn(node.name),
    );
    const victims = this.occupancy.on(node.name).filter(({ footprint }) => footprint.priority < below);
    if (victims.length === 0) return undefined;
    const undo = this.undoLog.checkpoint();
    for (const victim of victims) room.change(this.occupancy.allocationOf(victim), -1);
    const found = room.find(need, node);
    undo();
    return found;
  }

  #lowestGovernedOn(node: string): number {
    const { occupancy } = this;
    return getOrCreate(this.#lowestGoverned, node, () =>
      lowestPriorityOf(occupancy.on(node).filter((one) => occupancy.isGoverned(one))),
    );
  }

  #nodesWithLower(priority: number): NodeInfo[] {
    return getOrCreate(this.#withLower, priority, () =>
      [...this.occupancy.inventory.nodes.values()].filter(({ name }) => this.#lowestOn(name) < priority),
    );
  }

  #lowestOn(node: string): number {
    const occupants = this.occupancy.on(node);
    return getOrCreate(LOWEST, occupants, () => lowestPriorityOf(occupants));
  }
}
