import { getOrCreate, Index, lazy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { UndoLog } from '../undo-log.ts';
import { Draining } from './draining.ts';
import { allowsNode, eligibleNames, hardestFirst } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import type { NodeNeed, Unplaced } from './need.ts';
import type { Occupancy } from './occupancy.ts';
import { Packing } from './packing.ts';
import { Preemption } from './preemption.ts';
import { Promises, type Purpose } from './promises.ts';

/** Room on a node, and the pod that it is for. */
export type Seat = readonly [NodeNeed, Allocation];

/**
 * The nodes as a plan goes on. A pod that is placed takes free room. One that waits keeps room that is still in use, so
 * a node can be overdrawn, and then takes nothing more until enough of its pods have ended.
 */
export class NodeRoom {
  /** What a pod could have if it were released now. */
  readonly now: FreeRoom;
  readonly promises = new Promises();
  readonly packing: Packing;
  readonly preemption: Preemption;
  #later?: FreeRoom;
  readonly #draining = lazy(() => new Draining(this.now, this.occupancy, this.undoLog));
  /** The sorts of pod for which no node has room. That stays so until something is given back. */
  readonly #homeless = new Map<string, Unplaced>();
  /** For each sort of pod, how many of the kept nodes would be of no use to it even if they were not. */
  readonly #keptPassed = new Map<string, number>();
  /** The nodes where room is kept that is still in use, and that no eviction will free. */
  readonly #waitedFor = new Set<string>();
  /** The room that is held for each claimant until its turn. */
  readonly #held = new Map<string, Seat[]>();
  readonly #holds = new Index<Allocation>();

  constructor(
    readonly occupancy: Occupancy,
    snapshot: QueueSnapshot,
    private readonly undoLog: UndoLog,
  ) {
    this.now = occupancy.asItIs(undoLog);
    this.packing = new Packing(this.now, occupancy, snapshot, (node) => this.promises.wasKept(node));
    this.preemption = new Preemption(this.now, occupancy, undoLog);
  }

  /** What there will be once the victims have gone. A search gives back their room here. */
  get later(): FreeRoom {
    return this.#later ?? this.now;
  }

  /** Makes `later` a room of its own. Call it before a checkpoint, which would otherwise empty that. */
  beginEvicting(): void {
    this.#later = this.occupancy.asItIs(this.undoLog);
    for (const allocation of this.promises.all) this.#later.change(allocation, 1);
  }

  /** Takes room for all of these pods and sets their `node`, or takes none and returns the first that found no node. */
  *place(needs: readonly NodeNeed[]): Pausable<Unplaced | undefined> {
    return yield* this.#seat(needs, 'onItsWay');
  }

  /**
   * Keeps room for all of these pods, free or not, so that smaller ones cannot starve them. A part would be of no use,
   * so else it keeps none. Returns the first that has no room now.
   */
  *keep(needs: readonly NodeNeed[]): Pausable<Unplaced | undefined> {
    return yield* this.#seat(needs, 'kept');
  }

  *#seat(needs: readonly NodeNeed[], as: Purpose): Pausable<Unplaced | undefined> {
    const seats: Seat[] = [];
    const draining = as === 'kept' ? this.#draining() : undefined;
    const inUse: string[] = [];
    let unplaced: Unplaced | undefined;
    const undo = this.undoLog.checkpoint();
    for (const need of hardestFirst(needs, this.occupancy.inventory)) {
      const isFirst = seats.length === 0;
      const free = yield* this.#findNow(need, isFirst);
      if ('need' in free) unplaced ??= free;
      const found = 'need' in free ? draining && (yield* draining.choose(need, isFirst)) : free;
      if (!found) {
        undo();
        if (draining) for (const one of needs) one.node = undefined;
        return unplaced;
      }
      this.#takeNow(found, 1);
      draining?.change(found, 1);
      seats.push([need, found]);
      if ('need' in free) inUse.push(found.node);
      yield;
    }
    for (const seat of seats) {
      this.#later?.change(seat[1], 1);
      this.#promise(seat, as);
    }
    for (const node of inUse) this.#waitedFor.add(node);
    return unplaced;
  }

  /** Keeps the room that a search for victims has taken of `later`. */
  keepComing(seats: readonly Seat[]): void {
    for (const seat of seats) {
      this.#takeNow(seat[1], 1);
      this.#draining().change(seat[1], 1);
      this.#promise(seat, 'kept');
    }
  }

  /** Holds the nodes that evictions have freed for a unit, against every unit whose turn comes before its own. */
  hold(key: string, needs: readonly NodeNeed[]): void {
    const seats = getOrCreate(this.#held, key, (): Seat[] => []);
    for (const need of needs) {
      const found = this.#draining().onAssignedNode(need);
      if (!found) continue;
      this.#takeNow(found, 1);
      this.#draining().change(found, 1);
      this.promises.add(found, need, 'kept');
      this.#holds.add(found.node, found);
      seats.push([need, found]);
    }
  }

  /** At a unit's turn, what the last plan kept for it is free for it to take, or to keep again. */
  beginTurn(key: string): void {
    this.promises.forgetKept(key);
    for (const [, allocation] of this.#held.get(key) ?? []) {
      this.#takeNow(allocation, -1);
      this.#later?.change(allocation, -1);
      this.#draining().change(allocation, -1);
      this.promises.remove(allocation);
      this.#holds.delete(allocation.node, allocation);
    }
    if (!this.#held.delete(key)) return;
    this.#homeless.clear();
    this.#keptPassed.clear();
  }

  /** Whether a unit waits for pods on a node to end, so that evicting there would make room for that one first. */
  isWaitedFor({ name }: NodeInfo): boolean {
    return this.#waitedFor.has(name) || this.#holds.has(name);
  }

  /** Whether a pod would have room if nothing were kept for others. */
  fitsKeptRoom(need: NodeNeed): boolean {
    const { inventory } = this.occupancy;
    const [kept, eligible] = [this.promises.keptNodes, eligibleNames(need, inventory)];
    const fitsOn = (name: string) => {
      const node = eligible.has(name) ? inventory.nodes.get(name) : undefined;
      if (!node) return false;
      const undo = this.undoLog.checkpoint();
      for (const allocation of this.promises.keptOn(name)) this.now.change(allocation, -1);
      const fits = this.now.find(need, node) !== undefined;
      undo();
      return fits;
    };
    let next = this.#keptPassed.get(need.keys.whole) ?? 0;
    for (let name; (name = kept[next]) !== undefined && !fitsOn(name);) next++;
    this.#keptPassed.set(need.keys.whole, next);
    return next < kept.length;
  }

  /** Room by preemption is used last. Only what is found before a unit has taken anything holds for later ones. */
  *#findNow(need: NodeNeed, isFirstOfUnit: boolean): Pausable<Allocation | Unplaced> {
    const { inventory } = this.occupancy;
    need.preempts = undefined;
    const node = need.node === undefined ? undefined : inventory.nodes.get(need.node);
    const assigned = node && allowsNode(need, node, this.occupancy.candidates) && this.now.find(need, node);
    if (assigned) return assigned;
    const known = this.#homeless.get(need.keys.whole);
    if (known) return { ...known, need };
    const chosen = yield* this.packing.choose(need);
    if (!('need' in chosen)) return chosen;
    const [found, whom] = (yield* this.preemption.find(need, (name) => this.promises.isKept(name))) ?? [];
    need.preempts = whom;
    if (!found && isFirstOfUnit) this.#homeless.set(need.keys.whole, chosen);
    return found ?? chosen;
  }

  #takeNow(allocation: Allocation, sign: 1 | -1): void {
    this.now.change(allocation, sign);
    this.packing.noteChange(allocation.node);
    this.undoLog.record(() => {
      this.packing.noteChange(allocation.node);
    });
  }

  #promise([need, allocation]: Seat, as: Purpose): void {
    need.node = allocation.node;
    this.promises.add(allocation, need, as);
    this.packing.noteArrival(need, allocation.node);
  }
}
