// What keeps a profile's shares from working as they are written. `SharesFit`, and so `doctor`, and `check` report these.
import { groupBy } from '../api/collections.ts';
import type { SharesFitReason } from '../api/device-profile.ts';
import { compareText, listSome } from '../api/text.ts';
import type { Profile } from '../devices/profile.ts';
import { accountOf, describeAccount, isShared, type Account } from './account.ts';
import type { PolicySet } from './policy-set.ts';
import { describeShortfalls, shortfallsOf, type LimitOf, type Parent } from './shares.ts';

export interface ShareFault {
  reason: SharesFitReason;
  message: string;
}

interface Tree {
  profile: Profile;
  parents: readonly Parent[];
  policies: PolicySet;
  limitOf: LimitOf;
  now: number;
}

const nameOf = ({ consumer }: Account) => `${consumer.kind} ${consumer.name}`;

/** The parents below the pools, in the profile's total. */
const departmentsOf = ({ parents, profile }: Tree) =>
  parents.filter(({ account }) => account.type === profile.name && !isShared(account));

/** A team may be in several pools, as each lends by itself. In several departments, its one share would be a part of each. */
function splitTeams(tree: Tree): ShareFault[] {
  const edges = departmentsOf(tree).flatMap(({ account, shares }) =>
    shares.map((share) => ({ share, parent: account })),
  );
  const split = [...groupBy(edges, ({ share }) => nameOf(share))]
    .filter(([, own]) => own.length > 1)
    .map(([name, own]) => `${name} (in ${listSome(own.map(({ parent }) => nameOf(parent)))})`)
    .sort(compareText);
  if (split.length === 0) return [];
  const message = `the shares are not a tree, as these have namespaces under more than one parent: ${listSome(split)}; label the namespaces of each alike`;
  return [{ reason: 'SharesNotATree', message }];
}

function overbooked({ parents, policies, limitOf, now }: Tree): ShareFault[] {
  const shortfalls = parents.flatMap((parent) => shortfallsOf(parent, limitOf, now));
  if (shortfalls.length === 0) return [];
  const reason = shortfalls.some(({ from }) => from === now) ? 'SharesExceedPool' : 'SharesWillExceedPool';
  return [{ reason, message: describeShortfalls(shortfalls, policies, now) }];
}

/** A preemptible pod pays every level. A grant of 0 is taken to be meant. */
export function departmentsThatCannotBorrow(tree: Tree): ShareFault[] {
  const type = tree.profile.preemptibleType;
  const capOf = ({ consumer }: Account) => tree.limitOf(accountOf(consumer, type));
  const names = departmentsOf(tree)
    .filter(
      ({ account, shares }) =>
        capOf(account).grants.length === 0 && shares.some((share) => capOf(share).amount > 0n),
    )
    .map(({ account }) => nameOf(account));
  if (names.length === 0) return [];
  const message = `no active grant gives ${listSome(names)} any ${type}, so no preemptible pod can run there, whatever its team may borrow; grant some at every level`;
  return [{ reason: 'NoPreemptibleGrant', message }];
}

/** To keep exactly all of one model free is the way never to lend that model. */
function poolsThatCannotLend({ profile, parents, policies, limitOf }: Tree): ShareFault[] {
  const pools = parents.flatMap(({ account }) => {
    const [{ type, keptFree = 0n }, limit] = [account, limitOf(account).amount];
    const isModel = type !== profile.name && type !== profile.memoryType;
    return limit > 0n && (isModel ? keptFree > limit : keptFree >= limit)
      ? `${describeAccount(account)} has ${policies.format(type, limit)} and keeps ${policies.format(type, keptFree)} free`
      : [];
  });
  if (pools.length === 0) return [];
  const message = `${listSome(pools)}, which leaves nothing to lend; lower spec.sharing.keepFree`;
  return [{ reason: 'NothingToLend', message }];
}

/** What holds today comes before what will. */
export const shareFaultsOf = (tree: Tree): ShareFault[] =>
  [splitTeams, overbooked, departmentsThatCannotBorrow, poolsThatCannotLend]
    .flatMap((find) => find(tree))
    .sort(
      (a, b) => Number(a.reason === 'SharesWillExceedPool') - Number(b.reason === 'SharesWillExceedPool'),
    );
