const MINUTE = 60_000;

/** How long each repair of a series waits after the one before it. There is none after the last. */
const PAUSES = [0, 0, 0, MINUTE, 5 * MINUTE, 30 * MINUTE];

/**
 * Decides when Berth undoes somebody else's edit. Two controllers that each undo the other's writes would go on for
 * ever, and every write makes the API servers rebuild their webhooks. Times are monotonic, in milliseconds.
 */
export class RepairLimit {
  /** Whether a repair has been held back, and the object has not been left alone since. */
  isContested = false;
  #repairs = 0;
  #repairedAt = -Infinity;
  #intactSince?: number;

  /** A series of repairs ends once the object has been left alone for `quietPeriod`. */
  constructor(private readonly quietPeriod: number) {}

  /** Whether a series of repairs has begun, and not ended. */
  get isInSeries(): boolean {
    return this.#repairs > 0;
  }

  foundIntact(now: number): void {
    this.#intactSince ??= now;
    if (now - this.#intactSince < this.quietPeriod) return;
    this.#repairs = 0;
    this.isContested = false;
  }

  /** Returns whether the edit may be undone now. */
  foundEdited(now: number): boolean {
    this.#intactSince = undefined;
    const pause = PAUSES[this.#repairs];
    const mayRepair = pause !== undefined && now - this.#repairedAt >= pause;
    if (!mayRepair) this.isContested = true;
    return mayRepair;
  }

  /** Only a write that succeeded counts, so that an outage does not use up the repairs. */
  repaired(now: number): void {
    this.#repairs++;
    this.#repairedAt = now;
  }
}
