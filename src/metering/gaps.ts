// The times in which a bill may be wrong: those that the progress record stores, and those that a report finds.

import { timeOf } from '../api/calendar.ts';
import { compareText } from '../api/text.ts';
import type { Gap } from '../api/usage-record.ts';

/** Only `Gap`'s reasons are stored. Earlier releases cannot read a progress record with any other. */
export type ReportGap = Omit<Gap, 'reason'> & {
  reason: Gap['reason'] | 'NotCountedYet' | 'Expired' | 'ProgressLost' | 'ModelUnknown' | 'ConsumerUnknown';
};

const MAX_GAPS = 500;

/** Adds a gap. Those that touch and are alike are merged. Past `MAX_GAPS` so are the oldest, so that none is lost. */
export function withGap<Reason extends ReportGap['reason']>(
  gaps: readonly (Omit<Gap, 'reason'> & { reason: Reason })[],
  from: number,
  to: number,
  reason: Reason,
  profile?: string,
) {
  if (to <= from) return [...gaps];
  const added = { from: timeOf(from), to: timeOf(to), reason, ...(profile && { profile }) };
  const all = [...gaps, added].sort((a, b) => compareText(a.from, b.from));
  const merged: typeof all = [];
  for (const [i, gap] of all.entries()) {
    const earlier =
      i <= all.length - MAX_GAPS
        ? merged.at(-1)
        : merged.findLast(
            (one) => one.reason === gap.reason && one.profile === gap.profile && one.to >= gap.from,
          );
    if (!earlier) merged.push({ ...gap });
    else {
      if (earlier.to < gap.to) earlier.to = gap.to;
      if (earlier.profile !== gap.profile) delete earlier.profile;
    }
  }
  return merged;
}
