// A Job's `activeDeadlineSeconds` runs while its pods are gated. Berth takes it off for the wait, and then adds the wait to it.
import { z } from 'zod';
import { secondsOf } from '../../api/calendar.ts';
import { ANNOTATIONS, LABELS } from '../../api/keys.ts';
import { metadata, type JsonObject } from '../../api/object.ts';
import type { Patch } from '../../api/patch.ts';
import { canonicalJson } from '../../api/text.ts';
import { hasCondition } from '../../api/workload-fields.ts';
import {
  DEADLINE_FIELD,
  deadlineMarkOf,
  JOBS,
  type DeadlineMark,
  type JobDeadline,
} from '../../api/workload-marks.ts';

/** In milliseconds. A Job that is released sooner than this is neither read nor written. */
export const SHORT_WAIT = 2000;

const job = z.object({
  metadata,
  spec: z.object({
    suspend: z.boolean().nullish(),
    activeDeadlineSeconds: z.int().nonnegative().optional().catch(undefined),
  }),
  status: z.object({ startTime: z.string().optional() }).prefault({}),
});

/** Times are in milliseconds since the epoch. */
export interface DeadlineFacts {
  now: number;
  /** Since when all the Job's live pods have had Berth's gate. */
  waitingSince?: number;
  /** Set when Berth is being uninstalled, and must leave no mark. */
  isFinal?: boolean;
}

/** What the Job's spec says while it has this mark. */
const deadlineWith = ({ seconds, waited, since }: DeadlineMark): number | undefined =>
  since === undefined ? seconds + waited : undefined;

function write(patch: Patch, mark: DeadlineMark, isKept: boolean): void {
  patch.set(DEADLINE_FIELD, deadlineWith(mark));
  patch.annotate(ANNOTATIONS.deadline, isKept ? canonicalJson(mark) : undefined);
  if (isKept) patch.set(['metadata', 'labels', LABELS.marked], 'true');
}

/** The Job's deadline and waits as they are now. Returns `undefined` if its user gives it no deadline. */
function currentMark(object: JsonObject): DeadlineMark | undefined {
  const {
    metadata: meta,
    spec,
    status: { startTime },
  } = job.parse(object);
  const mark = deadlineMarkOf(meta);
  // A value that Berth did not write is the user's, set while the webhook was not called.
  const isAsWritten = mark && deadlineWith(mark) === spec.activeDeadlineSeconds;
  const seconds = isAsWritten ? mark.seconds : spec.activeDeadlineSeconds;
  if (seconds === undefined) return undefined;
  // A Job that is resumed gets a new startTime, and with it the whole of its deadline again.
  return {
    seconds,
    startTime,
    waited: mark && mark.startTime === startTime ? mark.waited : 0,
    since: mark?.since,
  };
}

/** The time that a Job has left, not counting its waits. `now` is in milliseconds since the epoch. */
export function jobDeadlineOf(object: JsonObject, now: number): JobDeadline | undefined {
  const mark = currentMark(object);
  if (!mark) return undefined;
  const { seconds, waited, startTime, since } = mark;
  if (startTime === undefined || job.parse(object).spec.suspend) return { left: seconds };
  const endsAt = secondsOf(startTime) + seconds + waited;
  const left = Math.max(0, Math.min(seconds, endsAt - (since ?? Math.floor(now / 1000))));
  return since === undefined ? { left, endsAt } : { left };
}

/** Takes a Job's deadline off, if it has one. `since` is in milliseconds since the epoch. */
export function holdDeadline(patch: Patch, since: number): void {
  const mark = currentMark(patch.object);
  if (mark) write(patch, { ...mark, since: mark.since ?? Math.floor(since / 1000) }, true);
}

/** Adds the wait that is going on to the others. No Job has waited for longer than since its start, whatever its mark says. */
function withWaitEnded({ since, ...mark }: DeadlineMark, now: number): DeadlineMark {
  if (since === undefined) return mark;
  const end = Math.ceil(now / 1000);
  const start = mark.startTime === undefined ? end : secondsOf(mark.startTime);
  const waited = Math.min(mark.waited + Math.max(0, end - since), end - start);
  return { ...mark, waited: Math.max(0, waited) };
}

/** Brings a Job's deadline, and its mark, into line with whether it waits. */
export function settleDeadline(patch: Patch, { now, waitingSince, isFinal }: DeadlineFacts): void {
  const { object } = patch;
  const mark = currentMark(object);
  if (!mark) {
    patch.annotate(ANNOTATIONS.deadline, undefined);
    return;
  }
  // On a resume, Kubernetes 1.34 checks the deadline against the old startTime before it sets a new one.
  const isSuspended = job.parse(object).spec.suspend === true || hasCondition('Suspended')(object);
  const isHeld =
    mark.since === undefined
      ? !isSuspended && waitingSince !== undefined && now - waitingSince >= SHORT_WAIT
      : isSuspended || waitingSince !== undefined;
  if (JOBS.hasEnded?.(object)) write(patch, { seconds: mark.seconds, waited: 0 }, false);
  else if (isHeld && !isFinal) holdDeadline(patch, waitingSince ?? now);
  else {
    const ended = withWaitEnded(mark, now);
    write(patch, ended, ended.waited > 0 && !isFinal);
  }
}

/**
 * For a user's write to a Job that has the mark. The deadline that it sets, such as the same one in a second apply, does
 * not count the wait either. Stored as it came, it could fail the Job before the leader saw it.
 */
export function keepWaitOutOfDeadline(patch: Patch, oldObject: JsonObject): void {
  const [old, next] = [job.parse(oldObject), job.parse(patch.object)];
  const [mark, seconds] = [deadlineMarkOf(old.metadata), next.spec.activeDeadlineSeconds];
  // Two of Berth's webhooks may be called for one update, and the second must not add the wait again.
  const written = deadlineMarkOf(next.metadata);
  if (written && deadlineWith(written) === seconds) return;
  if (mark && seconds !== undefined && seconds !== old.spec.activeDeadlineSeconds)
    write(patch, { ...mark, seconds }, true);
}
