import type { Block, BucketStatus } from '../api/allowance-bucket.ts';
import { amountToJson, smaller } from '../api/quantity.ts';
import { INPUT_KINDS } from '../state/view.ts';
import { BLOCK_TIME, OwnBlock, sameBlock } from './block.ts';
import type { BucketDraft } from './draft.ts';
import type { Hold } from './hold.ts';
import type { CachedBucket } from './cached-bucket.ts';
import type { LedgerDeps } from './store.ts';

/** Decides when one replica takes a block of one bucket, and when it gives it back. */
export class BlockKeeper {
  /** A block is here only from the reply to the write that took it until a version of the bucket lacks it. */
  current?: OwnBlock;
  #contendedAt = -Infinity;

  constructor(private readonly deps: LedgerDeps) {}

  /** The block that the next write is to leave in place. */
  get kept(): Block | undefined {
    return this.current?.closed === false ? this.current.block : undefined;
  }

  /** Whether the bucket has a block of this replica's that it has sealed, or whose reply it never got. */
  mustReturn({ blocks }: CachedBucket): boolean {
    return !this.kept && blocks.some(({ block }) => block.replica === this.deps.replica);
  }

  /** Admits a hold from the block, if there is one and it can. */
  take(hold: Hold, limit: bigint): boolean {
    if (this.current && this.current.inputsDigest !== this.#inputsDigest(limit)) this.#close();
    return this.current?.take(hold) ?? false;
  }

  /** The status that returns this replica's block and judges nothing, so that a view with an obstacle may write it. */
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

  /** Some request is waiting for room. If blocks were taken again at once, it could wait for ever. */
  noteContention(): void {
    this.#contendedAt = this.deps.view.clock.monotonic();
    this.#close();
  }

  /** Gives up a block that is not in use, or that would not be taken now. */
  closeIfUnwanted(free: () => bigint): void {
    const { current } = this;
    if (current && (current.idle || this.deps.sizing(free(), current.writeAmount) <= 0n)) this.#close();
  }

  /** For a write that admits: it returns the current block, and may take this one. */
  renew(bucket: CachedBucket, { free, limit }: BucketDraft, writeAmount: bigint): OwnBlock | undefined {
    const { replica, sizing, view } = this.deps;
    this.#close();
    const size = smaller(sizing(free, writeAmount), free);
    if (size <= 0n || view.clock.monotonic() - this.#contendedAt < BLOCK_TIME) return undefined;
    const block = { replica, version: String(bucket.version), amount: amountToJson(size) };
    return new OwnBlock(block, size, writeAmount, this.#inputsDigest(limit), view.clock);
  }

  /** The limit and the inputs. Under others the room may not be there, and only a write to the bucket would tell. */
  #inputsDigest(limit: bigint): string {
    const { view } = this.deps;
    return [limit, ...INPUT_KINDS.map((kind) => view.kinds.get(kind)?.newestObjectVersion)].join();
  }

  #close(): void {
    if (this.current) this.current.closed = true;
  }
}
