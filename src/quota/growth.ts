import { DEVICE_PROFILES } from '../api/device-profile.ts';
import type { Demand } from './demand.ts';
import { isEnforced } from './fitting.ts';
import { FREE, price, totals, type Charge, type Context, type Failure, type Price } from './price.ts';

export interface Growth extends Charge {
  /** What the old object was charged in this account. `amount` is the whole new charge. */
  before: bigint;
  /** Whether a source that refuses is behind the growth, and not only ones that warn. */
  enforced: boolean;
}

export interface Change {
  price: Price;
  growth: Growth[];
  /** Expressions that fail now and did not on the old object. */
  failures: Failure[];
}

/** What a write needs from the ledger. Shrinking needs nothing, so it is allowed even over a limit. */
export function changeOf(kind: string, next: Demand, old: Demand | undefined, context: Context): Change {
  const now = price(kind, next, context);
  const was = old ? price(kind, old, context) : FREE;
  const failures = now.failures.filter(
    ({ source }) => !was.failures.some((failed) => failed.source.key === source.key),
  );
  if (old?.claim?.results && !next.claim?.results) return { price: now, growth: [], failures: [] };

  // A claim's worst case was a forecast from the devices published then, so its allocation is always judged.
  const allocates = next.claim?.results !== undefined && old?.claim?.results === undefined;

  const covering = was.bills.filter(({ source }) => !(allocates && source.kind === DEVICE_PROFILES.kind));
  const [before, covered] = [totals(was.bills), totals(covering)];
  const [enforcedNow, enforcedBefore] = [
    totals(now.bills.filter(isEnforced)),
    totals(covering.filter(isEnforced)),
  ];
  const amountIn = (sums: Map<string, Charge>, key: string) => sums.get(key)?.amount ?? 0n;

  const growth = [...totals(now.bills)]
    .filter(([key, { amount }]) => amount > amountIn(covered, key))
    .map(([key, charge]) => ({
      ...charge,
      before: amountIn(before, key),
      enforced: amountIn(enforcedNow, key) > amountIn(enforcedBefore, key),
    }));
  return { price: now, growth, failures };
}
