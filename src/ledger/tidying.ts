import { isDeepStrictEqual } from 'node:util';
import type { BucketStatus } from '../api/allowance-bucket.ts';
import { amountToJson } from '../api/quantity.ts';
import type { View } from '../state/view.ts';
import type { BucketWriter, Surroundings } from './bucket-writer.ts';
import { HOLD_TIME, LINGER, settledAt } from './settling.ts';

/** Settled holds do no harm, and the next admission clears them for free. The leader goes first, so replicas do not race. */
const QUIET = { leader: 4000, others: 7000 };

/** What people read. A watermark that could be higher is no reason to write. */
const figuresOf = (status: BucketStatus | undefined) => ({
  ...status,
  holds: undefined,
  watermarks: undefined,
});

/** A write that was admitted and never stored leaves no trace in any watch, so only a live read settles its hold. */
async function readOverdueHolds(writer: BucketWriter, { view, store }: Surroundings): Promise<void> {
  const now = view.clock.monotonic();
  const overdue = writer.seen.holds.filter(
    (seen) =>
      now - seen.since >= HOLD_TIME && seen.liveVersion === undefined && settledAt(seen, view) === undefined,
  );
  // A hold whose read fails is read again next round, or dropped with its kind.
  for (const seen of overdue) seen.liveVersion = await store.versionOf(seen.hold).catch(() => undefined);
  if (overdue.length > 0) writer.wake();
}

/** The quick test for the usual case, as the leader asks it of thousands of buckets several times a second. */
function isAtRest({ account, seen }: BucketWriter, view: View): boolean {
  const status = seen.stored?.status;
  if (!status || seen.holds.length > 0) return false;
  const { total = 0n, members = 0 } = view.usage.tally(account) ?? {};
  const { amount, grants } = view.limit(account);
  const listed = ({ name, amount: part }: (typeof grants)[number], i: number) =>
    status.grants?.[i]?.name === name && status.grants[i].amount === amountToJson(part);
  return (
    status.allocated === amountToJson(total) &&
    status.limit === amountToJson(amount) &&
    status.claimCount === members &&
    status.grants?.length === grants.length &&
    grants.every(listed)
  );
}

/** Does what a bucket needs apart from admissions, and says whether there is no more use for it. */
export async function tidy(writer: BucketWriter, around: Surroundings, leading: boolean): Promise<boolean> {
  const { view, store } = around;
  const { account } = writer;
  if (!leading && writer.seen.holds.length === 0) return true;
  try {
    await readOverdueHolds(writer, around);
    const { stored, at, holds } = writer.seen;
    const age = holds.length > 0 ? view.clock.monotonic() - at : Infinity;
    const granted = view.grants.name(account) && view.policies.types.has(account.type);
    if (!writer.idle || age < LINGER || (granted && isAtRest(writer, view)) || writer.obstacle())
      return false;

    const draft = writer.draft();
    if (leading && draft.empty && !granted) {
      if (stored) await store.delete(stored);
      return true;
    }
    const [next, old] = [draft.status(), stored?.status];
    const urgent = leading && (next.allocated !== old?.allocated || next.limit !== old?.limit);
    const untidy = draft.drops || (leading && !isDeepStrictEqual(figuresOf(next), figuresOf(old)));
    if (urgent || (untidy && age >= (leading ? QUIET.leader : QUIET.others))) writer.write();
  } catch {
    // The next round tries again, and the client has already reported a missing permission.
    around.onWrite('failed');
  }
  return false;
}
