// What an admin, and what a namespace's viewer, can know of a profile's shares. Times are in milliseconds.
import { parseDuration } from '../api/duration.ts';
import type { PastUseRecord } from '../api/past-use-record.ts';
import { parseAmount } from '../api/quantity.ts';
import type { QuotaSummary, SummaryUsage } from '../api/quota-summary.ts';
import { accountOf } from '../quota/account.ts';
import type { PastUse } from '../quota/fair-order.ts';
import { DEVICE_HOUR, pastUseAfterGap, type Standing } from '../quota/past-use.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import type { Parent } from '../quota/shares.ts';
import { keptFreeOf } from '../quota/sharing.ts';
import { standingsIn } from '../quota/stored-past-use.ts';
import type { ProfileShares } from './share-tree.ts';

const accountIn = ({ consumer, resourceType }: SummaryUsage) => accountOf(consumer, resourceType);

/** Brings standings that are `age` old up to date, as a new leader would. */
function pastUseFrom(
  standings: readonly Standing[],
  accounts: readonly SummaryUsage[],
  age: number,
  halfLife: number,
): PastUse {
  const known = new Map(standings.map((one) => [one.share.key, one]));
  const uses = new Map(accounts.map((one) => [accountIn(one).key, one.use]));
  return ({ key }) => {
    const old = known.get(key);
    return old ? pastUseAfterGap(old, parseAmount(uses.get(key) ?? 0), age, halfLife) : 0;
  };
}

interface AdminInputs {
  parents: readonly Parent[];
  /** Absent if the reader may not list them. */
  records: readonly PastUseRecord[] | undefined;
  accounts: readonly SummaryUsage[];
  now: number;
}

export function sharesOfProfile(
  { name, profile, sharing }: CompiledProfile,
  { parents, records, accounts, now }: AdminInputs,
): ProfileShares | undefined {
  if (!sharing) return undefined;
  const record = records?.find(({ metadata }) => metadata.name === name);
  const pastUse: PastUse = record
    ? pastUseFrom(standingsIn(record), accounts, now - Date.parse(record.spec.asOf), sharing.halfLife)
    : () => 0;
  // With a `halfLife` of 0 there is never a record, and past use is known to be 0.
  const isKnown = records && (record !== undefined || sharing.halfLife === 0);
  return {
    name,
    types: profile.types,
    sharing,
    parents,
    ...(isKnown && { pastUse, recordedAt: record?.spec.asOf }),
  };
}

export function sharesOfSummary(
  { metadata: { name }, status }: QuotaSummary,
  now: number,
): ProfileShares | undefined {
  if (!status?.sharing) return undefined;
  const { usage, asOf, sharing } = status;
  // The pool has a row in each type that has shares, and perhaps one for a budget of hours.
  const types = usage
    .filter(({ consumer, renews }) => consumer.kind === sharing.pool && renews === undefined)
    .map(({ resourceType }) => resourceType);
  const parents = types.flatMap((type) => {
    // The rows are in the order of the profile's consumers, where the shares come just before the pool.
    const rows = usage.filter(({ resourceType }) => resourceType === type).map(accountIn);
    const pool = rows.findIndex(({ consumer }) => consumer.kind === sharing.pool);
    const path = rows.slice(0, pool + 1).slice(-sharing.shares.length - 1);
    return path.slice(1).map((account, i) => ({ account, shares: path.slice(i, i + 1) }));
  });
  const standings = usage.map((one) => ({
    share: accountIn(one),
    pastUse: (one.pastHours ?? 0) * DEVICE_HOUR,
    use: parseAmount(one.use ?? 0),
  }));
  return {
    name,
    types,
    sharing: { minRunTime: parseDuration(sharing.minRunTime) ?? 0, keptFree: keptFreeOf(sharing) },
    parents,
    isOnePath: true,
    pastUse: pastUseFrom(standings, usage, now - Date.parse(asOf), parseDuration(sharing.halfLife) ?? 0),
  };
}
