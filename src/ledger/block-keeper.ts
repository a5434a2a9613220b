import type { Block, BucketStatus } from '../api/allowance-bucket.ts';
import { amountToJson, smaller } from '../api/quantity.ts';
import { INPUTS } from '../state/view.ts';
import { BLOCK_TIME, OwnBlock, sameBlock } from './block.ts';
import type { BucketDraft } from './draft.ts';
import type { Hold } from './hold.ts';
import type { SeenBucket } from './seen-bucket.ts';
import type { Surroundings } from './store.ts';

/** Decides when one replica takes a block of one bucket, and when it gives it back. */
export class BlockKeeper {
  /** A block is here only from the reply to the write that took it until a version of the bucket lacks it. */
  current?: OwnBlock;
  #tightAt = -Infinity;

  constructor(private readonly around: Surroundings) {}

  /** The block that the next write is to leave in place. */
  get kept(): Block | undefined {
    return this.current?.sealed === false ? this.current.block : undefined;
  }

  /** Whether the bucket has a block of this replica's that it has sealed, or whose reply it never got. */
  owes({ blocks }: SeenBucket): boolean {
    return !this.kept && blocks.some(({ block }) => block.replica === this.around.replica);
  }

  /** Admits a hold from the block, if there is one and it can. */
  take(hold: Hold, limit: bigint): boolean {
    if (this.current && this.current.terms !== this.#terms(limit)) this.#seal();
    return this.current?.take(hold) ?? false;
  }

  /** The status that returns this replica's block and judges nothing, so that a view with an obstacle may write it. */
  handBack({ stored, holds, blocks }: SeenBucket, withdrawn: ReadonlyMap<string, unknown>): BucketStatus {
    const all = [...holds, ...(this.current?.holds ?? [])].filter(({ hold }) => !withdrawn.has(hold.id));
    return {
      ...stored?.status,
      holds: [...new Set(all.map(({ text }) => text))],
      blocks: blocks.map(({ block }) => block).filter(({ replica }) => replica !== this.around.replica),
    };
  }

  observe({ blocks }: SeenBucket): void {
    const { current } = this;
    if (current && !blocks.some(({ block }) => sameBlock(block, current.block))) this.current = undefined;
    if (blocks.some(({ block }) => block.recalled)) this.noteTightness();
  }

  /** Some request is waiting for room. If blocks were taken again at once, it could wait for ever. */
  noteTightness(): void {
    this.#tightAt = this.around.view.clock.monotonic();
    this.#seal();
  }

  /** Gives up a block that is not in use, or that would not be taken now. */
  review(free: () => bigint): void {
    const { current } = this;
    if (current && (current.idle || this.around.sizing(free(), current.unit) <= 0n)) this.#seal();
  }

  /** For a write that admits: it returns the current block, and may take this one. */
  renew(bucket: SeenBucket, { free, limit }: BucketDraft, unit: bigint): OwnBlock | undefined {
    const { replica, sizing, view } = this.around;
    this.#seal();
    const size = smaller(sizing(free, unit), free);
    if (size <= 0n || view.clock.monotonic() - this.#tightAt < BLOCK_TIME) return undefined;
    const block = { replica, version: String(bucket.version), amount: amountToJson(size) };
    return new OwnBlock(block, size, unit, this.#terms(limit), view.clock);
  }

  /** The limit and the inputs. Under others the room may not be there, and only a write to the bucket would tell. */
  #terms(limit: bigint): string {
    const { view } = this.around;
    return [limit, ...INPUTS.map((kind) => view.kinds.get(kind)?.newest)].join();
  }

  #seal(): void {
    if (this.current) this.current.sealed = true;
  }
}
