import type { Block } from '../api/allowance-bucket.ts';
import { smaller } from '../api/quantity.ts';
import type { Clock } from '../kube/clock.ts';
import { encodeHold, type Hold } from './hold.ts';
import { HOLD_TIME, type CachedHold } from './settling.ts';

/** How long a replica may admit from a block, counted from before it sent the write that took it. */
export const BLOCK_TIME = 15_000;
/** By then every write admitted from a block has been stored, or never will be. */
export const BLOCK_EXPIRY = BLOCK_TIME + HOLD_TIME;
/** A block that goes unused for this long goes back. */
const IDLE_TIMEOUT = 5000;
/** Fewer would not repay the write that returns the block. More could make that write too large. */
const WRITES = { least: 8, most: 256 };
/** A replica that dies with a block keeps this part of the free room out of use for a minute. */
const FREE_ROOM_DIVISOR = 8n;

/** How much of the free room to take for writes of this amount: 0 for none. Safety does not depend on the answer. */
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

/** A block as its owner knows it. Make it before sending the write that takes it, and use it only after the reply. */
export class OwnBlock {
  /** What has been admitted from it. Only this replica knows, until it next writes the bucket. */
  readonly holds: CachedHold[] = [];
  /** Once a write that returns it may have been sent, nothing more is admitted: that write would not say so. */
  closed = false;
  readonly #taken: { monotonic: number; wall: number };
  #usedAt: number;

  constructor(
    readonly block: Block,
    private left: bigint,
    /** The amount of the write that it was sized for. */
    readonly writeAmount: bigint,
    /** Stands for what it was judged by. */
    readonly inputsDigest: string,
    private readonly clock: Clock,
  ) {
    this.#taken = { monotonic: clock.monotonic(), wall: clock.now() };
    this.#usedAt = this.#taken.monotonic;
  }

  get idle(): boolean {
    return this.clock.monotonic() - this.#usedAt >= IDLE_TIMEOUT;
  }

  /** Spends the hold's whole amount, if it can. Nothing is credited or refunded, so no view is relied on. */
  take(hold: Hold): boolean {
    // Both clocks are asked, as the monotonic one stands still while a machine is suspended.
    const age = Math.max(this.clock.monotonic() - this.#taken.monotonic, this.clock.now() - this.#taken.wall);
    if (this.closed || age >= BLOCK_TIME) return false;
    if (this.holds.length >= WRITES.most || hold.amount > this.left) return false;
    this.left -= hold.amount;
    this.#usedAt = this.clock.monotonic();
    this.holds.push({ hold, text: encodeHold(hold), since: this.#usedAt });
    return true;
  }
}
