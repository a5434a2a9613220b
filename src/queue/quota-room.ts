import { getOrCreate } from '../api/collections.ts';
import { larger, smaller } from '../api/quantity.ts';
import { shareAt, sharesOf, type Account } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import { TallyWithHolds, type ChargeKey, type ReadonlyTally } from '../quota/tally.ts';

/** One charge that a release will bring. */
export interface PlannedCharge extends Charge {
  key: ChargeKey;
}

/** The limits and usage that a QuotaRoom adds its own charges to: the snapshot's, or for a trial another room's. */
interface RoomBase {
  limit(account: Account): bigint;
  tally(account: Account): ReadonlyTally;
  use(team: Account): ReadonlyTally | undefined;
  /** Whether only prepaid room may be used in an account. */
  isKept(account: Account): boolean;
}

/** What to suppose of the room while a unit is tried. */
export interface Supposition {
  /** The accounts in which only prepaid room may be used, besides those that are kept already. */
  isKept?: (account: Account) => boolean;
  /** The accounts to treat as if nothing were running. */
  isEmptied?: (account: Account) => boolean;
  /** The room to suppose that an account has at least, as it would after evictions, if its limit allows that. */
  leastRoom?: (account: Account) => bigint | undefined;
  /** The room to suppose that an account has, as it will at a later time, or as a backfilled unit finds it. */
  roomIn?: (account: Account) => bigint;
  /** Set if a pool offers no more than what is left of the share at this level. That of teams is 0. */
  withinShareAt?: number;
  /** Whether a pool holds back its `keepFree`. */
  leavesKeptFree?: boolean;
}

/** The room in each account as a plan goes on: the ledger's, less what the plan has given away. It never changes its base. */
export class QuotaRoom {
  readonly #tallies = new Map<string, TallyWithHolds>();
  readonly #uses = new Map<string, TallyWithHolds>();
  readonly #supposedLimits = new Map<string, bigint>();

  constructor(
    private readonly base: RoomBase,
    private readonly supposed: Supposition = {},
  ) {}

  /** A copy with these charges taken. */
  after(charges: readonly PlannedCharge[]): QuotaRoom {
    const after = new QuotaRoom(this);
    after.take(charges);
    return after;
  }

  isKept(account: Account): boolean {
    const { isEmptied, isKept } = this.supposed;
    return !isEmptied?.(account) && (this.base.isKept(account) || isKept?.(account) === true);
  }

  /** How far an account is past its limit, or would be with `more`. It is negative if there is room. */
  overdraft(account: Account, more = 0n): bigint {
    return this.tally(account).total + more - this.limit(account);
  }

  limit(account: Account): bigint {
    const [limit, least] = [this.base.limit(account), this.supposed.leastRoom?.(account)];
    return least && least <= limit ? larger(limit, this.base.tally(account).total + least) : limit;
  }

  tally(account: Account): TallyWithHolds {
    const live = () => (this.supposed.isEmptied?.(account) ? undefined : this.base.tally(account));
    return getOrCreate(this.#tallies, account.key, () => new TallyWithHolds(live()));
  }

  /** What the firm and preemptible pods of a team or department hold together. */
  use(team: Account): TallyWithHolds {
    return getOrCreate(this.#uses, team.key, () => new TallyWithHolds(this.base.use(team)));
  }

  /**
   * The most that an object may cost in an account. In a kept account that is only its prepaid room, which takes
   * nothing from the unit that waits. That unit may even be waiting for this one to finish.
   */
  room(account: Account, key: ChargeKey): bigint {
    const tally = this.tally(account);
    const limit =
      this.#supposedLimit(account) - (this.supposed.leavesKeptFree ? (account.keptFree ?? 0n) : 0n);
    const room = tally.room(key, this.isKept(account) ? smaller(limit, tally.total) : limit);
    const share = this.#shareIn(account);
    return share ? smaller(room, this.use(share).room(key, this.limit(share))) : room;
  }

  /** What an object has in an account already. A hold is no part of its team's use, so it does not make a unit entitled. */
  heldBy(account: Account, key: ChargeKey): bigint {
    const share = this.#shareIn(account);
    return (share ? this.use(share) : this.tally(account)).amountOf(key);
  }

  take(charges: readonly PlannedCharge[]): void {
    this.setAside(charges);
    for (const { account, key, amount } of charges)
      for (const share of sharesOf(account)) this.use(share).raise(key, amount);
  }

  /** Takes room without using up any share. */
  setAside(charges: readonly PlannedCharge[]): void {
    for (const { account, key, amount } of charges) this.tally(account).raise(key, amount);
  }

  #supposedLimit(account: Account): bigint {
    const { roomIn } = this.supposed;
    if (!roomIn) return this.limit(account);
    return getOrCreate(
      this.#supposedLimits,
      account.key,
      () => this.base.tally(account).total + larger(0n, roomIn(account)),
    );
  }

  #shareIn(account: Account): Account | undefined {
    const { withinShareAt } = this.supposed;
    return withinShareAt === undefined ? undefined : shareAt(account, withinShareAt);
  }
}
