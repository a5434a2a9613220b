import type { Installation } from '../api/names.ts';
import { larger } from '../api/quantity.ts';
import { QUOTA_CLAIMS } from '../api/quota-claim.ts';
import { objectKey, type ObjectRef } from '../api/resource.ts';
import type { Demand } from './demand.ts';

/**
 * Where an object's charge is counted. A group is an object, the DRA claims made for it, and the hand-written
 * claims that prepay it. The group is part of the place, so a claim made again for another object is a new charge.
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

/** An object and the claims that prepay it count once: the larger of the two. */
function valueOf(target: AmountsByHolder | undefined): bigint {
  const { held, prepaid } = heldAndPrepaid(target);
  return larger(held, prepaid);
}

/** What live objects hold in one account. Every change costs the same, however many objects there are. */
export class Tally {
  /** Nearly every group is one object, and is kept as just its amount. */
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

  /** The groups that hold most in a namespace. */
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

/** A tally with holds laid over it, which leaves the tally as it is. */
export class TallyWithHolds {
  readonly #raised = new Map<string, AmountsByHolder>();
  total: bigint;

  constructor(private readonly tally: Tally | undefined) {
    this.total = tally?.total ?? 0n;
  }

  #holdersOf(key: string): AmountsByHolder | undefined {
    return this.#raised.get(key) ?? this.tally?.target(key);
  }

  /** A name holds one object at a time, so its value is the largest of the view's and every hold's. */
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

  /** The most that an object in this slot may cost: what is free, what it holds now, and what is prepaid for it. */
  room({ target: key, holder }: ChargeKey, limit: bigint): bigint {
    const target = this.#holdersOf(key);
    const { held, prepaid } = heldAndPrepaid(target, holder);
    const forTarget = limit - (this.total - valueOf(target));
    if (larger(held, prepaid) > forTarget) return 0n;
    return forTarget - (holder.startsWith(PREPAYS) ? prepaid : held);
  }
}
