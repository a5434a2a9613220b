import type { Block } from '../api/allowance-bucket.ts';
import { amountToJson, smaller } from '../api/quantity.ts';
import type { Clock } from '../kube/clock.ts';
import { BLOCK_TIME, OwnBlock, sameBlock, type Sizing } from './block.ts';
import type { SeenBucket } from './seen-bucket.ts';

/** Decides when one replica takes a block of one bucket, and when it gives it back. */
export class BlockKeeper {
  /** A block is here only from the reply to the write that took it until a version of the bucket lacks it. */
  current?: OwnBlock;
  #tightAt = -Infinity;

  constructor(
    private readonly replica: string,
    private readonly sizing: Sizing,
    private readonly clock: Clock,
  ) {}

  /** The block that the next write is to leave in place. */
  get kept(): Block | undefined {
    return this.current?.sealed === false ? this.current.block : undefined;
  }

  /** Whether the bucket has a block of this replica's that it has sealed, or whose reply it never got. */
  owes({ blocks }: SeenBucket): boolean {
    return !this.kept && blocks.some(({ block }) => block.replica === this.replica);
  }

  observe({ blocks }: SeenBucket): void {
    const { current } = this;
    if (current && !blocks.some(({ block }) => sameBlock(block, current.block))) this.current = undefined;
    if (blocks.some(({ block }) => block.recalled)) this.noteTightness();
  }

  /** Some request is waiting for room. If blocks were taken again at once, it could wait for ever. */
  noteTightness(): void {
    this.#tightAt = this.clock.monotonic();
    this.#seal();
  }

  /** Gives up a block that is not in use, or that would not be taken now. */
  review(free: () => bigint): void {
    const { current } = this;
    if (current && (current.idle || this.sizing(free(), current.unit) <= 0n)) this.#seal();
  }

  /** For a write that admits: it returns the current block, and may take this one. */
  renew(bucket: SeenBucket, free: bigint, unit: bigint): OwnBlock | undefined {
    this.#seal();
    const size = smaller(this.sizing(free, unit), free);
    if (size <= 0n || this.clock.monotonic() - this.#tightAt < BLOCK_TIME) return undefined;
    const block = { replica: this.replica, version: String(bucket.version), amount: amountToJson(size) };
    return new OwnBlock(block, size, unit, this.clock);
  }

  #seal(): void {
    if (this.current) this.current.sealed = true;
  }
}
