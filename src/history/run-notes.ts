// When a running group began. Once its first pods have been replaced, a replica that starts later cannot see that.
import { groupBy } from '../api/collections.ts';
import { idsOf, type Entry } from './backlog.ts';
import { earliest } from './group-run.ts';
import type { Handover } from './part.ts';
import type { UnitTracker } from './tracker.ts';
import { idOf } from './unit.ts';

const MAX_STORED = { inAll: 500, forNamespace: 50 };

/** Each run is named by its oldest member and its newest. */
export function runNotesOf({ runsWithReplacements }: UnitTracker): Handover['runs'] {
  // Namespaces take turns, so that the bound falls on those that have most.
  const inTurns = [...groupBy(runsWithReplacements, ({ first }) => first.namespace).values()]
    .flatMap((runs) => runs.slice(0, MAX_STORED.forNamespace).map((run, turn) => ({ run, turn })))
    .sort((a, b) => a.turn - b.turn);
  return inTurns.slice(0, MAX_STORED.inAll).map(({ run }) => {
    const members = [...run.leaving, ...run.active].filter(({ seat }) => seat !== undefined);
    const uids = members.filter((_, i) => i === 0 || i === members.length - 1).map(({ uid }) => uid);
    return { uids, ...run.times };
  });
}

/** A run keeps its note after it has ended, until its row is written. */
export function notesOfUnwritten(notes: Handover['runs'], unwritten: readonly Entry[]): Handover['runs'] {
  const ids = new Set(notes.length > 0 ? unwritten.flatMap(idsOf) : []);
  return ids.size > 0 ? notes.filter(({ uids }) => uids.some((uid) => ids.has(idOf(uid)))) : [];
}

/** Gives their times to the runs that this replica knows, whether they go on or have ended. */
export function adoptRunNotes(notes: Handover['runs'], tracker: UnitTracker, entries: Iterable<Entry>): void {
  const byId = new Map(notes.flatMap((note) => note.uids.map((uid) => [idOf(uid), note] as const)));
  for (const entry of byId.size > 0 ? entries : [])
    for (const id of idsOf(entry)) Object.assign(entry.unit, earliest(entry.unit, byId.get(id)));
  for (const { uids, submitted, started } of notes)
    for (const run of uids.flatMap((uid) => tracker.runOf(uid) ?? [])) {
      run.beganAt({ submitted, started });
      tracker.runsWithReplacements.add(run);
    }
}
