import { PROGRESS_RECORD, USAGE_RECORDS } from '../api/usage-record.ts';
import { progressOf, type Spending } from '../metering/progress.ts';
import { accountOf, type Account } from '../quota/account.ts';
import { budgetPeriodAt, profileBudgeting } from '../quota/hours.ts';
import type { PolicySet } from '../quota/policy-set.ts';
import { indexerByName, type Indexer } from './indexer.ts';

/**
 * What each budget has spent, from the UsageRecord that tracks metering's progress. The leader writes it, and
 * every replica judges budgets by it.
 */
export class HoursIndex {
  /** Use before this, in seconds since the epoch, is in the records. */
  countedUntil?: number;
  #spent = new Map<string, { account: Account; period: Spending['period']; hours: bigint }>();

  readonly indexer: Indexer = indexerByName(
    (object) => {
      const record = USAGE_RECORDS.schema.parse(object);
      if (record.metadata.name !== PROGRESS_RECORD) return undefined;
      const { countedUntil, spent } = progressOf(record);
      return { countedUntil, spent, isDamaged: spent.length === 0 && Boolean(record.spec.progress?.spent) };
    },
    () => (this.countedUntil === undefined ? [] : [PROGRESS_RECORD]),
    (name, progress) => {
      if (name !== PROGRESS_RECORD) return;
      this.countedUntil = progress?.countedUntil;
      // Until the leader has worked them out again, the last figures stand, or every spent budget would open.
      if (progress?.isDamaged) return;
      this.setSpent(progress?.spent ?? []);
    },
  );

  setSpent(spent: readonly Spending[]): void {
    this.#spent = new Map(
      spent.map(({ consumer, resourceType, period, hours }) => {
        const account = accountOf(consumer, resourceType);
        return [account.key, { account, period, hours: BigInt(hours) }];
      }),
    );
  }

  /** The accounts that have spent any hours, in this period or the last. */
  accounts(): Account[] {
    return [...this.#spent.values()].map(({ account }) => account);
  }

  /** A figure for another period counts as nothing, so a budget renews on time without any write. */
  spent(account: Account, policies: PolicySet, now: number): bigint {
    const known = this.#spent.get(account.key);
    const policy = known && profileBudgeting(account.type, policies);
    const period = policy && budgetPeriodAt(policy, Math.floor(now / 1000));
    return period && known.period[0] === period.start && known.period[1] === period.end ? known.hours : 0n;
  }
}
