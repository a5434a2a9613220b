import { isDeepStrictEqual } from 'node:util';
import { DAY, monthsBefore, secondsOf, utcMonthAt, utcMonths } from '../../api/calendar.ts';
import { hasCode } from '../../kube/api-error.ts';
import { TokenBucket } from '../../kube/token-bucket.ts';
import { Disputes } from '../../metering/disputes.ts';
import { withGap } from '../../metering/gaps.ts';
import { ALL_PARTS } from '../../metering/journal.ts';
import { hasUnfinishedTakeover, resumed, stoppedProfiles, type Progress } from '../../metering/progress.ts';
import { accrued, partOfRecord, recordOf } from '../../metering/record.ts';
import type { DeviceUse } from '../../metering/usage-row.ts';
import type { Meter } from '../../state/meter.ts';
import type { Controller, LeaderContext, Result } from '../controller.ts';
import { BudgetKeeper } from './budget-keeper.ts';
import { addFinishedPods } from './finished-pods.ts';
import { RecordStore } from './record-store.ts';

/** How often the progress record is written, in seconds. It is the most that an outage of every replica can lose beyond its own length. */
export const HEARTBEAT = 60;
/**
 * A new leader starts with this interval, and doubles it. Replicas mostly start around a change of leader, and one can
 * take over without a gap only if the progress record has been written since it started.
 */
const FIRST_HEARTBEAT = 5;
const RECORD_WRITES = { burst: 8, perSecond: 1 };
/** How often budgets are checked for having run out, in seconds. */
const BUDGET_CHECK = 2;
/** After a conflict with another leader, or while a record is ahead of the clock. */
const RETRY = { requeueAfter: 3000 };

/**
 * Writes the journal into UsageRecords. The journal is split into parts, each with one record a month.
 * docs/metering.md explains why no second counts twice.
 */
export class UsageRecorder implements Controller {
  readonly name = 'metering';
  readonly minInterval = 250;
  readonly #store: RecordStore;
  readonly #budgets: BudgetKeeper;
  readonly #writes = new TokenBucket(RECORD_WRITES);
  /** For each part with changes that its record lacks: the time of the first. */
  readonly #changedAt = new Map<number, number>();
  /** Absent where nothing has ever been metered. */
  #progress?: Progress;
  /** The `#meterState` when the progress record was read. If that changes, the record must be read again. */
  #readFor?: string;
  /** By row: the time that is left out because a former leader may have counted it under another row. */
  #disputed: ReadonlyMap<string, { to: number }> = new Map();
  #staleParts: readonly number[] = [];
  #day?: number;
  /** Whether every record is to be written at once, as after taking over. */
  #isNew = false;
  #heartbeat = FIRST_HEARTBEAT;
  #heartbeatAt = -Infinity;
  #checkedBudgetsAt = -Infinity;

  constructor(
    private readonly leader: LeaderContext,
    private readonly meter: Meter,
    private readonly monthsKept: number,
  ) {
    this.#store = new RecordStore(leader.client);
    this.#budgets = new BudgetKeeper(leader.view, meter, this.#store);

    meter.journal.listeners.add(this.#onChange);
  }

  inputs(): unknown[] {
    return [this.leader.view.policies, this.#meterState];
  }

  async reconcile(): Promise<Result> {
    try {
      if (this.meter.isCurrent && (await this.#round()) === RETRY) return RETRY;
    } catch (error) {
      if (hasCode(error, 409)) return RETRY;
      throw error;
    }
    // Use accrues with time alone, and records expire even where nothing is metered any more.
    if (this.#isMetering || this.#readFor !== this.#meterState || !this.meter.isCurrent)
      return { requeueAfter: 0 };
    return this.#progress ? { requeueAfter: HEARTBEAT * 1000 } : {};
  }

  /** A leader that steps down writes what it has, so that a successor which has only just started finds no gap. */
  async finish(): Promise<void> {
    try {
      const progress = this.#progress;
      if (
        !progress ||
        this.#staleParts.length > 0 ||
        this.#readFor !== this.#meterState ||
        !this.meter.isCurrent ||
        progress.profiles.length === 0
      )
        return;
      const { observedUntil } = this.meter;
      await this.#writeParts(progress, [...this.#changedAt.keys()], observedUntil);
      await this.#advance(progress);
    } catch (error) {
      if (!hasCode(error, 409)) this.leader.failures.report(this.name, error);
    } finally {
      this.meter.journal.listeners.delete(this.#onChange);
    }
  }

  get #isMetering(): boolean {
    return this.meter.meteredSince.size > 0 || Boolean(this.#progress?.profiles.length);
  }

  get #meterState(): string {
    return [this.meter.restarts, this.meter.lostUntil].join();
  }

  readonly #onChange = (change: DeviceUse & { part: number; at: number }): void => {
    this.#markChanged([change.part], change.at);
    this.#budgets.note(change);
  };

  #markChanged(parts: readonly number[], at: number): void {
    for (const part of parts) this.#changedAt.set(part, Math.min(at, this.#changedAt.get(part) ?? at));
  }

  async #round(): Promise<typeof RETRY | undefined> {
    if (this.#readFor !== this.#meterState) await this.#takeOver();
    if (!this.#progress) return;
    await this.#noteGaps(this.#progress);
    const progress = this.#progress;
    const now = this.meter.observedUntil;
    if (now < progress.countedUntil) return;
    if (!(await this.#writeParts(progress, this.#staleParts, now))) return;
    this.#staleParts = [];
    const isNew = this.#isNew;
    this.#isNew = false;

    const day = Math.floor(now / DAY);
    const isMetering = this.#isMetering;
    // Each record is written once a day, and so also at the end of its month.
    if (isMetering && day !== this.#day) this.#markChanged(ALL_PARTS, day * DAY);
    const isNewDay = day !== this.#day;
    this.#day = day;

    const loadsBudgets = this.#budgets.needsLoading();
    if (loadsBudgets) this.#markChanged(ALL_PARTS, now);
    // A part that is written goes to the end of the map, so none waits for ever.
    const due = [...this.#changedAt.keys()].filter(
      () => isNew || loadsBudgets || this.#writes.tryTake(this.leader.view.clock.monotonic()),
    );
    const areWritten = await this.#writeParts(progress, due, now);
    // After the clock has gone back a record can be ahead of it, and a budget would count those seconds twice.
    if (loadsBudgets && areWritten) await this.#budgets.load(now, progress.spent);
    if (isMetering && (isNew || loadsBudgets || this.#isProgressDue(progress, now)))
      await this.#advance(progress);
    if (isNewDay) await this.#expire(this.#progress, now);
    return loadsBudgets && !areWritten ? RETRY : undefined;
  }

  /**
   * Deletes the records that are older than `monthsKept`. It goes one month at a time, so that a clock which
   * is years ahead cannot delete them all.
   */
  async #expire(progress: Progress, now: number): Promise<void> {
    const second = utcMonthAt(Math.max(progress.keptSince, progress.since)).end;
    const oldest = utcMonthAt(Math.min(second, monthsBefore(now, this.monthsKept).start));
    if (oldest.start <= progress.since) return;
    if (oldest.start > progress.keptSince)
      await this.#writeProgress({ ...progress, keptSince: oldest.start });
    await this.#store.deleteBefore(oldest);
  }

  #isProgressDue(progress: Progress, now: number): boolean {
    if (now >= this.#heartbeatAt || !isDeepStrictEqual(this.#profiles(progress), progress.profiles))
      return true;
    if (now - this.#checkedBudgetsAt < BUDGET_CHECK) return false;
    this.#checkedBudgetsAt = now;
    return this.#budgets.hasCrossed(progress.spent);
  }

  /**
   * Resumes from the stored progress record. Gaps are written before anything is counted across them, and
   * that write also makes any later one by a former leader conflict.
   */
  async #takeOver(): Promise<void> {
    const { meter } = this;
    const state = this.#meterState;
    const stored = await this.#store.readProgress();
    const { progress, missed } = resumed(stored, meter);
    this.#progress = undefined;
    this.#budgets.forget();
    if (progress && (progress.profiles.length > 0 || meter.meteredSince.size > 0)) {
      await this.#writeProgress(progress);
      await addFinishedPods(this.leader, meter, missed);
      await this.#leaveOutDisputed(progress, stored !== undefined && hasUnfinishedTakeover(stored));
      this.#markChanged(ALL_PARTS, progress.countedUntil);
    } else this.#progress = progress;
    this.#readFor = state;
    this.#isNew = true;
  }

  async #leaveOutDisputed(progress: Progress, wasInterrupted: boolean): Promise<void> {
    const disputes = new Disputes(this.meter.journal, progress.countedUntil, wasInterrupted);
    for (const month of utcMonths(progress.countedUntil, this.meter.observedUntil))
      await this.#store.forEachOf(month, (record, name) => {
        disputes.addRecord(record, partOfRecord(name));
      });
    const disputed = disputes.find();
    let { gaps } = progress;
    const uncounted = [...disputed.values(), ...disputes.skipped()];
    for (const { from, to } of uncounted) gaps = withGap(gaps, from, to, 'NotWatching');
    if (uncounted.length > 0) await this.#writeProgress({ ...progress, gaps });
    this.#disputed = disputed;
    this.#staleParts = [...disputes.staleParts];
  }

  /** Stores the gaps that the meter has seen, and one for each month that has lost a record. */
  async #noteGaps(progress: Progress): Promise<void> {
    const { meter } = this;
    let { gaps } = progress;
    for (const { from, to, reason, profile } of meter.gaps)
      gaps = withGap(gaps, secondsOf(from), secondsOf(to), reason, profile);
    const months = this.#store.monthsWithLoss;
    for (const { start, end } of months)
      gaps = withGap(gaps, start, Math.min(end, meter.observedUntil), 'RecordsLost');
    if (!isDeepStrictEqual(gaps, progress.gaps)) await this.#writeProgress({ ...progress, gaps });
    if (months.length > 0) await this.#store.replaceLost();
  }

  /** One part that fails holds up no other. Returns whether they are all counted up to `until`. */
  async #writeParts(progress: Progress, parts: readonly number[], until: number): Promise<boolean> {
    const changes = parts.map((part) => [part, this.#changedAt.get(part) ?? until] as const);
    for (const part of parts) this.#changedAt.delete(part);
    const failures: unknown[] = [];
    let areWritten = true;
    for (const [part, changedAt] of changes) {
      let isWritten = false;
      try {
        isWritten = await this.#writePart(progress, part, until);
      } catch (error) {
        failures.push(error);
      }
      if (!isWritten) this.#markChanged([part], changedAt);
      areWritten &&= isWritten;
    }
    if (failures.length > 0) throw failures[0];
    return areWritten;
  }

  /** Each record is read afresh, so a write whose reply was lost is never counted again. */
  async #writePart(progress: Progress, part: number, until: number): Promise<boolean> {
    const { meter } = this;
    const userKinds = this.leader.view.policies.meteringProfiles.flatMap((policy) => policy.userKinds);
    // Nobody knows since when a profile has been metered, if that began while no leader was watching.
    const journalFrom = (profile: string, key: string) =>
      Math.max(
        meter.lostUntil,
        this.#disputed.get(key)?.to ?? 0,
        progress.profiles.some(({ name }) => name === profile) ? 0 : meter.startedAt,
      );
    for (const month of utcMonths(Math.min(progress.countedUntil - 1, until), until)) {
      const old = await this.#store.readTotals(month, part);
      if (!meter.isCurrent || this.#readFor !== this.#meterState || !old || old.countedUntil > until)
        return false;
      const next = accrued(old, {
        progress,
        timelines: meter.journal.timelinesOf(part),
        journalFrom,
        userKinds,
        until,
      });
      if (this.#store.unfenced.has(part) || !isDeepStrictEqual(next.rows, old.rows))
        await this.#store.writeTotals(recordOf(next, part));
    }
    this.#store.unfenced.delete(part);
    return true;
  }

  /** A profile that is no longer metered stays until its last use is in the records. */
  #profiles({ profiles }: Progress): Progress['profiles'] {
    const current = this.leader.view.policies.meteringProfiles.map(({ name, profile }) => ({
      name,
      timeZone: profile.spec.metering?.timeZone ?? 'UTC',
    }));
    const former = profiles.filter(
      ({ name }) => this.#changedAt.size > 0 && !current.some((one) => one.name === name),
    );
    return [...current, ...former];
  }

  /**
   * Writes the progress record, with `countedUntil` moved up to the first change that some record still
   * lacks.
   */
  async #advance(progress: Progress): Promise<void> {
    const { meter } = this;
    this.#markChanged(
      await this.#store.changedByOthers(utcMonthAt(meter.observedUntil)),
      progress.countedUntil,
    );
    if (!meter.isCurrent || this.#readFor !== this.#meterState) return;
    const now = meter.observedUntil;
    const { policies } = this.leader.view;
    const kinds = policies.meteringProfiles.flatMap(
      ({ profile }) => profile.spec.consumers?.map(({ kind }) => kind) ?? 'Namespace',
    );
    // A day that has begun since this round did has yet to be marked.
    const endOfDay = ((this.#day ?? 0) + 1) * DAY;
    await this.#writeProgress({
      ...progress,
      ...stoppedProfiles(progress, meter, (name) => policies.profiles.some((one) => one.name === name), now),
      countedUntil: Math.max(progress.countedUntil, Math.min(now, endOfDay, ...this.#changedAt.values())),
      profiles: this.#profiles(progress),
      consumerKinds: [...new Set([...progress.consumerKinds, ...kinds])],
      spent: this.#budgets.spent() ?? progress.spent,
    });
    this.#heartbeatAt = now + this.#heartbeat;
    this.#heartbeat = Math.min(2 * this.#heartbeat, HEARTBEAT);
  }

  async #writeProgress(progress: Progress): Promise<void> {
    try {
      await this.#store.writeProgress(progress);
      this.#progress = progress;
    } catch (error) {
      // Whatever is stored now must be read again.
      this.#readFor = undefined;
      throw error;
    }
  }
}
