import { isDeepStrictEqual } from 'node:util';
import type { BucketStatus } from '../api/allowance-bucket.ts';
import { BLOCK_EXPIRY, BLOCK_TIME } from './block.ts';
import type { BucketWriter } from './bucket-writer.ts';
import type { Census } from './census.ts';
import { chargingKinds } from './draft.ts';
import { showsUsage } from './figures.ts';
import { HOLD_TIME, LINGER, settledAt } from './settling.ts';
import type { Surroundings } from './store.ts';

/** Settled holds do no harm, and the next admission clears them for free. The leader goes first, so replicas do not race. */
const QUIET = { leader: 4000, others: 7000 };
/** A census is a long list, so other replicas take one only if the leader seems not to. */
const CENSUS_DELAY = { leader: 0, others: 30_000 };
/** The figures of buckets that have blocks are refreshed ten a second in all, or blocks would save no writes. */
const REFRESH_SPACING = 100;

export interface Round extends Surroundings {
  census: Census;
  role: 'leader' | 'others';
  bucketsWithBlocks: number;
}

/** What people read. A watermark that could be higher is no reason to write. */
const visible = (status: BucketStatus | undefined) => ({ ...status, holds: 0, blocks: 0, watermarks: 0 });

/** A write that was admitted and never stored leaves no trace in any watch, so only a live read settles its hold. */
async function readOverdueHolds(writer: BucketWriter, { view, store }: Round): Promise<void> {
  const now = view.clock.monotonic();
  const overdue = writer.seen.holds.filter(
    (seen) =>
      now - seen.since >= HOLD_TIME && seen.liveVersion === undefined && settledAt(seen, view) === undefined,
  );
  // A hold whose read fails is read again next round, or dropped with its kind.
  for (const seen of overdue) seen.liveVersion = await store.versionOf(seen.hold).catch(() => undefined);
  if (overdue.length > 0) writer.wake();
}

function tendBlocks(writer: BucketWriter, { view, census, role }: Round): void {
  for (const seen of writer.seen.blocks) {
    if (view.clock.monotonic() - seen.since >= BLOCK_EXPIRY + CENSUS_DELAY[role])
      census.take(seen, chargingKinds(view, writer.account));
  }
  writer.blocks.review(() => writer.draft().free);
  if (writer.idle && writer.blocks.owes(writer.seen)) writer.write();
}

/** Whether a bucket that no request is writing should be written. `age` is the time since it last was. */
function needsWrite(old: BucketStatus | undefined, next: BucketStatus, age: number, role: Round['role']) {
  const leading = role === 'leader';
  if (leading && (next.allocated !== old?.allocated || next.limit !== old?.limit)) return true;
  const [blocks, oldBlocks] = [next.blocks?.length ?? 0, old?.blocks?.length ?? 0];
  // The write that returns a block clears the holds too.
  const drops = blocks < oldBlocks || (blocks === 0 && (next.holds?.length ?? 0) < (old?.holds?.length ?? 0));
  return age >= QUIET[role] && (drops || (leading && !isDeepStrictEqual(visible(next), visible(old))));
}

/** Does what a bucket needs apart from admissions, and says whether there is no more use for it. */
export async function tidy(writer: BucketWriter, round: Round): Promise<boolean> {
  const { view, store, role } = round;
  const { account } = writer;
  const granted = view.grants.names(account) && view.policies.types.has(account.type);
  if (isClear(writer)) {
    if (role !== 'leader') return true;
    if (granted && showsUsage(view, account, writer.seen.stored?.status)) return false;
  }
  try {
    await readOverdueHolds(writer, round);
    tendBlocks(writer, round);
    const { stored, at, blocks } = writer.seen;
    const age = isClear(writer) ? Infinity : view.clock.monotonic() - at;
    const spacing = blocks.length > 0 ? Math.min(round.bucketsWithBlocks * REFRESH_SPACING, BLOCK_TIME) : 0;
    if (!writer.idle || age < Math.max(LINGER, spacing) || writer.obstacle()) return false;

    const draft = writer.draft();
    if (role === 'leader' && draft.empty && !granted && !writer.blocks.current) {
      if (stored) await store.delete(stored);
      return true;
    }
    if (needsWrite(stored?.status, draft.status(writer.blocks.kept), age, role)) writer.write();
  } catch {
    // The next round tries again, and the client has already reported a missing permission.
    round.onWrite('failed');
  }
  return false;
}

const isClear = ({ seen }: BucketWriter): boolean => seen.holds.length === 0 && seen.blocks.length === 0;
