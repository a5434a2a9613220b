// A pod that is pinned may use only the nodes of one domain. Its keys say so, and all that goes by those then holds.
import { getOrCreate } from '../../api/collections.ts';
import type { Pausable } from '../../api/pausable.ts';
import type { Domain } from '../../devices/topology.ts';
import type { NodeNeed } from './need.ts';

type Keys = NodeNeed['keys'];

const PINNED_KEYS = new WeakMap<Keys, WeakMap<Domain, Keys>>();

export const unpinnedKeysOf = ({ pinned, keys }: NodeNeed): Keys => pinned?.keys ?? keys;

export function pin(need: NodeNeed, domain: Domain | undefined): void {
  const keys = unpinnedKeysOf(need);
  need.pinned = domain && { domain, keys };
  need.keys = domain
    ? getOrCreate(
        getOrCreate(PINNED_KEYS, keys, () => new WeakMap()),
        domain,
        () => ({
          ...keys,
          eligibility: `${domain.id} ${keys.eligibility}`,
          whole: `${domain.id} ${keys.whole}`,
        }),
      )
    : keys;
}

export function pinnedCopy(need: NodeNeed, domain: Domain | undefined): NodeNeed {
  const copy = { ...need };
  pin(copy, domain);
  return copy;
}

/** Does some work with these pods pinned to a domain that they do not require, and then unpins them. */
export function* whilePinned<T>(
  needs: readonly NodeNeed[],
  domain: Domain | undefined,
  work: () => Pausable<T>,
): Pausable<T> {
  for (const need of needs) pin(need, domain);
  const result = yield* work();
  for (const need of needs) pin(need, undefined);
  return result;
}
