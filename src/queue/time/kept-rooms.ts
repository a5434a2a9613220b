// What the waiting units keep, and which later units may use it meanwhile.
import { getOrCreate, groupBy } from '../../api/collections.ts';
import { larger, smaller, sumAmounts, type Amounts } from '../../api/quantity.ts';
import type { Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import type { Allocation } from '../nodes/free-room.ts';
import { eligibleNames } from '../nodes/filters.ts';
import { deviceCountOf, type NodeNeed } from '../nodes/need.ts';
import type { NodeRoom } from '../nodes/room.ts';
import type { Seat } from '../nodes/timetable.ts';
import type { Backfill } from '../../api/placement.ts';

/** A waiting unit, as the later ones see it. Times are in milliseconds since the epoch. */
export interface Keeper {
  key: string;
  team?: Account;
  /** From when it needs its room. Absent if that could be at any time. */
  from?: number;
  /** Whether it may evict another team's borrower, and must wait for other pods anyway. */
  evictsBorrowers: boolean;
  isFirstBorrower: boolean;
  /** For one that lacks quota: the keys of the accounts that it keeps. Its nodes are kept only from units that pay into those. */
  onlyFrom?: ReadonlySet<string>;
}

/** A unit that could start now, but for what is kept. */
export interface Passer {
  key: string;
  team?: Account;
  isBorrower: boolean;
  cost: readonly Charge[];
  /** When it would have gone. */
  end: number;
  /** Set if it could be evicted: when it would have gone then, at the soonest. */
  evictedBy?: number;
}

/** One or more units keep an account on the same terms. */
interface KeptQuota {
  keeper: Keeper;
  /** What is left of the account once they have started. */
  spare: bigint;
  /** Set if it is kept only from the borrowers of this team. */
  fromBorrowersOf?: Account;
  /** The keys of those among them that have kept nodes by their turn. */
  seated: string[];
}

interface KeptSeat {
  keeper: Keeper;
  allocation: Allocation;
}

/** A unit is offered one kept node for each of its pods, and this many more. */
const FURTHER_NODES = 32;

/** On what terms a unit may use all that is kept for another, if it may. */
function termsFor({ team, end, evictedBy }: Passer, keeper: Keeper): Backfill | undefined {
  const { from, evictsBorrowers, isFirstBorrower } = keeper;
  const isOwnTeam = team?.key === keeper.team?.key;
  // A first borrower does not count on its own team's loans, so it would lose its place.
  if (isFirstBorrower && isOwnTeam) return undefined;
  if (from !== undefined && end <= from) return { endsBy: Math.floor(from / 1000) };
  const yields = evictsBorrowers && !isOwnTeam && evictedBy !== undefined && evictedBy <= (from ?? Infinity);
  return yields ? { yields: true } : undefined;
}

export function strictestOf(all: readonly (Backfill | undefined)[]): Backfill | undefined {
  const endsBy = all.reduce((first, one) => Math.min(first, one?.endsBy ?? Infinity), Infinity);
  const yields = all.some((one) => one?.yields);
  return endsBy < Infinity || yields
    ? { ...(endsBy < Infinity && { endsBy }), ...(yields && { yields }) }
    : undefined;
}

const areAlike = (a: KeptQuota, b: KeptQuota): boolean =>
  a.keeper.from === b.keeper.from &&
  a.keeper.evictsBorrowers === b.keeper.evictsBorrowers &&
  a.keeper.isFirstBorrower === b.keeper.isFirstBorrower &&
  a.fromBorrowersOf?.key === b.fromBorrowersOf?.key &&
  (!(a.keeper.evictsBorrowers || a.keeper.isFirstBorrower) || a.keeper.team?.key === b.keeper.team?.key);

export class KeptRooms {
  /** By the key of the account, and then of the team whose borrowers it is kept from, if only those. */
  readonly #quota = new Map<string, Map<string | undefined, KeptQuota[]>>();
  /** Only the nodes that have idle devices, and the units that could be passed there. */
  readonly #nodes = new Map<string, KeptSeat[]>();
  /** By time and node. What is backfilled later is left out, which only makes less seem spare. */
  readonly #freed = new Map<string, Amounts>();

  keepQuota(account: Account, kept: KeptQuota): void {
    const byTeam = getOrCreate(this.#quota, account.key, () => new Map<string | undefined, KeptQuota[]>());
    const all = getOrCreate(byTeam, kept.fromBorrowersOf?.key, (): KeptQuota[] => []);
    const last = all.at(-1);
    if (!last || !areAlike(last, kept)) all.push(kept);
    else {
      last.spare = smaller(last.spare, kept.spare);
      last.seated.push(...kept.seated);
    }
  }

  keepNodes(keeper: Keeper, seats: readonly Seat[], room: NodeRoom): void {
    if (keeper.from === undefined && !keeper.evictsBorrowers && !keeper.onlyFrom) return;
    for (const [need, allocation] of seats)
      if (room.devicesWith(room.promises.keptOn(allocation.node), need, allocation.node) > 0)
        getOrCreate(this.#nodes, allocation.node, () => []).push({ keeper, allocation });
  }

  /** For a unit that has started. */
  giveUpNodes(key: string, seats: readonly Seat[]): void {
    for (const [, { node }] of seats) {
      const others = this.#nodes.get(node)?.filter(({ keeper }) => keeper.key !== key);
      if (others) this.#nodes.set(node, others);
    }
  }

  /** The most of an account's `free` room that a unit may take. */
  roomFor(passer: Passer, account: Account, free: bigint): bigint {
    const binding = this.#keptFrom(passer, account).filter(({ keeper }) => !termsFor(passer, keeper));
    return larger(
      0n,
      binding.reduce((least, { spare }) => smaller(least, spare), free),
    );
  }

  /** Returns the terms on which a unit has taken this quota, and the units with nodes of their own that it was kept for. */
  takeQuota(passer: Passer, cost: readonly Charge[]): { terms: (Backfill | undefined)[]; passed: string[] } {
    const all = cost.flatMap(({ account, amount }) =>
      this.#keptFrom(passer, account).map((kept) => {
        const terms = termsFor(passer, kept.keeper);
        if (!terms) kept.spare -= amount;
        return { terms, passed: kept.seated };
      }),
    );
    return { terms: all.map(({ terms }) => terms), passed: all.flatMap(({ passed }) => passed) };
  }

  /** The kept room on nodes that a unit may use, and on what terms. That includes what will be spare once its keepers have theirs. */
  nodesFor(
    passer: Passer,
    needs: readonly NodeNeed[],
    own: readonly Allocation[],
    room: NodeRoom,
  ): { allocations: Allocation[]; terms: Backfill[] } {
    const found: ReturnType<KeptRooms['nodesFor']> = { allocations: [], terms: [] };
    const sorts = [...groupBy(needs, ({ keys }) => keys.eligibility).values()].map(([need]) => need);
    const ownOn = groupBy(own, ({ node }) => node);
    let wanted = needs.length + FURTHER_NODES;
    for (const [node, all] of this.#nodes) {
      const isOpenTo = (need: NodeNeed) => eligibleNames(need, room.occupancy.inventory).has(node);
      if (!sorts.some(isOpenTo)) continue;
      const [usable, binding]: [typeof found, typeof all] = [{ allocations: [], terms: [] }, []];
      for (const kept of all.filter(({ keeper }) => keeper.key !== passer.key)) {
        const applies = passer.cost.some(({ account }) => kept.keeper.onlyFrom?.has(account.key) ?? true);
        const terms = applies ? termsFor(passer, kept.keeper) : {};
        if (!terms) binding.push(kept);
        else {
          usable.allocations.push(kept.allocation);
          usable.terms.push(terms);
        }
      }
      usable.allocations.push(...this.#spareOn(node, binding, room));
      if (usable.allocations.length === 0) continue;
      const offered = [...usable.allocations, ...(ownOn.get(node) ?? [])];
      if (!sorts.some((need) => room.devicesWith(offered, need, node) >= deviceCountOf(need))) continue;
      found.allocations.push(...usable.allocations);
      found.terms.push(...usable.terms);
      if (--wanted === 0) break;
    }
    return found;
  }

  /** The part of what is kept on a node that the pods which end first will free. */
  #spareOn(node: string, kept: readonly KeptSeat[], room: NodeRoom): Allocation[] {
    const first = Math.min(...kept.map(({ keeper }) => keeper.from ?? 0));
    if (first === 0 || first === Infinity) return [];
    const freed = getOrCreate(this.#freed, `${first} ${node}`, () => room.timetable.freedBy(node, first));
    const amounts = sumAmounts(kept.map(({ allocation }) => allocation.load.requests));
    const requests = new Map(
      [...amounts].map(([name, amount]) => [name, smaller(amount, freed.get(name) ?? 0n)]),
    );
    return freed.size > 0 ? [{ node, load: { requests }, devices: [] }] : [];
  }

  #keptFrom({ team, isBorrower }: Passer, { key }: Account): KeptQuota[] {
    const byTeam = this.#quota.get(key);
    const [fromAll = [], fromTeam] = [
      byTeam?.get(undefined),
      team && isBorrower ? byTeam?.get(team.key) : undefined,
    ];
    return fromTeam ? [...fromAll, ...fromTeam] : fromAll;
  }
}
