// Small borrowers could take each device as it frees, so that a large one never starts. So in each pool the first borrower
// in the order keeps room from the later ones, once it has waited for `minRunTime`. Once it has some, it stays first.
import { larger } from '../api/quantity.ts';
import { sharesOf, teamOf, type Account } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import type { Capacity, Lack } from './capacity.ts';
import { hasTimePassed } from './snapshot.ts';
import { protectionIn, type Turn, type Unit } from './units.ts';
import { getOrCreate } from '../api/collections.ts';

const poolsIn = (cost: readonly Charge[]): Charge[] => cost.filter(({ account }) => teamOf(account));

/** One that has some of its room stays first. Until then it has nothing to lose, and the order may change. */
export type FirstBorrower = 'hasRoom' | 'hasNone';
/** By the key of the unit. */
export type FirstBorrowerMemory = ReadonlyMap<string, FirstBorrower>;

export class FirstBorrowers {
  /** For the next plan. */
  readonly memory = new Map<string, FirstBorrower>();
  /** The keys of the pools' accounts that have their first borrower. */
  readonly #pools = new Set<string>();
  readonly #borrowed = new Map<string, bigint>();

  constructor(
    private readonly capacity: Capacity,
    readonly old: FirstBorrowerMemory,
  ) {}

  mayBeFirst({ cost }: Unit): boolean {
    return !poolsIn(cost).some(({ account }) => this.#pools.has(account.key));
  }

  /** What a unit that waits is to keep: what it would have anyway, or the best of its `options` if it is a first borrower. */
  lackToKeep({ unit, standing, mayBeFirst }: Turn, lack: Lack, options: readonly Lack[]): Lack {
    // One that has come within a share may be beyond it again before it starts.
    const before = this.old.get(unit.key);
    if (standing === 'entitled' && before) this.#add(unit, before);
    if (!mayBeFirst || lack.coming || lack.unplaced?.isBehind) return lack;
    const kept = options.find(
      ({ assignment }) =>
        this.capacity.shortagesOf(assignment).length === 0 && this.#couldBorrow(assignment.cost),
    );
    if (!kept) return lack;
    const hasWaited = this.#hasWaited(unit);
    const isAnyFree = poolsIn(kept.assignment.cost).every(
      ({ account }) => this.capacity.quota.overdraft(account, account.keptFree) < 0n,
    );
    const state = isAnyFree ? 'hasRoom' : (before ?? 'hasNone');
    this.#add(unit, hasWaited ? state : undefined);
    return hasWaited ? { ...kept, obstacle: lack.obstacle, isFirstBorrower: true } : lack;
  }

  #add({ key, cost }: Unit, state: FirstBorrower | undefined): void {
    if (state) this.memory.set(key, state);
    for (const { account } of poolsIn(cost)) this.#pools.add(account.key);
  }

  #hasWaited({ cost, pods: [oldest] }: Unit): boolean {
    const { snapshot } = this.capacity;
    const created = Date.parse(oldest?.demand.queued.created ?? '');
    return hasTimePassed(created + protectionIn(cost, snapshot).minRunTime, snapshot);
  }

  /** Whether the end of every loan would make room. If not, keeping room would only stop all lending. */
  #couldBorrow(cost: readonly Charge[]): boolean {
    const { quota, snapshot } = this.capacity;
    return poolsIn(cost).every(({ account, amount }) => {
      // Another department is owed its whole share, whichever of its teams use it. So it is compared as in a reclaim.
      const own = sharesOf(account);
      const lent = [...own.slice(1), account].reduce((sum, parent) => sum + this.#borrowedIn(parent), 0n);
      const countedTwice = own.slice(1).reduce((sum, share) => sum + this.#excessOf(share), 0n);
      const owned = (snapshot.quota.tally(account)?.total ?? 0n) - (lent - countedTwice);
      return owned + amount + (account.keptFree ?? 0n) <= quota.limit(account);
    });
  }

  /** By how much the shares just below a pool or a department are exceeded. */
  #borrowedIn(parent: Account): bigint {
    return getOrCreate(this.#borrowed, parent.key, () =>
      this.capacity.snapshot.sharesIn(parent).reduce((sum, share) => sum + this.#excessOf(share), 0n),
    );
  }

  #excessOf(share: Account): bigint {
    const { quota, snapshot } = this.capacity;
    return larger(0n, (snapshot.quota.useOf(share)?.total ?? 0n) - quota.limit(share));
  }
}
