// What the leader publishes of a started group that lacks pods, and how readers get it back from the summaries.

import { timeOf } from '../api/calendar.ts';
import type { QuotaSummary, SummaryIncomplete } from '../api/quota-summary.ts';
import { objectKey, parseKindKey } from '../api/resource.ts';
import { compareText, digest, listSome } from '../api/text.ts';
import { describeIncomplete, type IncompleteCause, type IncompleteGroup } from '../queue/incomplete-group.ts';
import { gistOf } from '../queue/reason.ts';
import { isPod } from '../quota/usage-entry.ts';
import { withDraClaims, type PodReader } from '../queue/snapshot.ts';
import { consumerKey, type Account } from '../quota/account.ts';
import { MAX_TEXT } from './published-wait.ts';

export const INCOMPLETE_EVENT = 'GroupIncomplete';
export const WHOLE_EVENT = 'GroupWhole';

/** An incomplete group, with the accounts in which it holds quota in place of the pods that hold it. */
export interface ChargedGroup extends Omit<IncompleteGroup, 'holders'> {
  accounts: readonly Account[];
}

/** Finds whose quota each group holds, which decides the summaries and the series that show it. Oldest first. */
export function chargedGroupsOf(
  groups: readonly IncompleteGroup[],
  pods: Pick<PodReader, 'draClaimsOf'>,
): ChargedGroup[] {
  return groups
    .map(({ holders, ...group }) => {
      const accounts = new Map<string, Account>();
      for (const { price } of holders.flatMap((one) => (isPod(one) ? withDraClaims(one, pods) : one)))
        for (const { charges } of price.lineItems)
          for (const { account } of charges) accounts.set(account.key, account);
      return { ...group, accounts: [...accounts.values()] };
    })
    .sort((a, b) => a.since - b.since || compareText(a.key, b.key));
}

export const podOfCause = (cause: IncompleteCause): string | undefined =>
  'pod' in cause ? cause.pod : undefined;

/** What is wrong, without the pod's name or any figure. */
export function gistOfCause(cause: IncompleteCause): string {
  if (cause.code === 'PodGated') return `${cause.code} ${cause.reason ? gistOf(cause.reason) : ''}`;
  if (cause.code === 'NodeNotReady') return `${cause.code} ${cause.node}`;
  return `${cause.code} ${('reason' in cause ? cause.reason : undefined) ?? ''}`;
}

export const incompleteMessageOf = (group: ChargedGroup): string =>
  describeIncomplete(group, group.namespace).slice(0, MAX_TEXT);

const timeAt = (milliseconds: number): string => timeOf(Math.floor(milliseconds / 1000));

export function publishedGroupOf(group: ChargedGroup): SummaryIncomplete {
  const { ref, running, minimum, accounts, cause, since, takenBackFrom } = group;
  const pod = podOfCause(cause);
  return {
    kind: parseKindKey(ref.kind).kind,
    name: ref.name,
    running,
    minimum,
    consumers: [...new Map(accounts.map(({ consumer }) => [consumerKey(consumer), consumer])).values()],
    code: cause.code,
    cause: digest(gistOfCause(cause), 8),
    ...(pod !== undefined && { pod }),
    reason: incompleteMessageOf(group),
    since: timeAt(since),
    ...(takenBackFrom !== undefined && { takenBackFrom: timeAt(takenBackFrom) }),
  };
}

export interface IncompleteUnit extends SummaryIncomplete {
  namespace: string;
  /** When the leader published this. */
  asOf: string;
}

/** Oldest first. A group that uses several profiles is in the summary of each, and the newest counts. */
export function incompleteGroupsIn(summaries: readonly QuotaSummary[]): IncompleteUnit[] {
  const published = summaries
    .flatMap(({ metadata: { namespace }, status }) =>
      status?.incomplete
        ? status.incomplete.map((group) => ({
            namespace,
            ...group,
            asOf: status.asOf,
          }))
        : [],
    )
    .sort((a, b) => compareText(a.asOf, b.asOf));
  return [...new Map(published.map((group) => [objectKey(group), group])).values()].sort(
    (a, b) => compareText(a.since, b.since) || compareText(objectKey(a), objectKey(b)),
  );
}

/** Says which namespaces have more incomplete groups than their summaries list, if any has. */
export function noteOfUnlistedGroups(summaries: readonly QuotaSummary[]): string | undefined {
  const namespaces = summaries
    .filter(({ status }) => (status?.incompleteCount ?? 0) > (status?.incomplete?.length ?? 0))
    .map(({ metadata }) => metadata.namespace);
  return namespaces.length > 0
    ? `Only the oldest incomplete groups of ${listSome([...new Set(namespaces)])} are listed. The others have ${INCOMPLETE_EVENT} Events.`
    : undefined;
}
