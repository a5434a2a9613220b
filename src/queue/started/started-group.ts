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
  /** Set if none of its pods is left, and it keeps its room for new ones. */
  isRestarting?: true;
  /** Set while its claim has more than it needs, and is about to shrink. */
  hasSpareRoom?: boolean;
  /** Set while the next plan can take it as it is, unless one of these has changed. */
  steadyInputs?: unknown[];
  /** When a plan first saw it started, on the snapshot's monotonic clock. */
  firstSeenAt: number;
  /** For a preemptible group: when its first pod was bound, though that pod may have gone since. */
  firstBoundAt?: number;
}

/** `old` is what the last plan knew of it. */
export function startedGroupOf(
  group: Group,
  claim: QuotaClaim | undefined,
  old: StartedGroup | undefined,
  snapshot: QueueSnapshot,
): StartedGroup {
  const roster = rosterOf(group, claim, old?.roster, snapshot);
  const { seated, vacancies } = old ?? {};
  const vacant = vacanciesOf(roster, seated && vacancies && { seated, vacancies }, snapshot);
  const left = new Set(vacant?.vacancies.map(({ like }) => like?.pod.uid ?? ''));
  return {
    ...vacant,
    roster,
    completeness: completenessOf(roster, old?.completeness, left, snapshot),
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

/** Whether a group has a free place, or is incomplete. Its workload may stop wanting a pod at any time. */
export const lacksPods = ({ roster, vacancies = [], completeness }: StartedGroup): boolean =>
  roster.members.size < roster.places || vacancies.length > 0 || completeness?.shortfall !== undefined;
