// Keeps the JobRecords within their age and their size.
import { droppedOf, excessOf, sumDropped, takeExcess } from '../../history/overflow.ts';
import { merged, type Bounds, type Part } from '../../history/part.ts';
import { bytesOf } from '../../history/unit.ts';
import type { Archive, Shelved } from './archive.ts';

/** The time by which a part's rows had been written. For one that cannot be read, the next that can be says. */
function writtenBy(parts: readonly Shelved[], index: number): number {
  return parts[index]?.span?.to ?? parts.slice(index).find(({ span }) => span)?.span?.from ?? Infinity;
}

/** When the oldest part was last written. */
export const oldestWrite = ({ parts }: Archive): number => writtenBy(parts, 0);

export interface Expired {
  parts: Shelved[];
  /** When the last of them was written. */
  until: number;
}

/** The oldest parts, as far as they have only rows from before a time. */
export function expiredBy({ parts }: Archive, time: number): Expired {
  const kept = parts.findIndex((_, i) => writtenBy(parts, i) >= time);
  const count = kept < 0 ? parts.length : kept;
  return { parts: parts.slice(0, count), until: count > 0 ? writtenBy(parts, count - 1) : 0 };
}

/** Also deletes what a merge that was cut short has left. */
export async function deleteExpired(archive: Archive, { parts, until }: Expired): Promise<void> {
  if (parts.length > 0) archive.recent.forgetUntil(until);
  for (const shelved of archive.parts.filter((one) => one.isCopied === true || parts.includes(one))) {
    const { units = [] } = shelved.span ? await archive.read(shelved) : {};
    await archive.delete(shelved);
    archive.count(units, -1);
  }
}

/** Takes a part's share of the excess. The part itself says what it lost, so the two are one write. */
function trimmed(archive: Archive, part: Part, excess: Map<string, number>): Part {
  const { kept, taken } = takeExcess(part.units, excess, (unit) => ({ ...unit, bytes: bytesOf(unit) }));
  if (taken.length === 0) return part;
  archive.count(taken, -1);
  return { ...part, units: kept, dropped: sumDropped([...part.dropped, ...taken.map(droppedOf)]) };
}

/** Past the bound, drops the oldest rows of the namespaces that have most, and merges the parts that this leaves small. */
export async function trim(archive: Archive, bounds: Bounds, signal: AbortSignal): Promise<void> {
  const excess = excessOf(archive.bytes, bounds.total);
  let held: { part: Part; isChanged: boolean; absorbed: Shelved[] } | undefined;
  const store = async () => {
    if (!held?.isChanged) return;
    // Only the newest part's are read.
    const handover = { ...held.part.handover, evictions: [], runs: [] };
    await archive.write({ ...held.part, handover });
    for (const shelved of held.absorbed) await archive.delete(shelved);
  };
  for (const shelved of archive.parts.slice(0, -1)) {
    if (excess.size === 0 || signal.aborted) break;
    if (!shelved.span) continue;
    const old = await archive.read(shelved);
    const part = trimmed(archive, old, excess);
    const both = held && merged(held.part, part, bounds);
    if (!both) await store();
    held = both
      ? { part: both, isChanged: true, absorbed: [...(held?.absorbed ?? []), shelved] }
      : { part, isChanged: part !== old, absorbed: [] };
  }
  await store();
}
