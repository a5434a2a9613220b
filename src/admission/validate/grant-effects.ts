import { timeOf } from '../../api/calendar.ts';
import type { ResourceGrant } from '../../api/resource-grant.ts';
import {
  consumerKey,
  defaultAccountOf,
  describeAccount,
  isDefaultAccount,
  type Account,
} from '../../quota/account.ts';
import { allowancesOf, limitAt } from '../../quota/limit.ts';
import { departmentsThatCannotBorrow } from '../../quota/share-faults.ts';
import { balancesOf, describeShortfalls, firstWorse, isShort } from '../../quota/shares.ts';
import type { GrantEdit } from '../../state/grants.ts';
import type { View } from '../../state/view.ts';
import { CUT_OFF } from './cut-offs.ts';

/** The accounts that an edit of a grant can lower. For a default, those are the ones in use too. */
function affectedAccounts(view: View, grants: readonly ResourceGrant[]): Account[] {
  const named = new Map(grants.flatMap(allowancesOf).map(({ account }) => [account.key, account]));
  const hasDefault = [...named.values()].some(isDefaultAccount);
  for (const { account } of hasDefault ? view.usage.tallies.values() : [])
    if (named.has(defaultAccountOf(account).key)) named.set(account.key, account);
  return [...named.values()].filter(
    ({ type }) => view.policies.types.has(type) && view.policies.isEnforced(type),
  );
}

/** Warns where an edit takes a limit below what is in use, to nothing, or below the default. */
function loweredLimit(view: View, account: Account, edit: GrantEdit, time: number): string[] {
  const { policies } = view;
  const before = limitAt(view.grants.allowances(account, policies), time);
  const after = limitAt(view.grants.allowances(account, policies, edit), time);
  if (after.amount >= before.amount) return [];
  const format = (amount: bigint) => policies.format(account.type, amount);
  if (after.replacesDefault && !before.replacesDefault) {
    const shutsOut = after.grants.some(({ name, amount }) => name === edit.name && amount === 0n);
    return [
      `this replaces the default of ${describeAccount(account)}, and does not add to it: its limit falls from ${format(before.amount)} to ${format(after.amount)}${shutsOut ? '' : '; to add to it, give the grant a notAfter'}`,
    ];
  }
  // A model's limit may well be meant to be zero.
  const losesAll = after.amount === 0n && !account.type.includes('/');
  if (isDefaultAccount(account))
    return losesAll
      ? [`${CUT_OFF} every ${account.consumer.kind} that has no grant of its own from ${account.type}`]
      : [];
  const used = view.quota.tally(account)?.total ?? 0n;
  return used > after.amount || losesAll
    ? [
        `${CUT_OFF} ${describeAccount(account)} from new work: it uses ${format(used)}, and its limit falls to ${format(after.amount)}`,
      ]
    : [];
}

/** Warns where an edit leaves a pool or a department further short of the shares in it than it was, now or on a later date. */
function overbookedParents(view: View, edited: readonly ResourceGrant[], edit: GrantEdit): string[] {
  const { policies, grants } = view;
  const now = view.clock.now();
  const accounts = edited.flatMap(allowancesOf).map(({ account }) => account);
  const isEdited = ({ consumer, type }: Account) =>
    accounts.some(
      (one) =>
        one.type === type &&
        one.consumer.kind === consumer.kind &&
        (isDefaultAccount(one) || one.consumer.name === consumer.name),
    );
  const before = (account: Account) => grants.limit(account, policies, now);
  const after = (account: Account) =>
    isEdited(account) ? limitAt(grants.allowances(account, policies, edit), now) : before(account);
  const shortfalls = policies.chargingProfiles
    .flatMap((policy) => (policy.sharing ? view.pools.of(policy) : []))
    .filter(({ account, shares }) => isEdited(account) || shares.some(isEdited))
    // The parent's own grant may be the next thing to be applied.
    .filter(({ account }) => grants.allowances(account, policies, edit).length > 0)
    .flatMap((parent) => {
      const balances = balancesOf(parent, after, now);
      return balances.some(isShort) ? (firstWorse(balancesOf(parent, before, now), balances) ?? []) : [];
    });
  return shortfalls.length > 0 ? [describeShortfalls(shortfalls, policies, now)] : [];
}

/** Warns where an edit of a department's grants leaves it with none for its teams' preemptible pods. */
function departmentsLeftOut(view: View, edited: readonly ResourceGrant[], edit: GrantEdit): string[] {
  const { policies, grants } = view;
  const now = view.clock.now();
  const limitOf = (account: Account) => limitAt(grants.allowances(account, policies, edit), now);
  const named = new Set(edited.map(({ spec }) => consumerKey(spec.consumer)));
  const types = new Set(edited.flatMap(allowancesOf).map(({ account }) => account.type));
  const isNamed = (account: Account) =>
    [account, defaultAccountOf(account)].some(({ consumer }) => named.has(consumerKey(consumer)));
  return policies.chargingProfiles.flatMap((policy) => {
    const { profile, sharing } = policy;
    if (!sharing || !(types.has(profile.name) || types.has(profile.preemptibleType))) return [];
    const parents = view.pools.of(policy).filter(({ account }) => isNamed(account));
    return departmentsThatCannotBorrow({ profile, parents, policies, limitOf, now }).map(
      ({ message }) => message,
    );
  });
}

const MOST_SHOWN = 8;

/** The warnings for an edit of a grant. */
export function effectsOfGrantEdit(view: View, edit: GrantEdit): string[] {
  const edited = [view.grants.get(edit.name) ?? [], edit.next ?? []].flat();
  const [now, starts] = [view.clock.now(), Date.parse(edit.next?.spec.notBefore ?? '')];
  const lowered = affectedAccounts(view, edited).flatMap((account) => {
    const today = loweredLimit(view, account, edit, now);
    return today.length === 0 && starts > now
      ? loweredLimit(view, account, edit, starts).map((text) => `from ${timeOf(starts / 1000)}, ${text}`)
      : today;
  });
  const rest = lowered.length - MOST_SHOWN;
  return [
    ...lowered.slice(0, MOST_SHOWN),
    ...(rest > 0 ? [`${CUT_OFF} ${rest} more`] : []),
    ...overbookedParents(view, edited, edit),
    ...departmentsLeftOut(view, edited, edit),
  ];
}
