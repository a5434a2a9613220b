import type { AllowanceBucket } from '../api/allowance-bucket.ts';
import { parseAmount } from '../api/quantity.ts';
import type { Watermarks } from '../state/obstacle.ts';
import { sameBlock, type SeenBlock } from './block.ts';
import { decodeHold } from './hold.ts';
import type { SeenHold } from './settling.ts';

/** A bucket as this replica last saw it. One that does not exist has no `stored`, and is empty. */
export interface SeenBucket {
  stored?: AllowanceBucket;
  version: number;
  /** When this version was first seen, on the monotonic clock. */
  at: number;
  holds: readonly SeenHold[];
  blocks: readonly SeenBlock[];
  /** The sum of its holds and blocks, settled or not: the most that they can add to any view. */
  setAside: bigint;
  watermarks: Watermarks;
}

export const missingBucket = (version: number): SeenBucket => ({
  version,
  at: -Infinity,
  holds: [],
  blocks: [],
  setAside: 0n,
  watermarks: new Map(),
});

/** Takes in a version of a bucket, keeping what is known of the holds and blocks that it still has. An older version is ignored. */
export function see(old: SeenBucket, stored: AllowanceBucket, at: number): SeenBucket {
  const version = Number(stored.metadata.resourceVersion);
  if (version < old.version || (version === old.version && old.stored)) return old;
  const known = new Map(old.holds.map((seen) => [seen.text, seen]));
  const holds = (stored.status?.holds ?? []).flatMap((text) => {
    const seen = known.get(text);
    const hold = seen ? undefined : decodeHold(text);
    return seen ?? (hold ? { hold, text, since: at } : []);
  });
  const blocks = (stored.status?.blocks ?? []).map((block) => ({
    block,
    since: old.blocks.find((seen) => sameBlock(seen.block, block))?.since ?? at,
  }));
  const amounts = [
    ...holds.map(({ hold }) => hold.amount),
    ...blocks.map(({ block }) => parseAmount(block.amount)),
  ];
  const marks = Object.entries(stored.status?.watermarks ?? {});
  return {
    stored,
    version,
    at,
    holds,
    blocks,
    setAside: amounts.reduce((sum, amount) => sum + amount, 0n),
    watermarks: new Map(marks.map(([kind, mark]) => [kind, Number(mark)])),
  };
}
