// When one rank fails, the others often follow. A firm group that has been whole then keeps its claim and its nodes
// as it would for one pod, and its new pods start together, ahead of the line.
import { groupStateOf, isGranted, type QuotaClaim } from '../../api/quota-claim.ts';
import { kindKey, parseTypeMeta } from '../../api/resource.ts';
import { KEPT_FOR } from './vacancies.ts';
import { groupRefOf, isActive, podsOfRun, type Group, type GroupFinder } from '../groups.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import type { Roster } from './roster.ts';
import type { StartedGroup } from './started-group.ts';

/** For a claim that no running pod uses: its group, if that might restart. `known` is what the last plan knew of it. */
export function groupToRestart(
  key: string,
  claim: QuotaClaim,
  known: StartedGroup | undefined,
  groupOf: GroupFinder,
  { groups }: QueueSnapshot,
): Group | undefined {
  const { instance, preemptible, isForming, workload } = groupStateOf(claim);
  if (!isGranted(claim) || preemptible || !(known?.completeness?.wasWhole ?? !isForming)) return undefined;
  const [pod] = podsOfRun(groups, key, instance);
  const { namespace } = claim.metadata;
  const ref = workload && {
    kind: kindKey(parseTypeMeta(workload)),
    name: claim.spec.resourceRef?.name ?? '',
    instance,
    workload,
  };
  const group = pod ? groupOf(pod) : ref && { key, namespace, ref, queued: [], released: [], claim };
  // Only a workload can say whether it still wants the pods.
  return group?.ref.workload && group.released.length === 0 ? group : undefined;
}

/** A LeaderWorkerSet that is scaled down wants as many pods in each group as before, and fewer groups. */
function isScaledAway({ group: { ref }, workload }: Roster): boolean {
  const index = Number(ref.name.slice((ref.workload?.name.length ?? 0) + 1));
  return workload?.groupCount !== undefined && !(index < workload.groupCount);
}

/** Whether a group with no running pod has room kept for all that its workload wants, or that is not known yet. */
export function canRestart(
  { roster, vacancies, firstSeenAt }: StartedGroup,
  snapshot: QueueSnapshot,
): boolean {
  const { seated, isUnread, workload, places } = roster;
  if (seated.length > 0) return false;
  if (isUnread)
    return vacancies ? vacancies.length > 0 : !snapshot.hasPassed(firstSeenAt + KEPT_FOR.withController);
  return workload !== undefined && places > 0 && vacancies?.length === places && !isScaledAway(roster);
}

/** A JobSet that restarts makes the pods of another run. This gives that run, which is to have the claim. */
export function nextRunOf({ key, ref, queued }: Group, { groups }: QueueSnapshot): string | undefined {
  const refs = queued.length > 0 ? [] : groups.membersOf(key).filter(isActive).map(groupRefOf);
  return refs.find((one) => one?.workload?.uid === ref.workload?.uid)?.instance;
}
