// One JobRecord. The parts are numbered in the order in which they were written, and only the newest takes rows.
import { z } from 'zod';
import { DAY } from '../api/calendar.ts';
import { JOB_RECORDS } from '../api/job-record.ts';
import { metadataOf, valueAt, type JsonObject } from '../api/object.ts';
import { decode, encode } from '../metering/encoding.ts';
import { dropped, sumDropped } from './overflow.ts';
import { bytesOf, pack, packedUnit, seconds, type Unit } from './unit.ts';

export const FORMAT_VERSION = 1;

/** In bytes of rows before compression. A part is rewritten for each batch, so it stays small. */
export const BOUNDS = { part: 128 * 2 ** 10, total: 48 * 2 ** 20 };
export type Bounds = typeof BOUNDS;

/** What a leader hands on to the next. Only that of the newest part counts. */
const handover = z.object({
  /** When the history began. */
  since: seconds,
  /** What ended before this is in a part, or in a gap that one names. */
  recordedUntil: seconds,
  /** The parts before this number have expired, with the rows that were written up to `expiredUntil`. */
  firstPart: z.int(),
  expiredUntil: seconds.optional(),
  /** Why Berth evicted the units that have yet to be written, each by one of its pods. A pod does not say. */
  evictions: z.array(z.object({ uid: z.string(), at: seconds, reason: z.string() })),
  /** When the running groups began whose first pods may have gone, each by some of its members. */
  runs: z.array(z.object({ uids: z.array(z.string()), submitted: seconds, started: seconds.optional() })),
});
export type Handover = z.infer<typeof handover>;

const content = z.object({
  /** Its own number, or that of the last part that was merged into it. */
  through: z.int(),
  /** When it was first and last given rows. */
  from: seconds,
  to: seconds,
  /** Set before the next part is made. That write makes a former leader's conflict. */
  isClosed: z.boolean(),
  units: z.array(packedUnit),
  /** The times in which no replica that has led was watching. */
  unobserved: z.array(z.object({ from: seconds, to: seconds })),
  dropped: z.array(dropped),
  handover,
});

export type Part = z.infer<typeof content> & { number: number };

export interface UnreadablePart {
  number: number;
  problem: 'Damaged' | 'LaterVersion';
}

export const partName = (number: number): string => `part-${String(number).padStart(9, '0')}`;

/** Gives `undefined` for an object that is no part by its name, such as an admin's copy. */
export function partOf(object: JsonObject): Part | UnreadablePart | undefined {
  const number = Number(/^part-(\d{9})$/.exec(metadataOf(object).name)?.[1]);
  if (!number) return undefined;
  const version = valueAt(object, ['spec', 'version']);
  if (typeof version === 'number' && version > FORMAT_VERSION) return { number, problem: 'LaterVersion' };
  const found = decode(content, JOB_RECORDS.spec.safeParse(object.spec).data?.data);
  return found && found.through >= number ? { ...found, number } : { number, problem: 'Damaged' };
}

export const isReadable = (part: Part | UnreadablePart): part is Part => !('problem' in part);

export const specOf = ({ units, ...rest }: Part): JsonObject => ({
  version: FORMAT_VERSION,
  rowCount: units.length,
  data: encode({ ...rest, number: undefined, units: units.map(pack) }),
});

export const bytesIn = (units: readonly Unit[]): number => units.reduce((sum, one) => sum + bytesOf(one), 0);

/** A part spans a day at most, since it expires as a whole. */
export const takesRows = (part: Part, now: number, bounds: Bounds): boolean =>
  !part.isClosed && now - part.from < DAY && bytesIn(part.units) < bounds.part;

/** Two neighbours as one, if they fit. Otherwise a flood would leave a part for each row of the other namespaces. */
export function merged(first: Part, second: Part, bounds: Bounds): Part | undefined {
  const units = [...first.units, ...second.units];
  if (first.through + 1 !== second.number || second.to - first.from > DAY || bytesIn(units) > bounds.part)
    return undefined;
  return {
    ...first,
    through: second.through,
    to: Math.max(first.to, second.to),
    units,
    unobserved: [...first.unobserved, ...second.unobserved],
    dropped: sumDropped([...first.dropped, ...second.dropped]),
  };
}

/**
 * Reads parts in order, and leaves out what a merge has copied. A merge writes the first part and then deletes the
 * rest, and its leader may die in between.
 */
export class MergeFilter {
  #last?: Part;

  /** Gives `undefined` for a part that an earlier one has all of. */
  next(part: Part): Part | undefined {
    const last = this.#last;
    if (last && part.through <= last.through) return undefined;
    this.#last = part;
    if (!last || part.number > last.through) return part;
    // Two leaders have each merged it, one with the part before and one with the part after.
    const copied = new Set(last.units.map(({ id }) => id));
    return { ...part, units: part.units.filter(({ id }) => !copied.has(id)) };
  }
}
