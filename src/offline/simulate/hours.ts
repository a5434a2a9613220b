// Counts what the budgets of hours have spent, as a leader's metering would.
import { SpendingTally } from '../../metering/spending.ts';
import { deviceUsesOf, type DeviceUse } from '../../metering/usage-row.ts';
import { budgetPeriodAt } from '../../quota/hours.ts';
import type { UsageEntry } from '../../quota/usage-entry.ts';
import type { SimulatedCluster } from './cluster.ts';

/** Every budget is whole when a replay begins. */
export class SimulatedHours {
  /** By uid. */
  readonly #uses = new Map<string, DeviceUse[]>();
  #tally?: SpendingTally;
  /** When the first budget renews, in seconds since the epoch. */
  renewsAt = Infinity;

  constructor(private readonly cluster: SimulatedCluster) {
    if (cluster.view.policies.budgetingProfiles.length === 0) return;
    this.#renew();
    cluster.view.usage.entryListeners.add((entry, isGone) => {
      this.#note(entry, isGone);
    });
  }

  /** Brings the view's figures up to now. */
  publish(): void {
    const { view, clock } = this.cluster;
    this.#catchUp();
    const spent = this.#tally?.spentAt(clock.time, (account) => view.quota.limit(account).amount);
    if (spent) view.hours.setSpent(spent);
  }

  #catchUp(): void {
    while (this.cluster.clock.time >= this.renewsAt) this.#renew(this.renewsAt);
  }

  /** A profile whose period goes on keeps what it has spent. */
  #renew(start = this.cluster.clock.time): void {
    const profiles = this.cluster.view.policies.budgetingProfiles;
    const tally = new SpendingTally(profiles, start);
    if (this.#tally) tally.carryOver(this.#tally);
    for (const use of [...this.#uses.values()].flat()) tally.change(use, start);
    this.#tally = tally;
    this.renewsAt = Math.min(...profiles.map((policy) => budgetPeriodAt(policy, start)?.end ?? Infinity));
  }

  #note({ uid, namespace, demand }: UsageEntry, isGone: boolean): void {
    const { view, clock } = this.cluster;
    this.#catchUp();
    const context = view.contexts.of(namespace);
    const uses = context && !isGone ? deviceUsesOf(namespace, demand, context) : [];
    for (const { row, devices } of this.#uses.get(uid) ?? [])
      this.#tally?.change({ row, devices: -devices }, clock.time);
    for (const use of uses) this.#tally?.change(use, clock.time);
    if (uses.length > 0) this.#uses.set(uid, uses);
    else this.#uses.delete(uid);
  }
}
