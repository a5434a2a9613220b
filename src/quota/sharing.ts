// A profile's `sharing`: who pays for a preemptible pod, and when its devices may be taken back.
import type { DeviceProfile } from '../api/device-profile.ts';
import { parseDuration } from '../api/duration.ts';
import { parseAmount, type Amounts } from '../api/quantity.ts';
import type { Account } from './account.ts';

/** Lengths of time are in milliseconds, unless their name says otherwise. */
export interface Sharing extends Protection {
  pool: string;
  /** How many of the consumers before the pool have a share. */
  levels: number;
  halfLife: number;
  /** By resource type. */
  keptFree: Amounts;
}

/** What a loan can count on. */
export interface Protection {
  minRunTime: number;
  maxGracePeriodSeconds: number;
  maxProtectionTime: number;
  /** Infinite if it is never moved to another borrower. */
  rebalanceAfter: number;
}

export const keptFreeOf = ({
  keepFree,
}: Pick<NonNullable<DeviceProfile['spec']['sharing']>, 'keepFree'>): Amounts =>
  new Map(keepFree?.map((one) => [one.resourceType, parseAmount(one.amount)]));

export function sharingOf({ spec: { sharing } }: DeviceProfile): Sharing | undefined {
  return (
    sharing && {
      pool: sharing.pool,
      levels: sharing.shares?.length ?? 1,
      minRunTime: parseDuration(sharing.minRunTime) ?? 0,
      maxGracePeriodSeconds: Math.floor((parseDuration(sharing.maxGracePeriod) ?? 0) / 1000),
      maxProtectionTime: parseDuration(sharing.maxProtectionTime) ?? Infinity,
      rebalanceAfter: parseDuration(sharing.rebalanceAfter ?? '') ?? Infinity,
      halfLife: parseDuration(sharing.halfLife) ?? 0,
      keptFree: keptFreeOf(sharing),
    }
  );
}

/** The kinds of the consumers that have a share, the team's first. There are none without `sharing`. */
export function shareKindsOf({ sharing, consumers = [] }: DeviceProfile['spec']): string[] {
  if (!sharing) return [];
  const pool = consumers.findIndex(({ kind }) => kind === sharing.pool);
  return sharing.shares ?? consumers.slice(pool - 1, pool).map(({ kind }) => kind);
}

/** Splits the accounts of one type into those before the pool, and the rest. */
export function splitAtPool(
  accounts: readonly Account[],
  { pool: poolKind, levels, keptFree }: Sharing,
): { own: Account[]; shared: Account[] } {
  const at = accounts.findIndex(({ consumer }) => consumer.kind === poolKind);
  const [own, pool] = [accounts.slice(0, at), accounts[at]];
  const [team, ...above] = own.slice(-levels);
  if (!team || !pool) return { own: [...accounts], shared: [] };
  const shared: Account['shared'] = { shares: [team, ...above], pool: pool.key };
  const kept = keptFree.get(pool.type);
  return {
    own,
    shared: accounts
      .slice(at)
      .map((account) => ({ ...account, shared, ...(account === pool && kept && { keptFree: kept }) })),
  };
}

/** The accounts before the pool, as those of `PROFILE/preemptible`. */
export const asCaps = (own: readonly Account[], { levels }: Sharing): Account[] =>
  own.map((account, i) => ({ ...account, caps: i > own.length - levels ? 'teams' : 'team' }));

/**
 * The settings for a pod of several profiles: the longest of each. With none, as when sharing has just been switched
 * off, a pod keeps its own grace period.
 */
export function combinedSharing(profiles: readonly { sharing?: Sharing }[]): Protection {
  const all = profiles.flatMap(({ sharing }) => sharing ?? []);
  if (all[0] && all.length === 1) return all[0];
  const longest = (field: keyof Protection, withNone: number) =>
    all.length > 0 ? Math.max(...all.map((one) => one[field])) : withNone;
  return {
    minRunTime: longest('minRunTime', 0),
    maxGracePeriodSeconds: longest('maxGracePeriodSeconds', Infinity),
    maxProtectionTime: longest('maxProtectionTime', Infinity),
    rebalanceAfter: longest('rebalanceAfter', Infinity),
  };
}
