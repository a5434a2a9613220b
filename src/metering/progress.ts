// The progress record: how far the other records are up to date, what was missed, and what budgets have spent.

import { z } from 'zod';
import { secondsOf, timeOf, utcMonthAt } from '../api/calendar.ts';
import { PROGRESS_RECORD, type Gap, type UsageRecord } from '../api/usage-record.ts';
import { decode, encode } from './encoding.ts';
import { withGap } from './gaps.ts';

const spending = z.object({
  consumer: z.object({ kind: z.string(), name: z.string() }),
  resourceType: z.string(),
  /** When the period that they were spent in starts and ends. */
  period: z.tuple([z.int(), z.int()]),
  /** In thousandths. */
  hours: z.number().nonnegative(),
});
export type Spending = z.infer<typeof spending>;

export interface Progress {
  since: number;
  keptSince: number;
  /** No record's devices changed between its own `countedUntil` and this. */
  countedUntil: number;
  profiles: { name: string; timeZone: string }[];
  stopped?: { name: string; since: string }[];
  consumerKinds: string[];
  gaps: Gap[];
  spent: Spending[];
  /** The names of the records of totals. Absent if an earlier release wrote this. */
  records?: string[];
}

export function progressOf({ spec: { countedUntil, progress } }: UsageRecord): Progress {
  if (!progress)
    throw new Error(
      `the UsageRecord ${PROGRESS_RECORD} has no spec.progress; restore it from a backup, or delete it`,
    );
  const { since, keptSince, spent, records, ...rest } = progress;
  return {
    ...rest,
    since: secondsOf(since),
    keptSince: secondsOf(keptSince),
    countedUntil: secondsOf(countedUntil),
    // If either is damaged, the leader makes it again from the other records.
    spent: decode(z.array(spending), spent) ?? [],
    records: decode(z.array(z.string()), records),
  };
}

export const progressRecordOf = ({ since, keptSince, countedUntil, spent, records, ...rest }: Progress) => ({
  metadata: { name: PROGRESS_RECORD },
  spec: {
    countedUntil: timeOf(countedUntil),
    progress: {
      ...rest,
      since: timeOf(since),
      keptSince: timeOf(keptSince),
      ...(spent.length > 0 && { spent: encode(spent) }),
      ...(records && { records: encode(records) }),
    },
  },
});

/** Replicas may differ by this many seconds, in their clocks or in when they see a change, without a gap being named. */
export const MAX_SKEW = 5;

/** A time in which a replica did not see every change. `from` is 0 for the time before it started. */
export interface BlindSpot {
  from: number;
  to: number;
}

/** What a replica knows of the times that its journal covers. */
export interface Sight {
  blindSpots: readonly BlindSpot[];
  /** When its view was first current. */
  startedAt: number;
  /** Since when it has seen each profile metered. */
  meteredSince: ReadonlyMap<string, number>;
  /** When it saw each of the others stop being metered. */
  stoppedAt: ReadonlyMap<string, number>;
  /** Its journal has dropped what came before this, though no record has it. */
  lostUntil: number;
}

const after = (time: number, spots: readonly BlindSpot[]): BlindSpot[] =>
  spots.filter(({ to }) => to > time).map(({ from, to }) => ({ from: Math.max(from, time), to }));

const withUnwatched = (gaps: Gap[], spots: readonly BlindSpot[]): Gap[] =>
  spots.reduce((all, { from, to }) => withGap(all, from, to, 'NotWatching'), gaps);

/** A new leader stores its gaps first, and moves `countedUntil` past them only once it has written every record. */
export const hasUnfinishedTakeover = ({ gaps, countedUntil }: Progress): boolean =>
  gaps.some(({ reason, to }) => reason === 'NotWatching' && secondsOf(to) > countedUntil);

/** The progress that a new leader starts from, with the gaps that it cannot fill, and its blind spots among those. */
export function resumed(
  stored: Progress | undefined,
  { blindSpots, startedAt, meteredSince, stoppedAt, lostUntil }: Sight,
): { progress?: Progress; missed: BlindSpot[] } {
  if (stored && stored.profiles.length > 0) {
    const { countedUntil } = stored;
    // Whoever counted past the start of a blind spot was another replica, which could see.
    const missed = after(countedUntil, blindSpots);
    let gaps = withUnwatched(stored.gaps, [...missed, { from: countedUntil, to: lostUntil }]);
    // Metering may have been off with no leader to record that, as before a backup is restored.
    const from = Math.max(countedUntil, startedAt);
    for (const { name } of stored.profiles)
      gaps = withGap(gaps, from, meteredSince.get(name) ?? from, 'MeteringOff', name);
    // It may be metered again before the next write, and its gap must not be forgotten then.
    const off = stored.profiles
      .filter(({ name }) => !meteredSince.has(name) && !stored.stopped?.some((one) => one.name === name))
      .map(({ name }) => ({ name, since: timeOf(stoppedAt.get(name) ?? countedUntil) }));
    const stopped = off.length > 0 && { stopped: [...(stored.stopped ?? []), ...off] };
    return { progress: { ...stored, gaps, ...stopped }, missed };
  }
  if (meteredSince.size === 0) return { progress: stored, missed: [] };
  const since = Math.min(...meteredSince.values());
  const old = stored ?? {
    since,
    keptSince: 0,
    countedUntil: since,
    profiles: [],
    consumerKinds: [],
    gaps: [],
    spent: [],
  };
  // Nothing is counted from before this replica started, so only its later blind spots matter.
  const missed = after(Math.max(since, startedAt), blindSpots);
  const gaps = withUnwatched(withGap(old.gaps, old.countedUntil, since, 'MeteringOff'), missed);
  return { progress: { ...old, countedUntil: Math.max(old.countedUntil, since), gaps }, missed };
}

/**
 * Names, up to `until`, the time for which each profile that was once metered has not been. The gap of a deleted profile
 * ends with the month in which it stopped, as later bills are not about it, unless the profile comes back.
 */
export function stoppedProfiles(
  progress: Progress,
  { meteredSince, stoppedAt }: Sight,
  exists: (profile: string) => boolean,
  until: number,
): Pick<Progress, 'stopped' | 'gaps'> {
  const stopped = new Map(progress.stopped?.map(({ name, since }) => [name, secondsOf(since)]));
  for (const { name } of progress.profiles)
    if (!meteredSince.has(name) && !stopped.has(name))
      stopped.set(name, stoppedAt.get(name) ?? progress.countedUntil);
  let { gaps } = progress;
  for (const [name, from] of stopped) {
    const end = Math.min(Math.max(until, from + 1), exists(name) ? Infinity : utcMonthAt(from).end);
    gaps = withGap(gaps, from, meteredSince.get(name) ?? end, 'MeteringOff', name);
    if (meteredSince.has(name) || (!exists(name) && end < progress.keptSince)) stopped.delete(name);
  }
  return { gaps, stopped: [...stopped].map(([name, from]) => ({ name, since: timeOf(from) })) };
}
