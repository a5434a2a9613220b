// The end of a plan: which groups are incomplete, and which of those are taken back.
import type { Pausable } from '../../api/pausable.ts';
import { QUOTA_CLAIMS } from '../../api/quota-claim.ts';
import { isShared, type Account } from '../../quota/account.ts';
import type { Capacity } from '../capacity.ts';
import type { IncompleteCause, IncompleteGroup } from '../incomplete-group.ts';
import { eligibleNames } from '../nodes/filters.ts';
import { isOftenBrief, type Reason } from '../reason.ts';
import { hasTimePassed } from '../snapshot.ts';
import type { Evict } from '../steps.ts';
import type { StartedGroup } from './started-group.ts';
import { SETTLING_TIME, nextPause, pauseKeyOf, takeBack, timeLimitsOf } from './take-back.ts';
import { placedNodeOf } from '../groups.ts';

/** Every group is incomplete while it starts, and for a moment while it is scaled down or deleted. */
const TOLD_AFTER = { fault: SETTLING_TIME, start: 60_000 };

/** Whether any other unit waits for quota that a group holds, or for a node that it is on. */
function* isWanted(
  { roster: { group }, vacancies = [] }: StartedGroup,
  capacity: Capacity,
): Pausable<boolean> {
  const { snapshot, quota, nodes } = capacity;
  const holds = (account: Account) => {
    const { held = 0n, prepaid = 0n } = snapshot.quota.tally(account)?.sums(group.key) ?? {};
    return held + prepaid > 0n;
  };
  const names = [...group.released.map(placedNodeOf), ...vacancies.map(({ node }) => node)];
  const tried = new Set<ReadonlySet<string>>();
  for (const { unit, lack } of capacity.unmet) {
    if (unit.startedGroup?.key === group.key) continue;
    const { lacking, cost, needs } = lack.assignment;
    const inPool = cost.filter(({ account }) => isShared(account) && quota.overdraft(account) > 0n);
    if ([...lacking, ...inPool].some(({ account }) => holds(account))) return true;
    const need = lack.unplaced?.need ?? (lack.obstacle && needs[0]);
    const eligible = need && nodes.occupancy && eligibleNames(need, nodes.occupancy.inventory);
    if (eligible && !tried.has(eligible) && names.some((name) => eligible.has(name ?? ''))) return true;
    if (eligible) tried.add(eligible);
    yield;
  }
  return false;
}

function isPartOfStart(cause: IncompleteCause, wasWhole: boolean): boolean {
  if (cause.code === 'PodGated') return !cause.reason || isOftenBrief(cause.reason);
  if (cause.code === 'PodFailing') return cause.reason === undefined;
  return !wasWhole && ['PodStarting', 'PodUnscheduled', 'PodsMissing'].includes(cause.code);
}

/** `waits` has the reason of each gated member, by uid. `told` are the groups that the last plan returned. */
export function* reviewIncomplete(
  capacity: Capacity,
  waits: ReadonlyMap<string, Reason>,
  told: readonly IncompleteGroup[],
): Generator<Evict | undefined, IncompleteGroup[]> {
  const { snapshot, upkeep } = capacity;
  const wereTold = new Set(told.map(({ key }) => key));
  const incomplete: IncompleteGroup[] = [];
  for (const started of upkeep.started.values()) {
    const [{ group }, { shortfall, wasWhole = false }] = [started.roster, started.completeness ?? {}];
    if (!shortfall || (group.released.length === 0 && !started.isRestarting)) continue;
    const { key, namespace, ref } = group;
    const claim = group.claim && snapshot.pods.get({ ...group.claim.metadata, kind: QUOTA_CLAIMS.key });
    const holders = [...group.released, ...(claim ? [claim] : [])];
    const limits = snapshot.mayEvict ? timeLimitsOf(started) : [];
    for (const limit of snapshot.progress.inFlight.has(key) ? [] : limits) {
      if (!hasTimePassed(limit.at, snapshot) || (limit.ifWanted && !(yield* isWanted(started, capacity))))
        continue;
      const { pauses } = upkeep.memory;
      pauses.set(pauseKeyOf(group), nextPause(pauses.get(pauseKeyOf(group)), started, snapshot));
      yield takeBack(started, limit);
      break;
    }

    const { running, minimum, since, pod } = shortfall;
    const cause =
      shortfall.cause.code === 'PodGated'
        ? { ...shortfall.cause, reason: waits.get(pod?.uid ?? '') ?? waits.get(key) }
        : shortfall.cause;
    const delay = isPartOfStart(cause, wasWhole) ? TOLD_AFTER.start : TOLD_AFTER.fault;
    if (wereTold.has(key) || hasTimePassed(since + delay, snapshot))
      incomplete.push({
        key,
        namespace,
        ref,
        holders,
        running,
        minimum,
        since,
        cause,
        takenBackFrom: limits[0]?.at,
      });
    yield;
  }
  return incomplete;
}
