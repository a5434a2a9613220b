// The nodes that waiting units keep, and which of those a later unit may use meanwhile.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import type { Backfill } from '../../api/placement.ts';
import { smaller, sumAmounts, type Amounts } from '../../api/quantity.ts';
import type { Charge } from '../../quota/price.ts';
import { eligibleNames } from '../nodes/filters.ts';
import type { Allocation } from '../nodes/free-room.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Seat } from '../nodes/timetable.ts';
import { isKeptFrom, NO_TERMS, termsFor, treatsAllAlike, type Keeper, type Passer } from './passing.ts';

/** A unit is offered one kept node for each of its pods, and this many more. */
const FURTHER_NODES = 8;

interface KeptNode {
  name: string;
  seats: { keeper: Keeper; allocation: Allocation }[];
  /** What is backfilled later is left out, which only makes less seem spare. */
  freedBy: Map<number, Amounts>;
  /** By sort of pod: the earliest end that has been too late here. It is 0 if such a pod could never start here now. */
  tooLate: Map<string, number>;
}

/** Kept room, and the terms on which it may be used. */
export interface Offer {
  allocations: Allocation[];
  terms: Backfill[];
}

const hasDevices = (need: NodeNeed, node: string, given: readonly Allocation[], room: NodeRoom): boolean =>
  room.devicesWith(given, need, node) >= deviceCountOf(need);

/** The part of what is kept on a node that the pods which end first will free. */
function spareOn({ name, freedBy }: KeptNode, seats: KeptNode['seats'], room: NodeRoom): Allocation[] {
  const first = Math.min(...seats.map(({ keeper }) => keeper.from ?? 0));
  if (first === 0 || first === Infinity) return [];
  const freed = getOrCreate(freedBy, first, () => room.timetable.freedBy(name, first));
  const amounts = sumAmounts(seats.map(({ allocation }) => allocation.load.requests));
  const requests = new Map([...amounts].map(([key, amount]) => [key, smaller(amount, freed.get(key) ?? 0n)]));
  return freed.size > 0 ? [{ node: name, load: { requests }, devices: [] }] : [];
}

/** On a unit's own node, those behind it have counted on waiting for it. */
function offerOn(node: KeptNode, passer: Passer, isOwn: boolean, room: NodeRoom): Offer {
  const [offer, binding]: [Offer, KeptNode['seats']] = [{ allocations: [], terms: [] }, []];
  for (const seat of node.seats) {
    if (seat.keeper.key === passer.key) continue;
    const terms = isOwn && seat.keeper.order > passer.order ? NO_TERMS : termsFor(passer, seat.keeper);
    if (terms) {
      offer.allocations.push(seat.allocation);
      offer.terms.push(terms);
    } else binding.push(seat);
  }
  offer.allocations.push(...spareOn(node, binding, room));
  return offer;
}

export class KeptNodes {
  /** Only the nodes that have idle devices, and the units that could be passed there. */
  readonly #nodes = new Map<string, KeptNode>();
  /** The room that is only foreseen for units that lack quota. */
  readonly #foreseen = new Map<Allocation, Keeper>();

  /** For room that is not kept from a unit with this cost: when the one that it is foreseen for will have the quota to take it. */
  takenAt(allocation: Allocation | undefined, cost: readonly Charge[]): number | undefined {
    const keeper = allocation && this.#foreseen.get(allocation);
    return keeper && !isKeptFrom(cost, keeper) ? keeper.from : undefined;
  }

  keep(keeper: Keeper, seats: readonly Seat[], room: NodeRoom): void {
    for (const [, allocation] of keeper.onlyFrom ? seats : []) this.#foreseen.set(allocation, keeper);
    if (keeper.from === undefined && !keeper.evictsBorrowers && !keeper.onlyFrom) return;
    for (const [need, allocation] of seats) {
      const name = allocation.node;
      if (room.devicesWith(room.promises.keptOn(name), need, name) <= 0) continue;
      const make = (): KeptNode => ({ name, seats: [], freedBy: new Map(), tooLate: new Map() });
      getOrCreate(this.#nodes, name, make).seats.push({ keeper, allocation });
    }
  }

  giveUp(key: string, seats: readonly Seat[], room: NodeRoom): void {
    room.giveUp(seats);
    for (const node of seats.flatMap(([, { node: name }]) => this.#nodes.get(name) ?? [])) {
      node.seats = node.seats.filter(({ keeper }) => keeper.key !== key);
      node.tooLate.clear();
    }
  }

  /** The kept room that a unit may use besides its `own`. That includes what will be spare once its keepers have theirs. */
  offerTo(passer: Passer, needs: readonly NodeNeed[], own: readonly Allocation[], room: NodeRoom): Offer {
    const found: Offer = { allocations: [], terms: [] };
    const offered = new Set<string>();
    const ownOn = groupBy(own, ({ node }) => node);
    for (const [sort, alike] of groupBy(needs, ({ keys }) => keys.eligibility)) {
      const [[need], eligible] = [alike, eligibleNames(alike[0], room.occupancy.inventory)];
      let wanted = alike.length + FURTHER_NODES;
      for (const node of this.#nodes.values()) {
        const { name, tooLate, seats } = node;
        const latest = tooLate.get(sort);
        if (latest === 0 || offered.has(name)) continue;
        const isUsual = passer.evictedBy === undefined && !ownOn.has(name);
        if (isUsual && latest !== undefined && passer.end >= latest) continue;
        if (!eligible.has(name) || !hasDevices(need, name, room.promises.keptOn(name), room)) {
          tooLate.set(sort, 0);
          continue;
        }
        const { allocations, terms } = offerOn(node, passer, ownOn.has(name), room);
        if (
          allocations.length > 0 &&
          hasDevices(need, name, [...allocations, ...(ownOn.get(name) ?? [])], room)
        ) {
          offered.add(name);
          found.allocations.push(...allocations);
          found.terms.push(...terms);
          if (--wanted === 0) break;
        } else if (isUsual && seats.every(({ keeper }) => treatsAllAlike(keeper)))
          tooLate.set(sort, passer.end);
      }
    }
    return found;
  }
}
