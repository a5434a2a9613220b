import { isDeepStrictEqual } from 'node:util';
import type { BucketStatus } from '../api/allowance-bucket.ts';
import { BLOCK_EXPIRY, BLOCK_TIME } from './block.ts';
import type { BucketWriter } from './bucket-writer.ts';
import { chargingKinds } from './draft.ts';
import type { ExpiredBlockReclaimer } from './expired-blocks.ts';
import { HOLD_TIME, SETTLED_HOLD_RETENTION, settledAt } from './settling.ts';
import type { LedgerDeps } from './store.ts';
import { isUsageStatusCurrent } from './usage-status.ts';

/**
 * How long a bucket must be idle before it is written only to clear settled holds, which the next admission
 * would clear anyway. The leader goes first, so that replicas do not conflict.
 */
const QUIET_PERIOD = { leader: 4000, others: 7000 };
/** Reclaiming a block needs full lists, so other replicas start them only if the leader has not. */
const RECLAIM_DELAY = { leader: 0, others: 30_000 };
/**
 * Buckets that have blocks share one status refresh per this many milliseconds. More would cancel the writes
 * that blocks save.
 */
const REFRESH_SPACING = 100;

/** One bucket's overdue holds must not keep the others from their maintenance. */
const READS_PER_ROUND = 32;

export interface MaintenanceDeps extends LedgerDeps {
  reclaimer: ExpiredBlockReclaimer;
  role: 'leader' | 'others';
  bucketsWithBlocks: number;
}

/** The fields of a status that users read. A watermark that could be raised is no reason to write. */
const visible = (status: BucketStatus | undefined) => ({ ...status, holds: 0, blocks: 0, watermarks: 0 });

/**
 * Reads the objects of holds that are older than the hold time. A write that was admitted but never stored
 * produces no watch event, so only a live read can settle its hold.
 */
async function readOverdueHolds(writer: BucketWriter, { view, store }: MaintenanceDeps): Promise<void> {
  const now = view.clock.monotonic();
  const overdue = writer.cached.holds.filter(
    (cached) =>
      now - cached.since >= HOLD_TIME &&
      cached.liveVersion === undefined &&
      settledAt(cached, view) === undefined,
  );
  // The client reports a failed read, and the next round retries it. If the kind is no longer charged, the hold is dropped.
  for (const cached of overdue.slice(0, READS_PER_ROUND))
    cached.liveVersion = await store.versionOf(cached.hold).catch(() => undefined);
  if (overdue.length > 0) writer.wake();
}

function maintainBlocks(writer: BucketWriter, { view, reclaimer, role }: MaintenanceDeps): void {
  for (const cached of writer.cached.blocks) {
    if (view.clock.monotonic() - cached.since >= BLOCK_EXPIRY + RECLAIM_DELAY[role])
      reclaimer.startLists(cached, chargingKinds(view, writer.account));
  }
  writer.blocks.closeIfUnwanted(() => writer.draft().free);
  if (writer.idle && writer.blocks.mustReturn(writer.cached)) writer.write();
}

/** Whether an idle bucket needs a write. `age` is the time since its last one. */
function needsWrite(
  old: BucketStatus | undefined,
  next: BucketStatus,
  age: number,
  role: MaintenanceDeps['role'],
) {
  const leading = role === 'leader';
  if (leading && (next.allocated !== old?.allocated || next.limit !== old?.limit || next.use !== old?.use))
    return true;
  const [blocks, oldBlocks] = [next.blocks?.length ?? 0, old?.blocks?.length ?? 0];
  // While the bucket has a block, leave settled holds: the write that returns the block will clear them.
  const drops = blocks < oldBlocks || (blocks === 0 && (next.holds?.length ?? 0) < (old?.holds?.length ?? 0));
  return age >= QUIET_PERIOD[role] && (drops || (leading && !isDeepStrictEqual(visible(next), visible(old))));
}

/**
 * - `unneeded`: this replica has nothing to do for the bucket, and needs no writer for it.
 * - `current`: it has no hold or block, and shows the right figures.
 * - `pending`: it needs another round.
 */
type Outcome = 'unneeded' | 'current' | 'pending';

/** One round of maintenance for one bucket. */
export async function maintainBucket(writer: BucketWriter, deps: MaintenanceDeps): Promise<Outcome> {
  const { view, store, role } = deps;
  const { account } = writer;
  // Even with no grant of its own, an account keeps its bucket while its team has use to show, or while it
  // has spent part of a default budget.
  const isKept = view.grants.hasGrantFor(account)
    ? view.policies.types.has(account.type)
    : view.usage.sharing.uses.has(account.key) || view.quota.hoursSpent(account) > 0n;
  if (hasNoHoldsOrBlocks(writer)) {
    if (role !== 'leader') return 'unneeded';
    const isInUse = view.quota.tally(account) !== undefined;
    if ((isKept || isInUse) && isUsageStatusCurrent(view, account, writer.cached.stored?.status))
      return 'current';
  }
  try {
    await readOverdueHolds(writer, deps);
    maintainBlocks(writer, deps);
    const { stored, at, blocks } = writer.cached;
    const age = hasNoHoldsOrBlocks(writer) ? Infinity : view.clock.monotonic() - at;
    const spacing = blocks.length > 0 ? Math.min(deps.bucketsWithBlocks * REFRESH_SPACING, BLOCK_TIME) : 0;
    if (!writer.idle || age < Math.max(SETTLED_HOLD_RETENTION, spacing) || writer.notSynced())
      return 'pending';

    const draft = writer.draft();
    if (role === 'leader' && draft.empty && !isKept && !writer.blocks.current) {
      if (stored) await store.delete(stored);
      return writer.cached.stored ? 'pending' : 'unneeded';
    }
    if (needsWrite(stored?.status, draft.status(writer.blocks.kept), age, role)) writer.write();
  } catch (error) {
    // The next round tries again.
    deps.onWrite('failed', error);
  }
  return 'pending';
}

const hasNoHoldsOrBlocks = ({ cached }: BucketWriter): boolean =>
  cached.holds.length === 0 && cached.blocks.length === 0;
