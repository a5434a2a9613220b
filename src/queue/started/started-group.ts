// All that a plan knows of a group that has started.
import type { QuotaClaim } from '../../api/quota-claim.ts';
import { firstBoundAt, type Group } from '../groups.ts';
import type { QueueSnapshot } from '../snapshot.ts';
import { completenessOf, type Completeness } from './completeness.ts';
import { rosterOf, type Roster } from './roster.ts';
import { vacanciesOf, type VacancyMemory } from './vacancies.ts';

/** It has no `vacancies` or `completeness` until its workload has been read. */
export interface StartedGroup extends Partial<VacancyMemory> {
  roster: Roster;
  completeness?: Completeness;
  /** When a plan first saw it started, on the snapshot's monotonic clock. */
  firstSeenAt: number;
  /** For a preemptible group: when its first pod was bound, though that pod may have gone since. */
  firstBoundAt?: number;
}

/** `last` is what the last plan knew of a run with this key. */
export function startedGroupOf(
  group: Group,
  claim: QuotaClaim | undefined,
  last: StartedGroup | undefined,
  snapshot: QueueSnapshot,
): StartedGroup {
  // A group that has restarted whole has a new claim.
  const old = !claim || last?.roster.claim?.metadata.uid === claim.metadata.uid ? last : undefined;
  const roster = rosterOf(group, claim, old?.roster.size, snapshot);
  const { seated, vacancies } = old ?? {};
  const vacant = vacanciesOf(roster, seated && vacancies && { seated, vacancies }, snapshot);
  const left = new Set(vacant?.vacancies.map(({ like }) => like.pod.uid));
  return {
    ...vacant,
    roster,
    completeness: completenessOf(roster, old?.completeness, { wereSeated: seated, left }, snapshot),
    firstSeenAt: old?.firstSeenAt ?? snapshot.now,
    // A pod that is ending or has ended may be from before the group was evicted, and says nothing of its age now.
    firstBoundAt: firstBoundAt(group.released, old?.firstBoundAt),
  };
}

/** A workload that has ended, or cannot be read, lacks no pods either, and that does not make it whole. */
export const isWhole = ({ roster: { group, workload, places }, completeness }: StartedGroup): boolean =>
  completeness !== undefined &&
  !completeness.shortfall &&
  places > 0 &&
  group.released.length > 0 &&
  (workload !== undefined || !group.ref.workload);

/** The uids of the workloads whose groups keep room for a pod, or are incomplete. */
export const workloadsLackingPods = ({
  groups,
}: {
  groups: ReadonlyMap<string, StartedGroup>;
}): Set<string> =>
  new Set(
    [...groups.values()].flatMap(({ roster, vacancies, completeness }) =>
      vacancies?.length || completeness?.shortfall ? (roster.group.ref.workload?.uid ?? []) : [],
    ),
  );
