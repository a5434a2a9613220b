import type { Consumer } from '../api/fields.ts';
import { objectKey } from '../api/resource.ts';
import { accountOf, describeAccount, type Account } from './account.ts';
import type { QuotaReader } from './quota-reader.ts';

export interface Shortage {
  account: Account;
  requested: bigint;
  /** By default, what live objects hold. */
  used?: bigint;
  /** The part of `used` that is for pods which were admitted under `Deny`, and are still gated. */
  waiting?: bigint;
  /** The largest of those in the namespace. */
  waitingPod?: string;
  /** The free room that is kept for waiting groups, and the first of those in the namespace, as in `Job train`. */
  kept?: { amount: bigint; group?: string };
}

/** The amounts are as people write them, such as `80Gi`. */
export interface ShortageFigures {
  consumer: Consumer;
  resourceType: string;
  requested: string;
  used: string;
  limit: string;
}

export function figuresOf(quota: QuotaReader, { account, requested, used }: Shortage): ShortageFigures {
  const format = (amount: bigint) => quota.policies.format(account.type, amount);
  return {
    consumer: account.consumer,
    resourceType: account.type,
    requested: format(requested),
    used: format(used ?? quota.tally(account)?.total ?? 0n),
    limit: format(quota.limit(account).amount),
  };
}

/** `Team vision, gpu/h100: requested 2, used 1, limited 2`, in the order and words of native ResourceQuota. */
export function describeFigures({ consumer, resourceType, requested, used, limit }: ShortageFigures): string {
  const figures = `${describeAccount(accountOf(consumer, resourceType))}: requested ${requested}, used ${used}, limited ${limit}`;
  // Whoever knows that their team may borrow does not expect a department to need that grant too.
  return limit === '0' && resourceType.endsWith('/preemptible')
    ? `${figures}, so nothing preemptible can run in this ${consumer.kind}`
    : figures;
}

export const describeShortage = (quota: QuotaReader, shortage: Shortage): string =>
  describeFigures(figuresOf(quota, shortage));

const HOLDERS_SHOWN = 3;

/**
 * The message of a quota refusal. It names holders only in the caller's namespace, because the caller may
 * have no right to see others.
 */
export function describeExhaustion(quota: QuotaReader, shortage: Shortage, namespace: string): string {
  const { account } = shortage;
  const holders = (namespace ? (quota.tally(account)?.largest(namespace, HOLDERS_SHOWN) ?? []) : []).map(
    ([target, amount]) =>
      `${target.replace(objectKey({ kind: '', namespace, name: '' }), ' ')} (${quota.policies.format(account.type, amount)})`,
  );
  const hint =
    holders.length > 0
      ? `; largest holders in ${namespace}: ${holders.join(', ')}`
      : quota.limit(account).grants.length === 0
        ? '; no active ResourceGrant gives it any'
        : '';
  const lent = shortage.used === undefined ? quota.lent(account) : 0n;
  const loans =
    lent > 0n
      ? `; preemptible pods hold ${quota.policies.format(account.type, lent)} of that, which only a pod that waits in the queue can take back`
      : '';
  const waiting = shortage.waiting
    ? `; ${quota.policies.format(account.type, shortage.waiting)} of that is for pods that wait in the queue${shortage.waitingPod === undefined ? '' : `, such as ${shortage.waitingPod}`}`
    : '';
  const kept = shortage.kept
    ? `; ${quota.policies.format(account.type, shortage.kept.amount)} more is kept for ${shortage.kept.group ?? 'a group in another namespace'}, which waits to start all its pods at once`
    : '';
  return `exceeded quota: ${describeShortage(quota, shortage)}${loans}${waiting}${kept}${hint}`;
}

export const warningOf = (shortage: string): string =>
  `exceeded quota: ${shortage} (admitted, since whenExhausted is Warn)`;
