import type { Block, BucketStatus } from '../api/allowance-bucket.ts';
import { amountToJson, smaller } from '../api/quantity.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import { BLOCK_TIME, OwnBlock, sameBlock } from './block.ts';
import type { BucketDraft } from './draft.ts';
import type { Hold } from './hold.ts';
import type { CachedBucket } from './cached-bucket.ts';
import type { LedgerDeps } from './store.ts';

/**
 * Decides when this replica takes a block of one bucket, and when it returns it. docs/ledger.md explains
 * blocks.
 */
export class BlockKeeper {
  /**
   * This replica's block. It is set when the write that took it is confirmed, and cleared when a version of
   * the bucket no longer has it.
   */
  current?: OwnBlock;
  #contendedAt = -Infinity;

  constructor(private readonly deps: LedgerDeps) {}

  /** The block that the next write should keep in the bucket: the current one, unless it is closed. */
  get kept(): Block | undefined {
    return this.current?.closed === false ? this.current.block : undefined;
  }

  /**
   * Whether the bucket lists a block of this replica's that is no longer used: it is closed, or the write
   * that took it was never confirmed.
   */
  mustReturn({ blocks }: CachedBucket): boolean {
    return !this.kept && blocks.some(({ block }) => block.replica === this.deps.replica);
  }

  /** Admits a hold from the current block, and returns whether it could. */
  take(hold: Hold, limit: bigint): boolean {
    if (this.current && this.current.inputsDigest !== this.#inputsDigest(limit)) this.#close();
    return this.current?.take(hold) ?? false;
  }

  /**
   * The bucket status with this replica's block removed and its holds added. It judges nothing, so it is safe
   * to write while the view is out of sync.
   */
  statusReturningBlock(
    { stored, holds, blocks }: CachedBucket,
    withdrawn: ReadonlyMap<string, unknown>,
  ): BucketStatus {
    const all = [...holds, ...(this.current?.holds ?? [])].filter(({ hold }) => !withdrawn.has(hold.id));
    return {
      ...stored?.status,
      holds: [...new Set(all.map(({ text }) => text))],
      blocks: blocks.map(({ block }) => block).filter(({ replica }) => replica !== this.deps.replica),
    };
  }

  observe({ blocks }: CachedBucket): void {
    const { current } = this;
    if (current && !blocks.some(({ block }) => sameBlock(block, current.block))) this.current = undefined;
    if (blocks.some(({ block }) => block.recalled)) this.noteContention();
  }

  /**
   * Closes the block because some request is waiting for room, and takes no new one for a while. Otherwise
   * that request could wait for ever.
   */
  noteContention(): void {
    this.#contendedAt = this.deps.view.clock.monotonic();
    this.#close();
  }

  /** Closes the block if it is idle, or if the bucket no longer has enough free room to justify one. */
  closeIfUnwanted(free: () => bigint): void {
    const { current } = this;
    if (current && (current.idle || this.deps.sizing(free(), current.writeAmount) <= 0n)) this.#close();
  }

  /**
   * Closes the current block, and returns a new one for the coming bucket write to take, if there is ample
   * room.
   */
  renew(bucket: CachedBucket, { free, limit }: BucketDraft, writeAmount: bigint): OwnBlock | undefined {
    const { replica, sizing, view } = this.deps;
    this.#close();
    const size = smaller(sizing(free, writeAmount), free);
    if (size <= 0n || view.clock.monotonic() - this.#contendedAt < BLOCK_TIME) return undefined;
    const block = { replica, version: String(bucket.version), amount: amountToJson(size) };
    return new OwnBlock(block, size, writeAmount, this.#inputsDigest(limit), view.clock);
  }

  /**
   * Changes when the limit or any input kind changes. The block's room may then be gone, and only a bucket
   * write would find out.
   */
  #inputsDigest(limit: bigint): string {
    return `${limit},${this.deps.view.kinds.versionsOf(INPUT_KINDS)}`;
  }

  #close(): void {
    if (this.current) this.current.closed = true;
  }
}
