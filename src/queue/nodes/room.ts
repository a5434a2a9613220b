import { getOrCreate, Index, lazy } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import { HOSTNAME_LABEL } from '../../api/placement.ts';
import { reachesOtherNamespaces } from '../../devices/footprint.ts';
import type { NodeInfo } from '../../devices/inventory.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { UndoLog } from '../undo-log.ts';
import { Draining, type Siblings } from './draining.ts';
import { allowsNode, eligibleNames } from './filters.ts';
import type { Allocation, FreeRoom } from './free-room.ts';
import type { NodeNeed, Term, Unplaced } from './need.ts';
import type { Occupancy } from './occupancy.ts';
import { inSomeOrder } from './order.ts';
import { pin, pinnedCopy } from './pin.ts';
import { heldDomainOf } from '../racks/held-domain.ts';
import { outwardFrom, type Domain } from '../../devices/topology.ts';
import { Packing } from './packing.ts';
import { Preemption } from './preemption.ts';
import { Promises, type Purpose } from './promises.ts';

/** Room on a node, and the pod that it is for. */
export type Seat = readonly [NodeNeed, Allocation];

/** The seats of one unit, as they are found. */
export interface Seating {
  purpose: Purpose;
  seats: Seat[];
  /** The pods that had no room now. */
  shortages: Unplaced[];
  siblings?: Siblings;
  /** The nodes that it may not have, though they have room. */
  isBarred?: (node: string) => boolean;
}

export const seatingFor = (purpose: Purpose, limits: Pick<Seating, 'siblings' | 'isBarred'>): Seating => ({
  purpose,
  seats: [],
  shortages: [],
  ...limits,
});

/** A pod may wait for ever, so meanwhile its anti-affinity keeps other namespaces' pods off its own node at most. */
function withinItsBounds(allocation: Allocation): Allocation {
  const { antiAffinity } = allocation.load;
  if (!antiAffinity) return allocation;
  const isNear = (term: Term) => term.topologyKey === HOSTNAME_LABEL || !reachesOtherNamespaces(term);
  const [holds, selectedBy] = [antiAffinity.holds.filter(isNear), antiAffinity.selectedBy.filter(isNear)];
  return {
    ...allocation,
    load: { ...allocation.load, antiAffinity: { ...antiAffinity, holds, selectedBy } },
  };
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
  /** The nodes whose room has changed, in order. */
  readonly changed: string[] = [];
  #later?: FreeRoom;
  readonly draining = lazy(() => new Draining(this.now, this.occupancy, this.promises, this.undoLog));
  /** The sorts of pod for which no node has room. That stays so until something is given back. */
  readonly #homeless = new Map<string, Unplaced>();
  /** For each sort of pod, how many of the kept nodes would be of no use to it even if they were not. */
  readonly #keptPassed = new Map<string, number>();
  /** The room that is held for each claimant or replacement until its turn. */
  readonly #held = new Map<string, Seat[]>();
  readonly #holds = new Index<Allocation>();

  constructor(
    readonly occupancy: Occupancy,
    snapshot: QueueSnapshot,
    readonly undoLog: UndoLog,
  ) {
    this.now = occupancy.asItIs(undoLog);
    this.packing = new Packing(this.now, occupancy, snapshot, (node) => this.#isSpared(node), this.changed);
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
  *place(needs: readonly NodeNeed[], isBarred?: Seating['isBarred']): Pausable<Unplaced | undefined> {
    const seating = seatingFor('onItsWay', { isBarred });
    if (!(yield* this.seat(needs, seating))) return seating.shortages[0];
    this.commit(seating);
    return undefined;
  }

  /**
   * Keeps room for all of these pods, free or not, so that smaller ones cannot starve them. A part would be of no use,
   * so else it keeps none. Returns one that has no room now.
   */
  *keep(needs: readonly NodeNeed[], siblings?: Siblings): Pausable<Unplaced | undefined> {
    const seating = seatingFor('kept', { siblings });
    return this.finishKeeping(needs, seating, yield* this.seat(needs, seating));
  }

  finishKeeping(needs: readonly NodeNeed[], seating: Seating, isSeated: boolean): Unplaced | undefined {
    if (isSeated) this.commit(seating);
    else for (const need of needs) need.node = undefined;
    return seating.shortages.find(({ lacks }) => lacks !== undefined) ?? seating.shortages[0];
  }

  /** Adds all of these pods to a seating, or none. The `undoLog` can take that back until it is committed. */
  *seat(needs: readonly NodeNeed[], seating: Seating): Pausable<boolean> {
    return !(yield* inSomeOrder(needs, this.occupancy.inventory, (ordered) =>
      this.#seatInOrder(ordered, seating),
    ));
  }

  commit({ seats, purpose }: Seating): void {
    for (const seat of seats) {
      this.#later?.change(seat[1], 1);
      this.#promise(seat, purpose);
    }
  }

  /** Takes the room that a pod has on its assigned node, if it has any. That is for a trial, which must be undone. */
  tryAssigned(need: NodeNeed): void {
    const found = this.fitsAssigned(need);
    if (found) this.#takeNow(found, 1);
  }

  /** Returns the pod for which it found nothing. */
  *#seatInOrder(
    needs: readonly NodeNeed[],
    { purpose, seats, shortages, siblings, isBarred }: Seating,
  ): Pausable<Unplaced | undefined> {
    const draining = purpose === 'kept' ? this.draining() : undefined;
    const undo = this.undoLog.checkpoint();
    for (const need of needs) {
      const last = seats.at(-1)?.[1].node;
      const best = yield* this.#findNow(need, last);
      const free: Allocation | Unplaced = 'node' in best && isBarred?.(best.node) ? { need } : best;
      const inUse = 'need' in free && draining ? yield* draining.choose(need, !last, siblings) : undefined;
      if ('need' in free) shortages.push({ need, lacks: inUse?.lacks ?? free.lacks });
      const found = 'need' in free ? inUse?.allocation : free;
      if (!found) {
        undo();
        return shortages.at(-1);
      }
      const taken = draining ? withinItsBounds(found) : found;
      this.#takeNow(taken, 1);
      draining?.change(taken, 1);
      seats.push([need, taken]);
      this.undoLog.record(() => seats.pop());
      yield;
    }
    return undefined;
  }

  /** Keeps the room that a search for victims has taken of `later`. */
  keepComing(seats: readonly Seat[]): void {
    for (const seat of seats) {
      this.#takeNow(seat[1], 1);
      this.draining().change(seat[1], 1);
      this.#promise(seat, 'kept');
    }
  }

  /** Holds the nodes that evictions have freed for a unit, against every unit whose turn comes before its own. */
  hold(key: string, needs: readonly NodeNeed[]): void {
    const seats = getOrCreate(this.#held, key, (): Seat[] => []);
    for (const need of needs) {
      const found = this.draining().onAssignedNode(need);
      if (!found) continue;
      this.#takeNow(found, 1);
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

  /** At a unit's turn, what the last plan kept for it is free for it to take, or to keep again. */
  beginTurn(key: string): void {
    for (const node of this.promises.forgetKept(key)) this.changed.push(node);
    for (const [, allocation] of this.#held.get(key) ?? []) {
      this.#takeNow(allocation, -1);
      this.#later?.change(allocation, -1);
      this.draining().change(allocation, -1);
      this.promises.remove(allocation);
      this.#holds.delete(allocation.node, allocation);
    }
    if (!this.#held.delete(key)) return;
    this.#homeless.clear();
    this.#keptPassed.clear();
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

  /** Room by preemption is used last. Only what is found before a unit has taken anything holds for later ones. */
  *#findNow(need: NodeNeed, lastOfUnit: string | undefined): Pausable<Allocation | Unplaced> {
    need.preempts = undefined;
    const assigned = this.fitsAssigned(need);
    if (assigned) return assigned;
    const known = this.#homeless.get(need.keys.whole);
    if (known) return { ...known, need };
    for (const domain of need.place ? this.#nearby(need, lastOfUnit) : []) {
      const near = yield* this.packing.choose(pinnedCopy(need, domain));
      if (!('need' in near)) return near;
    }
    const chosen = yield* this.packing.choose(need);
    if (!('need' in chosen)) return chosen;
    const [found, whom] = (yield* this.preemption.find(need, (name) => this.promises.isKept(name))) ?? [];
    need.preempts = whom;
    if (!found && lastOfUnit === undefined) this.#homeless.set(need.keys.whole, chosen);
    return found ?? chosen;
  }

  /** The domains that a group's pod tries first: its group's, or else those of the node that it was to have. */
  #nearby(need: NodeNeed, lastOfUnit: string | undefined): Domain[] {
    const own = outwardFrom(this.occupancy.topologyOf(need)?.domainOf(need.node ?? lastOfUnit)?.parent);
    const { domain: within } = need.pinned ?? {};
    const all = need.near?.() ?? own;
    return all
      .filter((domain) => domain.parent && (!within || outwardFrom(domain.parent).includes(within)))
      .sort((a, b) => b.depth - a.depth || Number(own.includes(b)) - Number(own.includes(a)));
  }

  /** A new leader does not know for whom a loan is ending, so it spares that node too. */
  #isSpared(node: string): boolean {
    if (this.promises.wasKept(node)) return true;
    return (
      !this.promises.has(node) &&
      this.occupancy.holdersOn(node).some((one) => one.isPreemptible && one.isEnding)
    );
  }

  #takeNow(allocation: Allocation, sign: 1 | -1): void {
    this.now.change(allocation, sign);
    this.changed.push(allocation.node);
    this.undoLog.record(() => this.changed.push(allocation.node));
  }

  #promise([need, allocation]: Seat, as: Purpose): void {
    need.node = allocation.node;
    if (as === 'onItsWay' && need.place) pin(need, heldDomainOf(need, this.occupancy));
    this.promises.add(allocation, need, as);
    this.packing.noteArrival(need, allocation.node);
    if (need.levels) this.changed.push(allocation.node);
  }
}
