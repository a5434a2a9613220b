// What Berth writes on a workload that it has changed, so that any later leader, or `berth uninstall`, can undo that.
import { z } from 'zod';
import { ANNOTATIONS } from './keys.ts';
import { parseJson, type Metadata, type Path } from './object.ts';
import type { Resource } from './resource.ts';
import { WORKLOADS, type WorkloadKind } from './workload-kinds.ts';

export type SuspendableKind = WorkloadKind & { suspendFlag: Path };

/** The only kinds that Berth patches. */
export const SUSPENDABLE_KINDS = [...WORKLOADS.values()].filter(
  (kind): kind is SuspendableKind => kind.suspendFlag !== undefined,
);

export const isBatchJob = ({ group, kind }: Resource): boolean => group === 'batch' && kind === 'Job';

function jobKind(): SuspendableKind {
  const kind = SUSPENDABLE_KINDS.find(isBatchJob);
  if (!kind) throw new Error('the table of workload kinds has no Job with a suspend flag');
  return kind;
}
export const JOBS = jobKind();

export const DEADLINE_FIELD = ['spec', 'activeDeadlineSeconds'];

const suspensionMark = z.object({
  /** The workload's own, so that a copy of the mark means nothing. */
  uid: z.string(),
  /** The workload's generation once Berth had suspended it. */
  generation: z.int(),
  /** In seconds since the epoch. */
  at: z.int(),
  /** Set for a reclaim, which cuts the pods' grace period. */
  reclaim: z.literal(true).optional(),
  /** Set if the manifest that kubectl had last applied said `suspend: true` already. */
  wasApplied: z.literal(true).optional(),
});
export type SuspensionMark = z.infer<typeof suspensionMark>;

const deadlineMark = z.object({
  /** The `activeDeadlineSeconds` that the Job's user set. */
  seconds: z.int().nonnegative(),
  /** How many seconds it has waited since `startTime`, without a wait that is still going on. */
  waited: z.int().nonnegative(),
  /** The Job's `status.startTime`, from which its deadline counts. */
  startTime: z.string().optional(),
  /** When the wait that is going on began, in seconds since the epoch. Meanwhile the Job has no deadline. */
  since: z.int().optional(),
});
export type DeadlineMark = z.infer<typeof deadlineMark>;

/** What a Job's own `activeDeadlineSeconds` leaves it. */
export interface JobDeadline {
  /** For how many more seconds it could run, when it was read. */
  left: number;
  /** When that runs out, in seconds since the epoch. Absent while its clock is stopped. */
  endsAt?: number;
}

export const suspensionMarkOf = ({ annotations }: Metadata): SuspensionMark | undefined =>
  parseJson(suspensionMark, annotations?.[ANNOTATIONS.suspension]);

export const deadlineMarkOf = ({ annotations }: Metadata): DeadlineMark | undefined =>
  parseJson(deadlineMark, annotations?.[ANNOTATIONS.deadline]);
