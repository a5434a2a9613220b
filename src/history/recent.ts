// Each namespace's last rows under each profile, for its QuotaSummary.
import { z } from 'zod';
import { secondsOf } from '../api/calendar.ts';
import { groupBy } from '../api/collections.ts';
import { datedJobRow, type DatedJobRow } from '../api/job-row.ts';
import { compareText } from '../api/text.ts';
import { decode, encode } from '../metering/encoding.ts';
import { rowOf, type Unit } from './unit.ts';

export const RECENT_ROWS = 50;

const rows = z.array(datedJobRow);

/**
 * Rows as one string, which takes a tenth of the memory. There is none for no rows. It is the same for the same rows,
 * since `rowOf` and the schema give their keys in one order.
 */
export const packRecent = (all: readonly DatedJobRow[] = []): string | undefined =>
  all.length > 0 ? encode(all) : undefined;

export const unpackRecent = (packed: string | undefined): DatedJobRow[] =>
  (packed === undefined ? undefined : decode(rows, packed)) ?? [];

/** Newest first. Of those that ended in one second, the first in `all` stays first. */
export const mostRecent = (all: readonly DatedJobRow[]): DatedJobRow[] =>
  all.toSorted((a, b) => compareText(b.ended ?? '', a.ended ?? '')).slice(0, RECENT_ROWS);

export const recentKey = ({ namespace, profile }: Pick<Unit, 'namespace' | 'profile'>): string =>
  `${namespace}/${profile}`;

const endOf = ({ ended = '' }: DatedJobRow): number => secondsOf(ended);

export class RecentJobs {
  readonly #byKey = new Map<string, { packed?: string; oldest: number }>();

  of(namespace: string, profile: string): string | undefined {
    return this.#byKey.get(recentKey({ namespace, profile }))?.packed;
  }

  /** `units` are in the order in which they were written. */
  add(units: readonly Unit[]): void {
    for (const [key, added] of groupBy(units, recentKey))
      this.#set(
        key,
        mostRecent([...added.toReversed().map(rowOf), ...unpackRecent(this.#byKey.get(key)?.packed)]),
      );
  }

  forgetUntil(time: number): void {
    for (const [key, { packed, oldest }] of this.#byKey)
      if (oldest <= time)
        this.#set(
          key,
          unpackRecent(packed).filter((row) => endOf(row) > time),
        );
  }

  #set(key: string, all: readonly DatedJobRow[]): void {
    if (all.length === 0) this.#byKey.delete(key);
    else this.#byKey.set(key, { packed: packRecent(all), oldest: Math.min(...all.map(endOf)) });
  }
}
