import { isDeepStrictEqual } from 'node:util';
import { utcMonths, type Period } from '../api/calendar.ts';
import { getOrCreate } from '../api/collections.ts';
import { accountOf, type Account } from '../quota/account.ts';
import { budgetPeriodAt } from '../quota/hours.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import type { Timeline } from './journal.ts';
import type { Spending } from './progress.ts';
import { daysOf, OTHER_USERS, type Totals } from './record.ts';
import { rowOfKey, type DeviceUse, type UsageRow } from './usage-row.ts';

const HOUR = 3600;
/** Bounds the progress record. Those furthest from their limits are left out, and count as having spent nothing. */
const MAX_PUBLISHED = 20_000;
/** A name of more bytes than this counts as several, since tenants can make up users' names. */
const NAME_BYTES = 32;

const sizeOf = ({ consumer }: Account): number => Math.max(1, Buffer.byteLength(consumer.name) / NAME_BYTES);

/** One budget's spending. Its weighted device-seconds, in thousandths, are `fixed + rate * (time - start)`. */
interface RunningTotal {
  account: Account;
  period: Period;
  fixed: number;
  rate: number;
}

/** What each budget has spent in its period: the records' totals up to `start`, and the journal's after that. */
export class SpendingTally {
  readonly #running = new Map<string, RunningTotal>();
  readonly #budgets = new Map<string, { kind: string; type: string; period: Period }>();

  constructor(
    profiles: readonly CompiledProfile[],
    readonly start: number,
  ) {
    for (const policy of profiles) {
      const [kind, period] = [policy.profile.spec.metering?.budget?.consumer, budgetPeriodAt(policy, start)];
      if (kind && period) this.#budgets.set(policy.name, { kind, type: policy.profile.hoursType, period });
    }
  }

  /** The months of the records that it needs. */
  get months(): Period[] {
    const starts = [...this.#budgets.values()].map(({ period }) => period.start);
    return starts.length > 0 ? [...utcMonths(Math.min(...starts), this.start)] : [];
  }

  /** Whether it is for the same budgets and periods as one that was made now would be. */
  isFor(profiles: readonly CompiledProfile[], now: number): boolean {
    return isDeepStrictEqual(this.#budgets, new SpendingTally(profiles, now).#budgets);
  }

  addRecord(record: Totals): void {
    for (const row of record.rows) {
      const running = this.#of(row);
      if (!running) continue;
      const { firstDay, endDay } = running.period;
      for (const [day, seconds] of daysOf(record, row))
        if (day >= firstDay && day < endDay) running.fixed += seconds * row.weight;
    }
  }

  /**
   * A full record counts new users together, so their own budgets cannot be read back from it. Each then starts from
   * no less than it was last published with. Call it after the last `addRecord`.
   */
  raiseTo(published: readonly Spending[]): void {
    const periods = new Map(
      [...this.#running.values()]
        .filter(({ account, fixed }) => account.consumer.name === OTHER_USERS && fixed > 0)
        .map(({ account, period }) => [account.type, period]),
    );
    for (const {
      consumer,
      resourceType,
      period: [start, end],
      hours,
    } of published) {
      const period = periods.get(resourceType);
      if (period?.start !== start || period.end !== end) continue;
      const running = this.#totalOf(accountOf(consumer, resourceType), period);
      running.fixed = Math.max(running.fixed, hours * HOUR);
    }
  }

  /** Takes from an earlier tally what was spent before `start`, for the budgets whose period goes on. */
  carryOver(earlier: SpendingTally): void {
    for (const { account, period, fixed, rate } of earlier.#running.values())
      if (period.end > this.start)
        this.#totalOf(account, period).fixed += fixed + rate * (this.start - earlier.start);
  }

  /** Takes what a journal has from `start` to `now`. Later changes come through `change`. */
  addTimeline(timeline: Timeline, now: number): void {
    const row = rowOfKey(timeline.key);
    const running = this.#of(row);
    if (running) running.fixed += timeline.deviceSeconds(this.start, now) * row.weight;
    this.change({ row, devices: timeline.devicesAt(now) }, now);
  }

  change({ row, devices }: DeviceUse, at: number): void {
    const running = this.#of(row);
    if (!running) return;
    running.rate += devices * row.weight;
    running.fixed -= devices * row.weight * (at - this.start);
  }

  spentAt(now: number, limitOf: (account: Account) => bigint): Spending[] {
    const all = [...this.#running.values()]
      .map((one) => ({ ...one, hours: Math.floor((one.fixed + one.rate * (now - this.start)) / HOUR) }))
      .filter(({ hours }) => hours > 0);
    let published = all;
    if (all.reduce((sum, { account }) => sum + sizeOf(account), 0) > MAX_PUBLISHED) {
      let room = MAX_PUBLISHED;
      published = all
        .map((one) => ({ ...one, part: one.hours / Math.max(1, Number(limitOf(one.account))) }))
        .sort((a, b) => b.part - a.part)
        .filter(({ account }) => (room -= sizeOf(account)) >= 0);
    }
    return published.map(({ account: { consumer, type }, period, hours }) => ({
      consumer,
      resourceType: type,
      period: [period.start, period.end],
      hours,
    }));
  }

  #of({ resourceType, consumers }: UsageRow): RunningTotal | undefined {
    const budget = this.#budgets.get(resourceType);
    const consumer = consumers.find(({ kind }) => kind === budget?.kind);
    return budget && consumer && this.#totalOf(accountOf(consumer, budget.type), budget.period);
  }

  #totalOf(account: Account, period: Period): RunningTotal {
    return getOrCreate(this.#running, account.key, () => ({ account, period, fixed: 0, rate: 0 }));
  }
}
