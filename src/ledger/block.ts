import type { Block } from '../api/allowance-bucket.ts';
import { smaller } from '../api/quantity.ts';
import type { Clock } from '../kube/clock.ts';
import { encodeHold, type Hold } from './hold.ts';
import { HOLD_TIME, type CachedHold } from './settling.ts';

/** How long a replica may admit from a block, counted from before it sent the write that took it. */
export const BLOCK_TIME = 15_000;
/** After this time, every write admitted from a block has either been stored or timed out. */
export const BLOCK_EXPIRY = BLOCK_TIME + HOLD_TIME;
/** A block that is unused for this long is returned. */
const IDLE_TIMEOUT = 5000;
/**
 * How many writes a block is sized for. Fewer would not be worth the bucket write that returns it, and more
 * could make that write too large.
 */
const WRITES = { least: 8, most: 256 };
/**
 * A block is at most the free room divided by this, which bounds what a crashed replica keeps out of use for
 * a minute.
 */
const FREE_ROOM_DIVISOR = 8n;

/**
 * Chooses a block's size, or 0 for none, from the free room and one write's amount. Limits hold whatever it
 * returns.
 */
export type BlockSizing = (free: bigint, amount: bigint) => bigint;

export const ampleRoomOnly: BlockSizing = (free, amount) => {
  const size = smaller(free / FREE_ROOM_DIVISOR, amount * BigInt(WRITES.most));
  return size >= amount * BigInt(WRITES.least) ? size : 0n;
};

export interface CachedBlock {
  block: Block;
  /** When this replica first saw it, on its monotonic clock. */
  since: number;
}

export const sameBlock = (a: Block, b: Block): boolean => a.replica === b.replica && a.version === b.version;

/**
 * A block, as the replica that owns it tracks it. Construct it before sending the bucket write that takes it,
 * and use it only once that write is confirmed.
 */
export class OwnBlock {
  /**
   * The holds admitted from the block. They are only in this replica's memory until it next writes the
   * bucket.
   */
  readonly holds: CachedHold[] = [];
  /**
   * Set before a write that returns the block is sent. A hold admitted after that would be missing from the
   * write.
   */
  closed = false;
  readonly #taken: { monotonic: number; wall: number };
  #usedAt: number;

  constructor(
    readonly block: Block,
    private left: bigint,
    /** The amount of one write, which the block was sized for. */
    readonly writeAmount: bigint,
    /** A digest of the limit and policies when the block was taken. The block ends if it changes. */
    readonly inputsDigest: string,
    private readonly clock: Clock,
  ) {
    this.#taken = { monotonic: clock.monotonic(), wall: clock.now() };
    this.#usedAt = this.#taken.monotonic;
  }

  get idle(): boolean {
    return this.clock.monotonic() - this.#usedAt >= IDLE_TIMEOUT;
  }

  /**
   * Admits a hold if the block is still valid and has its whole amount left. Amounts are never discounted or
   * refunded, so this is safe even with a stale view.
   */
  take(hold: Hold): boolean {
    // Check both clocks: the monotonic one stops while the machine is suspended.
    const age = Math.max(this.clock.monotonic() - this.#taken.monotonic, this.clock.now() - this.#taken.wall);
    if (this.closed || age >= BLOCK_TIME) return false;
    if (this.holds.length >= WRITES.most || hold.amount > this.left) return false;
    this.left -= hold.amount;
    this.#usedAt = this.clock.monotonic();
    this.holds.push({ hold, text: encodeHold(hold), since: this.#usedAt });
    return true;
  }
}
