// Why Berth evicted a unit. Its pods do not say: to them a suspension is a deletion, and a reclaim is a drain.
import { clip } from '../api/text.ts';
import { idsOf } from './backlog.ts';
import type { Handover } from './part.ts';
import type { EndedUnit } from './tracker.ts';
import { idOf, MAX_BYTES, type Unit } from './unit.ts';

type Note = Handover['evictions'][number];

/** For the rest of a group to go, in seconds from the eviction. The note of a pod that is still there is kept longer. */
const KEPT_FOR = 600;
/** The newest are stored, for a leader that takes over. */
const MAX_STORED = 200;

export class EvictionNotes {
  /** By the id of the pod, oldest first. */
  readonly #notes = new Map<number, Note>();

  add({ uid, at, reason }: Note): void {
    this.#notes.set(idOf(uid), { uid, at, reason: clip(reason, MAX_BYTES.reason) });
  }

  get stored(): Note[] {
    return [...this.#notes.values()].slice(-MAX_STORED);
  }

  /** A unit that finished its work before it could be evicted has succeeded. */
  explain(ended: EndedUnit): Unit {
    const { unit } = ended;
    const note = idsOf(ended)
      .map((id) => this.#notes.get(id))
      .find((one) => one !== undefined);
    return note && unit.outcome !== 'Succeeded' ? { ...unit, outcome: 'Evicted', reason: note.reason } : unit;
  }

  /** Call it once these have been written. */
  forget(written: readonly EndedUnit[], now: number, isLive: (uid: string) => boolean): void {
    for (const id of written.flatMap(idsOf)) this.#notes.delete(id);
    for (const [id, { uid, at }] of this.#notes)
      if (now - at > KEPT_FOR && !isLive(uid)) this.#notes.delete(id);
  }
}
