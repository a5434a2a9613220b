// The tree of shares, with the figures by which the planner orders it.
import type { Consumer } from '../api/fields.ts';
import { amountToJson, larger, parseAmount, type DisplayUnit } from '../api/quantity.ts';
import type { SummaryUsage } from '../api/quota-summary.ts';
import { compareText } from '../api/text.ts';
import { accountOf, inEveryType, type Account } from '../quota/account.ts';
import { borrowingRankOf, ratioOf, type PastUse } from '../quota/fair-order.ts';
import { inDeviceHours } from '../quota/past-use.ts';
import type { Parent } from '../quota/shares.ts';
import type { Sharing } from '../quota/sharing.ts';
import { unitOfProfileType } from './amounts.ts';

type Amount = string | number;

/** Where a share stands among those of the same parent. The lowest figure goes next. */
export interface Rank {
  /** Absent in the entitled order for a use of a share of 0, to which nothing is entitled. */
  figure?: number;
  /** From 1, and the same for equals. Absent for a reader who cannot see the others. */
  place?: number;
}

/** A pool, a department or a team, in one resource type. */
export interface ShareUsage {
  consumer: Consumer;
  resourceType: string;
  unit: DisplayUnit;
  /** A pool's is its limit. */
  share: Amount;
  /** Firm and preemptible together. */
  use: Amount;
  /** Absent for a pool. */
  borrowed?: Amount;
  /** What loans must leave free in a pool. */
  keepFree?: Amount;
  /** For a pool, in a profile's total: when the past use below it was recorded. A later change of use is missing from that. */
  pastUseAsOf?: string;
  // The next three are only in a profile's total, and not for a pool.
  /** In device hours. Absent for a use that began after `pastUseAsOf`, with none before. */
  pastHours?: number;
  /** Its figure is use for share, in the type where that is highest. */
  entitledOrder?: Rank;
  /** Its figure is for how many hours it has had the whole of its share. */
  borrowingOrder?: Rank;
  children?: ShareUsage[];
}

/** What a reader knows of one sharing profile. */
export interface ProfileShares {
  /** The name of the profile, and of its total. */
  name: string;
  /** Those in which there are shares, the total first. */
  types: readonly string[];
  sharing: Pick<Sharing, 'minRunTime' | 'keptFree'>;
  parents: readonly Parent[];
  /** Whether `parents` has only one namespace's team, and those above it. */
  isOnePath?: true;
  /** Absent if the reader may not know it. */
  pastUse?: PastUse;
  /** When the record was written from which `pastUse` is estimated, if it is. */
  recordedAt?: string;
}

type FiguresOf = (account: Account) => { share: bigint; use: bigint; used: bigint };
type Order = Pick<ShareUsage, 'pastHours' | 'entitledOrder' | 'borrowingOrder'>;

const HOUR = 3_600_000;
const rounded = (figure: number) => Number(figure.toFixed(3));

/** The place of each value, where the lowest is first. */
function placesOf(values: readonly number[]): Map<number, number> {
  const places = new Map<number, number>();
  for (const [i, value] of values.toSorted((a, b) => a - b).entries())
    if (!places.has(value)) places.set(value, i + 1);
  return places;
}

/** By the key of each sibling's account in the total. */
function orderOf(
  siblings: readonly Account[],
  { types, sharing, isOnePath, pastUse: pastUseOf, recordedAt }: ProfileShares,
  figuresOf: FiguresOf,
): Map<string, Order> {
  const all = siblings.map((total) => {
    const inTypes = inEveryType(total, types).map(figuresOf);
    const ratio = Math.max(...inTypes.map(({ use, share }) => ratioOf(use, share)));
    const [pastUse, { share }] = [pastUseOf?.(total) ?? 0, figuresOf(total)];
    const lacksShare = inTypes.some((one) => one.use > 0n && one.share === 0n);
    const rank = borrowingRankOf({ pastUse, share, ratio }, sharing);
    const isUnrecorded = recordedAt !== undefined && pastUse === 0 && ratio > 0;
    return { total, ratio, pastUse, rank, lacksShare, isUnrecorded };
  });
  const [byRatio, byRank] = [placesOf(all.map((one) => one.ratio)), placesOf(all.map((one) => one.rank))];
  const rankOf = (figure: number | undefined, place: number | undefined): Rank => ({
    ...(figure !== undefined && { figure: rounded(figure) }),
    ...(!isOnePath && { place }),
  });
  return new Map(
    all.map(({ total, ratio, pastUse, rank, lacksShare, isUnrecorded }) => [
      total.key,
      {
        entitledOrder: rankOf(lacksShare ? undefined : ratio, byRatio.get(ratio)),
        ...(pastUseOf && {
          ...(!isUnrecorded && { pastHours: inDeviceHours(pastUse) }),
          borrowingOrder: rankOf(rank / HOUR, byRank.get(rank)),
        }),
      },
    ]),
  );
}

function shareUsageOf(account: Account, figuresOf: FiguresOf): ShareUsage {
  const { share, use } = figuresOf(account);
  return {
    consumer: account.consumer,
    resourceType: account.type,
    unit: unitOfProfileType(account.type),
    share: amountToJson(share),
    use: amountToJson(use),
    borrowed: amountToJson(larger(0n, use - share)),
  };
}

/** One for each pool and type. Outside the total, a consumer that has and uses nothing is left out. */
function treesOf(profile: ProfileShares, figuresOf: FiguresOf): ShareUsage[] {
  const { name, types, parents, sharing, recordedAt } = profile;
  const below = new Map(parents.map(({ account, shares }) => [account.key, shares]));
  const childrenOf = (parent: Account): ShareUsage[] => {
    const shares = (below.get(parent.key) ?? []).toSorted((a, b) => compareText(a.key, b.key));
    const order = parent.type === name ? orderOf(shares, profile, figuresOf) : undefined;
    return shares.flatMap((account) => {
      const [usage, children] = [shareUsageOf(account, figuresOf), childrenOf(account)];
      if (!order && usage.share === 0 && usage.use === 0 && children.length === 0) return [];
      return [{ ...usage, ...order?.get(account.key), ...(children.length > 0 && { children }) }];
    });
  };
  const haveParent = new Set(parents.flatMap(({ shares }) => shares.map(({ key }) => key)));
  const pools = parents.map(({ account }) => account).filter(({ key }) => !haveParent.has(key));
  return types
    .flatMap((type) => pools.filter((pool) => pool.type === type))
    .map((pool) => {
      const [{ share, used }, kept] = [figuresOf(pool), sharing.keptFree.get(pool.type)];
      return {
        consumer: pool.consumer,
        resourceType: pool.type,
        unit: unitOfProfileType(pool.type),
        share: amountToJson(share),
        use: amountToJson(used),
        ...(kept !== undefined && { keepFree: amountToJson(kept) }),
        ...(pool.type === name && recordedAt !== undefined && { pastUseAsOf: recordedAt }),
        children: childrenOf(pool),
      };
    });
}

/** A share whose profile the reader does not know stands alone. */
export function shareTreesOf(
  profiles: readonly ProfileShares[],
  accounts: readonly SummaryUsage[],
): ShareUsage[] {
  const byKey = new Map(accounts.map((one) => [accountOf(one.consumer, one.resourceType).key, one]));
  const figuresOf: FiguresOf = ({ key }) => {
    const { limit = 0, use = 0, used = 0 } = byKey.get(key) ?? {};
    return { share: parseAmount(limit), use: parseAmount(use), used: parseAmount(used) };
  };
  const known = new Set(profiles.flatMap(({ types }) => types));
  const alone = accounts
    .filter(({ use, resourceType }) => use !== undefined && !known.has(resourceType))
    .map(({ consumer, resourceType }) => accountOf(consumer, resourceType))
    .sort((a, b) => compareText(a.key, b.key));
  return [
    ...profiles.flatMap((profile) => treesOf(profile, figuresOf)),
    ...alone.map((account) => shareUsageOf(account, figuresOf)),
  ];
}

/** The shares that pass `test`, and those above them. `withAllBelow` also keeps everything below one that passes. */
export const prunedTo = (
  shares: readonly ShareUsage[],
  test: (share: ShareUsage) => boolean,
  { withAllBelow = false } = {},
): ShareUsage[] =>
  shares.flatMap((share) => {
    const { children: all = [], ...own } = share;
    if (withAllBelow && test(share)) return [share];
    const children = prunedTo(all, test, { withAllBelow });
    return children.length > 0 ? [{ ...own, children }] : test(share) ? [own] : [];
  });
