// The quota that waiting units keep, and how much of it a later unit may use meanwhile.
import { getOrCreate } from '../../api/collections.ts';
import type { Backfill } from '../../api/placement.ts';
import { larger, smaller } from '../../api/quantity.ts';
import type { Account } from '../../quota/account.ts';
import type { Charge } from '../../quota/price.ts';
import { termsFor, type Keeper, type Passer } from './passing.ts';

/** One or more units keep an account on the same terms. */
interface Entry {
  keeper: Keeper;
  /** What is left of the account once they have started. */
  spare: bigint;
  /** Set if it is kept only from the borrowers of this team. */
  fromBorrowersOf?: Account;
  /** The keys of those among them that have kept nodes by their turn. */
  seated: string[];
}

const areAlike = (a: Keeper, b: Keeper): boolean =>
  a.from === b.from &&
  a.onlyFrom === b.onlyFrom &&
  a.evictsBorrowers === b.evictsBorrowers &&
  a.isFirstBorrower === b.isFirstBorrower &&
  (!(a.evictsBorrowers || a.isFirstBorrower) || a.team?.key === b.team?.key);

export class KeptQuota {
  /** By the key of the account, and then of the team whose borrowers it is kept from, if only those. */
  readonly #entries = new Map<string, Map<string | undefined, Entry[]>>();

  keep(account: Account, entry: Entry): void {
    const byTeam = getOrCreate(this.#entries, account.key, () => new Map<string | undefined, Entry[]>());
    const all = getOrCreate(byTeam, entry.fromBorrowersOf?.key, (): Entry[] => []);
    const last = all.at(-1);
    if (!last || !areAlike(last.keeper, entry.keeper)) all.push(entry);
    else {
      last.spare = smaller(last.spare, entry.spare);
      last.seated.push(...entry.seated);
    }
  }

  /** The most of an account's `free` room that a unit may take. */
  roomFor(passer: Passer, account: Account, free: bigint): bigint {
    let room = free;
    for (const { keeper, spare } of room > 0n ? this.#keptFrom(passer, account) : [])
      if (spare < room && !termsFor(passer, keeper)) room = spare;
    return larger(0n, room);
  }

  /** Returns the terms on which a unit has taken this quota, and the units with nodes of their own that it was kept for. */
  take(passer: Passer, cost: readonly Charge[]): { terms: Backfill[]; passed: string[] } {
    const taken: ReturnType<KeptQuota['take']> = { terms: [], passed: [] };
    for (const { account, amount } of cost)
      for (const entry of this.#keptFrom(passer, account)) {
        const terms = termsFor(passer, entry.keeper);
        if (terms) taken.terms.push(terms);
        else entry.spare -= amount;
        taken.passed.push(...entry.seated);
      }
    return taken;
  }

  #keptFrom({ team, isBorrower }: Passer, { key }: Account): Entry[] {
    const byTeam = this.#entries.get(key);
    const fromAll = byTeam?.get(undefined) ?? [];
    const fromTeam = team && isBorrower ? byTeam?.get(team.key) : undefined;
    return fromTeam ? [...fromAll, ...fromTeam] : fromAll;
  }
}
