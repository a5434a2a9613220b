// Small borrowers could take each device as it frees, so that a large one never starts. So in each pool one borrower
// keeps room from the later ones: the first in the order that has waited for `minRunTime`. It stays first until it starts.
import { getOrCreate } from '../api/collections.ts';
import { larger } from '../api/quantity.ts';
import { teamOf, type Account } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import type { Capacity, Lack } from './capacity.ts';
import { hasTimePassed } from './snapshot.ts';
import { protectionIn, type Turn, type Unit } from './units.ts';

const poolsIn = (cost: readonly Charge[]): Charge[] => cost.filter(({ account }) => teamOf(account));

export class FirstBorrowers {
  /** The keys of the units that keep room, for the next plan. */
  readonly memory = new Set<string>();
  /** The keys of their pools' accounts. */
  readonly #pools = new Set<string>();
  readonly #borrowed = new Map<string, bigint>();

  constructor(
    private readonly capacity: Capacity,
    readonly old: ReadonlySet<string>,
  ) {}

  mayKeepRoom({ cost, pods: [oldest] }: Unit): boolean {
    if (poolsIn(cost).some(({ account }) => this.#pools.has(account.key))) return false;
    const { snapshot } = this.capacity;
    const created = Date.parse(oldest?.demand.queued.created ?? '');
    return hasTimePassed(created + protectionIn(cost, snapshot).minRunTime, snapshot);
  }

  /** What a unit that waits is to keep: what it would have anyway, or the best of its `options` if it is a first borrower. */
  lackToKeep({ unit, mayKeepRoom }: Turn, lack: Lack, options: readonly Lack[]): Lack {
    if (!mayKeepRoom || lack.coming || lack.unplaced?.isBehind) return lack;
    const kept = options.find(
      ({ assignment }) =>
        this.capacity.shortagesOf(assignment).length === 0 && this.#couldBorrow(assignment.cost),
    );
    if (!kept) return lack;
    this.memory.add(unit.key);
    for (const { account } of poolsIn(unit.cost)) this.#pools.add(account.key);
    return { ...kept, obstacle: lack.obstacle, isFirstBorrower: true };
  }

  /** Whether the end of every loan would make room. If not, keeping room would only stop all lending. */
  #couldBorrow(cost: readonly Charge[]): boolean {
    const { quota, snapshot } = this.capacity;
    return poolsIn(cost).every(({ account, amount }) => {
      const owned = (snapshot.quota.tally(account)?.total ?? 0n) - this.#borrowedIn(account);
      return owned + amount + (account.keptFree ?? 0n) <= quota.limit(account);
    });
  }

  /** What the teams of a pool or a department use beyond their shares. */
  #borrowedIn(account: Account): bigint {
    const { quota, snapshot } = this.capacity;
    return getOrCreate(this.#borrowed, account.key, () => {
      const below = snapshot.sharesIn(account);
      return below.length > 0
        ? below.reduce((sum, share) => sum + this.#borrowedIn(share), 0n)
        : larger(0n, (snapshot.quota.useOf(account)?.total ?? 0n) - quota.limit(account));
    });
  }
}
