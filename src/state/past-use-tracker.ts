import type { Account } from '../quota/account.ts';
import type { PastUse } from '../quota/fair-order.ts';
import { PastUseMemory } from '../quota/past-use.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import type { View } from './view.ts';

/** Counts the past use of every share in a view, from when it is made. It has no timer, and does no I/O. */
export class PastUseTracker {
  /** One for each profile that has a `halfLife` above 0. By its name, which is also that of its total. */
  readonly memories = new Map<string, PastUseMemory>();
  #policies?: PolicySet;

  constructor(private readonly view: Pick<View, 'usage' | 'policies' | 'changes' | 'clock'>) {
    view.usage.sharing.useListeners.add(this.#noteUse);
    view.changes.listeners.add(this.#followPolicies);
    this.#followPolicies();
  }

  /** For a queue's snapshot. */
  readonly of: PastUse = (share) =>
    this.memories.get(share.type)?.of(share, this.view.clock.monotonic()) ?? 0;

  stop(): void {
    this.view.usage.sharing.useListeners.delete(this.#noteUse);
    this.view.changes.listeners.delete(this.#followPolicies);
  }

  readonly #noteUse = (share: Account): void => {
    const { usage, clock } = this.view;
    this.memories.get(share.type)?.setUse(share, usage.sharing.use(share)?.total ?? 0n, clock.monotonic());
  };

  readonly #followPolicies = (): void => {
    const { policies, usage, clock } = this.view;
    if (policies === this.#policies) return;
    this.#policies = policies;
    const halfLives = new Map(
      policies.chargingProfiles.flatMap(({ name, sharing }) =>
        sharing?.halfLife ? [[name, sharing.halfLife]] : [],
      ),
    );
    for (const name of this.memories.keys()) if (!halfLives.has(name)) this.memories.delete(name);
    for (const [name, halfLife] of halfLives) {
      const memory = this.memories.get(name);
      if (memory) memory.setHalfLife(halfLife, clock.monotonic());
      else this.memories.set(name, new PastUseMemory(halfLife, clock.monotonic()));
    }
    for (const { account } of usage.sharing.uses.values()) this.#noteUse(account);
  };
}
