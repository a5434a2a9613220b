// Finds the groups that have started, and yields what their claims need.
import { groupStateOf, isGranted, type QuotaClaim } from '../../api/quota-claim.ts';
import { isActive, podsOfRun, runKeyOf, wasSizedFor, type GroupFinder } from '../groups.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { QueueAction } from '../steps.ts';
import { isClaimOutOfTime } from '../time/backfill-terms.ts';
import { deletionIfUnused, deletionOf, handOver, shrinks, updateOf } from './claim-upkeep.ts';
import { canRestart, groupToRestart, nextRunOf } from './restart.ts';
import { startedGroupOf, type StartedGroup } from './started-group.ts';
import { isStillSteady, steadyInputsOf } from './steady.ts';

interface Inputs {
  snapshot: QueueSnapshot;
  groupOf: GroupFinder;
  /** The uids of the gated members for which the last plan found quota, and no node. */
  homeless: ReadonlySet<string>;
  /** Whether another step for the group with this key is under way. */
  isBusy: (key: string) => boolean;
}

function upkeepOf(
  key: string,
  claim: QuotaClaim,
  last: StartedGroup | undefined,
  { snapshot, groupOf, homeless }: Inputs,
): { started?: StartedGroup; action?: QueueAction } {
  if (last && isStillSteady(last, claim, snapshot)) return { started: last };
  const active = podsOfRun(snapshot.groups, key, groupStateOf(claim).instance).filter(isActive);
  const running = active[0] && isGranted(claim) ? groupOf(active[0]) : undefined;
  if (isClaimOutOfTime(claim, running, snapshot)) {
    const isStarting = active.some((pod) => pod.demand.queued && wasSizedFor(pod, claim));
    return { action: { ...deletionOf(key, claim, snapshot), isStarting } };
  }
  const deletion = deletionIfUnused(key, claim, active, homeless, snapshot);
  const group = deletion ? groupToRestart(key, claim, last, groupOf, snapshot) : running;
  const started = group && startedGroupOf(group, claim, last, snapshot);
  if (!started || (deletion && !canRestart(started, snapshot))) return { action: deletion };
  if (!deletion) {
    const action = updateOf(started, snapshot);
    if (!action) started.steadyInputs = steadyInputsOf(started, snapshot);
    return { started, action };
  }
  started.isRestarting = true;
  const nextRun = nextRunOf(group, snapshot);
  return {
    started,
    action: nextRun === undefined ? updateOf(started, snapshot) : handOver(key, claim, nextRun),
  };
}

/** `old` and the `groups` that it returns are by `runKeyOf`. `deleting` has the keys of those whose claim is due to go. */
export function* keepUpGroups(
  inputs: Inputs,
  old: ReadonlyMap<string, StartedGroup>,
): Generator<QueueAction | undefined, { groups: Map<string, StartedGroup>; deleting: string[] }> {
  const { snapshot, groupOf, isBusy } = inputs;
  const [groups, deleting] = [new Map<string, StartedGroup>(), new Array<string>()];
  const byClaim = new Map([...old.values()].map((one) => [one.roster.claim?.metadata.uid, one]));
  for (const [key, claim] of snapshot.groups.claims) {
    const { instance, podsVersion } = groupStateOf(claim);
    const { namespace, uid, deletionTimestamp } = claim.metadata;
    if (!snapshot.context(namespace) || deletionTimestamp || podsVersion > snapshot.pods.version) continue;
    const { started, action } = upkeepOf(key, claim, byClaim.get(uid), inputs);
    if (started && action?.type === 'updateGroupClaim') started.hasSpareRoom = shrinks(action);
    if (started) groups.set(runKeyOf(key, instance), started);
    if (action?.type === 'deleteGroupClaim') deleting.push(key);
    yield isBusy(key) ? undefined : action;
  }
  // A group that a reservation prepays in full has no claim.
  for (const key of snapshot.groups.withReleasedPods().filter((one) => !snapshot.groups.claims.has(one))) {
    for (const group of new Set(snapshot.groups.membersOf(key).flatMap((pod) => groupOf(pod) ?? []))) {
      const run = runKeyOf(key, group.ref.instance);
      if (group.released.length > 0)
        groups.set(run, startedGroupOf(group, undefined, old.get(run), snapshot));
    }
    yield;
  }
  return { groups, deleting };
}
