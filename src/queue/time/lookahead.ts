// The end of a plan. Each unit that waits for room, in the order of their turns, is backfilled or gets an estimate.
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import { lineAccountOf } from '../../quota/account.ts';
import type { Capacity } from '../capacity.ts';
import type { Line } from '../line.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { ExpectedStart, Step } from '../steps.ts';
import type { Turn } from '../units.ts';
import type { Reclaimer } from '../victims/reclaimer.ts';
import { Backfiller } from './backfill.ts';
import { Estimator, victimsGoneAt, type Estimate } from './estimate.ts';
import { evictionsOf, Holders, NO_EVICTIONS, type Evictions } from './holders.ts';
import { Keeping, keeperOf } from './keeping.ts';
import { KeptRooms } from './kept-rooms.ts';
import { Passed, type PassedMemory } from './passed.ts';
import { steadied } from './published.ts';
import { QuotaTimetable } from './quota-timetable.ts';
import { holdingTimeOfUnit, type Waiter, type Waiting } from './waiter.ts';
import { whenOpen } from '../reservations/closings.ts';

/** How many units get an estimate. */
export const ESTIMATES = { inLine: 8, inPlan: 512 };

export interface TimeMemory {
  /** The estimates as they were published, by the key of the unit. */
  starts: ReadonlyMap<string, number>;
  passed: PassedMemory;
}

export const NO_TIME_MEMORY: TimeMemory = { starts: new Map(), passed: new Map() };

export class Lookahead {
  readonly memory;
  readonly #waiting: (Waiting | Waiter)[] = [];
  /** How many units are at the front, by line. */
  readonly #fronts = new Map<string, number>();
  #allFronts = 0;
  readonly #kept = new KeptRooms();
  /** Those at the front that have kept nodes until a known time, and have yet to get their estimate. */
  readonly #seated = new Set<Waiter>();
  readonly #displaced = new Set<Waiter>();
  readonly #holders: Holders;
  readonly #passed: Passed;
  readonly #evictions = new Map<'all', Evictions>();

  constructor(
    private readonly capacity: Capacity,
    private readonly reclaimer: Reclaimer,
    private readonly old: TimeMemory,
  ) {
    this.#holders = new Holders(capacity);
    this.#passed = new Passed(capacity, old.passed);
    this.memory = { starts: new Map<string, number>(), passed: this.#passed.memory };
  }

  /** Call this as each unit's turn ends in a wait. Those behind it can then keep its nodes for after its end. */
  *add(waiting: Waiting): Pausable<void> {
    const { step, turn, kept } = waiting;
    if (!turn || !kept) {
      this.#waiting.push(waiting);
      return;
    }
    const { nodes, snapshot } = this.capacity;
    const line = lineAccountOf(step.cost)?.key ?? step.namespace;
    const isDue = !this.#fronts.has(line) && this.old.starts.has(step.key);
    yield* this.#passed.keepNodes(turn, isDue ? this.#holders.leaving : []);
    const needs = nodes.memory.kept.get(step.key);
    const seatedAt = kept.lack.assignment.needs.length > 0 ? Infinity : 0;
    const waiter: Waiter = { step, turn, kept, line, isAtFront: this.#takeFront(line), seats: [], seatedAt };
    this.#waiting.push(waiter);
    const room = needs && (yield* nodes.room());
    if (!room) return;
    const evictions = yield* this.#evictionsFor(waiter);
    waiter.seats = room.seatsOf(needs);
    waiter.seatedAt =
      victimsGoneAt(turn, kept.lack, snapshot) ??
      (this.#holders.haveEnds || evictions.size > 0
        ? room.timetable.readyAt(waiter.seats, (stay) => this.#holders.endOfStay(stay, evictions))
        : Infinity);
    if (waiter.seatedAt === Infinity) waiter.lacking = room.lackingFor(waiter.seats);
    this.#noteSeats(waiter, room);
    const mayMove = !kept.lack.coming && !kept.lack.obstacle && !turn.unit.isMember;
    if (waiter.isAtFront && waiter.seatedAt < Infinity && mayMove) this.#seated.add(waiter);
  }

  #noteSeats(waiter: Waiter, room: NodeRoom): void {
    if (waiter.isAtFront) room.keepUntil(waiter.seats, this.#endOf(waiter.turn, waiter.seatedAt));
    this.#kept.keepNodes(keeperOf(waiter, waiter.seatedAt), waiter.seats, room);
  }

  /** An earlier unit that gets its quota in time will have the first choice of nodes. */
  readonly #displace = (room: NodeRoom, from: number): void => {
    for (const waiter of this.#seated) {
      if (waiter.seatedAt < from) continue;
      room.giveUp(waiter.seats);
      this.#kept.giveUpNodes(waiter.step.key, waiter.seats);
      this.#seated.delete(waiter);
      this.#displaced.add(waiter);
    }
  };

  *#seatAgain(waiter: Waiter, estimator: Estimator): Pausable<void> {
    // The next plan must still find the nodes that its turn kept.
    const copies = waiter.seats.map(([need]) => ({ ...need }));
    const { seats = [], at = Infinity } = (yield* estimator.seat(copies, NO_EVICTIONS)) ?? {};
    Object.assign(waiter, { seats, seatedAt: at });
    const room = yield* this.capacity.nodes.room();
    if (room) this.#noteSeats(waiter, room);
  }

  /** Yields a step for each unit that was added. */
  *finish(line: Line): Generator<Step | undefined> {
    const { capacity } = this;
    const quota = new QuotaTimetable(capacity.started, this.#holders);
    const estimator = new Estimator(capacity, quota, this.#holders, this.#displace);
    const [backfiller, keeping] = [
      new Backfiller(capacity, this.#kept),
      new Keeping(capacity, quota, this.#kept),
    ];
    for (const waiter of this.#waiting) {
      if (!('line' in waiter)) {
        yield waiter.step;
        continue;
      }
      const { step, turn } = waiter;
      capacity.nodes.undoLog.commit();
      this.#seated.delete(waiter);
      if (this.#displaced.has(waiter)) yield* this.#seatAgain(waiter, estimator);
      const backfilled = yield* backfiller.start(waiter);
      if (backfilled) {
        const { assignment, terms, end, passed } = backfilled;
        for (const { account, amount } of assignment.cost) quota.noteStart(account, amount, end);
        for (const key of passed) this.#passed.add(key, assignment.charges[0]?.key.target ?? '');
        yield line.admit(turn, assignment, { position: step.position, terms });
        continue;
      }
      const estimate = yield* this.#estimate(waiter, estimator, keeping.notBefore(waiter));
      yield* keeping.add(waiter, estimate, this.#endOf(turn, estimate?.at ?? Infinity));
      yield Object.assign(step, { start: this.#startOf(waiter, estimate) });
    }
  }

  #takeFront(line: string): boolean {
    const count = this.#fronts.get(line) ?? 0;
    if (count >= ESTIMATES.inLine || this.#allFronts >= ESTIMATES.inPlan) return false;
    this.#fronts.set(line, count + 1);
    this.#allFronts++;
    return true;
  }

  #endOf({ unit }: Turn, start: number): number {
    return Math.max(start, this.capacity.snapshot.time) + holdingTimeOfUnit(unit);
  }

  *#estimate(waiter: Waiter, estimator: Estimator, notBefore: number): Pausable<Estimate | undefined> {
    const { turn, kept, isAtFront } = waiter;
    const { snapshot } = this.capacity;
    const evictions = isAtFront ? yield* this.#evictionsFor(waiter) : NO_EVICTIONS;
    const mayKnow = this.#holders.haveEnds || evictions.size > 0 || victimsGoneAt(turn, kept.lack, snapshot);
    if (!isAtFront || !mayKnow) return undefined;
    let estimate = kept.hasAllQuota
      ? estimator.ofKeeper(waiter, evictions)
      : yield* estimator.ofOther(waiter, notBefore, evictions);
    // A group keeps the nodes of one model, and starts on another's if those free first.
    if (kept.hasAllQuota && estimate.at === Infinity && turn.unit.variants.length > 1)
      estimate = yield* estimator.ofOther({ ...waiter, seats: [] }, notBefore, evictions);
    return Object.assign(estimate, { at: whenOpen(estimate.at, estimate.seats, snapshot) });
  }

  /** An entitled unit that must wait for other pods can evict loans when those have ended. */
  *#evictionsFor({ turn, kept }: Waiter): Pausable<Evictions> {
    const { reclaimer, capacity } = this;
    if (turn.standing !== 'entitled' || kept.lack.obstacle?.code !== 'NoVictims') return NO_EVICTIONS;
    return yield* getOrMake(this.#evictions, 'all', function* () {
      return evictionsOf(yield* reclaimer.allLoans(), capacity.snapshot);
    });
  }

  #startOf({ step: { key }, isAtFront }: Waiter, estimate: Estimate | undefined): ExpectedStart {
    const { time } = this.capacity.snapshot;
    if (!estimate || estimate.at === Infinity)
      return { unknown: isAtFront || !this.#holders.haveEnds ? 'NoTimeLimit' : 'NotAtFront' };
    const at = steadied(estimate.at, this.old.starts.get(key), time);
    this.memory.starts.set(key, at);
    return { at };
  }
}
