import type { AllowanceBucket, BucketStatus } from '../api/allowance-bucket.ts';
import { messageOf } from '../api/object.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import { ApiError } from '../kube/api-error.ts';
import { backoff, sleep } from '../kube/clock.ts';
import { requestedWait } from '../kube/retry-after.ts';
import { describeAccount, type Account } from '../quota/account.ts';
import { accountNotSynced, typeNotSynced, type NotSynced } from '../state/not-synced.ts';
import { BlockKeeper } from './block-keeper.ts';
import { missingBucket, withNewVersion, type CachedBucket } from './cached-bucket.ts';
import { BucketDraft } from './draft.ts';
import type { ExpiredBlockReclaimer } from './expired-blocks.ts';
import type { Hold } from './hold.ts';
import { PendingRequest, type BucketRequest } from './pending-request.ts';
import { HOLD_TIME } from './settling.ts';
import type { LedgerDeps } from './store.ts';
import { FITS, notSyncedVerdict, type LedgerVerdict } from './verdict.ts';

/** The longest `Retry-After` that is honoured, so that a waiting request gets another try within its 10 s. */
const MAX_REQUESTED_WAIT = 4000;

/**
 * Serialises one replica's writes to one bucket. Waiting requests are batched into one write, which is
 * conditional on the resourceVersion.
 */
export class BucketWriter {
  cached = missingBucket(0n);
  readonly blocks: BlockKeeper;
  readonly #waiting = new Set<PendingRequest>();
  /** When each hold was withdrawn, by its id. */
  readonly #withdrawn = new Map<string, number>();
  #running = false;
  #woken = false;
  #writeWanted = false;
  #mustRead = false;
  #failure?: { message: string; count: number };

  constructor(
    readonly account: Account,
    private readonly deps: LedgerDeps,
    private readonly reclaimer: ExpiredBlockReclaimer,
  ) {
    this.blocks = new BlockKeeper(deps);
  }

  get idle(): boolean {
    return !this.#running && this.#waiting.size === 0;
  }

  notSynced(): NotSynced | undefined {
    const { view } = this.deps;
    return (
      typeNotSynced(view, this.account.type, this.cached.stored?.status?.watermarks) ??
      accountNotSynced(view, this.account)
    );
  }

  draft(): BucketDraft {
    const { view, replica } = this.deps;
    const known = {
      replica,
      withdrawn: this.#withdrawn,
      ownBlock: this.blocks.current,
      reclaimer: this.reclaimer,
    };
    return new BucketDraft(view, this.account, this.cached, known);
  }

  observe(bucket: AllowanceBucket): void {
    this.#updateCache(withNewVersion(this.cached, bucket, this.deps.view.clock.monotonic()));
  }

  observeDeletion(version: ResourceVersion): void {
    this.#updateCache(version >= this.cached.version ? missingBucket(version) : this.cached);
  }

  /**
   * Decides on one hold. It answers `fits` only once the hold is stored in the bucket or covered by a stored
   * block. A dry run needs neither.
   */
  async submit(submission: BucketRequest): Promise<LedgerVerdict> {
    const { hold, dryRun } = submission;
    if (!dryRun && this.#admitFromBlock(hold)) return FITS;
    return new Promise((resolve) => {
      const pending: PendingRequest = new PendingRequest(
        submission,
        this.deps.view.clock,
        this.#outOfTime,
        (verdict) => {
          this.#waiting.delete(pending);
          if (pending.sent && verdict !== FITS) this.withdraw(hold.id);
          resolve(verdict);
        },
      );
      this.#waiting.add(pending);
      this.wake();
    });
  }

  /**
   * Removes the hold of a request that was refused. Its id is remembered, because a bucket write that timed
   * out may still be stored.
   */
  withdraw(id: string): void {
    const now = this.deps.view.clock.monotonic();
    for (const [old, at] of this.#withdrawn) if (now - at > HOLD_TIME) this.#withdrawn.delete(old);
    this.#withdrawn.set(id, now);
    if (this.cached.holds.some(({ hold }) => hold.id === id)) this.write();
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

  /**
   * The fast path: admits from this replica's block with no bucket write. It checks a cheap upper bound on
   * usage, to avoid summing every hold.
   */
  #admitFromBlock(hold: Hold): boolean {
    if (!this.blocks.current || this.notSynced()) return false;
    const { view } = this.deps;
    const limit = view.quota.limit(this.account).amount;
    const live = view.usage.tally(this.account)?.total ?? 0n;
    return live + this.cached.holdsAndBlocksTotal <= limit && this.blocks.take(hold, limit);
  }

  #updateCache(cached: CachedBucket): void {
    this.cached = cached;
    this.blocks.observe(cached);
    if (this.blocks.mustReturn(cached) && cached.blocks.some(({ block }) => block.recalled)) this.write();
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
      const { version } = this.cached;
      const bucket = await this.deps.store.read(this.account);
      this.#mustRead = false;
      if (bucket) this.observe(bucket);
      else this.observeDeletion(version);
    }
    const { stored } = this.cached;
    const notSynced = this.notSynced();
    if (notSynced) {
      this.#writeWanted = false;
      for (const pending of this.#waiting) pending.delay(notSyncedVerdict(notSynced));
      if (stored && this.blocks.mustReturn(this.cached))
        this.#afterWrite(
          await this.#send(stored, this.blocks.statusReturningBlock(this.cached, this.#withdrawn)),
        );
      return;
    }
    const draft = this.draft();
    const admitted = [...this.#waiting].filter((pending) => this.#decide(pending, draft));
    if (admitted.length === 0 && !this.#writeWanted && !this.blocks.mustReturn(this.cached)) return;
    if (stored) await this.#commit(stored, draft, admitted);
    else this.#afterWrite(await this.deps.store.create(this.account));
  }

  /**
   * Judges one pending request. Returns true if its hold was added to the draft and needs a bucket write;
   * otherwise it has been answered or left waiting.
   */
  #decide(pending: PendingRequest, draft: BucketDraft): boolean {
    const { hold, dryRun } = pending;
    const verdict = draft.judge(hold, dryRun);
    if (verdict.outcome === 'wait') {
      pending.delay(verdict);
      if (dryRun || verdict.awaitsOwnCreates) return false;
      this.blocks.noteContention();
      if (draft.recall()) this.#writeWanted = true;
      return false;
    }
    if (verdict === FITS && !dryRun) {
      pending.resume();
      draft.add(hold);
      if (!this.blocks.take(hold, draft.limit)) return true;
    }
    pending.answer(verdict);
    return false;
  }

  async #commit(stored: AllowanceBucket, draft: BucketDraft, admitted: PendingRequest[]): Promise<void> {
    const { clock } = this.deps.view;
    const started = clock.monotonic();
    for (const pending of admitted) pending.sent = true;
    this.#writeWanted = false;
    const taken = admitted[0] && this.blocks.renew(this.cached, draft, admitted[0].hold.amount);
    const written = await this.#send(stored, draft.status(taken?.block ?? this.blocks.kept));
    if (written) for (const pending of admitted) pending.answer(FITS);
    if (written && taken) this.blocks.current = taken;
    this.#afterWrite(written);
    if (this.cached.holds.some(({ hold }) => this.#withdrawn.has(hold.id))) this.write();
    // Pause so that other replicas get a turn. After a conflict they must read the bucket first, so the last
    // writer would otherwise always win.
    if (written && this.#waiting.size > 0 && !this.blocks.kept)
      await sleep(clock, pauseAfter(clock.monotonic() - started, clock.random()));
  }

  async #send(stored: AllowanceBucket, status: BucketStatus): Promise<AllowanceBucket | undefined> {
    const written = await this.deps.store.write(stored, status);
    this.deps.onWrite(written ? 'stored' : 'conflict');
    return written;
  }

  #afterWrite(written: AllowanceBucket | undefined): void {
    this.#failure = undefined;
    this.#mustRead = !written;
    if (written) this.observe(written);
    else this.wake();
  }

  async #recover(error: unknown): Promise<void> {
    this.deps.onWrite('failed', error);
    const { count } = (this.#failure = { message: messageOf(error), count: (this.#failure?.count ?? 0) + 1 });
    this.#mustRead = true;
    this.#writeWanted = false;
    if (error instanceof ApiError && error.unauthorized) {
      for (const pending of this.#waiting) pending.answer(this.#outOfTime());
    }
    const { clock } = this.deps.view;
    await sleep(clock, Math.max(requestedWait(error, MAX_REQUESTED_WAIT), backoff(clock, count - 1, 1000)));
    this.wake();
  }

  readonly #outOfTime = (): LedgerVerdict =>
    this.#failure
      ? { outcome: 'fault', message: this.#failure.message }
      : {
          outcome: 'wait',
          message: `ran out of time waiting to write the bucket of ${describeAccount(this.account)}`,
        };
}

/** A random pause of up to three times the write's duration, capped at 200 ms. */
const pauseAfter = (duration: number, chance: number): number => Math.min(duration * 3, 200) * chance;
