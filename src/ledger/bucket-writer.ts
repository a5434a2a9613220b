import type { AllowanceBucket, BucketStatus } from '../api/allowance-bucket.ts';
import { messageOf } from '../api/object.ts';
import { ApiError } from '../kube/api-error.ts';
import { backoff, sleep, type Cancel } from '../kube/clock.ts';
import { describeAccount, type Account } from '../quota/account.ts';
import { obstacleTo, type Obstacle } from '../state/obstacle.ts';
import type { View } from '../state/view.ts';
import { BucketDraft } from './draft.ts';
import type { Hold } from './hold.ts';
import { missingBucket, see } from './seen-bucket.ts';
import { HOLD_TIME } from './settling.ts';
import type { LedgerStore } from './store.ts';
import { FITS, verdictOn, type Verdict } from './verdict.ts';

/** How long a request waits for holds to settle, or for the view to catch up, before it is told to retry. */
const PATIENCE = 1000;

export interface Surroundings {
  view: View;
  store: LedgerStore;
  onWrite(result: 'stored' | 'conflict' | 'failed'): void;
}

interface Waiter {
  hold: Hold;
  dryRun: boolean;
  /** Why it could not go on, when it was last judged. */
  blocked?: { verdict: Verdict; cancel: Cancel };
  /** Whether a write with its hold has been sent. */
  sent?: true;
  answer(verdict: Verdict): void;
}

/** One replica's turn-taking on one bucket: waiting requests share a write, and each write is conditional. */
export class BucketWriter {
  seen = missingBucket(0);
  readonly #waiting = new Set<Waiter>();
  readonly #withdrawn = new Map<string, number>();
  #running = false;
  #woken = false;
  #writeWanted = false;
  #mustRead = false;
  #failure?: { message: string; count: number };

  constructor(
    readonly account: Account,
    private readonly around: Surroundings,
  ) {}

  get idle(): boolean {
    return !this.#running && this.#waiting.size === 0;
  }

  obstacle(): Obstacle | undefined {
    return obstacleTo(this.around.view, this.account.type, this.seen.watermarks);
  }

  draft(): BucketDraft {
    return new BucketDraft(this.around.view, this.account, this.seen, this.#withdrawn);
  }

  observe(bucket: AllowanceBucket): void {
    this.seen = see(this.seen, bucket, this.around.view.clock.monotonic());
    this.wake();
  }

  observeDeletion(version: number): void {
    if (version >= this.seen.version) this.seen = missingBucket(version);
    this.wake();
  }

  /** Answers `fits` only after the hold is stored; for a dry run, without storing it. */
  submit(hold: Hold, dryRun: boolean, timeLeft: number): Promise<Verdict> {
    return new Promise((resolve) => {
      const waiter: Waiter = {
        hold,
        dryRun,
        answer: (verdict) => {
          if (!this.#waiting.delete(waiter)) return;
          cancel();
          waiter.blocked?.cancel();
          if (waiter.sent && verdict !== FITS) this.withdraw(hold.id);
          resolve(verdict);
        },
      };
      const cancel = this.around.view.clock.after(timeLeft, () => {
        waiter.answer(waiter.blocked?.verdict ?? this.#outOfTime());
      });
      this.#waiting.add(waiter);
      this.wake();
    });
  }

  /** Takes back the hold of a request that was refused. The id is remembered, as a lost write may yet land. */
  withdraw(id: string): void {
    const now = this.around.view.clock.monotonic();
    for (const [old, at] of this.#withdrawn) if (now - at > HOLD_TIME) this.#withdrawn.delete(old);
    this.#withdrawn.set(id, now);
    if (this.seen.holds.some(({ hold }) => hold.id === id)) this.write();
  }

  /** Writes the bucket once, creating it if need be, even if no request waits. */
  write(): void {
    this.#writeWanted = true;
    this.wake();
  }

  wake(): void {
    if (this.#waiting.size === 0 && !this.#writeWanted) return;
    this.#woken = true;
    if (!this.#running) void this.#run();
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#woken) {
      this.#woken = false;
      try {
        await this.#step();
      } catch (error) {
        await this.#recover(error);
      }
    }
    this.#running = false;
  }

  async #step(): Promise<void> {
    if (this.#mustRead) {
      const { version } = this.seen;
      const bucket = await this.around.store.read(this.account);
      this.#mustRead = false;
      if (bucket) this.observe(bucket);
      else this.observeDeletion(version);
    }
    const obstacle = this.obstacle();
    if (obstacle) {
      this.#writeWanted = false;
      for (const waiter of this.#waiting) this.#block(waiter, verdictOn(obstacle));
      return;
    }
    const draft = this.draft();
    const admitted = [...this.#waiting].filter((waiter) => this.#consider(waiter, draft));
    if (admitted.length === 0 && !this.#writeWanted) return;

    const { stored } = this.seen;
    if (stored) await this.#commit(stored, draft.status(), admitted);
    else this.#adopt(await this.around.store.create(this.account));
  }

  /** Adds the waiter's hold to the draft if it fits, and otherwise answers it or leaves it waiting. */
  #consider(waiter: Waiter, draft: BucketDraft): boolean {
    const verdict = draft.judge(waiter.hold);
    if (verdict.outcome === 'wait') this.#block(waiter, verdict);
    else if (verdict !== FITS || waiter.dryRun) waiter.answer(verdict);
    else {
      waiter.blocked?.cancel();
      waiter.blocked = undefined;
      draft.add(waiter.hold);
      return true;
    }
    return false;
  }

  async #commit(stored: AllowanceBucket, status: BucketStatus, admitted: Waiter[]): Promise<void> {
    const { clock } = this.around.view;
    const started = clock.monotonic();
    for (const waiter of admitted) waiter.sent = true;
    this.#writeWanted = false;
    const written = await this.around.store.write(stored, status);
    this.around.onWrite(written ? 'stored' : 'conflict');
    if (written) for (const waiter of admitted) waiter.answer(FITS);
    this.#adopt(written);
    if (this.seen.holds.some(({ hold }) => this.#withdrawn.has(hold.id))) this.write();
    // The winner needs no read before its next write, so without a pause it would win every race.
    if (written && this.#waiting.size > 0)
      await sleep(clock, pauseAfter(clock.monotonic() - started, clock.random()));
  }

  #adopt(written: AllowanceBucket | undefined): void {
    this.#failure = undefined;
    this.#mustRead = !written;
    if (written) this.observe(written);
    else this.wake();
  }

  #block(waiter: Waiter, verdict: Verdict): void {
    const giveUp = () => {
      waiter.answer(waiter.blocked?.verdict ?? verdict);
    };
    waiter.blocked = {
      verdict,
      cancel: waiter.blocked?.cancel ?? this.around.view.clock.after(PATIENCE, giveUp),
    };
  }

  async #recover(error: unknown): Promise<void> {
    this.around.onWrite('failed');
    const { count } = (this.#failure = { message: messageOf(error), count: (this.#failure?.count ?? 0) + 1 });
    this.#mustRead = true;
    this.#writeWanted = false;
    if (error instanceof ApiError && error.unauthorized) {
      for (const waiter of this.#waiting) waiter.answer(this.#outOfTime());
    }
    await sleep(this.around.view.clock, backoff(this.around.view.clock, count - 1, 1000));
    this.wake();
  }

  #outOfTime(): Verdict {
    if (this.#failure) return { outcome: 'fault', message: this.#failure.message };
    return {
      outcome: 'wait',
      message: `ran out of time waiting to write the bucket of ${describeAccount(this.account)}`,
    };
  }
}

/** Up to three times as long as the write took, and never so long that one slow write stalls the next. */
const pauseAfter = (duration: number, chance: number): number => Math.min(duration * 3, 200) * chance;
