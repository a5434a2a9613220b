import { DAY } from '../../api/calendar.ts';
import type { JobsRecorded } from '../../api/job-record.ts';
import { canonicalJson } from '../../api/text.ts';
import { mayBeMissing, type Entry } from '../../history/backlog.ts';
import { EvictionNotes } from '../../history/eviction-notes.ts';
import { BOUNDS, type Handover } from '../../history/part.ts';
import type { RecentJobs } from '../../history/recent.ts';
import { adoptRunNotes, notesOfUnwritten, runNotesOf } from '../../history/run-notes.ts';
import { hasCode, ignoreCodes } from '../../kube/api-error.ts';
import { backoff } from '../../kube/clock.ts';
import type { BlindSpot } from '../../metering/progress.ts';
import type { JobWatch } from '../../state/job-watch.ts';
import type { Controller, LeaderContext, Result } from '../controller.ts';
import { append, unwritten } from './appending.ts';
import { Archive, lastNumberOf, LONGEST_RETRY } from './archive.ts';
import { deleteExpired, expiredBy, oldestWrite, trim, type Expired } from './upkeep.ts';

/** The least time between two batches, in milliseconds. The cause of an eviction is lost with its leader, so it goes sooner. */
const BATCH_INTERVAL = { rows: 5000, eviction: 1000 };
/** A row waits for this many seconds, since the watch can show an evicted pod gone before its eviction is answered. */
const SETTLING = 2;
/** This many milliseconds after a gap the parts are read again, so that summaries get the rows that standbys added. */
const AFTER_GAP = 15_000;
/** How soon a CRD that is installed later is noticed, in milliseconds. */
const WITHOUT_CRD = 10_000;

/** Writes the units that end into JobRecords. docs/reference/job-history.md explains why none is lost or written twice. */
export class JobRecorder implements Controller {
  readonly name = 'job-history';
  readonly minInterval = 250;
  /** Absent until the JobRecords have been read. */
  recent?: RecentJobs;
  /** Called when `recent` has changed. */
  onRecent?: () => void;
  readonly #evictions = new EvictionNotes();
  #archive?: Archive;
  /** What was seen before this, in seconds since the epoch, other leaders have dealt with. */
  #inheritedUntil = 0;
  /** The same, as the Lease had it at the election. */
  readonly #leaseUntil?: number;
  #hasNewEviction = false;
  #failures = 0;
  // These three are on the monotonic clock.
  #rereadAt = Infinity;
  #wroteAt = -Infinity;
  #retryAt = -Infinity;

  constructor(
    private readonly leader: LeaderContext,
    private readonly jobs: JobWatch,
    private readonly daysKept: number,
    private readonly bounds = BOUNDS,
  ) {
    this.#leaseUntil = jobs.recorded?.until;
  }

  watch(wake: () => void): void {
    this.jobs.onChange = wake;
  }

  /** For one pod of a unit that Berth has evicted. */
  noteEviction(uid: string, reason: string): void {
    this.#evictions.add({ uid, reason, at: this.jobs.now });
    this.#hasNewEviction = true;
    this.jobs.onChange?.();
  }

  /** What to put on the Lease. It moves with time alone while there is nothing to write. */
  progress(): JobsRecorded | undefined {
    const { jobs } = this;
    if (this.#archive && this.#unobserved.length + jobs.backlog.dropped.length === 0)
      jobs.recorded = {
        until: this.#recordedUntil(jobs.backlog.entries),
        part: this.#lastNumber,
        gap: this.#archive.lastGaps,
      };
    return jobs.recorded;
  }

  async reconcile(): Promise<Result> {
    const { clock } = this.leader.view;
    if (this.jobs.startedAt === undefined) return {};
    if (clock.monotonic() < this.#retryAt) return { requeueAfter: this.#retryAt - clock.monotonic() };
    if (clock.monotonic() >= this.#rereadAt) [this.#archive, this.#rereadAt] = [undefined, Infinity];
    try {
      const archive = (this.#archive ??= await this.#open());
      if (!archive) return { requeueAfter: WITHOUT_CRD };
      const interval = this.#hasNewEviction ? BATCH_INTERVAL.eviction : BATCH_INTERVAL.rows;
      const rest = this.#wroteAt + interval - clock.monotonic();
      if (rest > 0 || this.leader.signal.aborted) return { requeueAfter: rest };
      await this.#writeBatch(archive);
      await trim(archive, this.bounds, this.leader.signal);
      this.#failures = 0;
      if (this.jobs.backlog.entries.size > 0 || this.#rereadAt < Infinity) return { requeueAfter: 1000 };
      const untilExpiry = oldestWrite(archive) + this.daysKept * DAY + 1 - this.jobs.now;
      return untilExpiry < Infinity ? { requeueAfter: Math.min(untilExpiry, DAY) * 1000 } : {};
    } catch (error) {
      this.#archive = undefined;
      const wait = backoff(clock, 3 + this.#failures++, LONGEST_RETRY);
      this.#retryAt = clock.monotonic() + wait;
      if (hasCode(error, 404, 409)) return { requeueAfter: wait };
      throw error;
    }
  }

  /** A leader that steps down writes what it has, so that a successor which has only just started finds no gap. */
  async finish(): Promise<void> {
    try {
      if (this.#archive) await this.#writeBatch(this.#archive, true);
    } catch (error) {
      if (!hasCode(error, 404, 409)) this.leader.failures.report(this.name, error);
    }
  }

  async #open(): Promise<Archive | undefined> {
    const { jobs, leader } = this;
    const archive = await ignoreCodes(Archive.open(leader), 404);
    if (!archive) {
      this.#retryAt = leader.view.clock.monotonic() + WITHOUT_CRD;
      if (this.#failures++ === 0)
        leader.log.warn(
          "jobs are not recorded until the JobRecord CRD is installed; apply this release's CRDs",
        );
      return undefined;
    }
    const { recordedUntil, evictions = [], runs = [] } = archive.handover ?? {};
    const known = [recordedUntil, this.#leaseUntil].filter((time) => time !== undefined);
    // Where nothing has been recorded, the history begins with what this replica has seen.
    this.#inheritedUntil = known.length > 0 ? Math.max(...known) : (jobs.startedAt ?? 0);
    for (const note of evictions) this.#evictions.add(note);
    adoptRunNotes(runs, jobs.tracker, jobs.backlog.entries);
    this.recent = archive.recent;
    this.onRecent?.();
    return archive;
  }

  get #lastNumber(): number {
    return Math.max(this.#archive?.lastNumber ?? 0, this.jobs.recorded?.part ?? 0);
  }

  /** This replica's blind spots, as far as no leader has watched in its place or named them. */
  get #unobserved(): BlindSpot[] {
    const until = this.#inheritedUntil;
    return this.jobs.blindSpots
      .map(({ from, to }) => ({ from: Math.max(from, until), to }))
      .filter(({ from, to }) => from < to);
  }

  #recordedUntil(waiting: Iterable<Entry>): number {
    let until = this.jobs.observedUntil;
    for (const { seenAt } of waiting) until = Math.min(until, seenAt);
    return Math.max(until, this.#inheritedUntil);
  }

  /** Writes what is due. The last batch has every row, and says how far the leader has come even if that is all. */
  async #writeBatch(archive: Archive, isLast = false): Promise<void> {
    const { jobs } = this;
    const { backlog, tracker, now, blindSpots } = jobs;
    const [unobserved, dropped, entries] = [this.#unobserved, [...backlog.dropped], [...backlog.entries]];
    const isDue = ({ seenAt, seenIn }: Entry) => isLast || seenIn !== 'watch' || seenAt <= now - SETTLING;
    const due = entries.filter(isDue);
    const expired = expiredBy(archive, now - this.daysKept * DAY);
    const { meanwhile, handover } = this.#handovers(
      archive,
      entries.filter((one) => !isDue(one)),
      expired,
    );
    const mustWrite = this.#hasNewEviction || (isLast && archive.handover !== undefined);
    this.#hasNewEviction = false;

    const candidates = due.filter((entry) => mayBeMissing(entry, this.#inheritedUntil, unobserved));
    const fresh = await unwritten(archive, candidates, this.#inheritedUntil);
    const units = fresh.map((entry) => this.#evictions.explain(entry)).sort((a, b) => a.ended - b.ended);
    const hasNews = [units, unobserved, dropped, expired.parts].some(({ length }) => length > 0);
    if (mustWrite || hasNews || canonicalJson(handover.runs) !== canonicalJson(meanwhile.runs)) {
      const batch = { units, unobserved, dropped, handover, meanwhile, now, lastNumber: this.#lastNumber };
      if (unobserved.length > 0) this.#rereadAt = this.leader.view.clock.monotonic() + AFTER_GAP;
      await append(archive, batch, this.bounds);
      this.#wroteAt = this.leader.view.clock.monotonic();
    }

    backlog.remove(due);
    backlog.noteWritten(dropped);
    jobs.blindSpots = jobs.blindSpots.filter((spot) => !blindSpots.includes(spot));
    this.#evictions.forget(due, now, (uid) => tracker.has(uid));
    this.progress();
    await archive.addRecent(units);
    await deleteExpired(archive, expired);
    if (hasNews) this.onRecent?.();
  }

  /** What to hand on once a batch is stored, and while only some of it is. `later` are the entries that it leaves out. */
  #handovers(archive: Archive, later: readonly Entry[], expired: Expired) {
    const meanwhile = {
      ...(archive.handover ?? this.#firstHandover(archive)),
      evictions: this.#evictions.stored,
    };
    const handover = {
      ...meanwhile,
      recordedUntil: this.#recordedUntil(later),
      runs: [...runNotesOf(this.jobs.tracker), ...notesOfUnwritten(meanwhile.runs, later)],
      ...(expired.parts.length > 0 && {
        firstPart: lastNumberOf(expired.parts) + 1,
        expiredUntil: expired.until,
      }),
    };
    return { meanwhile, handover };
  }

  #firstHandover({ parts }: Archive): Handover {
    const since = Math.min(this.#inheritedUntil, this.jobs.startedAt ?? Infinity);
    const firstPart = parts[0]?.number ?? Math.max(1, this.#lastNumber);
    return { since, recordedUntil: this.#inheritedUntil, firstPart, evictions: [], runs: [] };
  }
}
