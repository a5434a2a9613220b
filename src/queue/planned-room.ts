import { getOrCreate } from '../api/collections.ts';
import { smaller } from '../api/quantity.ts';
import type { Account } from '../quota/account.ts';
import { TallyWithHolds, type ChargeKey, type ReadonlyTally } from '../quota/tally.ts';
import type { QueueSnapshot } from './snapshot.ts';
import type { PlannedCharge } from './steps.ts';

/** The room in each account as a plan goes on: the ledger's, less what the plan has given away. */
export class PlannedRoom {
  readonly #tallies = new Map<string, TallyWithHolds>();

  private constructor(
    readonly limit: (account: Account) => bigint,
    private readonly base: (account: Account) => ReadonlyTally | undefined,
    /** Whether only prepaid room may be used in an account. */
    private readonly isKept: (account: Account) => boolean,
  ) {}

  /** `kept` has the keys of the accounts whose free room is kept for a unit that waits. */
  static of(snapshot: QueueSnapshot, kept: ReadonlySet<string>): PlannedRoom {
    const limits = new Map<string, bigint>();
    return new PlannedRoom(
      (account) => getOrCreate(limits, account.key, () => snapshot.limit(account).amount),
      (account) => snapshot.tallyWithHolds(account),
      (account) => kept.has(account.key),
    );
  }

  /** A copy to try a unit in, which leaves this one as it is. */
  trial({ prepaidOnly = false } = {}): PlannedRoom {
    return new PlannedRoom(
      this.limit,
      (account) => this.tally(account),
      (account) => prepaidOnly || this.isKept(account),
    );
  }

  /** The room there would be if nothing were running. */
  emptied(): PlannedRoom {
    return new PlannedRoom(
      this.limit,
      () => undefined,
      () => false,
    );
  }

  tally(account: Account): TallyWithHolds {
    return getOrCreate(this.#tallies, account.key, () => new TallyWithHolds(this.base(account)));
  }

  /** Prepaid room takes nothing from a unit that waits, which may even be waiting for this one to finish. */
  room(account: Account, key: ChargeKey): bigint {
    const tally = this.tally(account);
    const limit = this.limit(account);
    return tally.room(key, this.isKept(account) ? smaller(limit, tally.total) : limit);
  }

  take(charges: readonly PlannedCharge[]): void {
    for (const { account, key, amount } of charges) this.tally(account).raise(key, amount);
  }
}
