// The room that the scheduler would make for a pod by preempting others of a lower priority.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Occupant } from '../../devices/footprint.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import type { UndoLog } from '../undo-log.ts';
import { eligibleNames } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import type { NodeNeed } from './need.ts';
import type { Occupancy } from './occupancy.ts';

type Whom = NonNullable<NodeNeed['preempts']>;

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
  readonly #lowestGoverned = new Map<string, number>();

  constructor(
    private readonly room: FreeRoom,
    private readonly occupancy: Occupancy,
    private readonly undoLog: UndoLog,
  ) {}

  /** The scheduler frees no DRA device by preemption, so neither does this. */
  *find(need: NodeNeed, isKept: (node: string) => boolean): Pausable<[Allocation, Whom] | undefined> {
    const nodes = this.#nodesWithLower(need.constraints.priority);
    if (nodes.length === 0) return undefined;
    const eligible = eligibleNames(need, this.occupancy.inventory);
    const assigned = nodes.filter(({ name }) => name === need.node);
    for (const whom of whomFor(need))
      for (const node of [...assigned, ...nodes]) {
        if (!eligible.has(node.name) || isKept(node.name)) continue;
        const found = this.#findOn(node, need, whom);
        if (found) return [found, whom];
        yield;
      }
    return undefined;
  }

  /** The nodes where the scheduler could preempt a governed pod for this one. */
  endangeredBy({ constraints: { priority } }: NodeNeed): string[] {
    return this.#nodesWithLower(priority).flatMap(({ name }) =>
      this.#lowestGovernedOn(name) < priority ? name : [],
    );
  }

  #findOn(node: NodeInfo, need: NodeNeed, whom: Whom): Allocation | undefined {
    // The scheduler spares the pods of the highest priority first, so a governed one is safe if those below it are enough.
    const below = Math.min(
      need.constraints.priority,
      whom === 'any' ? Infinity : this.#lowestGovernedOn(node.name),
    );
    const victims = this.occupancy.on(node.name).filter(({ footprint }) => footprint.priority < below);
    if (victims.length === 0) return undefined;
    const undo = this.undoLog.checkpoint();
    for (const victim of victims) this.room.change(this.occupancy.allocationOf(victim), -1);
    const found = this.room.find(need, node);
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
      [...this.occupancy.inventory.nodes.values()].filter(({ name }) => {
        const occupants = this.occupancy.on(name);
        return getOrCreate(LOWEST, occupants, () => lowestPriorityOf(occupants)) < priority;
      }),
    );
  }
}
