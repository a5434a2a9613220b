import { getOrCreate } from '../../api/collections.ts';
import { larger, smaller } from '../../api/quantity.ts';
import { holdsLoans, sharesOf, teamOf, type Account } from '../../quota/account.ts';
import { TallyWithHolds } from '../../quota/tally.ts';
import type { Assignment } from '../assignment.ts';
import { keepsRoomAsBorrower, type Capacity, type Lack } from '../capacity.ts';
import { keepsFromShare } from '../reason.ts';
import { isLoan, isOwner, isPreemptible, keptFrom, type Turn } from '../units.ts';
import { causesFor } from './rights.ts';
import type { Want } from './want.ts';

/** How much room must be made for each unit of one plan, given what became of those before it. */
export class Wants {
  /** By account key: the room that units keep, and for which none could be made. */
  readonly #writtenOff = new Map<string, bigint>();
  /** The keys of the accounts whose room, or whose loans, an owner waits for. */
  readonly #owed = new Set<string>();
  readonly #unsettledByAccount = new Map<string, bigint>();

  /** `coming` is the room in an account that the plan's victims so far will free. */
  constructor(
    private readonly capacity: Capacity,
    private readonly coming: (account: Account) => bigint,
  ) {}

  /** Evictions do not refill `keepFree`, so a claimant need leave only what is free of it. One that evicts nothing must leave `all`. */
  of(turn: Turn, { charges, cost, needs }: Assignment, leaves: 'all' | 'whatIsFree' = 'whatIsFree'): Want {
    const { quota, snapshot } = this.capacity;
    const after = quota.after(charges);
    const accounts = cost.map(({ account }) => account).filter(holdsLoans);
    const pools = accounts.filter(teamOf);
    const overdraftIn = (account: Account) => {
      const excused = this.#unsettled(account) + (this.#writtenOff.get(account.key) ?? 0n);
      const free = larger(0n, excused + this.coming(account) - quota.overdraft(account));
      const kept = keptFrom(turn, account);
      return after.overdraft(account, leaves === 'all' ? kept : smaller(kept, free)) - excused;
    };
    return {
      overdrafts: accounts.map((account) => ({ account, amount: overdraftIn(account) })),
      needs,
      pools,
      lacked: pools,
      ownUse: new Map(pools.flatMap(sharesOf).map((share) => [share.key, after.use(share).total])),
      isFirm: !isPreemptible(turn.unit),
      priority: turn.unit.ownPriority,
      waitingSince: Date.parse(turn.unit.pods[0]?.demand.queued.created ?? ''),
      causes: causesFor(
        turn,
        pools.filter(({ key }) => this.#owed.has(key)),
        snapshot,
      ),
      overridesBudgets: false,
    };
  }

  /** Call this for a unit that waits. If it is to keep quota that no room is coming for, later units must not evict for that. */
  writeOff(turn: Turn, lack: Lack): void {
    const { assignment, coming, obstacle } = lack;
    if (coming) return;
    const awaitsLoans = obstacle?.code === 'MinRunTime' ? !obstacle.cause : keepsFromShare(obstacle);
    if (isOwner(turn) && awaitsLoans) for (const { account } of assignment.cost) this.#owed.add(account.key);
    if (turn.standing !== 'entitled' && !keepsRoomAsBorrower(lack)) return;
    if (this.capacity.shortagesOf(assignment).length > 0) return;
    for (const { account, amount } of this.of(turn, assignment, 'all').overdrafts) {
      const growth = assignment.cost.find((one) => one.account.key === account.key)?.amount ?? 0n;
      const unmet = smaller(growth, amount - this.coming(account));
      if (unmet <= 0n) continue;
      this.#writtenOff.set(account.key, unmet + (this.#writtenOff.get(account.key) ?? 0n));
      if (turn.standing === 'entitled' && !isLoan(turn)) this.#owed.add(account.key);
    }
  }

  /** The holds of writes that are not the queue's own. Most have failed, so nothing is evicted to make up for them. */
  #unsettled(account: Account): bigint {
    return getOrCreate(this.#unsettledByAccount, account.key, () => {
      const { snapshot } = this.capacity;
      const withHolds = new TallyWithHolds(snapshot.ledger.tallyWithHolds(account));
      const live = new TallyWithHolds(snapshot.quota.tally(account));
      for (const step of snapshot.progress.inFlight.values())
        for (const charge of 'charges' in step ? step.charges : [])
          if (charge.account.key === account.key)
            for (const tally of [withHolds, live]) tally.raise(charge.key, charge.amount);
      return larger(0n, withHolds.total - live.total);
    });
  }
}
