// Each namespace's last rows under each profile, for its QuotaSummary.
import { z } from 'zod';
import { secondsOf } from '../api/calendar.ts';
import { groupBy } from '../api/collections.ts';
import { datedJobRow, type DatedJobRow } from '../api/job-row.ts';
import { canonicalJson, compareText } from '../api/text.ts';
import { decode, encode } from '../metering/encoding.ts';
import { rowOf, type Unit } from './unit.ts';

export const RECENT_ROWS = 50;

const rows = z.array(datedJobRow);

/** Rows as one string, which takes a tenth of the memory, and is the same for the same rows. There is none for no rows. */
export const packRecent = (all: readonly DatedJobRow[] = []): string | undefined =>
  all.length > 0 ? encode(JSON.parse(canonicalJson(all))) : undefined;

export const unpackRecent = (packed: string | undefined): DatedJobRow[] =>
  (packed === undefined ? undefined : decode(rows, packed)) ?? [];

/** Newest first. Of those that ended in one second, the first in `all` stays first. */
export const mostRecent = (all: readonly DatedJobRow[]): DatedJobRow[] =>
  all.toSorted((a, b) => compareText(b.ended ?? '', a.ended ?? '')).slice(0, RECENT_ROWS);

export const recentKey = ({ namespace, profile }: Pick<Unit, 'namespace' | 'profile'>): string =>
  `${namespace}/${profile}`;

export class RecentJobs {
  readonly #packed = new Map<string, string>();

  of(namespace: string, profile: string): string | undefined {
    return this.#packed.get(recentKey({ namespace, profile }));
  }

  /** `units` are in the order in which they were written. */
  add(units: readonly Unit[]): void {
    for (const [key, added] of groupBy(units, recentKey))
      this.#set(key, mostRecent([...added.toReversed().map(rowOf), ...unpackRecent(this.#packed.get(key))]));
  }

  forgetUntil(time: number): void {
    for (const [key, packed] of this.#packed) {
      const all = unpackRecent(packed);
      const kept = all.filter(({ ended = '' }) => secondsOf(ended) > time);
      if (kept.length < all.length) this.#set(key, kept);
    }
  }

  #set(key: string, all: readonly DatedJobRow[]): void {
    const packed = packRecent(all);
    if (packed === undefined) this.#packed.delete(key);
    else this.#packed.set(key, packed);
  }
}
