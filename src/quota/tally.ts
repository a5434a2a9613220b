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

type AmountsByHolder = ReadonlyMap<string, bigint>;

const PREPAYS = `${QUOTA_CLAIMS.key}/`;

function heldAndPrepaid(
  target: AmountsByHolder | undefined,
  except?: string,
): { held: bigint; prepaid: bigint } {
  const sides = { held: 0n, prepaid: 0n };
  for (const [holder, amount] of target ?? []) {
    if (holder !== except) sides[holder.startsWith(PREPAYS) ? 'prepaid' : 'held'] += amount;
  }
  return sides;
}

/** An object and the quota claims that prepay it count once, at the larger of the two amounts. */
function valueOf(target: AmountsByHolder | undefined): bigint {
  const { held, prepaid } = heldAndPrepaid(target);
  return larger(held, prepaid);
}

/** The usage of one account by live objects. An update takes the same time however many objects there are. */
export class Tally {
  /**
   * The charges by target. Nearly every target is its own only holder, and is stored as a bare amount to save
   * memory.
   */
  readonly #targets = new Map<string, AmountsByHolder | bigint>();
  total = 0n;
  holderCount = 0;

  target(key: string): AmountsByHolder | undefined {
    const target = this.#targets.get(key);
    return typeof target === 'bigint' ? new Map([[key, target]]) : target;
  }

  set({ target: key, holder }: ChargeKey, amount: bigint): void {
    const old = this.target(key);
    const target = new Map(old);
    if (amount > 0n) target.set(holder, amount);
    else target.delete(holder);
    this.total += valueOf(target) - valueOf(old);
    this.holderCount += target.size - (old?.size ?? 0);
    if (target.size === 0) this.#targets.delete(key);
    else this.#targets.set(key, (target.size === 1 ? target.get(key) : undefined) ?? target);
  }

  /** The targets in a namespace that hold the most, largest first. */
  largest(namespace: string, count: number): [target: string, amount: bigint][] {
    let top: [string, bigint][] = [];
    for (const [key, target] of this.#targets) {
      if (!key.startsWith(`/${namespace}/`, key.indexOf('/'))) continue;
      const value = typeof target === 'bigint' ? target : valueOf(target);
      if (top.length === count && value <= (top.at(-1)?.[1] ?? 0n)) continue;
      top = [...top, [key, value] as [string, bigint]].sort((a, b) => Number(b[1] - a[1])).slice(0, count);
    }
    return top;
  }
}

/** A tally plus the holds of admitted writes. It does not modify the tally. */
export class TallyWithHolds {
  readonly #raised = new Map<string, AmountsByHolder>();
  total: bigint;

  constructor(private readonly tally: Tally | undefined) {
    this.total = tally?.total ?? 0n;
  }

  #holdersOf(key: string): AmountsByHolder | undefined {
    return this.#raised.get(key) ?? this.tally?.target(key);
  }

  /**
   * Only one object can have a name at a time, so a holder counts as the largest of its live charge and its
   * holds, not their sum.
   */
  #with({ target, holder }: ChargeKey, amount: bigint): AmountsByHolder {
    const next = new Map(this.#holdersOf(target));
    return next.set(holder, larger(next.get(holder) ?? 0n, amount));
  }

  totalWith(chargeKey: ChargeKey, amount: bigint): bigint {
    return this.total - valueOf(this.#holdersOf(chargeKey.target)) + valueOf(this.#with(chargeKey, amount));
  }

  raise(chargeKey: ChargeKey, amount: bigint): void {
    const next = this.#with(chargeKey, amount);
    this.total += valueOf(next) - valueOf(this.#holdersOf(chargeKey.target));
    this.#raised.set(chargeKey.target, next);
  }

  /**
   * The most that this holder may cost: the free room, plus what it holds now, plus what is prepaid for it.
   */
  room({ target: key, holder }: ChargeKey, limit: bigint): bigint {
    const target = this.#holdersOf(key);
    const { held, prepaid } = heldAndPrepaid(target, holder);
    const forTarget = limit - (this.total - valueOf(target));
    if (larger(held, prepaid) > forTarget) return 0n;
    return forTarget - (holder.startsWith(PREPAYS) ? prepaid : held);
  }
}
