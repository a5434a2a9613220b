import { getOrCreate, groupBy, Index, lazy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { endOf } from '../time/ends.ts';
import type { UndoLog } from '../undo-log.ts';
import { Draining } from './draining.ts';
import { allowsNode, eligibleNames } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import { deviceCountOf, type NodeNeed, type Unplaced } from './need.ts';
import type { Occupancy } from './occupancy.ts';
import { Packing } from './packing.ts';
import { Preemption } from './preemption.ts';
import { Promises, type Purpose } from './promises.ts';
import { NodeTimetable, type Seat } from './timetable.ts';

/** Has pods keep the nodes on which they would have room once some loans have gone. */
export function awaitLoansAt(seats: readonly (readonly [NodeNeed, { node?: string }])[]): void {
  for (const [need, { node }] of seats) Object.assign(need, { node, awaitsLoans: true });
}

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
  readonly timetable: NodeTimetable;
  /** The nodes whose room has changed, in order. */
  readonly changed: string[] = [];
  #later?: FreeRoom;
  readonly draining = lazy(
    () => new Draining(this.now, this.occupancy, this.promises, this.timetable, this.undoLog, this.snapshot),
  );
  /** The sorts of pod for which no node has room. That stays so until something is given back. */
  readonly homeless = new Map<string, Unplaced>();
  /** For each sort of pod, how many of the kept nodes would be of no use to it even if they were not. */
  readonly #keptPassed = new Map<string, number>();
  /** The room that is held for each claimant or replacement until its turn. */
  readonly #held = new Map<string, Seat[]>();
  readonly #holds = new Index<Allocation>();

  constructor(
    readonly occupancy: Occupancy,
    private readonly snapshot: QueueSnapshot,
    readonly undoLog: UndoLog,
  ) {
    this.now = occupancy.asItIs(undoLog);
    this.packing = new Packing(this.now, occupancy, snapshot, (node) => this.#isSpared(node), this.changed);
    this.timetable = new NodeTimetable(this.now, occupancy, undoLog);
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

  /** Keeps the room that a search for victims has taken of `later`. */
  keepComing(seats: readonly Seat[]): void {
    for (const seat of seats) {
      this.takeNow(seat[1], 1);
      this.draining().change(seat[1], 1);
      seat[0].node = seat[1].node;
      this.#note(seat, 'kept');
    }
  }

  /** Holds the nodes that evictions have freed for a unit, against every unit whose turn comes before its own. */
  hold(key: string, needs: readonly NodeNeed[]): void {
    const seats = getOrCreate(this.#held, key, (): Seat[] => []);
    for (const need of needs) {
      const found = this.draining().onAssignedNode(need);
      if (!found) continue;
      this.takeNow(found, 1);
      this.#later?.change(found, 1);
      this.draining().change(found, 1);
      this.promises.add(found, need, 'kept');
      this.#holds.add(found.node, found);
      seats.push([need, found]);
    }
  }

  /** Has the room that is kept for a vacancy last only until the turn of the unit that is to fill it. */
  handTo(key: string, need: NodeNeed): void {
    const allocation = this.promises.keptFor(need);
    if (allocation) getOrCreate(this.#held, key, (): Seat[] => []).push([need, allocation]);
  }

  /** Has the units whose turns come before this one's avoid the nodes that the last plan kept for it. */
  rememberKept(key: string, needs: readonly NodeNeed[]): void {
    this.promises.rememberKept(
      key,
      needs.flatMap(({ node }) => node ?? []),
    );
  }

  /** At a unit's turn, what the last plan kept for it is free for it to take, or to keep again. */
  beginTurn(key: string): void {
    for (const node of this.promises.forgetKept(key)) this.changed.push(node);
    for (const [, allocation] of this.#held.get(key) ?? []) {
      this.takeNow(allocation, -1);
      this.#later?.change(allocation, -1);
      this.draining().change(allocation, -1);
      this.promises.remove(allocation);
      this.#holds.delete(allocation.node, allocation);
    }
    if (!this.#held.delete(key)) return;
    this.homeless.clear();
    this.#keptPassed.clear();
  }

  /** The room that is kept for these pods. */
  seatsOf(needs: readonly NodeNeed[]): Seat[] {
    return needs.flatMap((need): Seat[] => {
      const allocation = this.promises.keptFor(need);
      return allocation ? [[need, allocation]] : [];
    });
  }

  /** Says when the pods that these seats are kept for will have ended, so that a later unit can keep them for after that. */
  keepUntil(seats: readonly Seat[], time: number): void {
    for (const seat of time < Infinity ? seats : []) {
      this.timetable.add(seat, time);
      this.draining().change(seat[1], -1);
      this.changed.push(seat[1].node);
    }
  }

  giveUp(seats: readonly Seat[]): void {
    for (const [, allocation] of seats) {
      this.takeNow(allocation, -1);
      this.promises.remove(allocation);
      if (this.timetable.remove(allocation)) this.draining().reopen(allocation.node);
      else this.draining().change(allocation, -1);
      this.homeless.clear();
    }
  }

  /** Does some work as if this room were not kept. */
  *lending<T>(allocations: readonly Allocation[], work: Pausable<T>): Pausable<T> {
    const change = (sign: 1 | -1) => {
      for (const allocation of allocations) this.takeNow(allocation, sign);
      if (allocations.length > 0) this.homeless.clear();
    };
    change(-1);
    const result = yield* work;
    change(1);
    return result;
  }

  /** By node: how many devices must come free there before these seats are. */
  lackingFor(seats: readonly Seat[]): Map<string, number> {
    const lackingOn = (name: string, onNode: readonly [Seat, ...Seat[]]) => {
      const free = this.devicesWith(
        onNode.map(([, own]) => own),
        onNode[0][0],
        name,
      );
      return onNode.reduce((sum, [need]) => sum + deviceCountOf(need), 0) - Math.max(0, free);
    };
    return new Map(
      [...groupBy(seats, ([, { node }]) => node)].map(([name, onNode]) => [name, lackingOn(name, onNode)]),
    );
  }

  /** How many devices of a pod's sort a node would have free, with this room given back. */
  devicesWith(allocations: readonly Allocation[], need: NodeNeed, name: string): number {
    const [node, undo] = [this.occupancy.inventory.nodes.get(name), this.undoLog.checkpoint()];
    for (const allocation of allocations) this.now.change(allocation, -1);
    const free = node ? this.now.freeDevices(need, node) : 0;
    undo();
    return free;
  }

  get hasHolds(): boolean {
    return this.#holds.keys().length > 0;
  }

  /** Whether a claimant whose turn has yet to come has room on a node. Its victims there still count as running. */
  isHeld({ name }: NodeInfo): boolean {
    return this.#holds.has(name);
  }

  /** Room for a pod once the victims have gone, and the scheduler has preempted what it may for it. */
  findLater(need: NodeNeed, node: NodeInfo): Allocation | undefined {
    const { later, preemption, promises } = this;
    return (
      later.find(need, node) ??
      (promises.isKept(node.name) ? undefined : preemption.findOn(node, need, 'ungoverned', later))
    );
  }

  /** The node that a pod was assigned, if it may still use that. */
  assignedNodeOf(need: NodeNeed): NodeInfo | undefined {
    const { inventory, candidates } = this.occupancy;
    const node = need.node === undefined ? undefined : inventory.nodes.get(need.node);
    return node && allowsNode(need, node, candidates) ? node : undefined;
  }

  /** The room that it has there now. */
  fitsAssigned(need: NodeNeed): Allocation | undefined {
    const node = this.assignedNodeOf(need);
    return node && this.now.find(need, node);
  }

  /** Whether a pod would have room if nothing were kept for others. */
  fitsKeptRoom(need: NodeNeed): boolean {
    const { inventory } = this.occupancy;
    const [kept, eligible] = [this.promises.everKept, eligibleNames(need, inventory)];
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

  /** A new leader does not know for whom a loan is ending, so it spares that node too. */
  #isSpared(node: string): boolean {
    if (this.promises.wasKept(node)) return true;
    return (
      !this.promises.has(node) &&
      this.occupancy.holdersOn(node).some((one) => one.isPreemptible && one.isEnding)
    );
  }

  /** `sign` is 1 to take room, and -1 to give it back. */
  takeNow(allocation: Allocation, sign: 1 | -1): void {
    this.now.change(allocation, sign);
    this.changed.push(allocation.node);
    this.undoLog.record(() => this.changed.push(allocation.node));
  }

  /** Call this once the seat has been taken of `now`. */
  promise(seat: Seat, as: Purpose): void {
    this.#later?.change(seat[1], 1);
    this.#note(seat, as);
  }

  #note([need, allocation]: Seat, as: Purpose): void {
    this.promises.add(allocation, need, as);
    if (as === 'onItsWay' && need.pod)
      this.timetable.add([need, allocation], endOf(need.pod.demand, need.releasedAt ?? this.snapshot.time));
    this.packing.noteArrival(need, allocation.node);
    if (need.levels) this.changed.push(allocation.node);
  }
}
