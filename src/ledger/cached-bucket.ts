import type { AllowanceBucket, BucketStatus } from '../api/allowance-bucket.ts';
import { Interner } from '../api/collections.ts';
import { parseAmount } from '../api/quantity.ts';
import { versionOf, type ResourceVersion } from '../api/resource-version.ts';
import type { Condition } from '../api/status.ts';
import { sameBlock, type CachedBlock } from './block.ts';
import { decodeHold } from './hold.ts';
import type { CachedHold } from './settling.ts';

/**
 * A bucket as this replica last saw it. If the bucket does not exist, `stored` is absent and the lists are
 * empty.
 */
export interface CachedBucket {
  stored?: AllowanceBucket;
  version: ResourceVersion;
  /** When this version was first seen, on the monotonic clock. */
  at: number;
  holds: readonly CachedHold[];
  blocks: readonly CachedBlock[];
  /** The sum of all its holds and blocks, settled or not. It is an upper bound on what they add to usage. */
  holdsAndBlocksTotal: bigint;
}

const NONE = [] as const;
const CONDITIONS = new Interner<Condition[]>();
const GRANTS = new Interner<NonNullable<BucketStatus['grants']>>();
const TEXTS = new Interner<string>();

/** There is a bucket for each user and type. So keep only what the ledger reads, and share what buckets have in common. */
function compact({
  metadata: { name, uid, resourceVersion, generation },
  spec,
  status,
}: AllowanceBucket): AllowanceBucket {
  const { conditions, grants, watermarks } = status ?? {};
  const marks =
    watermarks && Object.entries(watermarks).map(([kind, mark]) => [kind, TEXTS.share(mark)] as const);
  return {
    metadata: { name, namespace: '', uid, resourceVersion, generation },
    spec,
    status: status && {
      ...status,
      ...(conditions && { conditions: CONDITIONS.share(conditions) }),
      ...(grants && { grants: GRANTS.share(grants) }),
      ...(marks && { watermarks: Object.fromEntries(marks) }),
    },
  };
}

export const missingBucket = (version: ResourceVersion): CachedBucket => ({
  version,
  at: -Infinity,
  holds: [],
  blocks: [],
  holdsAndBlocksTotal: 0n,
});

/**
 * Updates a cached bucket to a newer version, and keeps the first-seen times of its holds and blocks. An
 * older version is ignored.
 */
export function withNewVersion(old: CachedBucket, stored: AllowanceBucket, at: number): CachedBucket {
  const version = versionOf(stored);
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

  return {
    stored: compact(stored),
    version,
    at,
    holds: holds.length > 0 ? holds : NONE,
    blocks: blocks.length > 0 ? blocks : NONE,
    holdsAndBlocksTotal: amounts.reduce((sum, amount) => sum + amount, 0n),
  };
}
