// The writes to a workload: the one that suspends it, and those that undo whatever Berth has marked on it.
import { ANNOTATIONS, LABELS } from '../../api/keys.ts';
import { FIELD_MANAGER } from '../../api/names.ts';
import { jsonObject, metadataOf, parseJson, type JsonObject } from '../../api/object.ts';
import { Patch, type Operation } from '../../api/patch.ts';
import type { Pod } from '../../api/pod.ts';
import { canonicalJson } from '../../api/text.ts';
import { hasCondition } from '../../api/workload-fields.ts';
import {
  isBatchJob,
  suspensionMarkOf,
  type SuspendableKind,
  type SuspensionMark,
} from '../../api/workload-marks.ts';
import { holdDeadline, settleDeadline, type DeadlineFacts } from './deadline.ts';
import { isLive, isManagedByKueue, isSuspended } from './suspendable.ts';
import { disownSpec, managersOf } from './field-managers.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const MARKED = ['metadata', 'labels', LABELS.marked];

/** A workload is resumed after this long even if its controller has not deleted its pods. By then Berth has evicted them. */
const LONGEST_SUSPENSION = 300_000;
/** A pod that is still there this long after its grace period is on a node that does not answer. */
const PAST_GRACE = 30_000;

const wasAppliedSuspended = (kind: SuspendableKind, object: JsonObject): boolean =>
  isSuspended(kind, parseJson(jsonObject, metadataOf(object).annotations?.[LAST_APPLIED]));

/** The flag and the mark are one write, so that neither is ever there without the other. */
export function suspendingPatch(
  kind: SuspendableKind,
  object: JsonObject,
  { now, isReclaim }: { now: number; isReclaim: boolean },
): Operation[] {
  const { uid, generation } = metadataOf(object);
  const mark: SuspensionMark = {
    uid,
    generation: generation + 1,
    at: Math.floor(now / 1000),
    ...(isReclaim && { reclaim: true }),
    ...(wasAppliedSuspended(kind, object) && { wasApplied: true }),
  };
  const patch = new Patch(object);
  patch.set(kind.suspendFlag.map(String), true);
  patch.annotate(ANNOTATIONS.suspension, canonicalJson(mark));
  patch.set(MARKED, 'true');
  if (isBatchJob(kind)) holdDeadline(patch, now);
  return patch.operations;
}

/** Returns the mark if the workload is suspended by Berth, and as far as can be told by nobody else. */
export function standingSuspension(kind: SuspendableKind, object: JsonObject): SuspensionMark | undefined {
  const meta = metadataOf(object);
  const mark = suspensionMarkOf(meta);
  if (mark?.uid !== meta.uid || !isSuspended(kind, object) || isManagedByKueue(kind, object))
    return undefined;
  if (wasAppliedSuspended(kind, object) && !mark.wasApplied) return undefined;
  const managers = managersOf(object, kind.suspendFlag);
  // Where managedFields were cleared, only the generation is left. To resume and suspend again raises it by two.
  const isBerths =
    managers.length > 0
      ? managers.every((manager) => manager === FIELD_MANAGER)
      : [0, 1].includes(meta.generation - mark.generation);
  return isBerths ? mark : undefined;
}

/** Whether a resume now would have no pod counted as failed, and leave none running. `pods` are the workload's own. */
export function isSafeToResume(
  kind: SuspendableKind,
  object: JsonObject,
  pods: readonly Pod[],
  now: number,
): boolean {
  const age = Math.abs(now - (suspensionMarkOf(metadataOf(object))?.at ?? 0) * 1000);
  const isAwaited = age < LONGEST_SUSPENSION && !kind.hasEnded?.(object);
  // Only a Job that its controller has seen suspended gets a new startTime.
  if (isAwaited && (pods.some(isLive) || (isBatchJob(kind) && !hasCondition('Suspended')(object))))
    return false;
  // The Job controller lets go of a pod before it deletes it. The others count any Failed pod that they find.
  return (
    kind.runsJobs === true ||
    pods.every(({ metadata: { deletionTimestamp: due } }) => !due || now > Date.parse(due) + PAST_GRACE)
  );
}

export interface MarkFacts extends DeadlineFacts {
  mayResume?: boolean;
}

export interface MarkWrite {
  operations: Operation[];
  /** Set if it ends a suspension of Berth's: by resuming, or by leaving the workload to another who suspended it too. */
  ends?: 'resumed' | 'left';
}

/** The next write that a workload needs, if any. The label goes last, so that a new leader finds what is unfinished. */
export function nextWrite(
  kind: SuspendableKind,
  object: JsonObject,
  facts: MarkFacts,
): MarkWrite | undefined {
  const stands = standingSuspension(kind, object) !== undefined;
  if (stands && !facts.mayResume) return undefined;
  const meta = metadataOf(object);
  const patch = new Patch(object);
  if (stands) patch.set(kind.suspendFlag.map(String), false);
  patch.annotate(ANNOTATIONS.suspension, undefined);
  if (isBatchJob(kind)) settleDeadline(patch, facts);
  if (patch.operations.length === 0) {
    disownSpec(patch, FIELD_MANAGER);
    if (!isBatchJob(kind) || meta.annotations?.[ANNOTATIONS.deadline] === undefined)
      patch.set(MARKED, undefined);
  }
  const isLeft = suspensionMarkOf(meta)?.uid === meta.uid && isSuspended(kind, object);
  const ends = stands ? 'resumed' : isLeft ? 'left' : undefined;
  return patch.operations.length > 0 ? { operations: patch.operations, ends } : undefined;
}
