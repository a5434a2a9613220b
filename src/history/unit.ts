// A pod, or one run of a group, as the history keeps it. Times are in seconds since the epoch.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { timeOf } from '../api/calendar.ts';
import { OUTCOMES, type DatedJobRow, type Outcome } from '../api/job-row.ts';

/** Longer texts are cut. A tenant chooses most of them. */
export const MAX_BYTES = { kind: 63, name: 253, user: 253, reason: 400 };

export interface Unit {
  /** Tells it from every other. A group has that of the member that ended last. */
  id: number;
  namespace: string;
  /** The profile whose devices `gpus` counts. */
  profile: string;
  kind: string;
  name: string;
  user?: string;
  pods: number;
  gpus: number;
  model?: string;
  priority?: number;
  preemptible: boolean;
  timeLimit?: number;
  submitted: number;
  started?: number;
  /** For one that waits or runs, the present. */
  ended: number;
  outcome: Outcome;
  reason?: string;
}

/** A pod's uid in a sixth of the space. */
export const idOf = (uid: string): number => createHash('sha256').update(uid).digest().readUIntBE(0, 6);

const orAbsent = <T>(schema: z.ZodType<T>) => schema.nullable().transform((value) => value ?? undefined);
/** Up to the year 9999, past which a time has no RFC 3339 form. */
export const seconds = z.int().min(0).max(253_402_300_799);

/** The stored form. The order is part of the format. */
export const packedUnit = z
  .tuple([
    z.int(),
    z.string(),
    z.string(),
    z.string(),
    z.string(),
    orAbsent(z.string()),
    z.int(),
    z.int(),
    orAbsent(z.string()),
    orAbsent(z.int()),
    z.boolean(),
    orAbsent(z.int()),
    seconds,
    orAbsent(seconds),
    seconds,
    z.enum(OUTCOMES),
    orAbsent(z.string()),
  ])
  .transform(([id, namespace, profile, kind, name, user, pods, gpus, model, priority, ...rest]): Unit => {
    const [preemptible, timeLimit, submitted, started, ended, outcome, reason] = rest;
    // prettier-ignore
    return {
        id, namespace, profile, kind, name, user, pods, gpus, model, priority,
        preemptible, timeLimit, submitted, started, ended, outcome, reason,
      };
  });

// prettier-ignore
export const pack = (one: Unit): unknown[] => [
  one.id, one.namespace, one.profile, one.kind, one.name, one.user, one.pods, one.gpus, one.model, one.priority,
  one.preemptible, one.timeLimit, one.submitted, one.started, one.ended, one.outcome, one.reason,
];

/** What a unit counts as against every bound, so that long names buy a tenant no more room. */
export const bytesOf = (unit: Unit): number => Buffer.byteLength(JSON.stringify(pack(unit)));

export const hasEnded = ({ outcome }: Pick<Unit, 'outcome'>): boolean =>
  outcome !== 'Waiting' && outcome !== 'Running';

export function rowOf(unit: Unit): DatedJobRow {
  const { submitted, started, ended } = unit;
  return {
    namespace: unit.namespace,
    kind: unit.kind,
    name: unit.name,
    user: unit.user,
    pods: unit.pods,
    gpus: unit.gpus,
    model: unit.model,
    priority: unit.priority,
    preemptible: unit.preemptible,
    timeLimit: unit.timeLimit,
    submitted: timeOf(submitted),
    started: started === undefined ? undefined : timeOf(started),
    duration: started === undefined ? undefined : ended - started,
    outcome: unit.outcome,
    reason: unit.reason,
    ended: hasEnded(unit) ? timeOf(ended) : undefined,
  };
}
