import type { JobsRecorded } from '../../api/job-record.ts';
import type { Entry } from '../../history/backlog.ts';
import { EvictionNotes } from '../../history/eviction-notes.ts';
import { BOUNDS } from '../../history/part.ts';
import { hasCode } from '../../kube/api-error.ts';
import { backoff } from '../../kube/clock.ts';
import { MAX_SKEW } from '../../metering/progress.ts';
import type { JobWatch } from '../../state/job-watch.ts';
import type { LeaderContext } from '../controller.ts';
import { append, unwritten } from './appending.ts';
import { Archive, LONGEST_RETRY, type ArchiveContext } from './archive.ts';

/**
 * Runs on a standby. When the leader names a gap, this writes the rows that the standby saw in it. That is as safe as
 * a write by a former leader, and leaves what the leader hands on as it is.
 */
export class GapFiller {
  /** The end of the last gap that it has dealt with, in seconds since the epoch. */
  #filledUntil = 0;
  #failures = 0;
  /** On the monotonic clock. It is Infinity while it is at work. */
  #nextTryAt = -Infinity;

  constructor(
    private readonly context: ArchiveContext & Pick<LeaderContext, 'failures'>,
    private readonly jobs: JobWatch,
    private readonly bounds = BOUNDS,
  ) {}

  /** Call it with what each renewal of the Lease says. It never rejects. */
  async fill({ gap, part }: JobsRecorded): Promise<void> {
    const { clock } = this.context.view;
    if (!gap || gap.to <= this.#filledUntil || clock.monotonic() < this.#nextTryAt) return;
    const seen = [...this.jobs.backlog.entries].filter(
      ({ seenIn, seenAt }) =>
        seenIn === 'watch' && gap.from - MAX_SKEW <= seenAt && seenAt <= gap.to + MAX_SKEW,
    );
    this.#nextTryAt = Infinity;
    try {
      if (seen.length > 0) await this.#write(seen, part);
      [this.#filledUntil, this.#failures, this.#nextTryAt] = [gap.to, 0, -Infinity];
    } catch (error) {
      if (!hasCode(error, 404, 409)) this.context.failures.report('job-history', error);
      this.#nextTryAt = clock.monotonic() + backoff(clock, 3 + this.#failures++, LONGEST_RETRY);
    }
  }

  async #write(seen: readonly Entry[], lastNumber: number): Promise<void> {
    const archive = await Archive.open(this.context);
    const { handover } = archive;
    const evictions = new EvictionNotes();
    for (const note of handover?.evictions ?? []) evictions.add(note);
    const units = (await unwritten(archive, seen, Infinity)).map((entry) => evictions.explain(entry));
    if (!handover || units.length === 0) return;
    const batch = { units, unobserved: [], dropped: [], handover, meanwhile: handover };
    await append(archive, { ...batch, now: this.jobs.now, lastNumber }, this.bounds);
  }
}
