// What a namespace's own users may know of its quota. It names no object of another namespace.

import { timeOf } from '../api/calendar.ts';
import type { DeviceProfile } from '../api/device-profile.ts';
import { amountToJson, parseAmount, toUnits } from '../api/quantity.ts';
import type { SummaryStatus, SummaryUsage } from '../api/quota-summary.ts';
import { EVERYONE } from '../api/resource-grant.ts';
import { canonicalJson, compareText, digest, printable } from '../api/text.ts';
import { gistOf, obstacleOf } from '../queue/reason.ts';
import type { Wait } from '../queue/steps.ts';
import { accountOf, type Account } from '../quota/account.ts';
import type { PastUse } from '../quota/fair-order.ts';
import { budgetPeriodAt, haveHoursMoved, profileBudgeting } from '../quota/hours.ts';
import { inDeviceHours } from '../quota/past-use.ts';
import { claimAccounts, type Charge, type PricingContext } from '../quota/price.ts';
import type { QuotaReader } from '../quota/quota-reader.ts';
import type { CompiledProfile } from '../quota/resource-type.ts';
import { shareKindsOf } from '../quota/sharing.ts';
import type { UsageEntry } from '../quota/usage-entry.ts';
import { publishedGroupOf, type ChargedGroup } from './published-group.ts';
import { isDue } from './published-start.ts';
import { publishedMessageOf, publishedPlaceOf } from './published-wait.ts';

const WAITING_SHOWN = 50;
const INCOMPLETE_SHOWN = 50;
const USERS_SHOWN = 50;

/** The history of jobs is added as it is written, since it is large, and seldom changes. */
export type Summary = Omit<SummaryStatus, 'asOf' | 'devices' | 'recent'>;

interface SummaryInputs {
  quota: QuotaReader;
  pastUse: PastUse;
  /** The namespace's objects that have a demand. */
  entries: readonly UsageEntry[];
  /** Its units that wait, in order. */
  waiting: readonly Wait[];
  /** Its incomplete groups, oldest first. */
  incomplete: readonly ChargedGroup[];
  /** Whether it has recent jobs under a profile. */
  hasRecent?: (profile: string) => boolean;
  /** In milliseconds since the epoch. */
  now: number;
}

export function usageOf(
  account: Account,
  { quota, now }: Pick<SummaryInputs, 'quota' | 'now'>,
): SummaryUsage {
  const { consumer, type } = account;
  const { amount: limit, isDefault } = quota.limit(account);
  const policy = profileBudgeting(type, quota.policies);
  const period = policy && budgetPeriodAt(policy, Math.floor(now / 1000));
  const use = quota.useOf(account)?.total;
  return {
    consumer,
    resourceType: type,
    used: amountToJson(period ? quota.hoursSpent(account) : (quota.tally(account)?.total ?? 0n)),
    limit: amountToJson(limit),
    ...(isDefault && { isDefault }),
    ...(use !== undefined && { use: amountToJson(use) }),
    ...(period && { renews: timeOf(period.end) }),
  };
}

/** The accounts that stand for any user who has no grant of their own. */
export const userDefaultsOf = ({ userKinds, types, profile }: CompiledProfile): Account[] =>
  userKinds.flatMap((kind) =>
    types
      .filter(
        ({ name }) =>
          name !== profile.hoursType || (profile.spec.metering?.budget?.consumer ?? kind) === kind,
      )
      .map(({ name }) => accountOf({ kind, name: EVERYONE }, name)),
  );

function publishedSharingOf(spec: DeviceProfile['spec']): Summary['sharing'] {
  if (!spec.sharing) return undefined;
  const { pool, halfLife, minRunTime, keepFree } = spec.sharing;
  return { pool, shares: shareKindsOf(spec), halfLife, minRunTime, ...(keepFree && { keepFree }) };
}

/** Absent for a namespace that has no grant, usage, waiting pod, incomplete group or recent job under the profile. */
export function summaryOf(
  policy: CompiledProfile,
  context: PricingContext,
  inputs: SummaryInputs,
): Summary | undefined {
  const { quota, entries } = inputs;
  const types = policy.types.map(({ name }) => name);
  const isOwn = ({ account }: Charge) => types.includes(account.type);
  // What a unit costs may not be known yet, as when its DRA claims have yet to be made.
  const waiting = inputs.waiting.filter(
    ({ cost }) => cost.some(isOwn) || (cost.length === 0 && policy.profile.hasDra),
  );
  const incomplete = inputs.incomplete.filter(
    ({ accounts }) => accounts.length === 0 || accounts.some(({ type }) => types.includes(type)),
  );
  const holders = entries.filter(({ price }) => price.lineItems.some(({ charges }) => charges.some(isOwn)));
  const common = types.flatMap((type) => claimAccounts(type, context));
  if (
    waiting.length + incomplete.length + holders.length === 0 &&
    !inputs.hasRecent?.(policy.name) &&
    common.every((account) => quota.limit(account).grants.length === 0)
  )
    return undefined;

  const defaults = userDefaultsOf(policy);
  const users =
    defaults.length > 0
      ? [
          ...new Set(
            [...waiting.flatMap(({ pods }) => pods.slice(0, 1)), ...holders].flatMap(
              ({ demand }) => demand.user ?? [],
            ),
          ),
        ]
      : [];
  const userAccountsOf = ({ cost }: Wait) =>
    cost.map(({ account }) => account).filter(({ ofUser, type }) => ofUser && type === policy.name);
  const awaited = new Set(waiting.flatMap(userAccountsOf).map(({ key }) => key));
  const ofUsers = users
    .slice(0, USERS_SHOWN)
    .sort(compareText)
    .flatMap((user) =>
      types.flatMap((type) => claimAccounts(type, context, { user }).filter(({ ofUser }) => ofUser)),
    )
    .map((account) => usageOf(account, inputs))
    .filter(
      ({ consumer, resourceType, used, isDefault }) =>
        used !== 0 || !isDefault || awaited.has(accountOf(consumer, resourceType).key),
    );
  const sharing = publishedSharingOf(policy.profile.spec);
  const shared = common.map((account) => ({
    ...usageOf(account, inputs),
    ...(account.type === policy.name &&
      sharing?.shares.includes(account.consumer.kind) && {
        pastHours: inDeviceHours(inputs.pastUse(account)),
      }),
  }));
  const forAnyUser = defaults.map((account) => usageOf(account, inputs));

  const format = (type: string, amount: string | number) => {
    const value = parseAmount(amount);
    return type === policy.profile.memoryType ? quota.policies.format(type, value) : String(toUnits(value));
  };
  const brief = [
    ...shared.map(
      ({ consumer, resourceType: type, used, limit }) =>
        `${consumer.kind} ${consumer.name} ${type}: ${format(type, used)}/${format(type, limit)}`,
    ),
    ...forAnyUser.map(
      ({ consumer, resourceType: type, limit }) => `each ${consumer.kind} ${type}: ${format(type, limit)}`,
    ),
  ];
  return {
    brief: printable(brief.join(', ')),
    usage: [...shared, ...forAnyUser, ...ofUsers],
    ...(sharing && { sharing }),
    waitingCount: waiting.length,
    waiting: waiting.slice(0, WAITING_SHOWN).map((unit) => {
      const { cost, reason } = unit;
      const users = userAccountsOf(unit).map(({ consumer }) => consumer);
      const obstacle = obstacleOf(reason)?.code;
      return {
        ...publishedPlaceOf(unit),
        amount: amountToJson(cost.find(({ account }) => account.type === policy.name)?.amount ?? 0n),
        ...(users.length > 0 && { users }),
        code: reason.code,
        ...(obstacle && { obstacle }),
        cause: digest(gistOf(reason), 8),
        reason: publishedMessageOf(unit),
      };
    }),
    incompleteCount: incomplete.length,
    incomplete: incomplete.slice(0, INCOMPLETE_SHOWN).map(publishedGroupOf),
  };
}

/** Past use changes all the time, so it counts only once it has moved by an hour and by 5%. */
const hasPastMoved = (before = 0, now = 0) => Math.abs(now - before) >= Math.max(1, before / 20);

/**
 * How much a summary has changed. A `minor` change is only in consumers that many namespaces share, or in the
 * figures of a reason. A `drift` is only in past use. Hours that have not moved far enough are no change, and
 * nor is one expected start that has passed in place of another.
 */
export function changeOf(
  old: Summary,
  next: Summary,
  isWidelyShared: (account: Account) => boolean,
  now: number,
): 'none' | 'drift' | 'minor' | 'major' {
  const outline = ({
    usage,
    sharing,
    waiting,
    waitingCount,
    incomplete = [],
    incompleteCount = 0,
  }: Summary) =>
    canonicalJson([
      usage.map(({ consumer, resourceType }) => [consumer, resourceType]),
      sharing ?? {},
      waiting.map((one) => ({
        ...one,
        reason: undefined,
        ...(isDue(one.expectedStart, now) && { expectedStart: 'due' }),
      })),
      waitingCount,
      incomplete.map((one) => ({ ...one, reason: undefined })),
      incompleteCount,
    ]);
  const reasons = ({ waiting, incomplete = [] }: Summary) =>
    canonicalJson([...waiting, ...incomplete].map(({ reason }) => reason));
  if (outline(old) !== outline(next)) return 'major';
  const changed = next.usage.filter((row, i) => {
    const before = old.usage[i];
    const isSameHours =
      row.renews &&
      before &&
      !haveHoursMoved(parseAmount(before.used), parseAmount(row.used), parseAmount(row.limit));
    const comparable = { ...row, pastHours: before?.pastHours, ...(isSameHours && { used: before.used }) };
    return canonicalJson(comparable) !== canonicalJson(before);
  });
  if (changed.some(({ consumer, resourceType }) => !isWidelyShared(accountOf(consumer, resourceType))))
    return 'major';
  if (changed.length > 0 || reasons(old) !== reasons(next)) return 'minor';
  return next.usage.some(({ pastHours }, i) => hasPastMoved(old.usage[i]?.pastHours, pastHours))
    ? 'drift'
    : 'none';
}
