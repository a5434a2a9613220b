// When one waiting unit could start, given the ends of what runs and the estimates of the units ahead of it.
import type { Pausable } from '../../api/pausable.ts';
import type { Account } from '../../quota/account.ts';
import { enforcingProfiles } from '../../quota/fitting.ts';
import { assign, type Assignment } from '../assignment.ts';
import type { Capacity, Lack } from '../capacity.ts';
import type { NodeNeed } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Seat } from '../nodes/timetable.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { keptFrom, leavesKeptFree, protectionIn, type Turn, type Unit } from '../units.ts';
import type { Evictions, Holders } from './holders.ts';
import type { QuotaTimetable } from './quota-timetable.ts';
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

export const costsDifferByModel = ({ context }: Unit): boolean =>
  enforcingProfiles(context).some(({ profile }) => profile.costsDifferByModel);

/** For a unit whose victims have been chosen, or are protected until a known time: when they will have gone. */
export function victimsGoneAt(
  { unit }: Turn,
  { coming, obstacle }: Lack,
  snapshot: QueueSnapshot,
): number | undefined {
  const isUnderWay = coming !== undefined || obstacle?.code === 'AwaitsVictims';
  const isProtected = obstacle?.code === 'DisruptionBudgets' || obstacle?.code === 'MinRunTime';
  const evictedAt = isUnderWay ? snapshot.time : isProtected ? obstacle.until : undefined;
  return evictedAt && evictedAt + protectionIn(unit.cost, snapshot).maxGracePeriodSeconds * 1000;
}

export class Estimator {
  constructor(
    private readonly capacity: Capacity,
    private readonly quota: QuotaTimetable,
    private readonly holders: Holders,
    /** Takes away the nodes of the later units that would not have started by a time. */
    private readonly displace: (room: NodeRoom, from: number) => void,
  ) {}

  /** For a unit that keeps all its quota. */
  ofKeeper({ turn, kept: { lack }, seats, seatedAt }: Waiter, evictions: Evictions): Estimate {
    const { assignment } = lack;
    const gone = victimsGoneAt(turn, lack, this.capacity.snapshot);
    const at = gone ?? Math.max(seatedAt, ...this.#timesFor(turn, assignment, evictions));
    return { at, from: at, assignment, seats };
  }

  /** For one that does not. It keeps nodes from when it has the quota, unless it has some already. */
  *ofOther(waiter: Waiter, notBefore: number, evictions: Evictions): Pausable<Estimate> {
    const { turn, kept, seats, seatedAt } = waiter;
    const [{ unit }, { started }] = [turn, this.capacity];
    const gone = victimsGoneAt(turn, kept.lack, this.capacity.snapshot);
    const unknown = { at: gone ?? Infinity, from: Infinity, assignment: kept.lack.assignment, seats };
    const tried = gone === undefined ? this.#timesToTry(turn, evictions, notBefore) : [];
    for (const from of tried)
      for (const variant of from < Infinity ? unit.variants : []) {
        const roomIn = (account: Account) => this.quota.roomAt(account, from, evictions);
        const assignment = yield* assign(variant, started, { roomIn, leavesKeptFree: leavesKeptFree(turn) });
        if (assignment.lacking.length > 0) continue;
        const seated =
          seats.length > 0 ? { seats, at: seatedAt } : yield* this.seat(assignment.needs, evictions, from);
        if (seated) return { at: Math.max(from, seated.at), from, assignment, seats: seated.seats };
      }
    return unknown;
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

  /** Keeps the nodes that will have room soonest, if that is known. With `from`, a unit needs them no sooner. */
  *seat(
    needs: readonly NodeNeed[],
    evictions: Evictions,
    from?: number,
  ): Pausable<{ seats: Seat[]; at: number } | undefined> {
    const { nodes } = this.capacity;
    const [room, racks] = needs.length > 0 ? [yield* nodes.room(), yield* nodes.racks()] : [];
    if (!room || !racks) return { seats: [], at: 0 };
    if (from !== undefined) this.displace(room, from);
    yield* racks.keep(needs, {});
    const seats = room.seatsOf(needs);
    const at = room.timetable.readyAt(seats, (stay) => this.holders.endOfStay(stay, evictions));
    if (seats.length > 0 && at < Infinity) return { seats, at };
    room.giveUp(seats);
    return undefined;
  }
}
