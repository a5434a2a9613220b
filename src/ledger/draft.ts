import type { Block, BucketStatus } from '../api/allowance-bucket.ts';
import { getOrCreate } from '../api/collections.ts';
import { parseAmount } from '../api/quantity.ts';
import type { ResourceVersion } from '../api/resource-version.ts';
import { pluralize } from '../api/text.ts';
import { describeAccount, type Account } from '../quota/account.ts';
import { chargeKeyOf, TallyWithHolds, type ChargeKey, type ReadonlyTally } from '../quota/tally.ts';
import { watermarkOf } from '../state/not-synced.ts';
import { INPUT_KINDS } from '../state/kind-caches.ts';
import type { View } from '../state/view.ts';
import type { OwnBlock } from './block.ts';
import type { CachedBucket } from './cached-bucket.ts';
import type { ExpiredBlockReclaimer } from './expired-blocks.ts';
import { encodeHold, type Hold } from './hold.ts';
import { SETTLED_HOLD_RETENTION, settledAt, type CachedHold } from './settling.ts';
import { mustWait, type CreatorRecord } from './slow-start.ts';
import { usageStatusOf } from './usage-status.ts';
import { FITS, type Exceeded, type LedgerVerdict } from './verdict.ts';

/** Bounds the size of a bucket, at about 130 KB. The return of a block may add its 256 holds beyond this. */
export const MAX_HOLDS = 1000;

/** Returns `exceeded` if a hold does not fit beside the live objects, even with all other holds ignored. */
export function exceeds(view: View, account: Account, hold: Hold, limit = view.quota.limit(account).amount) {
  const live = new TallyWithHolds(view.usage.tally(account));
  const fits = live.totalWith(chargeKeyOf(hold, hold.countsWith, view.installation), hold.amount) <= limit;
  return fits ? undefined : ({ outcome: 'exceeded', account } satisfies Exceeded);
}

/** The served kinds whose objects can be charged in an account's type. */
export const chargingKinds = (view: View, { type }: Account): string[] =>
  view.policies.kindsCharging(type).filter((kind) => view.kinds.get(kind)?.served !== null);

/** What one replica knows of a bucket beyond what is stored in it. */
export interface ReplicaState {
  replica: string;
  withdrawn: { has(id: string): boolean };
  ownBlock: OwnBlock | undefined;
  reclaimer: ExpiredBlockReclaimer;
}

/**
 * The next version of a bucket, computed from one cached version and the view. Create and use it with no
 * `await` in between, and only while the view is synced for this bucket.
 */
export class BucketDraft {
  readonly limit: bigint;
  readonly #holds = new Map<string, string>();
  readonly #watermarks = new Map<string, ResourceVersion>();
  readonly #tally: TallyWithHolds;
  /** Other replicas' blocks. Each counts whole, as nobody else knows how much of it has been used. */
  #blocks: Block[] = [];
  #inOtherBlocks = 0n;
  #unsettled = 0;
  readonly #creators = new Map<string, CreatorRecord>();

  constructor(
    private readonly view: View,
    private readonly account: Account,
    private readonly bucket: CachedBucket,
    { replica, withdrawn, ownBlock, reclaimer }: ReplicaState,
  ) {
    this.#tally = new TallyWithHolds(view.usage.tally(account));
    this.limit = view.quota.limit(account).amount;
    const charging = chargingKinds(view, account);
    for (const kind of [...INPUT_KINDS, ...charging])
      this.#raiseWatermark(kind, watermarkOf(bucket.stored?.status?.watermarks, kind));
    for (const kind of INPUT_KINDS)
      this.#raiseWatermark(kind, view.kinds.get(kind)?.newestObjectVersion ?? 0n);

    const now = view.clock.monotonic();
    for (const cached of [...bucket.holds, ...(ownBlock?.holds ?? [])]) {
      const { kind, id } = cached.hold;
      if (charging.includes(kind) && !withdrawn.has(id) && !this.#holds.has(id)) this.#carryOver(cached, now);
    }
    for (const cached of bucket.blocks.filter(({ block }) => block.replica !== replica)) {
      const watermarks = reclaimer.reclaimableAt(cached, charging);
      for (const [kind, version] of watermarks ?? []) this.#raiseWatermark(kind, version);
      if (watermarks) continue;
      this.#blocks.push(cached.block);
      this.#inOtherBlocks += parseAmount(cached.block.amount);
    }
  }

  /**
   * Whether a hold may be added. It must fit even if it seems to add nothing, because the object that covers
   * it may already be deleted. A dry run cannot recall blocks, so it ignores them.
   */
  judge(hold: Hold, dryRun: boolean): LedgerVerdict {
    const exceeded = exceeds(this.view, this.account, hold, this.limit);
    if (exceeded) return exceeded;
    if (!dryRun && this.#mustAwaitOwnCreates(hold)) {
      const message = `waiting for an earlier create by the same owner or user to be stored, in ${describeAccount(this.account)}; if that one failed after Berth admitted it, its own error says why, and its room returns within a minute`;
      return { outcome: 'wait', message, awaitsOwnCreates: true };
    }
    const full = this.#holds.size >= MAX_HOLDS && !this.#holds.has(hold.id);
    const left = this.limit - this.#tally.totalWith(this.#chargeKey(hold), hold.amount);
    if (!full && left >= (dryRun ? 0n : this.#inOtherBlocks)) return FITS;
    const awaited =
      full || left < 0n
        ? `${pluralize(full ? this.#holds.size : this.#unsettled, 'admitted write')} to settle`
        : 'another replica to return the room that it set aside';
    return { outcome: 'wait', message: `waiting for ${awaited} in ${describeAccount(this.account)}` };
  }

  add(hold: Hold): void {
    this.#count(hold);
    this.#holds.set(hold.id, encodeHold(hold));
  }

  /**
   * Marks other replicas' blocks as recalled. Returns whether that changed anything, and so needs a write.
   */
  recall(): boolean {
    const anyUnrecalled = this.#blocks.some(({ recalled }) => !recalled);
    this.#blocks = this.#blocks.map((block) => ({ ...block, recalled: true }));
    return anyUnrecalled;
  }

  /**
   * The most that an object may cost, beside live objects and holds. It ignores blocks, which are returned
   * when their room is needed.
   */
  room(chargeKey: ChargeKey): bigint {
    return this.#tally.room(chargeKey, this.limit);
  }

  /** Live objects and unsettled holds. Like `room`, it ignores blocks. */
  get tallyWithHolds(): ReadonlyTally {
    return this.#tally;
  }

  /**
   * The room that no object, hold or other replica's block takes. It is the most that this replica's block
   * may have.
   */
  get free(): bigint {
    return this.limit - this.#tally.total - this.#inOtherBlocks;
  }

  /** Whether the bucket has no usage, holds or blocks, so that it is safe to delete. */
  get empty(): boolean {
    return this.#holds.size === 0 && this.#blocks.length === 0 && this.#tally.total === 0n;
  }

  /**
   * The status to write. It includes the holds admitted from this replica's block, so omitting `ownBlock`
   * returns that block.
   */
  status(ownBlock?: Block): BucketStatus {
    return {
      ...usageStatusOf(this.view, this.account, this.#tally.total, this.bucket.stored),
      holds: [...this.#holds.values()],
      blocks: ownBlock ? [...this.#blocks, ownBlock] : this.#blocks,
      watermarks: Object.fromEntries([...this.#watermarks].map(([kind, version]) => [kind, String(version)])),
    };
  }

  #carryOver(cached: CachedHold, now: number): void {
    const settled = settledAt(cached, this.view);
    if (settled === undefined) this.#count(cached.hold);
    else if (settled > 0 && cached.hold.creator !== undefined) this.#recordOf(cached.hold.creator).stored++;
    if (settled !== undefined && now - cached.since >= SETTLED_HOLD_RETENTION)
      this.#raiseWatermark(cached.hold.kind, settled);
    else this.#holds.set(cached.hold.id, cached.text);
  }

  #chargeKey(hold: Hold): ChargeKey {
    return chargeKeyOf(hold, hold.countsWith, this.view.installation);
  }

  #count(hold: Hold): void {
    const before = this.#tally.total;
    this.#tally.raise(this.#chargeKey(hold), hold.amount);
    this.#unsettled++;
    if (hold.creator === undefined || this.#tally.total === before) return;
    const record = this.#recordOf(hold.creator);
    record.unsettled++;
    record.amount += this.#tally.total - before;
  }

  #recordOf(creator: string): CreatorRecord {
    return getOrCreate(this.#creators, creator, () => ({ unsettled: 0, amount: 0n, stored: 0 }));
  }

  #mustAwaitOwnCreates(hold: Hold): boolean {
    if (hold.creator === undefined) return false;
    const growth = this.#tally.totalWith(this.#chargeKey(hold), hold.amount) - this.#tally.total;
    const record = this.#recordOf(hold.creator);
    return mustWait(hold.creator, record, growth, this.limit - this.#tally.total + record.amount);
  }

  #raiseWatermark(kind: string, version: ResourceVersion): void {
    if (version > (this.#watermarks.get(kind) ?? 0n)) this.#watermarks.set(kind, version);
  }
}
