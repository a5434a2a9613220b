import type { AllowanceBucket, BucketStatus } from '../api/allowance-bucket.ts';
import { messageOf } from '../api/object.ts';
import { ApiError } from '../kube/api-error.ts';
import { backoff, sleep } from '../kube/clock.ts';
import { describeAccount, type Account } from '../quota/account.ts';
import { obstacleTo, type Obstacle } from '../state/obstacle.ts';
import { BlockKeeper } from './block-keeper.ts';
import type { Census } from './census.ts';
import { BucketDraft } from './draft.ts';
import type { Hold } from './hold.ts';
import { missingBucket, see, type SeenBucket } from './seen-bucket.ts';
import { HOLD_TIME } from './settling.ts';
import type { Surroundings } from './store.ts';
import { FITS, verdictOn, type Verdict } from './verdict.ts';
import { Waiter, type Submission } from './waiter.ts';

/** One replica's turn-taking on one bucket: waiting requests share a write, and each write is conditional. */
export class BucketWriter {
  seen = missingBucket(0);
  readonly blocks: BlockKeeper;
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
    private readonly census: Census,
  ) {
    this.blocks = new BlockKeeper(around);
  }

  get idle(): boolean {
    return !this.#running && this.#waiting.size === 0;
  }

  obstacle(): Obstacle | undefined {
    return obstacleTo(this.around.view, this.account.type, this.seen.watermarks);
  }

  draft(): BucketDraft {
    const { view, replica } = this.around;
    const known = { replica, withdrawn: this.#withdrawn, ownBlock: this.blocks.current, census: this.census };
    return new BucketDraft(view, this.account, this.seen, known);
  }

  observe(bucket: AllowanceBucket): void {
    this.#see(see(this.seen, bucket, this.around.view.clock.monotonic()));
  }

  observeDeletion(version: number): void {
    this.#see(version >= this.seen.version ? missingBucket(version) : this.seen);
  }

  /** Answers `fits` only once the hold is stored, or covered by a block that is; for a dry run, without either. */
  async submit(submission: Submission): Promise<Verdict> {
    const { hold, dryRun } = submission;
    if (!dryRun && this.#takeAtOnce(hold)) return FITS;
    return new Promise((resolve) => {
      const waiter: Waiter = new Waiter(submission, this.around.view.clock, this.#outOfTime, (verdict) => {
        this.#waiting.delete(waiter);
        if (waiter.sent && verdict !== FITS) this.withdraw(hold.id);
        resolve(verdict);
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

  /** Admits from this replica's block if all of it would fit, by a sum that is too high and takes no walk over the holds. */
  #takeAtOnce(hold: Hold): boolean {
    if (!this.blocks.current || this.obstacle()) return false;
    const { view } = this.around;
    const limit = view.limit(this.account).amount;
    const live = view.usage.tally(this.account)?.total ?? 0n;
    return live + this.seen.setAside <= limit && this.blocks.take(hold, limit);
  }

  #see(seen: SeenBucket): void {
    this.seen = seen;
    this.blocks.observe(seen);
    if (this.blocks.owes(seen) && seen.blocks.some(({ block }) => block.recalled)) this.write();
    else this.wake();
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
    const { stored } = this.seen;
    const obstacle = this.obstacle();
    if (obstacle) {
      this.#writeWanted = false;
      for (const waiter of this.#waiting) waiter.delay(verdictOn(obstacle));
      if (stored && this.blocks.owes(this.seen))
        this.#adopt(await this.#send(stored, this.blocks.handBack(this.seen, this.#withdrawn)));
      return;
    }
    const draft = this.draft();
    const admitted = [...this.#waiting].filter((waiter) => this.#consider(waiter, draft));
    if (admitted.length === 0 && !this.#writeWanted && !this.blocks.owes(this.seen)) return;
    if (stored) await this.#commit(stored, draft, admitted);
    else this.#adopt(await this.around.store.create(this.account));
  }

  /** Answers the waiter or leaves it waiting; or says that its hold, now in the draft, needs a write. */
  #consider(waiter: Waiter, draft: BucketDraft): boolean {
    const { hold, dryRun } = waiter;
    const verdict = draft.judge(hold, dryRun);
    if (verdict.outcome === 'wait') {
      waiter.delay(verdict);
      if (dryRun) return false;
      this.blocks.noteTightness();
      if (draft.recall()) this.#writeWanted = true;
      return false;
    }
    if (verdict === FITS && !dryRun) {
      waiter.resume();
      draft.add(hold);
      if (!this.blocks.take(hold, draft.limit)) return true;
    }
    waiter.answer(verdict);
    return false;
  }

  async #commit(stored: AllowanceBucket, draft: BucketDraft, admitted: Waiter[]): Promise<void> {
    const { clock } = this.around.view;
    const started = clock.monotonic();
    for (const waiter of admitted) waiter.sent = true;
    this.#writeWanted = false;
    const taken = admitted[0] && this.blocks.renew(this.seen, draft, admitted[0].hold.amount);
    const written = await this.#send(stored, draft.status(taken?.block ?? this.blocks.kept));
    if (written) for (const waiter of admitted) waiter.answer(FITS);
    if (written && taken) this.blocks.current = taken;
    this.#adopt(written);
    if (this.seen.holds.some(({ hold }) => this.#withdrawn.has(hold.id))) this.write();
    // The winner needs no read before its next write, so without a pause it would win every race.
    if (written && this.#waiting.size > 0 && !this.blocks.kept)
      await sleep(clock, pauseAfter(clock.monotonic() - started, clock.random()));
  }

  async #send(stored: AllowanceBucket, status: BucketStatus): Promise<AllowanceBucket | undefined> {
    const written = await this.around.store.write(stored, status);
    this.around.onWrite(written ? 'stored' : 'conflict');
    return written;
  }

  #adopt(written: AllowanceBucket | undefined): void {
    this.#failure = undefined;
    this.#mustRead = !written;
    if (written) this.observe(written);
    else this.wake();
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

  readonly #outOfTime = (): Verdict =>
    this.#failure
      ? { outcome: 'fault', message: this.#failure.message }
      : {
          outcome: 'wait',
          message: `ran out of time waiting to write the bucket of ${describeAccount(this.account)}`,
        };
}

/** Up to three times as long as the write took, and never so long that one slow write stalls the next. */
const pauseAfter = (duration: number, chance: number): number => Math.min(duration * 3, 200) * chance;
