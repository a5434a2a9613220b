// The tree of shares, and the fair order that comes of descending it.
import TinyQueue from 'tinyqueue';
import type { Account } from '../quota/account.ts';
import { ratioOf } from '../quota/fair-order.ts';
import type { QuotaRoom } from './quota-room.ts';
import type { Unit } from './units.ts';

/** A node of the tree. Today the root has teams, and only they have units. */
export interface Share {
  /** The consumer's account in each type of its profile, whose limit is its share. The root has none. */
  accounts: readonly Account[];
  /** Among equals, the earlier goes first. */
  children: Share[];
  /** In its own order. */
  units: Unit[];
  /** Those of its units that have turned out not to be entitled. */
  borrowers: Unit[];
}

export const shareOf = (accounts: readonly Account[]): Share => ({
  accounts,
  children: [],
  units: [],
  borrowers: [],
});

/** Yields every unit, each time from the child whose use for its share, in the type where that is highest, is then the lowest. */
export function* inFairOrder(share: Share, which: 'units' | 'borrowers', quota: QuotaRoom): Generator<Unit> {
  yield* share[which];
  const ratioIn = ({ accounts }: Share) =>
    Math.max(...accounts.map((account) => ratioOf(quota.use(account).total, quota.limit(account))));
  const next = new TinyQueue(
    share.children.map((child, seniority) => ({
      child,
      seniority,
      ratio: ratioIn(child),
      units: inFairOrder(child, which, quota),
    })),
    (a, b) => a.ratio - b.ratio || a.seniority - b.seniority,
  );
  for (let first; (first = next.pop());) {
    const unit = first.units.next();
    if (unit.done) continue;
    yield unit.value;
    first.ratio = ratioIn(first.child);
    next.push(first);
  }
}
