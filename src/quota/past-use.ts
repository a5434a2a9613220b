// The device time of each team and department, which decays with its profile's `halfLife`. Times are in milliseconds.
import type { Account } from './account.ts';

/** Where a share stands at one moment. Amounts are in the units of a tally. */
export interface Standing {
  /** An amount times milliseconds. */
  pastUse: number;
  /** What it holds from that moment on. */
  use: number;
}

/**
 * A share's past use after it has held `use` for `elapsed` more. This is the exact integral, so the result is the same
 * however the time is divided. A steady use tends to `use * halfLife / ln 2`.
 */
export function pastUseAfter({ pastUse, use }: Standing, elapsed: number, halfLife: number): number {
  if (halfLife <= 0) return 0;
  const meanLife = halfLife / Math.LN2;
  const forgotten = -Math.expm1(-Math.max(0, elapsed) / meanLife);
  return pastUse * (1 - forgotten) + use * meanLife * forgotten;
}

/**
 * The past use of one profile's shares. It must hear of each change of a use, and does nothing in between, so time alone
 * costs nothing. `now` is on any clock that does not step.
 */
export class PastUseMemory {
  readonly #shares = new Map<string, Standing & { share: Account; at: number }>();

  constructor(private halfLife: number) {}

  of({ key }: Account, now: number): number {
    const known = this.#shares.get(key);
    return known ? pastUseAfter(known, now - known.at, this.halfLife) : 0;
  }

  setUse(share: Account, use: number, now: number): void {
    this.#shares.set(share.key, { share, pastUse: this.of(share, now), use, at: now });
  }

  /** The time until now has decayed with the old one. */
  setHalfLife(halfLife: number, now: number): void {
    if (halfLife === this.halfLife) return;
    for (const { share, use } of this.#shares.values()) this.setUse(share, use, now);
    this.halfLife = halfLife;
  }
}
