import { Index } from '../api/collections.ts';
import { parseAmount } from '../api/quantity.ts';
import { GRANTS, type ResourceGrant } from '../api/resource-grant.ts';
import { compareText } from '../api/text.ts';
import { accountOf, type Account } from '../quota/account.ts';
import { grantState } from '../quota/grant.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { Limit } from '../quota/quota-reader.ts';
import { indexerByName, type Indexer } from './indexer.ts';

interface Allowance {
  grant: ResourceGrant;
  account: Account;
  amount: bigint;
}

/** ResourceGrants, and the limits that they add up to. */
export class GrantIndex {
  readonly #byName = new Map<string, { grant: ResourceGrant; allowances: Allowance[] }>();
  readonly #byAccount = new Index<Allowance>();

  readonly indexer: Indexer = indexerByName(
    (object) => GRANTS.schema.parse(object),
    () => this.#byName.keys(),
    (name, grant) => {
      for (const old of this.#byName.get(name)?.allowances ?? [])
        this.#byAccount.delete(old.account.key, old);
      this.#byName.delete(name);
      if (!grant) return;
      const allowances = grant.spec.allowances.map(({ resourceType, amount }) => ({
        grant,
        account: accountOf(grant.spec.consumer, resourceType),
        amount: parseAmount(amount),
      }));
      this.#byName.set(name, { grant, allowances });
      for (const allowance of allowances) this.#byAccount.add(allowance.account.key, allowance);
    },
  );

  get(name: string): ResourceGrant | undefined {
    return this.#byName.get(name)?.grant;
  }

  all(): ResourceGrant[] {
    return [...this.#byName.values()].map(({ grant }) => grant);
  }

  /** Every account that a grant names, active or not. */
  accounts(): Account[] {
    return [...this.#byName.values()].flatMap(({ allowances }) => allowances.map(({ account }) => account));
  }

  /** Whether any grant names the account, active or not. */
  hasGrantFor(account: Account): boolean {
    return this.#byAccount.has(account.key);
  }

  /**
   * An account's limit. It is computed on each call, so grants start and expire on time without any watch
   * event.
   */
  limit(account: Account, policies: PolicySet, now: number): Limit {
    const grants = this.#byAccount
      .get(account.key)
      .filter(({ grant }) => grantState(grant, policies, now).reason === 'GrantActive')
      .map(({ grant, amount }) => ({ name: grant.metadata.name, amount }))
      .sort((a, b) => compareText(a.name, b.name));
    return { amount: grants.reduce((sum, { amount }) => sum + amount, 0n), grants };
  }
}
