// How far a report can count, and which gaps it must name.

import { periodAt, secondsOf, timeOf } from '../api/calendar.ts';
import type { ReportGap } from './gaps.ts';
import { MAX_SKEW, type Progress } from './progress.ts';
import { daysOf, type Totals } from './record.ts';
import type { DateRange } from './report-request.ts';
import { UNKNOWN_MODEL } from './usage-row.ts';

/** The leader writes the progress record every minute, so one that is younger than this shows that it still does. */
const FRESH_SECONDS = 75;

/**
 * The time that a report counts up to. The running total of today takes what was in use when the leader last wrote to
 * be in use still. Dates that have ended are a bill, and get only what the leader observed.
 */
export function reportedUntil(
  { countedUntil, profiles }: Progress,
  now: number,
  includesToday: boolean,
): number {
  const isFresh = profiles.length > 0 && now - countedUntil < FRESH_SECONDS;
  return includesToday && isFresh ? Math.max(now, countedUntil) : countedUntil;
}

/** Says so if a report counts past what the leader has written. */
export const describeEstimate = (report: { until: number; observedUntil: number }): string | undefined =>
  report.until > report.observedUntil
    ? `a running total, and no bill: after ${timeOf(report.observedUntil)}, a pod counts as running until its end is recorded`
    : undefined;

export const timeZonesOf = ({ profiles }: Progress): [string, ...string[]] => {
  const [first = 'UTC', ...rest] = profiles.map(({ timeZone }) => timeZone);
  return [first, ...rest];
};

/** Records outlive the profiles that say which zone their dates are in. Every zone lies between these. */
const FURTHEST_ZONES = ['Etc/GMT+12', 'Etc/GMT-14'];

/** Whether any of the time between two instants is on one of these dates. */
export function touches(
  progress: Progress,
  { firstDay, lastDay }: DateRange,
  from: number,
  to: number,
): boolean {
  const zones = progress.profiles.length > 0 ? timeZonesOf(progress) : FURTHEST_ZONES;
  const datesAt = (instant: number) => zones.map((zone) => periodAt(instant, 'Day', zone).firstDay);
  return Math.min(...datesAt(from)) <= lastDay && Math.max(...datesAt(to - 1)) >= firstDay;
}

/** Whether one profile's gap says only what the other does: that no profile was metered then. */
const repeats = (gap: ReportGap, other: ReportGap): boolean =>
  gap.profile !== undefined &&
  other.profile === undefined &&
  other.reason === gap.reason &&
  secondsOf(other.from) - MAX_SKEW <= secondsOf(gap.from) &&
  secondsOf(gap.to) <= secondsOf(other.to) + MAX_SKEW;

/** The gaps that touch any of these dates. `recordedSince` is before `progress.since` if there are records from an earlier month. */
export function gapsIn(
  progress: Progress,
  range: DateRange,
  { now, until, recordedSince }: { now: number; until: number; recordedSince: number },
): ReportGap[] {
  const { since, keptSince, countedUntil, profiles, stopped = [] } = progress;
  const isOpen = ({ profile, to }: ReportGap) =>
    stopped.some(({ name }) => name === profile) && secondsOf(to) >= countedUntil;
  const all: ReportGap[] = [
    ...(keptSince > since
      ? [{ from: timeOf(since), to: timeOf(keptSince), reason: 'Expired' } as const]
      : []),
    ...(recordedSince < since
      ? [{ from: timeOf(recordedSince), to: timeOf(since), reason: 'ProgressLost' } as const]
      : []),
    ...progress.gaps.map((gap) =>
      isOpen(gap) && until > secondsOf(gap.to) ? { ...gap, to: timeOf(until) } : gap,
    ),
    ...(until < now
      ? [
          {
            from: timeOf(until),
            to: timeOf(now),
            reason: profiles.length > 0 ? 'NotCountedYet' : 'MeteringOff',
          } as const,
        ]
      : []),
  ];
  return all.filter(
    (gap) =>
      touches(progress, range, secondsOf(gap.from), secondsOf(gap.to)) &&
      !all.some((other) => repeats(gap, other)),
  );
}

/** Why a record's use on these dates may be billed at the wrong price, or to nobody. */
export function* doubtsAbout(
  record: Totals,
  { firstDay, lastDay }: DateRange,
): Generator<ReportGap['reason']> {
  for (const row of record.rows) {
    const [lacksModel, lacksConsumer] = [row.model === UNKNOWN_MODEL, row.consumers.length === 0];
    if (!lacksModel && !lacksConsumer) continue;
    if (![...daysOf(record, row)].some(([day]) => day >= firstDay && day <= lastDay)) continue;
    if (lacksModel) yield 'ModelUnknown';
    if (lacksConsumer) yield 'ConsumerUnknown';
  }
}
