import { NAMESPACE } from '../api/resource.ts';
import type { Account } from '../quota/account.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { shareFaultsOf, type ShareFault } from '../quota/share-faults.ts';
import { parentsOf, type Parent } from '../quota/shares.ts';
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
  readonly #known = new WeakMap<CompiledProfile, { version: string; parents: Parent[] }>();

  constructor(private readonly sources: PoolSources) {}

  of(profile: CompiledProfile): Parent[] {
    const { kinds, contexts } = this.sources;
    const [known, version] = [this.#known.get(profile), kinds.versionsOf([NAMESPACE])];
    if (known?.version === version) return known.parents;
    const parents = parentsOf(profile, contexts.all());
    this.#known.set(profile, { version, parents });
    return parents;
  }

  faults(policy: CompiledProfile, now: number): ShareFault[] {
    const { grants, policyCache } = this.sources;
    const { policies } = policyCache;
    const limitOf = (account: Account) => grants.limit(account, policies, now);
    return shareFaultsOf({ profile: policy.profile, parents: this.of(policy), policies, limitOf, now });
  }
}
