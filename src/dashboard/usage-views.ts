// The Overview and Team views, from the report that `berth usage` prints.
import { groupBy } from '../api/collections.ts';
import type { DeviceProfile } from '../api/device-profile.ts';
import type { QuotaSummary } from '../api/quota-summary.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { amountToJson, parseAmount } from '../api/quantity.ts';
import { objectKey } from '../api/resource.ts';
import { accountOf } from '../quota/account.ts';
import { readsUser } from '../quota/consumers.ts';
import { shareKindsOf } from '../quota/sharing.ts';
import { humanAmount, toNumber, unitOfProfileType } from '../reports/amounts.ts';
import { withReason } from '../reports/ungoverned.ts';
import type { BucketUsage, UsageReport } from '../reports/usage.ts';
import type { AccountRow, Amount, ViewData } from './protocol.ts';

/** Which kinds of consumer are a profile's teams, and its pool. */
export interface ProfileOutline {
  name: string;
  team: string;
  pool?: string;
  isMetered?: boolean;
  /** Under `sharing`: the kinds that have a share, which are the team's and those above it. */
  shares?: readonly string[];
}

const MAX_POOLS = 6;

const hoursText = (hours: number) =>
  hours.toLocaleString('en', { maximumFractionDigits: hours < 100 ? 3 : 0 });

function stateOf({ used, limit, queued, borrowed }: Omit<AccountRow, 'state'>): AccountRow['state'] {
  if (used.value - (borrowed?.value ?? 0) > limit.value) return 'Over limit';
  if (queued.value > 0) return 'Waiting';
  if (borrowed?.value) return 'Borrowing';
  return used.value === 0 ? 'Idle' : used.value === limit.value ? 'Full' : 'Has room';
}

export function accountRowOf({
  consumer,
  resourceType,
  unit,
  used,
  limit,
  queued,
  sharing,
  isDefault,
  renews,
}: BucketUsage): AccountRow {
  const amountOf = (amount: string | number): Amount => ({
    value: toNumber(amount),
    text: renews ? hoursText(toNumber(amount)) : humanAmount(amount, unit),
  });
  const row = {
    ...consumer,
    type: resourceType,
    used: amountOf(sharing?.use ?? used),
    limit: amountOf(limit),
    queued: amountOf(queued),
    isDefault: isDefault ?? false,
    borrowed: sharing && amountOf(sharing.borrowed),
    renews,
  };
  return { ...row, state: toNumber(used) > row.limit.value ? 'Over limit' : stateOf(row) };
}

function totalsOf(
  { name: type, team, pool }: ProfileOutline,
  accounts: readonly AccountRow[],
): ViewData<'overview'>['totals'] {
  const ofKind = (kind?: string) =>
    accounts.filter((one) => one.type === type && one.kind === kind && one.name !== EVERYONE);
  const [pools, teams] = [ofKind(pool), ofKind(team)];
  const shown = pools.length > 0 ? pools : teams.length === 1 ? teams : [];
  if (shown.length > 0 && shown.length <= MAX_POOLS)
    return shown.map(({ kind, name, used, limit, queued }) => ({
      title: `${kind} ${name}`,
      type,
      used,
      limit,
      queued,
    }));
  const sum = (field: 'used' | 'limit' | 'queued'): Amount => {
    const value = Number(teams.reduce((total, one) => total + one[field].value, 0).toFixed(3));
    return { value, text: String(value) };
  };
  return teams.length > 0
    ? [
        {
          title: `Every ${team} together`,
          type,
          used: sum('used'),
          limit: sum('limit'),
          queued: sum('queued'),
        },
      ]
    : [];
}

/** A share's row counts its preemptible pods as used, so it counts those that wait as queued. They pay it in another type. */
function withPreemptibleQueued(
  buckets: readonly BucketUsage[],
  profiles: readonly ProfileOutline[],
): BucketUsage[] {
  const queued = new Map(buckets.map((one) => [accountOf(one.consumer, one.resourceType).key, one.queued]));
  return buckets.map((bucket) => {
    const { consumer, resourceType } = bucket;
    const hasShare = profiles.some(
      ({ name, shares }) => name === resourceType && shares?.includes(consumer.kind),
    );
    const more = hasShare && queued.get(accountOf(consumer, `${resourceType}/preemptible`).key);
    return more
      ? { ...bucket, queued: amountToJson(parseAmount(bucket.queued) + parseAmount(more)) }
      : bucket;
  });
}

export function overviewOf(
  { buckets, incomplete, unattributed, ungoverned, notes }: UsageReport,
  profiles: readonly ProfileOutline[],
  problems: ViewData<'overview'>['problems'],
): ViewData<'overview'> {
  const accounts = withPreemptibleQueued(buckets, profiles).map(accountRowOf);
  const first = profiles.find(({ name }) => accounts.some(({ type }) => type === name));
  const unpaid = [...unattributed, ...ungoverned.map(withReason)].map(
    ({ namespace, resourceType, amount, message }) => ({
      namespace,
      type: resourceType,
      amount: { value: toNumber(amount), text: humanAmount(amount, unitOfProfileType(resourceType)) },
      reason: message,
    }),
  );
  return {
    totals: profiles.flatMap((profile) => totalsOf(profile, accounts)),
    accounts,
    incomplete,
    first: first && { kind: first.team, type: first.name },
    unpaid,
    problems,
    notes,
  };
}

/** A pod pays in several types, and gets one row for them all. */
export function teamViewOf({
  buckets,
  alsoWaiting,
  incomplete,
  notes,
}: Pick<UsageReport, 'buckets' | 'alsoWaiting' | 'incomplete' | 'notes'>): ViewData<'team'> {
  const merged = <T extends { namespace: string; kind: string; name: string; amount: string | number }>(
    listOf: (bucket: BucketUsage) => T[] | undefined,
  ) => {
    const all = buckets.flatMap((bucket) => (listOf(bucket) ?? []).map((item) => ({ item, bucket })));
    return [...groupBy(all, ({ item }) => objectKey(item)).values()].map((same) => ({
      ...same[0].item,
      size: toNumber(same[0].item.amount),
      amount: same
        .map(({ item, bucket }) => `${humanAmount(item.amount, bucket.unit)} ${bucket.resourceType}`)
        .join(', '),
    }));
  };
  return {
    accounts: buckets.map(accountRowOf),
    holders: merged(({ holders = [], admitted = [] }) => [
      ...holders,
      ...admitted.map((one) => ({ ...one, phase: 'Admitted' })),
    ]),
    incomplete,
    waiting: [
      ...merged(({ waiting }) => waiting).sort((a, b) => a.position - b.position),
      ...alsoWaiting.map((unit) => ({ ...unit, size: 0, amount: '' })),
    ],
    notes,
  };
}

export function outlineOfProfile({ metadata: { name }, spec }: DeviceProfile): ProfileOutline {
  const consumers = (spec.consumers ?? []).filter((one) => !readsUser(one));
  const pool = spec.sharing?.pool ?? consumers.slice(1).find((one) => !one.name.includes('{{'))?.kind;
  const shares = shareKindsOf(spec);
  return {
    name,
    team: shares[0] ?? consumers[0]?.kind ?? 'Namespace',
    pool,
    isMetered: spec.metering !== undefined,
    shares,
  };
}

/** A summary lists the consumers in the profile's order, and then the users, whose default is named `*`. */
export function outlineOfSummary({ metadata: { name }, status }: QuotaSummary): ProfileOutline {
  if (status?.sharing) {
    const { shares, pool } = status.sharing;
    return { name, team: shares[0] ?? 'Namespace', pool, shares };
  }
  const consumers = (status?.usage ?? [])
    .filter(({ resourceType }) => resourceType === name)
    .map(({ consumer }) => consumer);
  const users = consumers.findIndex((one) => one.name === EVERYONE);
  const kinds = (users < 0 ? consumers : consumers.slice(0, users)).map(({ kind }) => kind);
  // A leader of f309f1c writes no `sharing`. There the team is the last consumer that pays for preemptible pods.
  const borrowers = (status?.usage ?? []).filter(
    ({ resourceType }) => resourceType === `${name}/preemptible`,
  );
  const team = kinds.findLastIndex((kind) => borrowers.some(({ consumer }) => consumer.kind === kind));
  const pool = team < 0 ? kinds.slice(1).at(-1) : kinds[team + 1];
  return {
    name,
    team: kinds[Math.max(0, team)] ?? 'Namespace',
    pool,
  };
}
