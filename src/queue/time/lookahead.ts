// The end of a plan. Each unit that waits for room, in the order of their turns, is backfilled or gets an estimate.
import type { Pausable } from '../../api/pausable.ts';
import type { Capacity } from '../capacity.ts';
import type { Line } from '../line.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Stay } from '../nodes/timetable.ts';
import { isSameCost } from '../options.ts';
import { lineOf, type ExpectedStart, type Step } from '../steps.ts';
import { type Turn } from '../units.ts';
import type { Reclaimer } from '../victims/reclaimer.ts';
import { Backfiller } from './backfill.ts';
import { Estimator, type Estimate } from './estimate.ts';
import { ExpectedEvictions, NO_EVICTIONS } from './expected-evictions.ts';
import { Front } from './front.ts';
import { Holders } from './holders.ts';
import { Keeping } from './keeping.ts';
import { KeptNodes } from './kept-nodes.ts';
import { KeptQuota } from './kept-quota.ts';
import { Passed, type PassedMemory } from './passed.ts';
import { keeperOf } from './passing.ts';
import { steadied } from './published.ts';
import { QuotaTimetable } from './quota-timetable.ts';
import { holdingTimeOfUnit, type Waiter, type Waiting } from './waiter.ts';
import { whenOpen } from '../reservations/closings.ts';

export interface TimeMemory {
  /** The estimates as they were published, by the key of the unit. */
  starts: ReadonlyMap<string, number>;
  passed: PassedMemory;
}

export const NO_TIME_MEMORY: TimeMemory = { starts: new Map(), passed: new Map() };

export class Lookahead {
  readonly memory;
  readonly #waiting: (Waiting | Waiter)[] = [];
  readonly #front = new Front();
  readonly #keptNodes = new KeptNodes();
  /** Those that have kept nodes which an earlier unit may yet need, and have not had their second turn. */
  readonly #seated = new Set<Waiter>();
  readonly #displaced = new Set<Waiter>();
  readonly #holders: Holders;
  readonly #passed: Passed;
  readonly #evictions: ExpectedEvictions;

  constructor(
    private readonly capacity: Capacity,
    reclaimer: Reclaimer,
    private readonly old: TimeMemory,
  ) {
    this.#holders = new Holders(capacity);
    this.#evictions = new ExpectedEvictions(reclaimer, capacity.snapshot);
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
    const { nodes } = this.capacity;
    const line = lineOf(step);
    if (kept.accounts.length > 0) yield* this.#passed.keepNodes(turn, line, this.#holders.leaving);
    const needs = nodes.memory.kept.get(step.key);
    const isAtFront = this.#front.take(line);
    const waiter: Waiter = {
      step,
      turn,
      kept,
      line,
      order: this.#waiting.length,
      isAtFront,
      evictions: isAtFront || needs ? yield* this.#evictions.possibleFor(turn, kept.lack) : NO_EVICTIONS,
      goneAt: yield* this.#evictions.victimsGoneAt(turn, kept.lack),
      seats: [],
      seatedAt: kept.lack.assignment.needs.length > 0 ? Infinity : 0,
      lacking: undefined,
    };
    this.#waiting.push(waiter);
    const room = needs && (yield* nodes.room());
    if (!room) return;
    const endOf = (stay: Stay) => this.#holders.endOfStay(stay, waiter.evictions);
    waiter.seats = room.seatsOf(needs);
    waiter.seatedAt =
      waiter.goneAt ?? (this.#knowsEnds(waiter) ? room.timetable.readyAt(waiter.seats, endOf) : Infinity);
    if (waiter.seatedAt === Infinity) waiter.lacking = room.lackingFor(waiter.seats);
    this.#noteSeats(waiter, room);
    const mayMove = !kept.lack.coming && !kept.lack.obstacle && !turn.unit.isMember;
    if (mayMove && this.#holders.haveEnds) this.#seated.add(waiter);
  }

  /** Yields a step for each unit that was added. */
  *finish(line: Line): Generator<Step | undefined> {
    const { capacity } = this;
    const [timetable, keptQuota] = [new QuotaTimetable(capacity.started, this.#holders), new KeptQuota()];
    const estimator = new Estimator(capacity, timetable, this.#holders, this.#keptNodes, this.#displace);
    const backfiller = new Backfiller(capacity, keptQuota, this.#keptNodes);
    const keeping = new Keeping(capacity, timetable, keptQuota, this.#keptNodes);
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
        for (const { account, amount } of assignment.cost) timetable.noteStart(account, amount, end);
        for (const key of passed)
          this.#passed.add(key, assignment.charges[0]?.key.target ?? '', terms !== undefined);
        yield line.admit(turn, assignment, { position: step.position, terms });
        continue;
      }
      const mayKnow = waiter.isAtFront && (this.#knowsEnds(waiter) || waiter.goneAt !== undefined);
      const estimate = mayKnow
        ? yield* this.#estimate(waiter, estimator, keeping.notBefore(waiter))
        : undefined;
      yield* keeping.add(waiter, estimate, estimate ? this.#endOf(turn, estimate.at) : Infinity);
      yield Object.assign(step, { start: this.#startOf(waiter, estimate) });
    }
  }

  #knowsEnds({ evictions }: Waiter): boolean {
    return this.#holders.haveEnds || evictions.size > 0;
  }

  #noteSeats(waiter: Waiter, room: NodeRoom): void {
    if (waiter.isAtFront)
      room.keepUntil(waiter.seats, this.#endOf(waiter.turn, this.#afterEvicting(waiter, waiter.seatedAt)));
    this.#keptNodes.keep(keeperOf(waiter, waiter.seatedAt), waiter.seats, room);
  }

  /** An earlier unit that gets its quota in time will have the first choice of nodes. */
  readonly #displace = (room: NodeRoom, from: number): void => {
    for (const waiter of this.#seated) {
      if (waiter.seatedAt < from) continue;
      this.#keptNodes.giveUp(waiter.step.key, waiter.seats, room);
      this.#seated.delete(waiter);
      this.#displaced.add(waiter);
    }
  };

  *#seatAgain(waiter: Waiter, estimator: Estimator): Pausable<void> {
    // The next plan must still find the nodes that its turn kept.
    const copies = waiter.seats.map(([need]) => ({ ...need, node: undefined }));
    const { seats = [], at = Infinity } = (yield* estimator.seat(waiter, copies)) ?? {};
    Object.assign(waiter, { seats, seatedAt: at });
    const room = yield* this.capacity.nodes.room();
    if (room) this.#noteSeats(waiter, room);
  }

  #endOf({ unit }: Turn, start: number): number {
    return Math.max(start, this.capacity.snapshot.time) + holdingTimeOfUnit(unit);
  }

  *#estimate(waiter: Waiter, estimator: Estimator, notBefore: number): Pausable<Estimate> {
    const [{ turn, kept, step, goneAt }, { snapshot, nodes }] = [waiter, this.capacity];
    let estimate = kept.hasAllQuota
      ? estimator.ofKeeper(waiter)
      : yield* estimator.ofOther(waiter, notBefore);
    // It may get another model once it has the quota for that.
    const hasChoice = turn.unit.variants.length > 1 || !isSameCost(turn.unit, estimate.assignment);
    if (kept.hasAllQuota && estimate.at === Infinity && hasChoice)
      estimate = yield* estimator.ofOther({ ...waiter, seats: [] }, notBefore);
    const needs = estimate.seats.map(([need]) => need);
    const isOnItsOwn = goneAt === undefined && !kept.lack.isFirstBorrower && !turn.unit.isMember;
    if (needs[0] && estimate.at < Infinity && isOnItsOwn) nodes.memory.foreseen.set(step.key, needs);
    return Object.assign(estimate, {
      at: whenOpen(this.#afterEvicting(waiter, estimate.at), estimate.seats, snapshot),
    });
  }

  /** Loans are evicted only once that makes enough room, and then have their grace. */
  #afterEvicting({ turn, evictions }: Waiter, time: number): number {
    return evictions.size > 0 ? time + this.#evictions.graceFor(turn) : time;
  }

  #startOf(waiter: Waiter, estimate: Estimate | undefined): ExpectedStart {
    const [{ key }, { time }] = [waiter.step, this.capacity.snapshot];
    if (!estimate || estimate.at === Infinity)
      return {
        unknown: this.#holders.haveEnds && this.#front.isTooFarBack(waiter) ? 'NotAtFront' : 'NoTimeLimit',
      };
    const at = steadied(estimate.at, this.old.starts.get(key), time);
    this.memory.starts.set(key, at);
    return { at };
  }
}
