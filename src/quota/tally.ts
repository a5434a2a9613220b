import type { Installation } from '../api/names.ts';
import { larger } from '../api/quantity.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { objectKey, type ObjectRef } from '../api/resource.ts';
import type { Demand } from './demand.ts';

/**
 * Identifies a charge in a tally. `holder` is the charged object. `target` is what it is counted with: a
 * quota claim's charge is keyed by the object that it prepays, a DRA claim's by its pod, and any other by the
 * object itself.
 */
export interface ChargeKey {
  target: string;
  holder: string;
}

export function chargeKeyOf(
  object: ObjectRef,
  countsWith: Demand['countsWith'],
  installation: Installation,
): ChargeKey {
  const holder = objectKey(object);
  const namespace = object.namespace === installation.namespace ? '' : object.namespace;
  return { target: countsWith ? objectKey({ ...countsWith, namespace }) : holder, holder };
}

/** What the holders of one target add up to: `held` for objects, and `prepaid` for the quota claims that prepay them. */
interface TargetSums {
  held: bigint;
  prepaid: bigint;
}

const NO_SUMS: TargetSums = { held: 0n, prepaid: 0n };
const PREPAYS = `${QUOTA_CLAIMS.key}/`;

const sideOf = (holder: string): keyof TargetSums => (holder.startsWith(PREPAYS) ? 'prepaid' : 'held');
const withChange = (sums: TargetSums, holder: string, change: bigint): TargetSums =>
  sideOf(holder) === 'held'
    ? { held: sums.held + change, prepaid: sums.prepaid }
    : { held: sums.held, prepaid: sums.prepaid + change };

/** Objects and the quota claims that prepay them count once, at the larger of the two sums. */
const valueOf = ({ held, prepaid }: TargetSums): bigint => larger(held, prepaid);

export interface ReadonlyTally {
  readonly total: bigint;
  sums(target: string): TargetSums;
  amountOf(key: ChargeKey): bigint;
  targets(): Iterable<string>;
}

/** The usage of one account by live objects. An update takes the same time however many objects there are, in all or in one group. */
export class Tally implements ReadonlyTally {
  /** The charges by target. Nearly every target is its own only holder, and is stored as a bare amount to save memory. */
  readonly #targets = new Map<string, { sums: TargetSums; holders: Map<string, bigint> } | bigint>();
  total = 0n;
  holderCount = 0;

  sums(target: string): TargetSums {
    const stored = this.#targets.get(target);
    return typeof stored === 'bigint' ? withChange(NO_SUMS, target, stored) : (stored?.sums ?? NO_SUMS);
  }

  amountOf({ target, holder }: ChargeKey): bigint {
    const stored = this.#targets.get(target);
    if (typeof stored === 'bigint') return holder === target ? stored : 0n;
    return stored?.holders.get(holder) ?? 0n;
  }

  targets(): Iterable<string> {
    return this.#targets.keys();
  }

  set(key: ChargeKey, amount: bigint): void {
    const { target, holder } = key;
    const [old, before] = [this.amountOf(key), this.sums(target)];
    const sums = withChange(before, holder, amount - old);
    this.total += valueOf(sums) - valueOf(before);
    this.holderCount += Number(amount > 0n) - Number(old > 0n);

    const stored = this.#targets.get(target);
    const holders =
      typeof stored === 'bigint'
        ? new Map([[target, stored]])
        : (stored?.holders ?? new Map<string, bigint>());
    if (amount > 0n) holders.set(holder, amount);
    else holders.delete(holder);
    if (holders.size === 0) this.#targets.delete(target);
    else
      this.#targets.set(target, (holders.size === 1 ? holders.get(target) : undefined) ?? { sums, holders });
  }

  /** The targets in a namespace that hold the most, largest first. */
  largest(namespace: string, count: number): [target: string, amount: bigint][] {
    let top: [string, bigint][] = [];
    for (const [key, stored] of this.#targets) {
      if (!key.startsWith(`/${namespace}/`, key.indexOf('/'))) continue;
      const value = typeof stored === 'bigint' ? stored : valueOf(stored.sums);
      if (top.length === count && value <= (top.at(-1)?.[1] ?? 0n)) continue;
      top = [...top, [key, value] as [string, bigint]].sort((a, b) => Number(b[1] - a[1])).slice(0, count);
    }
    return top;
  }
}

/** A tally plus charges that it does not show yet: holds, or what the queue plans. It does not modify the tally. */
export class TallyWithHolds implements ReadonlyTally {
  readonly #raised = new Map<string, { sums: TargetSums; holders: Map<string, bigint> }>();
  total: bigint;

  constructor(private readonly tally: ReadonlyTally | undefined) {
    this.total = tally?.total ?? 0n;
  }

  sums(target: string): TargetSums {
    return this.#raised.get(target)?.sums ?? this.tally?.sums(target) ?? NO_SUMS;
  }

  amountOf(key: ChargeKey): bigint {
    return this.#raised.get(key.target)?.holders.get(key.holder) ?? this.tally?.amountOf(key) ?? 0n;
  }

  targets(): Iterable<string> {
    const live = this.tally?.targets() ?? [];
    return this.#raised.size > 0 ? new Set([...live, ...this.#raised.keys()]) : live;
  }

  /** What one target adds to the total. */
  totalOf(target: string): bigint {
    return valueOf(this.sums(target));
  }

  totalWith(key: ChargeKey, amount: bigint): bigint {
    return this.total - valueOf(this.sums(key.target)) + valueOf(this.#sumsWith(key, amount));
  }

  raise(key: ChargeKey, amount: bigint): void {
    const holders = this.#raised.get(key.target)?.holders ?? new Map<string, bigint>();
    const sums = this.#sumsWith(key, amount);
    this.total = this.totalWith(key, amount);
    holders.set(key.holder, larger(this.amountOf(key), amount));
    this.#raised.set(key.target, { sums, holders });
  }

  /** The most that this holder may cost: the free room, plus what it holds now, plus what is prepaid for it. */
  room(key: ChargeKey, limit: bigint): bigint {
    const sums = this.sums(key.target);
    const others = withChange(sums, key.holder, -this.amountOf(key));
    const forTarget = limit - (this.total - valueOf(sums));
    return valueOf(others) > forTarget ? 0n : forTarget - others[sideOf(key.holder)];
  }

  /** Only one object can have a name at a time, so a holder counts as the largest of its live charge and its holds, not their sum. */
  #sumsWith(key: ChargeKey, amount: bigint): TargetSums {
    return withChange(this.sums(key.target), key.holder, larger(0n, amount - this.amountOf(key)));
  }
}
