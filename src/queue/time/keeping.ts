// Enters what a waiting unit keeps, and until when, for the estimates and the backfill of those behind it.
import { getOrMake, type Pausable } from '../../api/pausable.ts';
import { consumerKey, isShared, type Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import type { Capacity } from '../capacity.ts';
import type { Estimate } from './estimate.ts';
import type { Keeper, KeptRooms } from './kept-rooms.ts';
import type { QuotaTimetable } from './quota-timetable.ts';
import { freedWithModel, freedWithNodes, modelsAwaitedBy } from './spare.ts';
import type { Waiter } from './waiter.ts';

/** One whose victims are only protected, or are ending, lets nothing in: it would have to wait for that pod instead. */
export function keeperOf({ step, turn, kept: { lack } }: Waiter, from: number): Keeper {
  const hasNoVictims = lack.obstacle?.code === 'NoVictims';
  const mayBePassed = !lack.coming && (!lack.obstacle || hasNoVictims);
  return {
    key: step.key,
    team: turn.team,
    from: mayBePassed && from < Infinity ? from : undefined,
    evictsBorrowers: hasNoVictims && turn.standing === 'entitled',
    isFirstBorrower: lack.isFirstBorrower ?? false,
  };
}

/** A unit that is steered off its nodes lacks accounts that its assignment does not pay. */
function costOf(
  { turn, kept: { lack, accounts } }: Waiter,
  estimate: Estimate | undefined,
): readonly Charge[] {
  if (estimate) return estimate.assignment.cost;
  const [{ cost }, isIn] = [
    lack.assignment,
    (all: readonly Account[], { key }: Account) => all.some((one) => one.key === key),
  ];
  const paid = cost.map(({ account }) => account);
  return [
    ...cost,
    ...turn.unit.cost.filter(({ account }) => isIn(accounts, account) && !isIn(paid, account)),
  ];
}

export class Keeping {
  /** By line: from when the last unit that has an estimate needs its room. Those behind it need theirs no sooner. */
  readonly #lastFrom = new Map<string, number>();
  /** By line: when the last borrower starts that holds up its team's later ones. */
  readonly #lastBorrower = new Map<string, number>();
  /** By account key: what the nodes of the units with no estimate are sure to free. */
  readonly #freedWithNodes = new Map<string, bigint>();
  /** By signature. */
  readonly #awaitedModels = new Map<string, Account[]>();

  constructor(
    private readonly capacity: Capacity,
    private readonly quota: QuotaTimetable,
    private readonly kept: KeptRooms,
  ) {}

  notBefore({ turn, line }: Waiter): number {
    return turn.standing === 'borrower' ? (this.#lastBorrower.get(line) ?? 0) : 0;
  }

  /** `until` is when it will have ended. */
  *add(waiter: Waiter, estimate: Estimate | undefined, until: number): Pausable<void> {
    const [{ turn, kept, line, isAtFront, seats }, { capacity, quota }] = [waiter, this];
    const from = isAtFront ? (estimate?.from ?? Infinity) : (this.#lastFrom.get(line) ?? Infinity);
    if (isAtFront) this.#lastFrom.set(line, from);
    if (isAtFront && turn.standing === 'borrower') this.#lastBorrower.set(line, estimate?.at ?? Infinity);
    const keeper = keeperOf(waiter, seats.length > 0 && !isAtFront ? waiter.seatedAt : from);
    const cost = capacity.growthOf(turn.unit, {
      cost: costOf(waiter, from < Infinity ? estimate : undefined),
    });
    const isKept = this.#keptBy(waiter, estimate !== undefined && from < Infinity);
    // Who gets a pool's room is for the fair order to say, unless this unit has taken it.
    const isFromAll = (account: Account) => kept.hasAllQuota || !isShared(account);
    for (const { account, amount } of cost)
      if (isKept(account) && isFromAll(account)) quota.keep(account, amount, until);
      else if (estimate) quota.expect(account, amount, estimate.at, until);

    for (const charge of cost.filter(({ account }) => isKept(account))) {
      const { account } = charge;
      const sure = keeper.from === undefined ? yield* this.#sureToBeFreed(waiter, charge) : 0n;
      const room = quota.roomAt(account, isAtFront ? (keeper.from ?? 0) : 0) + sure;
      this.kept.keepQuota(account, {
        keeper,
        spare: isFromAll(account) ? room : 0n,
        fromBorrowersOf: isFromAll(account) ? undefined : turn.team,
        seated: seats.length > 0 ? [keeper.key] : [],
      });
    }
    const room =
      estimate?.seats.length && estimate.seats !== seats ? yield* capacity.nodes.room() : undefined;
    if (!room || !estimate) return;
    room.keepUntil(estimate.seats, until);
    const onlyFrom = new Set(cost.flatMap(({ account }) => (isKept(account) ? account.key : [])));
    this.kept.keepNodes({ ...keeper, onlyFrom }, estimate.seats, room);
  }

  /** One that knows when it starts keeps, from then on, the rest of what it needs of each consumer whose room it lacks. */
  #keptBy({ kept: { accounts, hasAllQuota } }: Waiter, knowsWhen: boolean): (account: Account) => boolean {
    const nameOf = (account: Account) => (knowsWhen ? consumerKey(account.consumer) : account.key);
    return (account) => hasAllQuota || accounts.some((one) => nameOf(one) === nameOf(account));
  }

  *#sureToBeFreed(waiter: Waiter, charge: Charge): Pausable<bigint> {
    const [{ capacity, quota }, { unit }, { account }] = [this, waiter.turn, charge];
    const withNodes =
      (this.#freedWithNodes.get(account.key) ?? 0n) + freedWithNodes(charge, waiter, capacity);
    if (withNodes > 0n) this.#freedWithNodes.set(account.key, withNodes);
    if (waiter.kept.hasAllQuota || withNodes > 0n) return withNodes;
    // With no room now, no later unit could start anyway.
    if (capacity.started.overdraft(account) >= 0n) return 0n;
    const roomIn = (one: Account) =>
      waiter.kept.accounts.some(({ key }) => key === one.key) ? 0n : -quota.overdraft(one);
    const models = yield* getOrMake(this.#awaitedModels, unit.signature, () =>
      modelsAwaitedBy(unit, capacity, roomIn),
    );
    return freedWithModel(account, models, unit, (model) => quota.overdraft(model));
  }
}
