// When each account will have room. A unit that waits counts as a holder, for those behind it, until its own end.
import { getOrCreate } from '../../api/collections.ts';
import type { Account } from '../../quota/account.ts';
import type { QuotaRoom } from '../quota-room.ts';
import { NO_EVICTIONS, type Evictions } from './expected-evictions.ts';
import type { Holders } from './holders.ts';

/** Room that comes free at a time. It is negative where a unit will take it then. */
type Change = readonly [time: number, amount: bigint];

const soonestFirst = ([a, x]: Change, [b, y]: Change): number => a - b || Number(x - y);

export class QuotaTimetable {
  /** By account key: the ends of what holds room now. */
  readonly #ends = new Map<Evictions, Map<string, Change[]>>();
  /** By account key: the starts and ends of the units that wait, and the ends of those that were backfilled. */
  readonly #changes = new Map<string, Change[]>();
  readonly #kept = new Map<string, bigint>();

  /** `started` has what is held, and nothing that is only kept. */
  constructor(
    private readonly started: QuotaRoom,
    private readonly holders: Holders,
  ) {}

  /** How far an account is past its limit, with what is kept in it. It is negative if there is room. */
  overdraft(account: Account): bigint {
    return this.started.overdraft(account, this.#kept.get(account.key) ?? 0n);
  }

  /** The first time at which an account has room for an amount. It is 0 if it has now. */
  readyAt(account: Account, amount: bigint, evictions: Evictions, notBefore = 0): number {
    let [lacking, at] = [this.overdraft(account) + amount, notBefore];
    if (lacking <= 0n && at === 0) return 0;
    for (const [time, freed] of this.#inOrder(account, evictions)) {
      if (time > at && lacking <= 0n) break;
      [lacking, at] = [lacking - freed, Math.max(at, time)];
    }
    return lacking <= 0n ? at : Infinity;
  }

  roomAt(account: Account, time: number, evictions = NO_EVICTIONS): bigint {
    let room = -this.overdraft(account);
    for (const [at, freed] of time > 0 ? this.#inOrder(account, evictions) : []) {
      if (at > time) break;
      room += freed;
    }
    return room;
  }

  /** For room that a waiting unit keeps from now on. */
  keep(account: Account, amount: bigint, until: number): void {
    this.#kept.set(account.key, (this.#kept.get(account.key) ?? 0n) + amount);
    this.#add(account, [until, amount]);
  }

  /** For room that a waiting unit will take, if no other has by then. */
  expect(account: Account, amount: bigint, from: number, until: number): void {
    this.#add(account, [from, -amount]);
    this.#add(account, [until, amount]);
  }

  /** Call this once a backfilled unit has taken its room. The accounts that are read later find it by themselves. */
  noteStart(account: Account, amount: bigint, until: number): void {
    for (const byAccount of until < Infinity ? this.#ends.values() : [])
      insert(byAccount.get(account.key) ?? [], [until, amount]);
  }

  #add(account: Account, change: Change): void {
    if (change[0] < Infinity)
      insert(
        getOrCreate(this.#changes, account.key, (): Change[] => []),
        change,
      );
  }

  *#inOrder(account: Account, evictions: Evictions): Generator<Change> {
    const [ends, changes] = [this.#endsIn(account, evictions), this.#changes.get(account.key) ?? []];
    let next = 0;
    for (const end of ends) {
      for (let change; (change = changes[next]) && soonestFirst(change, end) <= 0; next++) yield change;
      yield end;
    }
    yield* changes.slice(next);
  }

  #endsIn(account: Account, evictions: Evictions): readonly Change[] {
    const byAccount = getOrCreate(this.#ends, evictions, () => new Map<string, Change[]>());
    return getOrCreate(byAccount, account.key, () => {
      const tally = this.started.tally(account);
      return [...tally.targets()]
        .map((target): Change => [this.holders.endOf(target, evictions), tally.totalOf(target)])
        .filter(([time]) => time < Infinity)
        .sort(soonestFirst);
    });
  }
}

function insert(changes: Change[], change: Change): void {
  changes.splice(changes.findLastIndex((other) => soonestFirst(other, change) <= 0) + 1, 0, change);
}
