// Enters what a waiting unit keeps, and until when, for the estimates and the backfill of those behind it.
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import { isShared, type Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import type { Capacity } from '../capacity.ts';
import type { Estimate } from './estimate.ts';
import { NO_EVICTIONS } from './expected-evictions.ts';
import type { KeptNodes } from './kept-nodes.ts';
import type { KeptQuota } from './kept-quota.ts';
import { keeperOf, type Keeper } from './passing.ts';
import type { QuotaTimetable } from './quota-timetable.ts';
import { freedWithModel, freedWithNodes, modelsAwaitedBy } from './spare.ts';
import type { Waiter } from './waiter.ts';

const keeps = ({ kept: { hasAllQuota, accounts } }: Waiter, { key }: Account): boolean =>
  hasAllQuota || accounts.some((account) => account.key === key);

/** Who gets a pool's room is for the fair order to say, unless this unit has taken it. */
const isFromAll = ({ kept }: Waiter, account: Account): boolean => kept.hasAllQuota || !isShared(account);

/** For one with no known start. A unit that is steered off its nodes lacks accounts that its assignment does not pay. */
function costOf(waiter: Waiter): readonly Charge[] {
  const { cost } = waiter.kept.lack.assignment;
  if (waiter.kept.hasAllQuota) return cost;
  const isUnpaid = ({ key }: Account) => !cost.some(({ account }) => account.key === key);
  return [
    ...cost,
    ...waiter.turn.unit.cost.filter(({ account }) => isUnpaid(account) && keeps(waiter, account)),
  ];
}

export class Keeping {
  /** By line: from when the last unit that has an estimate needs its room. Those behind it need theirs no sooner. */
  readonly #lastFrom = new Map<string, number>();
  /** By account key: the same, among the units that lack quota there. */
  readonly #awaitedUntil = new Map<string, number>();
  /** By line: when the last borrower starts that holds up its team's later ones. */
  readonly #lastBorrower = new Map<string, number>();
  /** By account key: what the nodes of the units with no estimate are sure to free. */
  readonly #freedWithNodes = new Map<string, bigint>();
  /** By signature. */
  readonly #awaitedModels = new Map<string, Account[]>();

  constructor(
    private readonly capacity: Capacity,
    private readonly timetable: QuotaTimetable,
    private readonly keptQuota: KeptQuota,
    private readonly keptNodes: KeptNodes,
  ) {}

  notBefore({ turn, line }: Waiter): number {
    return turn.standing === 'borrower' ? (this.#lastBorrower.get(line) ?? 0) : 0;
  }

  /** `until` is when it will have ended. */
  *add(waiter: Waiter, estimate: Estimate | undefined, until: number): Pausable<void> {
    const { turn, kept, seats } = waiter;
    const known = estimate && estimate.from < Infinity ? estimate : undefined;
    const keeper = this.#keeperOf(waiter, estimate);
    const cost = this.capacity.growthOf(turn.unit, { cost: known?.assignment.cost ?? costOf(waiter) });
    this.#enterInTimetable(waiter, cost, estimate?.at ?? Infinity, until);
    for (const charge of cost)
      if (keeps(waiter, charge.account)) yield* this.#keepQuota(waiter, keeper, charge, known);
    if (!known) return;

    // A unit that passes it in the accounts that it waits in must leave it the rest of what it needs, too.
    const ofRest = kept.hasAllQuota ? keeper : { ...keeper, onlyFrom: kept.accounts };
    for (const charge of cost)
      if (!keeps(waiter, charge.account) && isFromAll(waiter, charge.account))
        yield* this.#keepQuota(waiter, ofRest, charge, known);
    const room = known.seats !== seats && known.seats[0] ? yield* this.capacity.nodes.room() : undefined;
    if (!room) return;
    room.keepUntil(known.seats, until);
    this.keptNodes.keep(ofRest, known.seats, room);
  }

  #keeperOf(waiter: Waiter, estimate: Estimate | undefined): Keeper {
    const { turn, kept, line, isAtFront, seats, seatedAt } = waiter;
    const { at = Infinity, from: own = Infinity } = estimate ?? {};
    if (isAtFront) this.#lastFrom.set(line, own);
    if (isAtFront && turn.standing === 'borrower') this.#lastBorrower.set(line, at);
    const from = isAtFront ? own : seats[0] ? seatedAt : (this.#lastFrom.get(line) ?? Infinity);
    for (const { key } of own < Infinity ? kept.accounts : []) this.#awaitedUntil.set(key, own);
    if (from < Infinity) return keeperOf(waiter, from);
    // Whenever it starts, that is after the units that wait in the same account.
    const times = kept.accounts.flatMap((one) =>
      isShared(one) ? [] : (this.#awaitedUntil.get(one.key) ?? []),
    );
    return keeperOf(waiter, times[0] ? Math.max(...times) : Infinity);
  }

  /** Once the accounts that it waits in have room, it will keep the next that it lacks. */
  #enterInTimetable(waiter: Waiter, cost: readonly Charge[], at: number, until: number): void {
    const { timetable } = this;
    const isHeld = ({ account }: Charge) => keeps(waiter, account) && isFromAll(waiter, account);
    const [held, rest] = [cost.filter(isHeld), at < Infinity ? cost.filter((one) => !isHeld(one)) : []];
    const readyAt = ({ account, amount }: Charge) => timetable.readyAt(account, amount, NO_EVICTIONS);
    const next = rest[0] && held[0] ? Math.min(at, Math.max(...held.map(readyAt))) : at;
    for (const { account, amount } of held) timetable.keep(account, amount, until);
    for (const { account, amount } of rest)
      timetable.expect(account, amount, isShared(account) ? at : next, until);
  }

  *#keepQuota(waiter: Waiter, keeper: Keeper, charge: Charge, known?: Estimate): Pausable<void> {
    const [{ turn, seats }, { account }] = [waiter, charge];
    const seated = seats[0] ? [keeper.key] : [];
    if (!isFromAll(waiter, account)) {
      this.keptQuota.keep(account, { keeper, spare: 0n, fromBorrowersOf: turn.team, seated });
      // Other teams may have the pool's room in their turn, but no backfill may upset an estimate.
      if (!known || keeper.from === undefined) return;
    }
    const spare =
      known && keeper.from !== undefined
        ? this.timetable.roomAt(account, keeper.from)
        : (yield* this.#sureToBeFreed(waiter, charge)) - this.timetable.overdraft(account);
    this.keptQuota.keep(account, { keeper, spare, seated });
  }

  *#sureToBeFreed(waiter: Waiter, charge: Charge): Pausable<bigint> {
    const [{ capacity, timetable }, { unit }, { account }] = [this, waiter.turn, charge];
    const withNodes =
      (this.#freedWithNodes.get(account.key) ?? 0n) + freedWithNodes(charge, waiter, capacity);
    if (withNodes > 0n) this.#freedWithNodes.set(account.key, withNodes);
    if (waiter.kept.hasAllQuota || withNodes > 0n) return withNodes;
    // With no room now, no later unit could start anyway.
    if (capacity.started.overdraft(account) >= 0n) return 0n;
    const roomIn = (one: Account) => (keeps(waiter, one) ? 0n : -timetable.overdraft(one));
    const models = yield* getOrMake(this.#awaitedModels, unit.signature, () =>
      modelsAwaitedBy(unit, capacity, roomIn),
    );
    return freedWithModel(account, models, unit, (model) => timetable.overdraft(model));
  }
}
