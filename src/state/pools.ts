import { NAMESPACE } from '../api/resource.ts';
import type { Account } from '../quota/account.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { poolsOf, shortfallsOf, type Balance, type Pool } from '../quota/shares.ts';
import type { GrantIndex } from './grants.ts';
import type { KindCaches } from './kind-caches.ts';
import type { PolicyCache } from './policy-cache.ts';
import type { PricingContexts } from './pricing-contexts.ts';

export interface PoolSources {
  kinds: KindCaches;
  contexts: PricingContexts;
  policyCache: PolicyCache;
  grants: GrantIndex;
}

/** The pools and departments of each sharing profile, and the shares in them. Finding them walks every namespace, so they are kept until one changes. */
export class Pools {
  readonly #known = new WeakMap<CompiledProfile, { version: string; pools: Map<string, Pool> }>();

  constructor(private readonly sources: PoolSources) {}

  of(profile: CompiledProfile): Pool[] {
    return [...this.#byKey(profile).values()];
  }

  sharesIn({ key, type }: Account): readonly Account[] {
    const profile = this.sources.policyCache.policies.profileOwning(type);
    return (profile && this.#byKey(profile).get(key)?.shares) ?? [];
  }

  #byKey(profile: CompiledProfile): Map<string, Pool> {
    const { kinds, contexts } = this.sources;
    const [known, version] = [this.#known.get(profile), kinds.versionsOf([NAMESPACE])];
    if (known?.version === version) return known.pools;
    const pools = new Map(poolsOf(profile, contexts.all()).map((pool) => [pool.account.key, pool]));
    this.#known.set(profile, { version, pools });
    return pools;
  }

  /** Where a profile's shares add up to more than their pool, at this time or later. */
  shortfalls(profile: CompiledProfile, now: number): Balance[] {
    const { grants, policyCache } = this.sources;
    const limitOf = (account: Account) => grants.limit(account, policyCache.policies, now);
    return this.of(profile).flatMap((pool) => shortfallsOf(pool, limitOf, now));
  }
}
