// When one waiting unit could start, given the ends of what runs and the estimates of the units ahead of it.
import type { Pausable } from '../../api/pausable.ts';
import { assign, type Assignment } from '../assignment.ts';
import type { Capacity } from '../capacity.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Seat } from '../nodes/timetable.ts';
import { isOffItsNodes, isSameCost } from '../options.ts';
import { costsDifferByModel, keptFrom, leavesKeptFree, type Turn, type Unit } from '../units.ts';
import type { Evictions } from './expected-evictions.ts';
import type { Holders } from './holders.ts';
import type { KeptNodes } from './kept-nodes.ts';
import type { QuotaTimetable } from './quota-timetable.ts';
import { soonestFirst } from './soonest-first.ts';
import type { Waiter } from './waiter.ts';

/** Times are in milliseconds since the epoch, and are infinite where they are not known. */
export interface Estimate {
  /** When it will have started. */
  at: number;
  /** From when it needs what it keeps. For a unit that lacks quota, that is when it has the quota. */
  from: number;
  assignment: Assignment;
  seats: readonly Seat[];
}

/** A way to run a unit, and when it will have the quota for that. */
type Way = Pick<Estimate, 'from' | 'assignment'>;

export class Estimator {
  constructor(
    private readonly capacity: Capacity,
    private readonly quota: QuotaTimetable,
    private readonly holders: Holders,
    private readonly keptNodes: KeptNodes,
    /** Takes away the nodes of the later units that would not have started by a time. */
    private readonly displace: (room: NodeRoom, from: number) => void,
  ) {}

  /** For a unit that keeps all its quota. */
  ofKeeper({ turn, kept: { lack }, seats, seatedAt, goneAt, evictions }: Waiter): Estimate {
    const { assignment } = lack;
    const at = goneAt ?? Math.max(seatedAt, ...this.#timesFor(turn, assignment, evictions));
    return { at, from: at, assignment, seats };
  }

  /** For one that does not. It keeps nodes from when it has the quota, unless it has some already. */
  *ofOther(waiter: Waiter, notBefore: number): Pausable<Estimate> {
    const { turn, kept, seats, seatedAt, goneAt } = waiter;
    const ways = goneAt === undefined ? yield* this.#waysOf(waiter, notBefore) : [];
    const [first] = ways;
    if (first && seats[0]) return { ...first, at: Math.max(first.from, seatedAt), seats };
    const room = first?.assignment.needs[0] && (yield* this.capacity.nodes.room());
    if (room) this.displace(room, first.from);
    for (const way of turn.unit.variants.length > 1 ? yield* soonestFirst(ways, this.capacity) : ways) {
      const seated = yield* this.seat(waiter, way.assignment.needs, way.from);
      if (seated) return { ...way, at: Math.max(way.from, seated.at), seats: seated.seats };
    }
    return { at: goneAt ?? Infinity, from: Infinity, assignment: kept.lack.assignment, seats };
  }

  /** The soonest first. */
  *#waysOf({ turn, evictions }: Waiter, notBefore: number): Pausable<Way[]> {
    const ways: Way[] = [];
    for (const from of this.#timesToTry(turn, evictions, notBefore))
      for (const variant of from < Infinity ? turn.unit.variants : []) {
        const assignment = yield* assign(variant, this.capacity.started, {
          roomIn: (account) => this.quota.roomAt(account, from, evictions),
          leavesKeptFree: leavesKeptFree(turn),
        });
        const isKnown = (way: Way) =>
          way.assignment.variant === variant && isSameCost(way.assignment, assignment);
        if (assignment.lacking.length > 0 || ways.some(isKnown)) continue;
        if (!(yield* isOffItsNodes(assignment, this.capacity))) ways.push({ from, assignment });
      }
    return ways;
  }

  /** The last is when every account has room at once. A pod that can be steered may fit before that. */
  #timesToTry(turn: Turn, evictions: Evictions, notBefore: number): Iterable<number> {
    const tried: number[] = [];
    for (let [last, next] = [-1, notBefore]; next > last;) {
      const times = next < Infinity ? this.#timesFor(turn, turn.unit, evictions, next) : [];
      [last, next] = [next, Math.max(next, ...times)];
      tried.push(...(costsDifferByModel(turn.unit) ? times : []), ...(next === last ? [last] : []));
    }
    return new Set(tried.sort((a, b) => a - b));
  }

  #timesFor(turn: Turn, priced: Pick<Unit, 'cost'>, evictions: Evictions, notBefore = 0): number[] {
    return this.capacity
      .growthOf(turn.unit, priced)
      .map(({ account, amount }) =>
        this.quota.readyAt(account, amount + keptFrom(turn, account), evictions, notBefore),
      );
  }

  /** Keeps the nodes that will have room soonest, if that is known. The unit needs them no sooner than `from`. */
  *seat(waiter: Waiter, needs: NodeNeed[], from = 0): Pausable<{ seats: Seat[]; at: number } | undefined> {
    const { nodes } = this.capacity;
    const [room, racks] = needs.length > 0 ? [yield* nodes.room(), yield* nodes.racks()] : [];
    if (!room || !racks) return { seats: [], at: 0 };
    yield* nodes.prepare(waiter.turn.unit, { needs });
    yield* racks.keepForeseen(needs, from);
    const seats = room.seatsOf(needs);
    const at = this.#readyAt(waiter, seats, from, room);
    if (seats.length > 0 && at < Infinity) return { seats, at };
    room.giveUp(seats);
    return undefined;
  }

  /** A unit goes before an earlier one that still lacks quota then, unless they wait in the same account. */
  #readyAt(
    { turn, evictions }: Pick<Waiter, 'turn' | 'evictions'>,
    seats: readonly Seat[],
    from: number,
    room: NodeRoom,
  ): number {
    let firstPassed = Infinity;
    const at = room.timetable.readyAt(seats, (stay) => {
      const takenAt = this.keptNodes.takenAt(stay.allocation, turn.unit.cost) ?? 0;
      if (takenAt <= from) return this.holders.endOfStay(stay, evictions);
      firstPassed = Math.min(firstPassed, takenAt);
      return 0;
    });
    return at < firstPassed || at === Infinity ? at : this.#readyAt({ turn, evictions }, seats, at, room);
  }
}
