import type { AllowanceBucket } from '../api/allowance-bucket.ts';
import { parseAmount } from '../api/quantity.ts';
import type { Watermarks } from '../state/not-synced.ts';
import { sameBlock, type CachedBlock } from './block.ts';
import { decodeHold } from './hold.ts';
import type { CachedHold } from './settling.ts';

/**
 * A bucket as this replica last saw it. If the bucket does not exist, `stored` is absent and the lists are
 * empty.
 */
export interface CachedBucket {
  stored?: AllowanceBucket;
  version: number;
  /** When this version was first seen, on the monotonic clock. */
  at: number;
  holds: readonly CachedHold[];
  blocks: readonly CachedBlock[];
  /** The sum of all its holds and blocks, settled or not. It is an upper bound on what they add to usage. */
  holdsAndBlocksTotal: bigint;
  watermarks: Watermarks;
}

export const missingBucket = (version: number): CachedBucket => ({
  version,
  at: -Infinity,
  holds: [],
  blocks: [],
  holdsAndBlocksTotal: 0n,
  watermarks: new Map(),
});

/**
 * Updates a cached bucket to a newer version, and keeps the first-seen times of its holds and blocks. An
 * older version is ignored.
 */
export function withNewVersion(old: CachedBucket, stored: AllowanceBucket, at: number): CachedBucket {
  const version = Number(stored.metadata.resourceVersion);
  if (version < old.version || (version === old.version && old.stored)) return old;
  const known = new Map(old.holds.map((cached) => [cached.text, cached]));
  const holds = (stored.status?.holds ?? []).flatMap((text) => {
    const cached = known.get(text);
    const hold = cached ? undefined : decodeHold(text);
    return cached ?? (hold ? { hold, text, since: at } : []);
  });
  const blocks = (stored.status?.blocks ?? []).map((block) => ({
    block,
    since: old.blocks.find((cached) => sameBlock(cached.block, block))?.since ?? at,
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
    holdsAndBlocksTotal: amounts.reduce((sum, amount) => sum + amount, 0n),
    watermarks: new Map(marks.map(([kind, mark]) => [kind, Number(mark)])),
  };
}
