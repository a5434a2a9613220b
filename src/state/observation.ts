import { DRA_CLAIM, POD } from '../api/resource.ts';
import { MAX_SKEW, type BlindSpot } from '../metering/progress.ts';
import { kindsNotSynced, type SyncState } from './not-synced.ts';
import { HARDWARE_KINDS, INPUT_KINDS } from './kind-caches.ts';

/** The kinds whose objects use devices. */
export const METERED_KINDS = [POD, DRA_CLAIM];

/** A process that has not ticked for longer than this, in milliseconds, was paused. */
const MAX_PAUSE = 2000;
/** A clock that moves by more seconds than this between two readings has jumped. */
const MAX_STEP = 10;
/** How long the watches get to deliver what they had buffered, in milliseconds. */
const CATCH_UP = 1000;

/** A time in which changes may be arriving late, or not at all. */
interface Blindness {
  /** The latest time at which a change may have been missed. Absent while nothing can have been. */
  missedUntil?: number;
  /** Since when the watches have worked again, on the monotonic clock. */
  workingSince?: number;
}

/** Knows up to when a replica has seen each change as it happened. Times are whole seconds since the epoch. */
export class Observation {
  /** The time. If the wall clock goes back, this waits for it, so that no second is counted twice. */
  now = 0;
  /** Every change before this has been seen. It trails `now` while a watch is quiet, and stands still while blind. */
  until = 0;
  #blindness?: Blindness = {};
  #lists?: string;
  // These two are on the monotonic clock.
  #tickedAt = -Infinity;
  #meteringSince?: number;

  constructor(private readonly view: SyncState) {}

  get isBlind(): boolean {
    return this.#blindness !== undefined;
  }

  /** Call it before reading anything: the process may have been paused since the last call. */
  update(): void {
    const { clock } = this.view;
    const [time, monotonic] = [clock.now(), clock.monotonic()];
    const hasJumped = Math.floor(time / 1000) - this.now > MAX_STEP;
    this.now = Math.max(this.now, Math.floor(time / 1000));
    const silence = monotonic - this.#heardAt(monotonic);
    if (
      hasJumped ||
      monotonic - this.#tickedAt > MAX_PAUSE ||
      silence > MAX_SKEW * 1000 ||
      kindsNotSynced(this.view.kinds, METERED_KINDS)
    )
      this.#blindness = { missedUntil: hasJumped ? this.now : this.#blindness?.missedUntil };
    if (!this.#blindness)
      this.until = Math.max(this.until, Math.floor((Math.max(time, this.now * 1000) - silence) / 1000));
  }

  /** Notes that a change has arrived while blind, so that it is not known when it happened. */
  noteLateChange(): void {
    if (this.#blindness) this.#blindness.missedUntil = this.now;
  }

  /**
   * Call it a few times a second. Returns the blind spot that has just ended. There is none if the watches went on
   * from where they were and brought no change, as nothing was missed then.
   */
  tick(): BlindSpot | undefined {
    const { clock, kinds } = this.view;
    this.update();
    const monotonic = (this.#tickedAt = clock.monotonic());
    const isListed = [...INPUT_KINDS, ...HARDWARE_KINDS].every((kind) => kinds.get(kind)?.hasSynced);
    if (!isListed) this.#blindness = {};
    // A list says nothing of an object that came and went before it.
    const lists = isListed ? METERED_KINDS.map((kind) => kinds.get(kind)?.lists).join() : undefined;
    if (!isListed || lists !== this.#lists) this.noteLateChange();
    this.#lists = lists;

    const blindness = this.#blindness;
    if (!blindness || this.#heardAt(monotonic) - (blindness.workingSince ??= monotonic) < CATCH_UP)
      return undefined;
    const [from, to] = [this.until, blindness.missedUntil];
    this.#blindness = undefined;
    this.until = to ?? from;
    this.update();
    return to === undefined ? undefined : { from, to };
  }

  /** When the quieter watch was last heard from. Without metering, nothing checks a quiet watch, or needs to. */
  #heardAt(monotonic: number): number {
    const { kinds, policies } = this.view;
    this.#meteringSince =
      policies.meteringProfiles.length > 0 ? (this.#meteringSince ?? monotonic) : undefined;
    const heard = METERED_KINDS.map((kind) => kinds.get(kind)).map((cache) =>
      cache?.served ? cache.lastHeardAt : monotonic,
    );
    return Math.max(this.#meteringSince ?? monotonic, Math.min(...heard));
  }
}
