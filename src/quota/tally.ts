import type { Installation } from '../api/names.ts';
import { larger } from '../api/quantity.ts';
import { CLAIMS } from '../api/resource-claim.ts';
import { objectKey, type ObjectRef } from '../api/resource.ts';
import type { Demand } from './demand.ts';

/**
 * Where an object's charge is counted. A group is an object, the DRA claims made for it, and the hand-written
 * claims that prepay it. The group is part of the place, so a claim made again for another object is a new charge.
 */
export interface Slot {
  group: string;
  member: string;
}

export function slotOf(object: ObjectRef, ref: Demand['ref'], installation: Installation): Slot {
  const member = objectKey(object);
  const namespace = object.namespace === installation.namespace ? '' : object.namespace;
  return { group: ref ? objectKey({ ...ref, namespace }) : member, member };
}

type Group = ReadonlyMap<string, bigint>;

const PREPAYS = `${CLAIMS.key}/`;

function sidesOf(group: Group | undefined, except?: string): { held: bigint; prepaid: bigint } {
  const sides = { held: 0n, prepaid: 0n };
  for (const [member, amount] of group ?? []) {
    if (member !== except) sides[member.startsWith(PREPAYS) ? 'prepaid' : 'held'] += amount;
  }
  return sides;
}

/** An object and the claims that prepay it count once: the larger of the two. */
function valueOf(group: Group | undefined): bigint {
  const { held, prepaid } = sidesOf(group);
  return larger(held, prepaid);
}

/** What live objects hold in one account. Every change costs the same, however many objects there are. */
export class Tally {
  /** Nearly every group is one object, and is kept as just its amount. */
  readonly #groups = new Map<string, Group | bigint>();
  total = 0n;
  members = 0;

  group(key: string): Group | undefined {
    const group = this.#groups.get(key);
    return typeof group === 'bigint' ? new Map([[key, group]]) : group;
  }

  set({ group: key, member }: Slot, amount: bigint): void {
    const old = this.group(key);
    const group = new Map(old);
    if (amount > 0n) group.set(member, amount);
    else group.delete(member);
    this.total += valueOf(group) - valueOf(old);
    this.members += group.size - (old?.size ?? 0);
    if (group.size === 0) this.#groups.delete(key);
    else this.#groups.set(key, (group.size === 1 ? group.get(key) : undefined) ?? group);
  }

  /** The groups that hold most in a namespace. */
  largest(namespace: string, count: number): [group: string, amount: bigint][] {
    let top: [string, bigint][] = [];
    for (const [key, group] of this.#groups) {
      if (!key.startsWith(`/${namespace}/`, key.indexOf('/'))) continue;
      const value = typeof group === 'bigint' ? group : valueOf(group);
      if (top.length === count && value <= (top.at(-1)?.[1] ?? 0n)) continue;
      top = [...top, [key, value] as [string, bigint]].sort((a, b) => Number(b[1] - a[1])).slice(0, count);
    }
    return top;
  }
}

/** A tally with holds laid over it, which leaves the tally as it is. */
export class Projection {
  readonly #raised = new Map<string, Group>();
  total: bigint;

  constructor(private readonly tally: Tally | undefined) {
    this.total = tally?.total ?? 0n;
  }

  #group(key: string): Group | undefined {
    return this.#raised.get(key) ?? this.tally?.group(key);
  }

  /** A name holds one object at a time, so its value is the largest of the view's and every hold's. */
  #with({ group, member }: Slot, amount: bigint): Group {
    const next = new Map(this.#group(group));
    return next.set(member, larger(next.get(member) ?? 0n, amount));
  }

  totalWith(slot: Slot, amount: bigint): bigint {
    return this.total - valueOf(this.#group(slot.group)) + valueOf(this.#with(slot, amount));
  }

  raise(slot: Slot, amount: bigint): void {
    const next = this.#with(slot, amount);
    this.total += valueOf(next) - valueOf(this.#group(slot.group));
    this.#raised.set(slot.group, next);
  }

  /** The most that an object in this slot may cost: what is free, what it holds now, and what is prepaid for it. */
  room({ group: key, member }: Slot, limit: bigint): bigint {
    const group = this.#group(key);
    const { held, prepaid } = sidesOf(group, member);
    const forGroup = limit - (this.total - valueOf(group));
    if (larger(held, prepaid) > forGroup) return 0n;
    return forGroup - (member.startsWith(PREPAYS) ? prepaid : held);
  }
}
