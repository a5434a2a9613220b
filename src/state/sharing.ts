import { Index } from '../api/collections.ts';
import { sharesOf, type Account } from '../quota/account.ts';
import type { Charge } from '../quota/price.ts';
import type { ChargeKey, Tally } from '../quota/tally.ts';
import { isDraClaim, isPod, type DraClaimEntry, type UsageEntry } from '../quota/usage-entry.ts';
import { setCharge, type Tallies } from './tallies.ts';

/** What the view keeps for profiles with `sharing`. No limit rests on it. */
export class SharingIndex {
  /** The use of each share: what the firm and preemptible objects of that team or department pay the pool. By its account's key. */
  readonly uses: Tallies = new Map();
  /** Called when a share's use may have changed, in the middle of an update to the view. They must not throw. */
  readonly useListeners = new Set<(share: Account) => void>();
  /** The preemptible pods that have left the queue and have not finished, and their DRA claims. */
  readonly preemptible = new Set<UsageEntry>();
  /** The DRA claims that serve a pod's extended resources, by its uid. */
  readonly servingClaims = new Index<DraClaimEntry>();
  readonly #lent: Tallies = new Map();

  use(share: Account): Tally | undefined {
    return this.uses.get(share.key)?.tally;
  }

  /** What preemptible objects hold in a pool's account. */
  lent(account: Account): bigint {
    return this.#lent.get(account.key)?.tally.total ?? 0n;
  }

  index(entry: UsageEntry, change: 'add' | 'delete'): void {
    const { preemptible, deferred, reservation } = entry.demand;
    const phase = isPod(entry) && entry.demand.withTerms?.phase;
    const hasEnded = phase === 'succeeded' || phase === 'failed';
    if (preemptible && !deferred && !reservation && !hasEnded) this.preemptible[change](entry);
    if (isDraClaim(entry) && entry.demand.servesPod !== undefined)
      this.servingClaims[change](entry.demand.servesPod, entry);
  }

  /** Replaces an object's charges. Its team may have changed while its pool has not, so the old ones all go first. */
  recharge({ demand }: UsageEntry, key: ChargeKey, before: Iterable<Charge>, after: Iterable<Charge>): void {
    const note = (account: Account, amount: bigint) => {
      for (const share of sharesOf(account)) {
        setCharge(this.uses, share, key, amount);
        for (const listener of this.useListeners) listener(share);
      }
      if (account.shared && demand.preemptible) setCharge(this.#lent, account, key, amount);
    };
    for (const { account } of before) note(account, 0n);
    for (const { account, amount } of after) note(account, amount);
  }
}
