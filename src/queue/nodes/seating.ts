// Finds room for all the pods of one unit, or for none.
import type { Pausable } from '../../api/pausable.ts';
import { HOSTNAME_LABEL } from '../../api/placement.ts';
import { reachesOtherNamespaces } from '../../devices/footprint.ts';
import { outwardFrom, type Domain } from '../../devices/topology.ts';
import { heldDomainOf } from '../racks/held-domain.ts';
import type { Siblings } from './draining.ts';
import type { Allocation } from './free-room.ts';
import type { NodeNeed, Term, Unplaced } from './need.ts';
import { inSomeOrder } from './order.ts';
import { pin, pinnedCopy } from './pin.ts';
import type { Purpose } from './promises.ts';
import type { NodeRoom } from './room.ts';
import type { Seat } from './timetable.ts';

export interface Limits {
  siblings?: Siblings;
  /** The nodes that it may not have, though they have room. */
  isBarred?: (node: string) => boolean;
}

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

/** Pods that are on their way get free room. Those that wait keep room, free or not, so that smaller ones cannot starve them. */
export class Seating {
  readonly #seats: Seat[] = [];
  /** The pods that had no room now. */
  readonly #shortages: Unplaced[] = [];

  constructor(
    private readonly room: NodeRoom,
    private readonly purpose: Purpose,
    private readonly limits: Limits = {},
  ) {}

  /** One of the pods that had no room now. One that knows what it lacks comes first, where room is kept. */
  get unplaced(): Unplaced | undefined {
    const telling =
      this.purpose === 'kept' ? this.#shortages.find(({ lacks }) => lacks !== undefined) : undefined;
    return telling ?? this.#shortages[0];
  }

  /**
   * Takes room for all of these pods, or for none. The room's `undoLog` can give it back until `finish`. With
   * `mustDrain`, it keeps no node where a pod without devices is in the way, which may stay for ever.
   */
  *add(needs: readonly NodeNeed[], mustDrain = false): Pausable<boolean> {
    const { inventory } = this.room.occupancy;
    return !(yield* inSomeOrder(needs, inventory, (ordered) => this.#addInOrder(ordered, mustDrain)));
  }

  /** Keeps for each of these pods the node that it was assigned, or keeps nothing. */
  addAsAssigned(needs: readonly NodeNeed[]): boolean {
    const { room } = this;
    const undo = room.undoLog.checkpoint();
    for (const need of needs) {
      const [node, free] = [room.assignedNodeOf(need), room.fitsAssigned(need)];
      const found = free ?? room.draining().onAssignedNode(need);
      if (!node || !found) {
        undo();
        return false;
      }
      const lacks = room.now.hasEnoughDevices(need, node) ? room.now.lackOn(need, node) : undefined;
      if (!free) this.#shortages.push({ need, lacks });
      this.#take(need, found);
    }
    return true;
  }

  /** When the pods that have been added will all have room, by the time limits of those in their way. */
  get readyAt(): number {
    return this.room.timetable.readyAt(this.#seats);
  }

  /** Sets the `node` of each pod, if all were seated. It returns a pod that has no room now, unless they are on their way. */
  finish(needs: readonly NodeNeed[], isSeated: boolean): Unplaced | undefined {
    const { room, purpose } = this;
    for (const [need, allocation] of isSeated ? this.#seats : []) {
      need.node = allocation.node;
      if (purpose === 'onItsWay' && need.place) pin(need, heldDomainOf(need, room.occupancy));
      room.promise([need, allocation], purpose);
    }
    if (isSeated) return purpose === 'kept' ? this.unplaced : undefined;
    if (purpose === 'kept') for (const need of needs) need.node = undefined;
    return this.unplaced ?? (needs[0] && { need: needs[0] });
  }

  /** As `add` and `finish`. */
  *all(needs: readonly NodeNeed[]): Pausable<Unplaced | undefined> {
    return this.finish(needs, yield* this.add(needs));
  }

  /** Returns the pod for which it found nothing. */
  *#addInOrder(needs: readonly NodeNeed[], mustDrain: boolean): Pausable<Unplaced | undefined> {
    const [{ room, limits }, seats] = [this, this.#seats];
    const draining = this.purpose === 'kept' ? room.draining() : undefined;
    const undo = room.undoLog.checkpoint();
    for (const need of needs) {
      const best = yield* this.#findNow(need);
      const free: Allocation | Unplaced = 'node' in best && limits.isBarred?.(best.node) ? { need } : best;
      const inUse =
        'need' in free && draining
          ? yield* draining.choose(need, seats.length === 0, limits.siblings)
          : undefined;
      if ('need' in free) this.#shortages.push({ need, lacks: inUse?.lacks ?? free.lacks });
      const found = 'need' in free ? inUse?.allocation : free;
      if (!found || (mustDrain && inUse?.lacks !== undefined)) {
        undo();
        return this.#shortages.at(-1);
      }
      this.#take(need, found);
      yield;
    }
    return undefined;
  }

  #take(need: NodeNeed, found: Allocation): void {
    const [{ room }, isKept] = [this, this.purpose === 'kept'];
    const taken = isKept ? withinItsBounds(found) : found;
    room.takeNow(taken, 1);
    if (isKept) room.draining().change(taken, 1);
    this.#seats.push([need, taken]);
    room.undoLog.record(() => this.#seats.pop());
  }

  /** Room by preemption is used last. Only what is found before a unit has taken anything holds for later ones. */
  *#findNow(need: NodeNeed): Pausable<Allocation | Unplaced> {
    const { room } = this;
    const { packing, preemption, promises, homeless } = room;
    need.preempts = undefined;
    const assigned = room.fitsAssigned(need);
    if (assigned) return assigned;
    const known = homeless.get(need.keys.whole);
    if (known) return { ...known, need };
    for (const domain of need.place ? this.#nearby(need) : []) {
      const near = yield* packing.choose(pinnedCopy(need, domain));
      if (!('need' in near)) return near;
    }
    const chosen = yield* packing.choose(need);
    if (!('need' in chosen)) return chosen;
    const [found, whom] = (yield* preemption.find(need, (name) => promises.isKept(name))) ?? [];
    need.preempts = whom;
    if (!found && this.#seats.length === 0) homeless.set(need.keys.whole, chosen);
    return found ?? chosen;
  }

  /** The domains that a group's pod tries first: its group's, or else those of the node that it was to have, or of the last pod's. */
  #nearby(need: NodeNeed): Domain[] {
    const node = need.node ?? this.#seats.at(-1)?.[1].node;
    const own = outwardFrom(this.room.occupancy.topologyOf(need)?.domainOf(node)?.parent);
    const within = need.pinned?.domain;
    return (need.near ?? own)
      .filter((domain) => domain.parent && (!within || outwardFrom(domain.parent).includes(within)))
      .sort((a, b) => b.depth - a.depth || Number(own.includes(b)) - Number(own.includes(a)));
  }
}
