import { Index } from '../api/collections.ts';
import { GRANTS, type ResourceGrant } from '../api/resource-grant.ts';
import { defaultAccountOf, isDefaultAccount, type Account } from '../quota/account.ts';
import { grantFault } from '../quota/grant.ts';
import { allowancesOf, datesOf, limitAt, type Allowance } from '../quota/limit.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { Limit } from '../quota/quota-reader.ts';
import { indexerByName, type Indexer } from './indexer.ts';

/** A limit, and the times between which no grant of it starts or ends. */
interface KnownLimit {
  limit: Limit;
  policies: PolicySet;
  from: number;
  until: number;
}

/** A create or an update of a grant, or without `next`, its deletion. */
export interface GrantEdit {
  name: string;
  next?: ResourceGrant;
}

const NO_LIMIT: Limit = limitAt([], 0);

/** ResourceGrants, and the limits that they add up to. */
export class GrantIndex {
  readonly #byName = new Map<string, { grant: ResourceGrant; allowances: Allowance[] }>();
  readonly #byAccount = new Index<Allowance>();
  /** By account key. The leader asks for thousands of limits a second. */
  readonly #known = new Map<string, KnownLimit>();

  readonly indexer: Indexer = indexerByName(
    (object) => GRANTS.schema.parse(object),
    () => this.#byName.keys(),
    (name, grant) => {
      const before = this.#byName.get(name)?.allowances ?? [];
      const allowances = grant ? allowancesOf(grant) : [];
      for (const old of before) this.#byAccount.delete(old.account.key, old);
      this.#byName.delete(name);
      if (grant) this.#byName.set(name, { grant, allowances });
      for (const allowance of allowances) this.#byAccount.add(allowance.account.key, allowance);
      for (const { account } of [...before, ...allowances]) {
        if (isDefaultAccount(account)) this.#known.clear();
        else this.#known.delete(account.key);
      }
    },
  );

  get(name: string): ResourceGrant | undefined {
    return this.#byName.get(name)?.grant;
  }

  all(): ResourceGrant[] {
    return [...this.#byName.values()].map(({ grant }) => grant);
  }

  /** Every account that a grant names, active or not. Those of defaults are among them. */
  accounts(): Account[] {
    return [...this.#byName.values()].flatMap(({ allowances }) => allowances.map(({ account }) => account));
  }

  /** When a grant first starts or ends after this time, or `Infinity`. */
  nextDate(after: number): number {
    return this.all()
      .flatMap(({ spec }) => [spec.notBefore ?? [], spec.notAfter ?? []].flat())
      .map((date) => Date.parse(date))
      .reduce((next, date) => (date > after ? Math.min(next, date) : next), Infinity);
  }

  /** Whether any grant of its own names the account, active or not. */
  hasGrantFor(account: Account): boolean {
    return this.#byAccount.has(account.key) && !isDefaultAccount(account);
  }

  /** The allowances of valid grants that bear on an account's limit, at any time: its own, and its default's. */
  allowances(account: Account, policies: PolicySet, edit?: GrantEdit): Allowance[] {
    const keys = [...new Set([account.key, defaultAccountOf(account).key])];
    const stored = keys.flatMap((key) => this.#byAccount.get(key));
    return [
      ...stored.filter(({ grant }) => grant.metadata.name !== edit?.name),
      ...(edit?.next ? allowancesOf(edit.next).filter((one) => keys.includes(one.account.key)) : []),
    ].filter(({ grant }) => grantFault(grant, policies) === undefined);
  }

  /** An account's limit. It depends on `now`, so grants start and expire on time without any watch event. */
  limit(account: Account, policies: PolicySet, now: number): Limit {
    // All that have no grant of their own share one entry, so tenants' user names cannot grow the cache.
    const { key } = this.#byAccount.has(account.key) ? account : defaultAccountOf(account);
    if (!this.#byAccount.has(key)) return NO_LIMIT;
    const known = this.#known.get(key);
    if (known?.policies === policies && known.from <= now && now < known.until) return known.limit;
    const allowances = this.allowances(account, policies);
    const dates = allowances.flatMap(datesOf);
    const limit = limitAt(allowances, now);
    this.#known.set(key, {
      limit,
      policies,
      from: Math.max(...dates.filter((date) => date <= now)),
      until: Math.min(...dates.filter((date) => date > now)),
    });
    return limit;
  }
}
