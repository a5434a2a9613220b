// The tree of shares, and the fair order that comes of descending it.
import TinyQueue from 'tinyqueue';
import { getOrCreate } from '../api/collections.ts';
import { inEveryType, type Account } from '../quota/account.ts';
import { borrowingRankOf, ratioOf } from '../quota/fair-order.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import type { Capacity } from './capacity.ts';
import type { Unit } from './units.ts';

interface Parent {
  /** By the key of their account in the profile's total. Among equals, the earlier goes first. */
  children: Map<string, Share>;
}

/** A team, a department, or any consumer between those and their pool. */
export interface Share extends Parent {
  policy: CompiledProfile;
  /** Its account in its profile's total, whose limit is its share. */
  total: Account;
  /** The same in each type of that profile. */
  accounts: readonly Account[];
  /** That of a team is 0. */
  level: number;
  /** Its parent, and so on, up to just below the pool. */
  above: readonly Share[];
  /** For a team: those of its units that have yet to start or to wait, in its own order. */
  units: Unit[];
}

/** The shares that have a unit in the queue. */
export class ShareTree {
  readonly teams: Share[] = [];
  readonly #root: Parent = { children: new Map() };

  constructor(private readonly capacity: Capacity) {}

  /** The team at the start of a path of shares, in a profile's total. */
  teamAt([team, ...parents]: readonly [Account, ...Account[]], policy: CompiledProfile): Share {
    const childOf = (parent: Share | undefined, total: Account, level: number) =>
      getOrCreate((parent ?? this.#root).children, total.key, () => {
        const [accounts, above] = [
          inEveryType(total, policy.profile.types),
          parent ? [parent, ...parent.above] : [],
        ];
        const share: Share = { policy, total, accounts, level, above, children: new Map(), units: [] };
        if (level === 0) this.teams.push(share);
        return share;
      });
    return childOf(
      parents.reduceRight<Share | undefined>((parent, total, i) => childOf(parent, total, i + 1), undefined),
      team,
      0,
    );
  }

  /**
   * Takes every unit out of its team, and yields them, each time from the child that then has the least for its share.
   * The units stay within their shares from `level` up. Below that they borrow, so there past use counts too.
   */
  inFairOrder(level: number): Generator<Unit> {
    return this.#descend(this.#root, new Map(this.teams.map((team) => [team, team.units.splice(0)])), level);
  }

  *#descend(parent: Parent, units: ReadonlyMap<Share, readonly Unit[]>, level: number): Generator<Unit> {
    const next = new TinyQueue(
      [...parent.children.values()]
        .filter((child) => units.get(child)?.length !== 0)
        .map((child, seniority) => ({
          child,
          seniority,
          rank: this.#rankOf(child, level),
          units: units.get(child)?.values() ?? this.#descend(child, units, level),
        })),
      (a, b) => a.rank - b.rank || a.seniority - b.seniority,
    );
    for (let first; (first = next.pop());) {
      const unit = first.units.next();
      if (unit.done) continue;
      yield unit.value;
      first.rank = this.#rankOf(first.child, level);
      next.push(first);
    }
  }

  /** It goes by the type in which its use for its share is highest. */
  #rankOf({ policy, total, accounts, level }: Share, entitledFrom: number): number {
    const { quota, snapshot } = this.capacity;
    const ratio = Math.max(...accounts.map((one) => ratioOf(quota.use(one).total, quota.limit(one))));
    return level >= entitledFrom || !policy.sharing
      ? ratio
      : borrowingRankOf(
          { pastUse: snapshot.pastUse(total), share: quota.limit(total), ratio },
          policy.sharing,
        );
  }
}
