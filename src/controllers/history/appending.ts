// Adds rows to the JobRecords, each of them once.
import { groupBy } from '../../api/collections.ts';
import { objectKey } from '../../api/resource.ts';
import { idsOf, type Entry } from '../../history/backlog.ts';
import { sumDropped } from '../../history/overflow.ts';
import { bytesIn, takesRows, type Bounds, type Handover, type Part } from '../../history/part.ts';
import { bytesOf, type Unit } from '../../history/unit.ts';
import type { Archive } from './archive.ts';

/** A row is written after its unit has ended. This allows for clocks that differ by so many seconds. */
const CLOCK_MARGIN = 60;

/**
 * The entries that no part has. One that was seen before `recordedUntil` may also have been written and then dropped,
 * and must not come back.
 */
export async function unwritten(
  archive: Archive,
  entries: readonly Entry[],
  recordedUntil: number,
): Promise<Entry[]> {
  const since = entries.reduce((first, { unit }) => Math.min(first, unit.ended), Infinity) - CLOCK_MARGIN;
  const wanted = new Set(entries.flatMap(idsOf));
  const stored = new Set<number>();
  const listedGroups = groupBy(
    entries.filter(({ memberIds, seenIn }) => memberIds && seenIn !== 'watch'),
    ({ unit }) => objectKey(unit),
  );
  const droppedUntil = new Map<string, number>();
  for (const shelved of archive.parts.filter(({ span }) => span && span.to >= since)) {
    const { units, dropped } = await archive.read(shelved);
    for (const { id } of units) if (wanted.has(id)) stored.add(id);
    // A list may lack the pod whose id a group has. A run that was going on at the time is then taken to be the same.
    for (const other of listedGroups.size > 0 ? units : [])
      for (const { unit } of listedGroups.get(objectKey(other)) ?? [])
        if (other.submitted <= unit.ended && unit.ended <= other.ended) stored.add(unit.id);
    for (const { namespace, to } of dropped)
      droppedUntil.set(namespace, Math.max(to, droppedUntil.get(namespace) ?? 0));
  }
  return entries.filter((entry) => {
    const { seenAt, unit } = entry;
    const wasDropped = seenAt < recordedUntil && unit.ended <= (droppedUntil.get(unit.namespace) ?? 0);
    if (wasDropped || idsOf(entry).some((id) => stored.has(id))) return false;
    // A list from an API server that lags can bring back a pod that has gone, which then ends again.
    stored.add(unit.id);
    return true;
  });
}

export interface Batch extends Pick<Part, 'units' | 'unobserved' | 'dropped'> {
  /** What the next leader may rely on once all of the batch is stored. */
  handover: Handover;
  /** And while only some of it is. */
  meanwhile: Handover;
  now: number;
  /** The highest number that a part is known to have had. A part that has been deleted then shows as missing. */
  lastNumber: number;
}

async function partForRows(
  archive: Archive,
  { now, lastNumber, meanwhile }: Batch,
  bounds: Bounds,
): Promise<Part> {
  const { newest } = archive;
  if (newest && newest.through >= lastNumber && takesRows(newest, now, bounds)) return newest;
  if (newest && !newest.isClosed) await archive.write({ ...newest, isClosed: true });
  const number = Math.max(archive.lastNumber, lastNumber) + 1;
  const empty = { units: [], unobserved: [], dropped: [] };
  return { number, through: number, from: now, to: now, isClosed: false, ...empty, handover: meanwhile };
}

/** As many of the first units as fill a part. */
function filling(part: Part, units: readonly Unit[], bounds: Bounds): Unit[] {
  let room = bounds.part - bytesIn(part.units);
  const last = units.findIndex((unit) => (room -= bytesOf(unit)) <= 0);
  return units.slice(0, last < 0 ? undefined : last + 1);
}

/**
 * One write, unless a part fills up. A batch may then be cut short. So its gaps go first, as its rows may be poor for
 * them, and its dropped rows last, so that they are not counted twice.
 */
export async function append(archive: Archive, batch: Batch, bounds: Bounds): Promise<void> {
  let { units, unobserved } = batch;
  do {
    const part = await partForRows(archive, batch, bounds);
    const added = filling(part, units, bounds);
    units = units.slice(added.length);
    await archive.write({
      ...part,
      to: Math.max(part.to, batch.now),
      units: [...part.units, ...added],
      unobserved: [...part.unobserved, ...unobserved],
      isClosed: units.length > 0,
      handover: batch.meanwhile,
      ...(units.length === 0 && {
        dropped: sumDropped([...part.dropped, ...batch.dropped]),
        handover: batch.handover,
      }),
    });
    archive.count(added, 1);
    unobserved = [];
  } while (units.length > 0);
}
