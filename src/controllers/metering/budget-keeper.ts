import { lazy } from '../../api/collections.ts';
import { sleep } from '../../kube/clock.ts';
import { ALL_PARTS } from '../../metering/journal.ts';
import type { Spending } from '../../metering/progress.ts';
import { SpendingTally } from '../../metering/spending.ts';
import type { DeviceUse } from '../../metering/usage-row.ts';
import { accountOf } from '../../quota/account.ts';
import { isNearlySpent, isSpent } from '../../quota/hours.ts';
import type { Meter } from '../../state/meter.ts';
import type { View } from '../../state/view.ts';
import type { RecordStore } from './record-store.ts';

/** Knows, to the second, what each budget has spent. */
export class BudgetKeeper {
  #tally?: SpendingTally;
  /** How many of the journal's parts the tally has taken. */
  #partsTaken = 0;

  constructor(
    private readonly view: View,
    private readonly meter: Meter,
    private readonly store: RecordStore,
  ) {}

  get #isLoaded(): boolean {
    return this.#partsTaken === ALL_PARTS.length;
  }

  needsLoading(): boolean {
    const { budgetingProfiles } = this.view.policies;
    if (this.#tally?.isFor(budgetingProfiles, this.meter.observedUntil) === false) this.forget();
    return budgetingProfiles.length > 0 && !this.#isLoaded;
  }

  forget(): void {
    this.#tally = undefined;
    this.#partsTaken = 0;
  }

  /** Every record must have been counted up to `start`, and no further. */
  async load(start: number, published: readonly Spending[]): Promise<void> {
    this.forget();
    const tally = (this.#tally = new SpendingTally(this.view.policies.budgetingProfiles, start));
    for (const month of tally.months)
      await this.store.forEachOf(month, (record) => {
        tally.addRecord(record);
      });
    tally.raiseTo(published);
    for (const part of ALL_PARTS) {
      const { observedUntil } = this.meter;
      for (const timeline of this.meter.journal.timelinesOf(part)) tally.addTimeline(timeline, observedUntil);
      this.#partsTaken++;
      await sleep(this.view.clock, 0);
    }
  }

  note(change: DeviceUse & { part: number; at: number }): void {
    if (change.part < this.#partsTaken) this.#tally?.change(change, change.at);
  }

  /** Absent while it is not known. */
  spent(): Spending[] | undefined {
    const { view, meter } = this;
    if (view.policies.budgetingProfiles.length === 0) return [];
    return this.#isLoaded
      ? this.#tally?.spentAt(meter.observedUntil, (account) => view.quota.limit(account).amount)
      : undefined;
  }

  /**
   * Whether some budget has become nearly spent, or spent, since the figures were last published. Replicas
   * would answer creates wrongly until they are published again.
   */
  hasCrossed(published: readonly Spending[]): boolean {
    const keyOf = ({ consumer, resourceType, period }: Spending) =>
      `${accountOf(consumer, resourceType).key} ${period[0]}`;
    const stageOf = (hours: number, limit: bigint) =>
      [isNearlySpent, isSpent].filter((test) => test({ spent: BigInt(hours), limit })).length;
    const known = lazy(() => new Map(published.map((one) => [keyOf(one), one.hours])));
    return (this.spent() ?? []).some((one) => {
      const { amount: limit } = this.view.quota.limit(accountOf(one.consumer, one.resourceType));
      const stage = stageOf(one.hours, limit);
      return stage > 0 && stage !== stageOf(known().get(keyOf(one)) ?? 0, limit);
    });
  }
}
