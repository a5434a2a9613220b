import { groupStateOf } from '../../api/quota-claim.ts';
import { compareText } from '../../api/text.ts';
import type { IncompleteGroup } from '../../queue/incomplete-group.ts';
import { withDraClaims, type QueueSnapshot } from '../../queue/snapshot.ts';
import { payerOf, type Account } from '../../quota/account.ts';
import { claimAccounts } from '../../quota/price.ts';
import type { ChargedGroup } from '../../reports/published-group.ts';

/** A group's claim holds its quota even while it has no released pod. */
function accountsOf(
  { key, namespace }: Pick<IncompleteGroup, 'key' | 'namespace'>,
  holders: IncompleteGroup['holders'],
  snapshot: QueueSnapshot,
): Account[] {
  const accounts = new Map<string, Account>();
  const [claim, context] = [snapshot.groups.claims.get(key), snapshot.context(namespace)];
  if (claim && context)
    for (const { resourceType } of claim.spec.requests)
      for (const account of claimAccounts(resourceType, context, payerOf(groupStateOf(claim))))
        accounts.set(account.key, account);
  for (const { price } of holders.flatMap((pod) => withDraClaims(pod, snapshot.pods)))
    for (const { charges } of price.lineItems)
      for (const { account } of charges) accounts.set(account.key, account);
  return [...accounts.values()];
}

/** Finds whose quota each group holds, which decides the summaries and the series that show it. Oldest first. */
export function chargedGroupsOf(groups: readonly IncompleteGroup[], snapshot: QueueSnapshot): ChargedGroup[] {
  return groups
    .map(({ holders, ...group }) => ({ ...group, accounts: accountsOf(group, holders, snapshot) }))
    .sort((a, b) => a.since - b.since || compareText(a.key, b.key));
}
