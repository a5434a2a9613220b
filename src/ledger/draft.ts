import type { BucketStatus } from '../api/allowance-bucket.ts';
import { stamp } from '../api/fields.ts';
import { amountToJson, larger } from '../api/quantity.ts';
import { plural } from '../api/text.ts';
import { describeAccount, type Account } from '../quota/account.ts';
import { Projection, slotOf, type Slot } from '../quota/tally.ts';
import type { Limit } from '../state/grants.ts';
import { INPUTS, type View } from '../state/view.ts';
import { encodeHold, type Hold } from './hold.ts';
import type { SeenBucket } from './seen-bucket.ts';
import { LINGER, settledAt } from './settling.ts';
import { FITS, type Exceeded, type Verdict } from './verdict.ts';

/** Bounds the size of a bucket, at about 130 KB. */
export const MAX_HOLDS = 1000;
/** Status lists this many grants at the most. The limit counts them all. */
const GRANTS_SHOWN = 64;

/** Refuses a hold that does not fit beside the live objects alone. */
export function exceeds(view: View, account: Account, hold: Hold, limit = view.limit(account).amount) {
  const live = new Projection(view.usage.tally(account));
  const fits = live.totalWith(slotOf(hold, hold.ref, view.installation), hold.amount) <= limit;
  return fits ? undefined : ({ outcome: 'exceeded', account } satisfies Exceeded);
}

/**
 * The next version of a bucket, worked out from one version of it and one moment of a view.
 * It must be made and used with no `await` between, and only from a view that has no obstacle to the bucket.
 */
export class BucketDraft {
  readonly #holds = new Map<string, string>();
  readonly #watermarks = new Map<string, number>();
  readonly #projection: Projection;
  readonly #limit: Limit;
  #unsettled = 0;
  /** Whether it drops any hold that the bucket has. */
  readonly drops: boolean;

  constructor(
    private readonly view: View,
    private readonly account: Account,
    private readonly bucket: SeenBucket,
    withdrawn: { has(id: string): boolean },
  ) {
    this.#projection = new Projection(view.usage.tally(account));
    this.#limit = view.limit(account);
    const charging = [...view.policies.kindsCharging(account.type)];
    const kinds = new Set(charging.filter((kind) => view.kinds.get(kind)?.served !== null));
    for (const kind of [...INPUTS, ...kinds]) this.#raise(kind, bucket.watermarks.get(kind) ?? 0);
    for (const kind of INPUTS) this.#raise(kind, view.kinds.get(kind)?.newest ?? 0);

    const now = view.clock.monotonic();
    for (const seen of bucket.holds) {
      const { hold } = seen;
      if (!kinds.has(hold.kind) || withdrawn.has(hold.id)) continue;
      const settled = settledAt(seen, view);
      if (settled === undefined) this.#count(hold);
      if (settled !== undefined && now - seen.since >= LINGER) this.#raise(hold.kind, settled);
      else this.#holds.set(hold.id, seen.text);
    }
    this.drops = this.#holds.size < bucket.holds.length;
  }

  /** Whether the hold may be added. It must fit even if it adds nothing: what seems to cover it may be long deleted. */
  judge(hold: Hold): Verdict {
    const exceeded = exceeds(this.view, this.account, hold, this.#limit.amount);
    if (exceeded) return exceeded;
    const full = this.#holds.size >= MAX_HOLDS && !this.#holds.has(hold.id);
    if (!full && this.#projection.totalWith(this.#slot(hold), hold.amount) <= this.#limit.amount) return FITS;
    const writes = plural(full ? this.#holds.size : this.#unsettled, 'admitted write');
    return {
      outcome: 'wait',
      message: `waiting for ${writes} to settle in ${describeAccount(this.account)}`,
    };
  }

  add(hold: Hold): void {
    this.#count(hold);
    this.#holds.set(hold.id, encodeHold(hold));
  }

  room(slot: Slot): bigint {
    return this.#projection.room(slot, this.#limit.amount);
  }

  /** Whether nothing would be lost with the bucket. */
  get empty(): boolean {
    return this.#holds.size === 0 && this.#projection.total === 0n;
  }

  status(): BucketStatus {
    const { view, account } = this;
    const { stored } = this.bucket;
    const limit = this.#limit.amount;
    const allocated = this.#projection.total;
    const tally = view.usage.tally(account);
    const format = (amount: bigint) => view.policies.format(account.type, amount);
    const over = (tally?.total ?? 0n) > limit;
    const condition = over
      ? ({
          status: 'True',
          reason: 'OverLimit',
          message: `usage is above the limit of ${format(limit)}; growth is refused, and nothing is evicted`,
        } as const)
      : ({ status: 'False', reason: 'WithinLimit', message: 'usage is within the limit' } as const);
    return {
      ...stamp(
        { type: 'OverLimit', ...condition },
        stored?.status,
        stored?.metadata.generation ?? 1,
        view.clock.now(),
      ),
      limit: amountToJson(limit),
      allocated: amountToJson(allocated),
      available: amountToJson(larger(limit - allocated, 0n)),
      claimCount: tally?.members ?? 0,
      grants: this.#limit.grants
        .slice(0, GRANTS_SHOWN)
        .map(({ name, amount }) => ({ name, amount: amountToJson(amount) })),
      holds: [...this.#holds.values()],
      watermarks: Object.fromEntries([...this.#watermarks].map(([kind, version]) => [kind, String(version)])),
    };
  }

  #slot(hold: Hold): Slot {
    return slotOf(hold, hold.ref, this.view.installation);
  }

  #count(hold: Hold): void {
    this.#projection.raise(this.#slot(hold), hold.amount);
    this.#unsettled++;
  }

  #raise(kind: string, version: number): void {
    if (version > (this.#watermarks.get(kind) ?? 0)) this.#watermarks.set(kind, version);
  }
}
