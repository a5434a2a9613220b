// What the history lacks, found as its parts are read in order.
import { timeOf } from '../api/calendar.ts';
import { compareText, listSome, pluralize } from '../api/text.ts';
import { withGap } from '../metering/gaps.ts';
import type { Gap } from '../api/usage-record.ts';
import { sumDropped, type Dropped } from './overflow.ts';
import { partName, type Handover, type Part, type UnreadablePart } from './part.ts';

/** Rows that ended from `from` to `to` may be missing. Either is absent if it is not known. */
export type JobGap = { from?: string; to?: string } & (
  | { reason: 'NotWatching' | 'NotRecordedYet' }
  | { reason: 'Dropped'; namespace: string; rows: number }
  | { reason: UnreadablePart['problem'] | 'Missing'; records: string[] }
);

/** A hole can be of any size, and the first of its names are enough to find it. */
const NAMES_SHOWN = 100;

interface Lost {
  problem: UnreadablePart['problem'] | 'Missing';
  first: number;
  last: number;
  from?: number;
  to?: number;
}

export class GapFinder {
  /** That of the newest part that can be read. */
  handover?: Handover;
  #unobserved: Gap[] = [];
  #dropped: Dropped[] = [];
  readonly #lost: Lost[] = [];
  #through = 0;
  #writtenAt?: number;

  /** `touches` says whether a time is of interest. */
  constructor(private readonly touches: (from: number, to: number) => boolean) {}

  addUnreadable({ number, problem }: UnreadablePart): void {
    if (number <= this.#through) return;
    this.expectUpTo(number - 1);
    this.#lost.push({ problem, first: number, last: number, from: this.#writtenAt });
    this.#through = number;
  }

  add(part: Part): void {
    this.expectUpTo(part.number - 1);
    for (const lost of this.#lost) lost.to ??= part.from;
    for (const { from, to } of part.unobserved.filter((one) => this.touches(one.from, one.to)))
      this.#unobserved = withGap(this.#unobserved, from, to, 'NotWatching');
    const dropped = part.dropped.filter(({ from, to }) => this.touches(from, to));
    if (dropped.length > 0) this.#dropped = sumDropped([...this.#dropped, ...dropped]);
    [this.#through, this.#writtenAt, this.handover] = [part.through, part.to, part.handover];
  }

  /** Notes that the parts up to this number were written. */
  expectUpTo(last: number): void {
    if (last > this.#through)
      this.#lost.push({ problem: 'Missing', first: this.#through + 1, last, from: this.#writtenAt });
    this.#through = Math.max(this.#through, last);
  }

  get gaps(): JobGap[] {
    const { firstPart = Infinity } = this.handover ?? {};
    const lost = this.#lost.flatMap(({ problem, first, last, from, to }): JobGap[] => {
      const lowest = problem === 'Missing' ? Math.max(first, firstPart) : first;
      if (lowest > last || !this.touches(from ?? 0, to ?? Infinity)) return [];
      const length = Math.min(NAMES_SHOWN, last - lowest + 1);
      const records = Array.from({ length }, (_, i) => partName(lowest + i));
      const [start, end] = [from, to].map((time) => (time === undefined ? undefined : timeOf(time)));
      return [{ reason: problem, from: start, to: end, records }];
    });
    const all: JobGap[] = [
      ...this.#unobserved.map(({ from, to }) => ({ reason: 'NotWatching' as const, from, to })),
      ...this.#dropped.map((one) => ({
        reason: 'Dropped' as const,
        ...one,
        from: timeOf(one.from),
        to: timeOf(one.to),
      })),
      ...lost,
    ];
    return all.sort((a, b) => compareText(a.from ?? '', b.from ?? ''));
  }
}

export function describeJobGap(gap: JobGap): string {
  const when = [gap.from && `from ${gap.from}`, gap.to && `to ${gap.to}`].filter(Boolean).join(' ');
  const lacks = `rows ${when ? `that were written ${when} ` : ''}are missing`;
  switch (gap.reason) {
    case 'NotWatching':
      return `no leader of Berth was watching ${when}, so jobs whose pods were deleted in that time may be missing`;
    case 'NotRecordedYet':
      return `jobs that ended ${when} are not recorded yet; run berth doctor to see whether a replica is leading`;
    case 'Dropped':
      return `the history was past its bound, and dropped the oldest ${pluralize(gap.rows, 'row')} of the namespace ${gap.namespace}, which ended ${when}`;
    case 'Damaged':
      return `${lacks}: the JobRecord ${listSome(gap.records)} is damaged; restore it from a backup, or let it expire`;
    case 'LaterVersion':
      return `${lacks}: the JobRecord ${listSome(gap.records)} is of a later version; read it with a later release of berth`;
    case 'Missing':
      return `${lacks}: someone has deleted the JobRecord ${listSome(gap.records)}`;
  }
}
